/* Reading and writing. programs/differential.c compares many more combinations with libc. */
#include "fixtures.h"

#include <sys/eventfd.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <termios.h>

static char big[8 * MIB];
static char text[16];
/* Not a constant, so that a fortified build calls the checking functions. */
static volatile size_t room = sizeof text;

static pair_t stream_of_kind(int kind) {
    return kind == 0 ? pipe_pair() : kind == 1 ? unix_pair(SOCK_STREAM) : tcp_pair();
}

HOOKED(every_form_of_read_waits_for_another_fiber) {
    pair_t pair = tcp_pair();
    struct iovec part = {text, sizeof text};
    struct mmsghdr many = {.msg_hdr = {.msg_iov = &part, .msg_iovlen = 1}};
    soon_write(pair.out);
    CHECK_EQ(read(pair.in, text, room), 2);
    soon_write(pair.out);
    CHECK_EQ(readv(pair.in, &part, 1), 2);
    soon_write(pair.out);
    CHECK_EQ(preadv2(pair.in, &part, 1, -1, 0), 2);
    soon_write(pair.out);
    CHECK_EQ(recv(pair.in, text, room, 0), 2);
    soon_write(pair.out);
    CHECK_EQ(recvfrom(pair.in, text, room, 0, NULL, NULL), 2);
    soon_write(pair.out);
    CHECK_EQ(recvmsg(pair.in, &many.msg_hdr, 0), 2);
    soon_write(pair.out);
    CHECK_EQ(recvmmsg(pair.in, &many, 1, 0, NULL), 1);
    CHECK_EQ(many.msg_len, 2);
    CHECK_STR(text, "hi");
}

HOOKED(a_blocking_write_sends_everything) {
    for (int kind = 0; kind < 3; kind++) {
        pair_t pair = stream_of_kind(kind);
        xco_fiber_t *reader = start_draining(pair.in);
        struct iovec parts[] = {{big, 3}, {big, 0}, {big, sizeof big - 3}};
        CHECK_EQ(write(pair.out, big, sizeof big), sizeof big);
        CHECK_EQ(writev(pair.out, parts, 3), sizeof big);
        CHECK_EQ(close(pair.out), 0);
        CHECK_EQ(result_of(reader), 2 * sizeof big);
    }
}

HOOKED(sendfile_sends_everything_and_moves_the_offset) {
    int file = open(scratch_path("sent"), O_RDWR | O_CREAT, 0600);
    CHECK_EQ(write(file, big, MIB), MIB);
    pair_t pair = unix_pair(SOCK_STREAM);
    xco_fiber_t *reader = start_draining(pair.in);
    off_t offset = 10;
    CHECK_EQ(sendfile(pair.out, file, &offset, 2 * MIB), MIB - 10);
    CHECK_EQ(offset, MIB);
    CHECK_EQ(close(pair.out), 0);
    CHECK_EQ(result_of(reader), MIB - 10);
}

FIBER(write_three_times) {
    for (int i = 0; i < 3; i++) {
        join(soon_write(arg));
    }
}

HOOKED(waitall_waits_for_all) {
    pair_t pair = tcp_pair();
    spawn(write_three_times, pair.out);
    CHECK_EQ(recv(pair.in, text, 4, MSG_WAITALL | MSG_PEEK), 4);
    CHECK_EQ(recv(pair.in, text, 6, MSG_WAITALL), 6);
    CHECK_STR(text, "hihihi");
}

FIBER(write_then_reset) {
    join(soon_write(arg));
    struct linger at_once = {.l_onoff = 1};
    CHECK_EQ(setsockopt(arg, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once), 0);
    join(soon_close(arg));
}

HOOKED(an_error_after_some_bytes_is_kept_for_the_next_call) {
    pair_t pair = tcp_pair();
    spawn(write_then_reset, pair.out);
    CHECK_EQ(recv(pair.in, text, 6, MSG_WAITALL), 2);
    CHECK_FAILS(recv(pair.in, text, 6, 0), ECONNRESET);
}

HOOKED(socket_timeouts_hold) {
    pair_t pair = unix_pair(SOCK_STREAM);
    set_timeout(pair.in, SO_RCVTIMEO, 20);
    set_timeout(pair.out, SO_SNDTIMEO, 20);
    uint64_t start = monotonic();
    CHECK_SWITCHES(true, CHECK_FAILS(read(pair.in, text, 1), EAGAIN));
    ssize_t sent = write(pair.out, big, sizeof big);
    CHECK(0 < sent && sent < (ssize_t)sizeof big);
    CHECK_FAILS(write(pair.out, big, sizeof big), EAGAIN);
    CHECK(monotonic() - start >= 60 * MS);
}

HOOKED(a_nonblocking_descriptor_gives_eagain_at_once) {
    for (int kind = 0; kind < 3; kind++) {
        pair_t pair = stream_of_kind(kind);
        CHECK_EQ(fcntl(pair.in, F_SETFL, O_NONBLOCK), 0);
        CHECK_SWITCHES(false, CHECK_FAILS(read(pair.in, text, 1), EAGAIN));
    }
}

static volatile sig_atomic_t broken_pipes;

static void count_broken_pipe(int number) {
    (void)number;
    broken_pipes++;
}

HOOKED(sigpipe_is_raised_where_the_kernel_raises_it) {
    signal(SIGPIPE, count_broken_pipe);
    pair_t sockets = unix_pair(SOCK_STREAM), ends = pipe_pair();
    soon_close(sockets.in);
    CHECK(write(sockets.out, big, sizeof big) > 0);
    CHECK_FAILS(send(sockets.out, big, 1, MSG_NOSIGNAL), EPIPE);
    CHECK_EQ(broken_pipes, 0);
    CHECK_FAILS(write(sockets.out, big, 1), EPIPE);
    CHECK_EQ(broken_pipes, 1);
    /* A pipe, unlike a socket, raises it even if some bytes have gone. */
    soon_close(ends.in);
    CHECK(write(ends.out, big, sizeof big) > 0);
    CHECK_EQ(broken_pipes, 2);
}

FIBER(spoil_errno) {
    errno = EDOM;
}

HOOKED(a_call_that_succeeds_leaves_errno_alone) {
    pair_t pair = pipe_pair();
    soon_write(pair.out);
    spawn(spoil_errno, 0);
    errno = ERANGE;
    CHECK_EQ(read(pair.in, text, 2), 2);
    CHECK_EQ(errno, ERANGE);
}

FIBER(shut_down) {
    shutdown(arg, SHUT_RD);
}

HOOKED(a_datagram_read_ends_when_its_socket_is_shut_down) {
    struct sockaddr_in address;
    int fd = loopback_socket(SOCK_DGRAM, &address);
    spawn(shut_down, fd);
    CHECK_EQ(read(fd, text, 1), 0);
}

HOOKED(a_datagram_waits_for_room_at_a_unix_address) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path, scratch_path("full"), sizeof address.sun_path - 1);
    int in = socket(AF_UNIX, SOCK_DGRAM, 0), out = socket(AF_UNIX, SOCK_DGRAM, 0);
    CHECK_EQ(bind(in, (struct sockaddr *)&address, sizeof address), 0);
    xco_fiber_t *reader = start_draining(in);
    xco_hook_pause();
    uintptr_t sent = 0;
    while (sendto(out, "x", 1, MSG_DONTWAIT, (struct sockaddr *)&address, sizeof address) == 1) {
        sent++;
    }
    xco_hook_resume();
    CHECK_EQ(sendto(out, "", 0, 0, (struct sockaddr *)&address, sizeof address), 0);
    CHECK_EQ(result_of(reader), sent);
}

FIBER(signal_event) {
    CHECK_EQ(eventfd_write(arg, 7), 0);
}

HOOKED(an_eventfd_waits_for_another_fiber) {
    int fd = eventfd(0, 0);
    eventfd_t value;
    spawn(signal_event, fd);
    CHECK_EQ(eventfd_read(fd, &value), 0);
    CHECK_EQ(value, 7);
}

HOOKED(a_terminal_waits_for_another_fiber_and_keeps_its_timeout) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK_EQ(unlockpt(master), 0);
    int terminal = open(ptsname(master), O_RDWR | O_NOCTTY);
    struct termios settings;
    CHECK_EQ(tcgetattr(terminal, &settings), 0);
    cfmakeraw(&settings);
    CHECK_EQ(tcsetattr(terminal, TCSANOW, &settings), 0);
    soon_write(master);
    CHECK_EQ(read(terminal, text, room), 2);

    settings.c_cc[VMIN] = 0;
    settings.c_cc[VTIME] = 1;
    CHECK_EQ(tcsetattr(terminal, TCSANOW, &settings), 0);
    CHECK_SWITCHES(true, CHECK_EQ(read(terminal, text, room), 0));
}

FIBER(write_to_fifo) {
    int fd = open(scratch_path("fifo"), O_WRONLY);
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    CHECK_EQ(write(fd, big, MIB), MIB);
    CHECK_EQ(close(fd), 0);
}

HOOKED(the_ends_of_a_fifo_wait_for_each_other_without_the_pool) {
    CHECK_EQ(xco_sched_set_pool_size(sched, 1), 0);
    CHECK_EQ(mkfifo(scratch_path("fifo"), 0600), 0);
    for (int writer_is_first = 0; writer_is_first < 2; writer_is_first++) {
        spawn(write_to_fifo, 0);
        CHECK_EQ(usleep(writer_is_first * 5000), 0);
        int fd = open(scratch_path("fifo"), O_RDONLY);
        CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
        CHECK_EQ(result_of(start_draining(fd)), MIB);
        CHECK_EQ(close(fd), 0);
    }
}

HOOKED(a_fifo_that_never_had_a_writer_is_at_its_end) {
    CHECK_EQ(mkfifo(scratch_path("fifo"), 0600), 0);
    int fd = open(scratch_path("fifo"), O_RDONLY | O_NONBLOCK);
    CHECK_EQ(fcntl(fd, F_SETFL, 0), 0);
    CHECK_EQ(read(fd, text, room), 0);
}

HOOKED(a_fiber_whose_calls_never_wait_still_yields) {
    int zeros = open("/dev/zero", O_RDONLY);
    CHECK_SWITCHES(true, for (int i = 0; i < 100; i++) CHECK_EQ(read(zeros, text, 1), 1));
}
