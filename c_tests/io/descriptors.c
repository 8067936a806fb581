/* The library's descriptors and foreign ones: flags, closing, reuse and dup. */
#include "support.h"

static void check_owned(int fd) {
    CHECK(is_nonblocking(fd));
    CHECK(closes_on_exec(fd));
}

FIBER_TEST(librarys_descriptors_are_nonblocking_and_close_on_exec) {
    const int number = SIGUSR1;
    int listener = listen_on_loopback();
    check_owned(listener);
    check_owned(connect_to(listener));
    check_owned(OK(xco_io_accept(listener, NULL, patiently())));
    xco_fiber_t *acceptor = blocked(accept_one, listener);
    connect_to(listener);
    check_owned(OK(outcome(acceptor)));
    check_owned(OK(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, patiently())));
    check_owned(io_pipe().in);
    check_owned(io_pipe().out);
    check_owned(unix_pair().near);
    check_owned(OK(xco_io_catch_signals(&number, 1)));
    CHECK(closes_on_exec(OK(xco_io_open(scratch_path(), O_CREAT | O_RDWR, 0600, patiently()))));
}

static void use_every_part(void) {
    const int number = SIGUSR1;
    int signals = OK(xco_io_catch_signals(&number, 1));
    CHECK_EQ(xco_io_wait_signal(signals, after(MS)), -ETIMEDOUT);
    open_gate();
    OK(xco_io_offload(wait_at_gate, 0, NULL, patiently()));
}

TEST(librarys_internal_descriptors_close_on_exec) {
    bool inherited[64];
    for (int fd = 0; fd < 64; fd++) {
        inherited[fd] = is_open(fd);
    }
    start_real();
    run_in_fiber(use_every_part);
    for (int fd = 0; fd < 64; fd++) {
        CHECK(inherited[fd] || !is_open(fd) || closes_on_exec(fd));
    }
    finish();
}

FIBER_TEST(bad_descriptor_is_ebadf) {
    const int numbers[] = {-1, lowest_free_descriptor() + 20, INT32_MAX};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        int fd = numbers[i];
        char byte = 0;
        const struct iovec part = {&byte, 1};
        xco_io_address_t address;
        CHECK_EQ(xco_io_read(fd, &byte, 1, patiently()), -EBADF);
        CHECK_EQ(xco_io_write(fd, &byte, 1, patiently()), -EBADF);
        CHECK_EQ(xco_io_writev(fd, &part, 1, patiently()), -EBADF);
        CHECK_EQ(xco_io_write_all(fd, &byte, 1, NULL, patiently()), -EBADF);
        CHECK_EQ(xco_io_recvfrom(fd, &byte, 1, NULL, patiently()), -EBADF);
        CHECK_EQ(xco_io_sendto(fd, &byte, 1, NULL, patiently()), -EBADF);
        CHECK_EQ(xco_io_accept(fd, NULL, patiently()), -EBADF);
        CHECK_EQ(xco_io_pread(fd, &byte, 1, 0, patiently()), -EBADF);
        CHECK_EQ(xco_io_pwrite(fd, &byte, 1, 0, patiently()), -EBADF);
        CHECK_EQ(xco_io_fsync(fd, patiently()), -EBADF);
        CHECK_EQ(xco_io_wait_signal(fd, patiently()), -EBADF);
        CHECK_EQ(xco_io_local_address(fd, &address), -EBADF);
        CHECK_EQ(xco_io_peer_address(fd, &address), -EBADF);
        CHECK_EQ(xco_io_shutdown(fd, SHUT_WR), -EBADF);
        CHECK_EQ(xco_io_adopt(fd), -EBADF);
        CHECK_EQ(xco_io_close(fd), -EBADF);
    }
}

FIBER_TEST(wrong_end_of_a_pipe_is_ebadf) {
    pipe_t ends = io_pipe();
    char byte = 0;
    CHECK_EQ(xco_io_read(ends.out, &byte, 1, patiently()), -EBADF);
    CHECK_EQ(xco_io_write(ends.in, &byte, 1, patiently()), -EBADF);
}

static void check_blocking_stream(int in, int out) {
    static unsigned char bytes[MIB];
    make_pattern(bytes, sizeof bytes, 0);
    xco_fiber_t *reader = blocked(read_pattern, in);
    OK(xco_io_write_all(out, bytes, sizeof bytes, NULL, patiently()));
    CHECK(!is_nonblocking(in) && !is_nonblocking(out));
    CHECK(!closes_on_exec(in) && !closes_on_exec(out));
    OK(close(out));
    CHECK_EQ(outcome(reader), sizeof bytes);
    OK(close(in));
}

FIBER_TEST(foreign_blocking_pipe_and_socket_block_only_the_fiber) {
    int ends[2];
    OK(pipe(ends));
    check_blocking_stream(ends[0], ends[1]);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    check_blocking_stream(ends[0], ends[1]);
}

FIBER_TEST(foreign_blocking_listener_blocks_only_the_fiber) {
    int listener = plain_bound_socket();
    OK(listen(listener, 8));
    xco_fiber_t *first = blocked(accept_one, listener);
    xco_fiber_t *second = blocked(accept_one, listener);
    connect_to(listener);
    check_owned(OK(outcome(first)));
    settle();
    xco_fiber_cancel(second);
    CHECK_EQ(outcome(second), -ECANCELED);
    CHECK(!is_nonblocking(listener));
}

FIBER_TEST(foreign_terminal_blocks_only_the_fiber) {
    int master = OK(posix_openpt(O_RDWR | O_NOCTTY));
    OK(grantpt(master));
    OK(unlockpt(master));
    int terminal = OK(open(ptsname(master), O_RDWR | O_NOCTTY));
    char byte;
    CHECK_EQ(xco_io_read(terminal, &byte, 1, after(MS)), -ETIMEDOUT);
    xco_fiber_t *reader = blocked(read_byte, terminal);
    say(master, "k\n");
    CHECK_EQ(outcome(reader), 'k');
    CHECK(!is_nonblocking(terminal));
}

FIBER_TEST(devices_that_cannot_be_polled_work) {
    char byte = 1;
    int null = OK(open("/dev/null", O_RDWR));
    say(null, "gone");
    hear_end(null);
    int zero = OK(xco_io_open("/dev/zero", O_RDONLY, 0, patiently()));
    CHECK_EQ(xco_io_read(zero, &byte, 1, patiently()), 1);
    CHECK_EQ(byte, 0);
}

FIBER_TEST(foreign_number_may_be_closed_plainly_and_reused_for_another_kind) {
    int number = lowest_free_descriptor();
    for (int round = 0; round < 4; round++) {
        int ends[2];
        OK(round % 2 ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
        CHECK_EQ(ends[0], number);
        xco_fiber_t *reader = blocked(read_byte, ends[0]);
        say(ends[1], "r");
        CHECK_EQ(outcome(reader), 'r');
        char byte;
        CHECK_EQ(xco_io_read(ends[0], &byte, 1, after(MS)), -ETIMEDOUT);
        OK(close(ends[0]));
        OK(close(ends[1]));
    }
}

FIBER_TEST(descriptor_can_be_adopted_twice_and_while_a_fiber_waits) {
    pipe_t ends = open_pipe();
    xco_fiber_t *reader = blocked(read_byte, ends.in);
    CHECK_EQ(xco_io_adopt(ends.in), 0);
    CHECK_EQ(xco_io_adopt(ends.in), 0);
    put_byte(ends.out);
    CHECK_EQ(outcome(reader), 'x');
    reader = blocked(read_byte, ends.in);
    CHECK_EQ(xco_io_adopt(ends.in), 0);
    put_byte(ends.out);
    CHECK_EQ(outcome(reader), 'x');
}

FIBER_TEST(wait_fd_on_the_librarys_descriptor_is_level_triggered) {
    pair_t pair = tcp_pair();
    xco_fiber_t *reader = blocked(read_byte, pair.far);
    say(pair.near, "ab");
    CHECK_EQ(outcome(reader), 'a');
    CHECK_EQ(xco_fiber_wait_fd(pair.far, XCO_READABLE, patiently()), XCO_READABLE);
    CHECK_EQ(xco_fiber_wait_fd(pair.far, XCO_READABLE, patiently()), XCO_READABLE);
    drain(pair.far);
    CHECK_EQ(xco_fiber_wait_fd(pair.far, XCO_READABLE, after(MS)), -ETIMEDOUT);
}

FIBER_TEST(close_wakes_every_waiter_with_ebadf) {
    int foreign[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, foreign));
    OK(fcntl(foreign[0], F_SETFL, O_NONBLOCK));
    const int sockets[] = {unix_pair().near, foreign[0]};
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        fill(sockets[i]);
        xco_fiber_t *waiters[4];
        waiters[0] = blocked(read_byte, sockets[i]);
        waiters[1] = blocked(read_byte, sockets[i]);
        waiters[2] = blocked(write_byte, sockets[i]);
        waiters[3] = blocked(write_byte, sockets[i]);
        xco_fiber_t *watcher = blocked(wait_readable, sockets[i]);
        CHECK_EQ(xco_io_close(sockets[i]), 0);
        CHECK(!is_open(sockets[i]));
        for (size_t j = 0; j < COUNT_OF(waiters); j++) {
            CHECK_EQ(outcome(waiters[j]), -EBADF);
        }
        outcome(watcher);
    }
    CHECK_STR(notes(), "EBADF EBADF");
}

FIBER_TEST(close_wakes_an_acceptor_and_frees_the_port_at_once) {
    int listener = listen_on_loopback();
    const char *address = name_of(listener);
    xco_fiber_t *acceptor = blocked(accept_one, listener);
    OK(xco_io_close(listener));
    OK(xco_io_listen(address, 0, patiently()));
    CHECK_EQ(outcome(acceptor), -EBADF);
}

FIBER_TEST(close_during_a_read_reaches_the_peer) {
    pair_t pair = tcp_pair();
    xco_fiber_t *reader = blocked(read_byte, pair.near);
    OK(xco_io_close(pair.near));
    hear_end(pair.far);
    CHECK_EQ(outcome(reader), -EBADF);
}

TEST(close_outside_a_fiber_wakes_waiters_on_each_scheduler_of_the_thread) {
    pipe_t ends = io_pipe();
    xco_sched_t *schedulers[2];
    xco_fiber_t *readers[2];
    for (int i = 0; i < 2; i++) {
        start_real();
        schedulers[i] = sched;
        readers[i] = spawn(read_byte, ends.in);
        CHECK_EQ(xco_sched_run_until(sched, now() + MS), -ETIMEDOUT);
    }
    CHECK_EQ(xco_io_close(ends.in), 0);
    for (int i = 0; i < 2; i++) {
        sched = schedulers[i];
        run();
        CHECK_EQ(outcome(readers[i]), -EBADF);
        finish();
    }
}

FIBER_TEST(cancelled_fiber_can_close) {
    pipe_t ends = io_pipe();
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_io_close(ends.in), 0);
    CHECK(!is_open(ends.in));
}

/* The old reader is stopped at each stage: just queued, in the kernel, and with its byte there. */
FIBER_TEST(reused_number_never_serves_the_old_waiter) {
    for (int stage = 0; stage < 3; stage++) {
        pair_t old = unix_pair();
        xco_fiber_t *old_reader = spawn(read_byte, old.near);
        OK(xco_fiber_yield());
        if (stage > 0) {
            settle();
        }
        if (stage > 1) {
            put_byte(old.far);
        }
        OK(xco_io_close(old.near));
        pair_t new = unix_pair();
        CHECK_EQ(new.near, old.near);
        CHECK_EQ(write(new.far, "n", 1), 1);
        ssize_t result = outcome(old_reader);
        CHECK(result == -EBADF || (stage > 1 && result == 'x'));
        hear(new.near, "n");
        close_pair(new);
        OK(xco_io_close(old.far));
    }
}

CALLER(write_a_lot) {
    static const char bytes[MIB];
    return xco_io_write_all((int)arg, bytes, sizeof bytes, NULL, XCO_FOREVER);
}

/* The close comes a varying number of turns after room was made, so that in some round it falls
 * between one partial write and the next. */
FIBER_TEST(write_all_never_carries_on_into_a_reused_number) {
    for (int turns = 0; turns < 80; turns++) {
        pair_t old = unix_pair();
        xco_fiber_t *writer = spawn(write_a_lot, old.near);
        OK(xco_fiber_yield());
        drain(old.far);
        for (int i = 0; i < turns; i++) {
            OK(xco_fiber_yield());
        }
        OK(xco_io_close(old.near));
        pair_t new = unix_pair();
        CHECK_EQ(new.near, old.near);
        char byte;
        CHECK_EQ(xco_io_read(new.far, &byte, 1, after(200 * US)), -ETIMEDOUT);
        CHECK_EQ(outcome(writer), -EBADF);
        close_pair(new);
        OK(xco_io_close(old.far));
    }
}

CALLER(read_while_there_are_zeros) {
    ssize_t result;
    while ((result = (ssize_t)read_byte(NULL, arg)) == 0) {
    }
    return result;
}

FIBER_TEST(call_that_yielded_for_fairness_never_reads_a_reused_number) {
    pipe_t old = io_pipe();
    fill(old.out);
    xco_fiber_t *reader = spawn(read_while_there_are_zeros, old.in);
    OK(xco_fiber_yield());
    OK(xco_io_close(old.in));
    pipe_t new = io_pipe();
    CHECK_EQ(new.in, old.in);
    put_byte(new.out);
    CHECK_EQ(outcome(reader), -EBADF);
}

/* epoll keeps watching a file for as long as any descriptor refers to it. */
FIBER_TEST(dup_of_a_closed_descriptor_neither_wakes_its_successor_nor_spins) {
    pipe_t old = io_pipe();
    int copy = OK(dup(old.in));
    xco_fiber_t *old_reader = blocked(read_byte, old.in);
    OK(xco_io_close(old.in));
    CHECK_EQ(outcome(old_reader), -EBADF);

    pipe_t new = io_pipe();
    CHECK_EQ(new.in, old.in);
    xco_fiber_t *watcher = blocked(wait_readable, new.in);
    put_byte(old.out);
    OK(xco_io_close(old.out));
    check_idle();
    CHECK(!has_ended(watcher));
    hear(copy, "x");
    put_byte(new.out);
    outcome(watcher);
    CHECK_STR(notes(), "1");
}

FIBER_TEST(dup_of_a_plainly_closed_descriptor_neither_wakes_its_successor_nor_spins) {
    pipe_t old = open_pipe();
    char byte;
    OK(dup(old.in));
    CHECK_EQ(xco_io_read(old.in, &byte, 1, after(MS)), -ETIMEDOUT);
    OK(close(old.in));

    pipe_t new = open_pipe();
    CHECK_EQ(new.in, old.in);
    xco_fiber_t *watcher = blocked(wait_readable, new.in);
    put_byte(old.out);
    check_idle();
    CHECK(!has_ended(watcher));
    put_byte(new.out);
}

FIBER_TEST(dup_can_return_to_its_old_number) {
    pipe_t ends = io_pipe();
    int copy = OK(dup(ends.in));
    char byte;
    CHECK_EQ(xco_io_read(ends.in, &byte, 1, after(MS)), -ETIMEDOUT);
    OK(xco_io_close(ends.in));
    OK(dup2(copy, ends.in));
    OK(xco_io_adopt(ends.in));
    xco_fiber_t *reader = blocked(read_byte, ends.in);
    put_byte(ends.out);
    CHECK_EQ(outcome(reader), 'x');
}

FIBER_TEST(unread_data_with_no_waiter_does_not_spin) {
    pair_t pair = tcp_pair();
    xco_fiber_t *reader = blocked(read_byte, pair.far);
    say(pair.near, "more than is read");
    OK(xco_io_close(pair.near));
    CHECK_EQ(outcome(reader), 'm');
    check_idle();
}
