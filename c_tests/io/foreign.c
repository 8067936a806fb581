/* Blocking descriptors that the library does not own, and that other processes may share. */
#include "support.h"

#include <sys/stat.h>
#include <termios.h>

static struct {
    pthread_t thread;
    int fds[2];
    atomic_bool should_stop, saw_nonblocking;
    atomic_int rounds;
} watcher;

static void *watch(void *unused) {
    for (; !watcher.should_stop; watcher.rounds++) {
        if (is_nonblocking(watcher.fds[0]) || is_nonblocking(watcher.fds[1])) {
            watcher.saw_nonblocking = true;
        }
        if (watcher.rounds % 64 == 0) {
            block_thread(10 * US);
        }
    }
    return unused;
}

/* Repeats the exchange while another thread looks at the flags, as another process might. */
static void check_flags_never_change(int in, int out, void (*exchange)(int in, int out)) {
    watcher.fds[0] = in;
    watcher.fds[1] = out;
    CHECK_EQ(pthread_create(&watcher.thread, NULL, watch, NULL), 0);
    for (int i = 0; i < 300 || watcher.rounds < 3000; i++) {
        exchange(in, out);
    }
    watcher.should_stop = true;
    CHECK_EQ(pthread_join(watcher.thread, NULL), 0);
    CHECK(!watcher.saw_nonblocking);
}

static void pass_a_line(int in, int out) {
    char byte;
    CHECK_EQ(xco_io_read(in, &byte, 1, 0), -ETIMEDOUT);
    CHECK_EQ(xco_io_writev(out, &(struct iovec){"a", 1}, 1, patiently()), 1);
    say(out, "b");
    hear(in, "ab");
}

static pipe_t blocking_pipe(void) {
    int ends[2];
    OK(pipe(ends));
    return (pipe_t){.in = ends[0], .out = ends[1]};
}

static pipe_t blocking_fifo(void) {
    OK(mkfifo(scratch_path(), 0600));
    pipe_t ends = {.in = OK(open(scratch_path(), O_RDONLY | O_NONBLOCK))};
    ends.out = OK(open(scratch_path(), O_WRONLY));
    OK(fcntl(ends.in, F_SETFL, 0));
    return ends;
}

static pipe_t blocking_sockets(void) {
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    return (pipe_t){.in = ends[0], .out = ends[1]};
}

/* `out` is the terminal, and `in` is its emulator's side. Bytes pass unchanged. */
static pipe_t blocking_terminal(void) {
    pipe_t ends = {.in = OK(posix_openpt(O_RDWR | O_NOCTTY))};
    OK(grantpt(ends.in));
    OK(unlockpt(ends.in));
    ends.out = OK(open(ptsname(ends.in), O_RDWR | O_NOCTTY));
    struct termios modes;
    OK(tcgetattr(ends.out, &modes));
    cfmakeraw(&modes);
    OK(tcsetattr(ends.out, TCSANOW, &modes));
    return ends;
}

static pipe_t blocking_keyboard(void) {
    pipe_t ends = blocking_terminal();
    return (pipe_t){.in = ends.out, .out = ends.in};
}

static unsigned char flood[MIB];

CALLER(read_flood) {
    unsigned char buffer[16 * KIB];
    for (size_t total = 0; total < arg >> 16;) {
        size_t count = (size_t)OK(xco_io_read(arg & 0xFFFF, buffer, sizeof buffer, patiently()));
        CHECK(count > 0);
        check_pattern(buffer, count, total);
        total += count;
    }
    return 0;
}

/* Nobody reads at first, so a write that blocked the thread would hang the case. */
static void check_large_writes(pipe_t ends) {
    size_t written = 0;
    make_pattern(flood, sizeof flood, 0);
    const struct iovec parts[] = {{flood, 3}, {flood + 3, 0}, {flood + 3, sizeof flood - 3}};
    size_t sent = (size_t)OK(xco_io_writev(ends.out, parts, 3, patiently()));
    CHECK(sent > 3 && sent < sizeof flood);
    size_t rest = sizeof flood - sent;
    CHECK_EQ(xco_io_write_all(ends.out, flood + sent, rest, &written, after(20 * MS)), -ETIMEDOUT);
    sent += written;
    size_t total = sent + 64 * KIB;
    xco_fiber_t *reader = spawn(read_flood, total << 16 | (size_t)ends.in);
    OK(xco_io_write_all(ends.out, flood + sent, total - sent, NULL, patiently()));
    CHECK_EQ(outcome(reader), 0);
}

#define FOR_KIND(kind)                                                                             \
    FIBER_TEST(flags_of_a_##kind##_never_change) {                                                 \
        pipe_t ends = kind();                                                                      \
        check_flags_never_change(ends.in, ends.out, pass_a_line);                                  \
    }                                                                                              \
    FIBER_TEST(large_write_to_a_##kind##_keeps_its_deadline_and_its_bytes) {                       \
        check_large_writes(kind());                                                                \
    }

FOR_KIND(blocking_pipe)
FOR_KIND(blocking_fifo)
FOR_KIND(blocking_sockets)
FOR_KIND(blocking_terminal)
FOR_KIND(blocking_keyboard)

FIBER_TEST(write_that_fits_in_a_blocking_fifo_is_not_short) {
    CHECK_EQ(xco_io_write(blocking_fifo().out, flood, 6000, patiently()), 6000);
}

FIBER_TEST(lines_to_a_terminal_that_nobody_reads_never_block_the_thread) {
    pipe_t ends = blocking_terminal();
    struct termios modes;
    OK(tcgetattr(ends.out, &modes));
    modes.c_oflag |= OPOST | ONLCR;
    OK(tcsetattr(ends.out, TCSANOW, &modes));
    for (size_t i = 0; i < sizeof flood; i++) {
        flood[i] = i % 3 ? 'x' : '\n';
    }
    CHECK_EQ(xco_io_write_all(ends.out, flood, sizeof flood, NULL, after(100 * MS)), -ETIMEDOUT);
}

FIBER_TEST(calls_that_can_only_fail_do_not_wait_for_a_blocking_descriptor) {
    char byte = 0;
    pipe_t ends = blocking_fifo();
    CHECK_EQ(xco_io_read(ends.out, &byte, 1, patiently()), -EBADF);
    CHECK_EQ(xco_io_write(ends.in, &byte, 1, patiently()), -EBADF);
    CHECK_EQ(xco_io_read(ends.in, &byte, 0, patiently()), 0);
    CHECK_EQ(xco_io_accept(ends.in, NULL, patiently()), -ENOTSOCK);
#ifdef __linux__
    CHECK_EQ(xco_io_accept(blocking_sockets().in, NULL, patiently()), -EINVAL);
    CHECK_EQ(xco_io_accept(OK(socket(AF_INET, SOCK_DGRAM, 0)), NULL, patiently()), -EOPNOTSUPP);
#endif
}

FIBER_TEST(blocking_fifo_whose_other_end_closes_ends_the_waits) {
    pipe_t ends = blocking_fifo();
    xco_fiber_t *reader = blocked(read_byte, ends.in);
    xco_fiber_t *waiter = blocked(wait_readable, ends.in);
    OK(close(ends.out));
    CHECK_EQ(outcome(reader), 0);
    outcome(waiter);
    CHECK_STR(notes(), "1");
}

static int blocking_listener(void) {
    int listener = plain_bound_socket();
    OK(listen(listener, 128));
    return listener;
}

static void pass_a_connection(int listener, int unused) {
    (void)unused;
    xco_io_address_t address = local_address(listener);
    CHECK_EQ(xco_io_accept(listener, NULL, 0), -ETIMEDOUT);
    int client = plain_connect(&address);
    OK(xco_io_close(OK(xco_io_accept(listener, NULL, patiently()))));
    reset_on_close(client);
    OK(close(client));
}

FIBER_TEST(flags_of_a_blocking_listener_never_change) {
    int listener = blocking_listener();
    check_flags_never_change(listener, listener, pass_a_connection);
}

static atomic_int accepted, laps[2];
static atomic_bool should_stop;

/* Polls without pause, so that both threads often see the same connection. */
FIBER(compete) {
    for (; !should_stop; laps[arg & 1]++) {
        int client = xco_io_accept((int)(arg >> 1), NULL, 0);
        if (client >= 0) {
            OK(xco_io_close(client));
            accepted++;
        } else if (laps[arg & 1] % 16 == 0) {
            block_thread(US);
        }
    }
}

TEST(threads_that_share_a_blocking_listener_do_not_block_each_other) {
    int listener = blocking_listener();
    xco_io_address_t address = local_address(listener);
    worker_t workers[] = {start_worker(compete, listener * 2),
                          start_worker(compete, listener * 2 + 1)};
    uint64_t limit = monotonic() + 20 * SECOND;
    for (int i = 0; i < 100; i++) {
        int client = plain_connect(&address);
        while (accepted <= i) {
            block_thread(50 * US);
        }
        for (int a = laps[0], b = laps[1]; laps[0] == a || laps[1] == b; block_thread(50 * US)) {
            CHECK(monotonic() < limit);
        }
        OK(close(client));
    }
    should_stop = true;
    finish_worker(workers[0]);
    finish_worker(workers[1]);
}

FIBER_TEST(connect_op_leaves_a_blocking_socket_blocking) {
    xco_io_address_t address = local_address(listen_on_loopback());
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    xco_io_op_t io = {.op.kind = XCO_IO_CONNECT, .fd = fd, .address = &address};
    xco_op_submit(xco_sched_runtime(sched), &io.op);
    OK(xco_fiber_wait(&io.op.done.base, NULL, patiently()));
    CHECK_EQ(io.result, 0);
    CHECK(!is_nonblocking(fd));
}
