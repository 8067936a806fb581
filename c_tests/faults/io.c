/* Scenarios for descriptors. Each makes its reader wait, so that the back end takes part. */
#include "faults.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* More than a pipe holds. */
enum { BULK = 80 * 1024 };

static int write_rest(int fd, const char *bytes, size_t length, size_t *done) {
    size_t written;
    int status = xco_io_write_all(fd, bytes + *done, length - *done, &written, XCO_FOREVER);
    *done += written;
    return status;
}

FIBER(read_everything) {
    static char bytes[BULK + 8];
    size_t total = 0;
    ssize_t count;
    do {
        count = MUST(xco_io_read((int)arg, bytes + total, sizeof bytes - total, XCO_FOREVER));
        total += (size_t)count;
    } while (count > 0);
    CHECK_EQ(total, 3 + BULK);
    CHECK(memcmp(bytes, "abcdef", 6) == 0);
    return 0;
}

static void write_everything(int fd) {
    static const char bulk[BULK] = "def";
    const struct iovec parts[] = {{"b", 1}, {"c", 1}};
    size_t done = 0;
    CHECK_EQ(MUST(xco_io_write(fd, "a", 1, XCO_FOREVER)), 1);
    CHECK_EQ(MUST(xco_io_writev(fd, parts, 2, XCO_FOREVER)), 2);
    MUST(write_rest(fd, bulk, sizeof bulk, &done));
}

FIBER(transfer) {
    const int *fds = (const int *)arg;
    xco_fiber_t *reader = start(read_everything, (uintptr_t)fds[0]);
    write_everything(fds[1]);
    close_fd(fds[1]);
    join(reader);
    close_fd(fds[0]);
    return 0;
}

SWEEP(own_pipe) {
    int fds[2];
    MUST(xco_io_pipe(fds));
    run_fiber(transfer, (uintptr_t)fds);
}

SWEEP(blocking_pipe) {
    int fds[2];
    CHECK_EQ(pipe(fds), 0);
    run_fiber(transfer, (uintptr_t)fds);
}

SWEEP(blocking_socket) {
    int fds[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    run_fiber(transfer, (uintptr_t)fds);
}

SWEEP(adopted_socket) {
    int fds[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    MUST(xco_io_adopt(fds[0]));
    MUST(xco_io_adopt(fds[1]));
    run_fiber(transfer, (uintptr_t)fds);
}

static void local_address(int fd, char text[XCO_IO_ADDRESS_MAX]) {
    xco_io_address_t address;
    MUST(xco_io_local_address(fd, &address));
    MUST(xco_io_format_address(&address, text, XCO_IO_ADDRESS_MAX));
}

/* A connect that fails late leaves an empty connection behind. */
FIBER(serve_first_real_client) {
    for (;;) {
        xco_io_address_t peer;
        int fd = (int)MUST(xco_io_accept((int)arg, &peer, XCO_FOREVER));
        char byte;
        ssize_t count = MUST(xco_io_read(fd, &byte, 1, XCO_FOREVER));
        if (count == 1) {
            MUST(xco_io_peer_address(fd, &peer));
            read_everything(task, (uintptr_t)fd);
        }
        close_fd(fd);
        if (count == 1) {
            return 0;
        }
        CHECK(fault_has_struck());
    }
}

FIBER(converse) {
    int listener = (int)MUST(xco_io_listen((const char *)arg, 0, XCO_FOREVER));
    char address[XCO_IO_ADDRESS_MAX];
    local_address(listener, address);
    xco_fiber_t *server = start(serve_first_real_client, (uintptr_t)listener);
    int fd = (int)MUST(xco_io_connect(address, 0, XCO_FOREVER));
    MUST(xco_io_write(fd, "!", 1, XCO_FOREVER));
    write_everything(fd);
    MUST(xco_io_shutdown(fd, SHUT_WR));
    join(server);
    close_fd(fd);
    close_fd(listener);
    return 0;
}

SWEEP(tcp) {
    run_fiber(converse, (uintptr_t)"127.0.0.1:0");
}

SWEEP(unix_socket) {
    static int runs;
    char address[64];
    snprintf(address, sizeof address, "unix:@xco-faults-%d-%d", (int)getpid(), runs++);
    run_fiber(converse, (uintptr_t)address);
}

FIBER(look_up_names) {
    xco_io_address_t addresses[4];
    CHECK(MUST(xco_io_resolve("localhost:80", 0, addresses, 4, XCO_FOREVER)) > 0);
    int listener = (int)MUST(xco_io_listen("localhost:0", XCO_IO_SHARED, XCO_FOREVER));
    char address[XCO_IO_ADDRESS_MAX];
    char named[XCO_IO_ADDRESS_MAX];
    local_address(listener, address);
    snprintf(named, sizeof named, "localhost%s", strrchr(address, ':'));
    close_fd((int)MUST(xco_io_connect(named, 0, XCO_FOREVER)));
    close_fd(listener);
    return 0;
}

SWEEP(name_look_up) {
    run_fiber(look_up_names, 0);
}

FIBER(echo_datagram) {
    char byte;
    xco_io_address_t from;
    CHECK_EQ(MUST(xco_io_recvfrom((int)arg, &byte, 1, &from, XCO_FOREVER)), 1);
    CHECK_EQ(MUST(xco_io_sendto((int)arg, &byte, 1, &from, XCO_FOREVER)), 1);
    return 0;
}

FIBER(exchange_datagrams) {
    int server = (int)MUST(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, XCO_FOREVER));
    char address[XCO_IO_ADDRESS_MAX];
    local_address(server, address);
    xco_fiber_t *echo = start(echo_datagram, (uintptr_t)server);
    int client = (int)MUST(xco_io_connect(address, XCO_IO_DATAGRAM, XCO_FOREVER));
    char byte;
    MUST(xco_io_sendto(client, "x", 1, NULL, XCO_FOREVER));
    MUST(xco_io_recvfrom(client, &byte, 1, NULL, XCO_FOREVER));
    CHECK_EQ(byte, 'x');
    join(echo);
    close_fd(client);
    close_fd(server);
    return 0;
}

SWEEP(udp) {
    run_fiber(exchange_datagrams, 0);
}

FIBER(use_a_file) {
    char path[] = "/tmp/xco-faults-XXXXXX";
    close(mkstemp(path));
    int fd = (int)MUST(xco_io_open(path, O_RDWR, 0, XCO_FOREVER));
    close_fd((int)MUST(xco_io_open(path, O_RDONLY | O_CREAT, 0, XCO_FOREVER)));
    unlink(path);
    char text[8] = "";
    CHECK_EQ(MUST(xco_io_write(fd, "a", 1, XCO_FOREVER)), 1);
    CHECK_EQ(MUST(xco_io_writev(fd, &(struct iovec){"b", 1}, 1, XCO_FOREVER)), 1);
    CHECK_EQ(MUST(xco_io_pwrite(fd, "cd", 2, 2, XCO_FOREVER)), 2);
    MUST(xco_io_fsync(fd, XCO_FOREVER));
    CHECK_EQ(MUST(xco_io_pread(fd, text, 2, 0, XCO_FOREVER)), 2);
    CHECK_EQ(MUST(xco_io_read(fd, text + 2, 4, XCO_FOREVER)), 2);
    CHECK_STR(text, "abcd");
    close_fd(fd);
    return 0;
}

SWEEP(file) {
    run_fiber(use_a_file, 0);
}

SWEEP(uncached_file) {
    page_cache_is_cold = true;
    run_fiber(use_a_file, 0);
}

FIBER(wait_for_signal) {
    return (uintptr_t)MUST(xco_io_wait_signal((int)arg, XCO_FOREVER));
}

FIBER(catch_a_signal) {
    const int signals[] = {SIGUSR1, SIGUSR2};
    int fd = (int)MUST(xco_io_catch_signals(signals, 2));
    xco_fiber_t *waiter = start(wait_for_signal, (uintptr_t)fd);
    raise(SIGUSR2);
    CHECK_EQ(join(waiter), SIGUSR2);
    close_fd(fd);
    CHECK(signal(SIGUSR1, SIG_DFL) == SIG_DFL && signal(SIGUSR2, SIG_DFL) == SIG_DFL);
    return 0;
}

SWEEP(signals) {
    run_fiber(catch_a_signal, 0);
}

FIBER(read_until_cancelled) {
    char byte;
    MUST_GIVE(ECANCELED, xco_io_read((int)arg, &byte, 1, XCO_FOREVER));
    return 0;
}

FIBER(read_until_closed) {
    char byte;
    MUST_GIVE(EBADF, xco_io_read((int)arg, &byte, 1, XCO_FOREVER));
    return 0;
}

FIBER(wait_until_readable) {
    return (uintptr_t)MUST(xco_fiber_wait_fd((int)arg, XCO_READABLE, XCO_FOREVER));
}

FIBER(end_waits_in_every_way) {
    const int *fds = (const int *)arg;
    char byte;
    MUST_GIVE(ETIMEDOUT, xco_io_read(fds[0], &byte, 1, xco_fiber_deadline(MILLISECONDS(1) / 4)));

    xco_fiber_t *cancelled = start(read_until_cancelled, (uintptr_t)fds[0]);
    xco_fiber_cancel(cancelled);
    join(cancelled);

    xco_fiber_t *served = start(wait_until_readable, (uintptr_t)fds[0]);
    CHECK_EQ(write(fds[1], "x", 1), 1);
    CHECK_EQ(join(served), XCO_READABLE);
    CHECK_EQ(MUST(xco_io_read(fds[0], &byte, 1, 0)), 1);

    xco_fiber_t *evicted = start(read_until_closed, (uintptr_t)fds[0]);
    close_fd(fds[0]);
    join(evicted);
    close_fd(fds[1]);
    return 0;
}

SWEEP(ending_waits_on_an_own_pipe) {
    int fds[2];
    MUST(xco_io_pipe(fds));
    run_fiber(end_waits_in_every_way, (uintptr_t)fds);
}

SWEEP(ending_waits_on_a_blocking_pipe) {
    int fds[2];
    CHECK_EQ(pipe(fds), 0);
    run_fiber(end_waits_in_every_way, (uintptr_t)fds);
}

SWEEP(freeing_with_waits_in_progress) {
    int fds[2];
    MUST(xco_io_pipe(fds));
    xco_sched_t *sched = sched_new();
    MUST(xco_sched_spawn(sched, read_until_cancelled, (uintptr_t)fds[0], NULL));
    MUST(xco_sched_spawn(sched, wait_until_readable, (uintptr_t)fds[0], NULL));
    MUST_GIVE(ETIMEDOUT, xco_sched_run_until(sched, xco_sched_now(sched) + MILLISECONDS(1) / 4));
    MUST(xco_sched_spawn(sched, wait_until_readable, (uintptr_t)fds[0], NULL));
    xco_sched_free(sched);
    close_fd(fds[0]);
    close_fd(fds[1]);
}
