#include "fixtures.h"

#include <linux/futex.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static char big[8 * MIB];

/* Each of these calls would wait. */
static void check_every_wait_fails_with(int error) {
    struct sockaddr_in address;
    xco_fiber_shield();
    pair_t ends = pipe_pair(), sockets = unix_pair(SOCK_STREAM);
    int listener = listen_on_loopback(1, &address);
    listen_and_ignore(&address);
    int holder = creat(scratch_path("lock"), 0600), waiter = creat(scratch_path("lock"), 0600);
    CHECK_EQ(flock(holder, LOCK_EX), 0);
    xco_fiber_unshield();

    CHECK_FAILS(read(ends.in, big, 1), error);
    CHECK_FAILS(recv(sockets.in, big, 1, 0), error);
    CHECK_FAILS(accept(listener, NULL, NULL), error);
    int client = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_FAILS(connect(client, (struct sockaddr *)&address, sizeof address), error);
    struct pollfd no_connections[] = {{ends.in, POLLIN, 0}, {listener, POLLIN, 0}};
    CHECK_FAILS(poll(no_connections, 2, -1), EINTR);
    CHECK_FAILS(select(0, NULL, NULL, NULL, NULL), EINTR);
    CHECK_FAILS(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1), EINTR);
    CHECK_FAILS(syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0), EINTR);
    CHECK_FAILS(flock(waiter, LOCK_EX), error);
    CHECK_FAILS(usleep(999999), error);
    struct timespec left, hour = {.tv_sec = 3600};
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, 0, &hour, &left), error);
    CHECK(left.tv_sec > 3000);
    CHECK(sleep(3600) > 3000);
}

HOOKED(a_cancel_ends_a_wait_and_every_later_one) {
    soon_cancel();
    CHECK_FAILS(read(pipe_pair().in, big, 1), ECANCELED);
    check_every_wait_fails_with(ECANCELED);
}

HOOKED(a_pushed_deadline_ends_a_wait_and_every_later_one) {
    xco_fiber_deadline_t frame;
    pair_t pair = unix_pair(SOCK_STREAM);
    set_timeout(pair.in, SO_RCVTIMEO, 3600000);
    xco_fiber_push_deadline(&frame, xco_fiber_deadline(5 * MS));
    CHECK_FAILS(read(pair.in, big, 1), ETIMEDOUT);
    check_every_wait_fails_with(ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));
    CHECK_EQ(usleep(1), 0);
}

HOOKED(a_sleep_that_a_pushed_deadline_cuts_short_fails) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, xco_fiber_deadline(5 * MS));
    CHECK_FAILS(nanosleep(&(struct timespec){.tv_sec = 3600}, NULL), ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
}

HOOKED(a_calls_own_timeout_holds_inside_a_later_deadline) {
    xco_fiber_deadline_t frame;
    pair_t pair = unix_pair(SOCK_STREAM);
    set_timeout(pair.in, SO_RCVTIMEO, 5);
    xco_fiber_push_deadline(&frame, xco_fiber_deadline(HOUR));
    CHECK_FAILS(read(pair.in, big, 1), EAGAIN);
    CHECK_EQ(poll(NULL, 0, 1), 0);
    xco_fiber_pop_deadline(&frame);
}

HOOKED(a_cancel_ends_a_wait_for_a_child) {
    pid_t child = fork();
    if (child == 0) {
        pause();
    }
    soon_cancel();
    CHECK_FAILS(waitpid(child, NULL, 0), ECANCELED);
    CHECK_EQ(kill(child, SIGKILL), 0);
}

HOOKED(a_cancelled_call_reports_the_bytes_that_moved) {
    pair_t pair = unix_pair(SOCK_STREAM);
    soon_cancel();
    ssize_t sent = write(pair.out, big, sizeof big);
    CHECK(0 < sent && sent < (ssize_t)sizeof big);
    CHECK_EQ(recv(pair.in, big, sizeof big, MSG_WAITALL), sent);
}

/* Reads a byte at a time from a connection that has plenty. */
static int reads_until_reset(pair_t pair) {
    xco_fiber_shield();
    CHECK_EQ(write(pair.out, big, 100), 100);
    xco_fiber_unshield();
    int count = 0;
    while (read(pair.in, big, 1) == 1) {
        CHECK(++count < 100);
    }
    CHECK_EQ(errno, ECONNRESET);
    return count;
}

HOOKED(sixty_four_transfers_on_connections_succeed_after_a_cancel) {
    pair_t pair = unix_pair(SOCK_STREAM);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(reads_until_reset(pair), 64);
    xco_fiber_shield();
    CHECK_EQ(read(pair.in, big, 1), 1);
    xco_fiber_unshield();
    CHECK_EQ(reads_until_reset(pair), 0);
    CHECK_FAILS(send(pair.out, big, 1, 0), ECONNRESET);
}

HOOKED(each_pushed_deadline_has_its_own_sixty_four_transfers) {
    pair_t pair = unix_pair(SOCK_STREAM);
    for (int round = 0; round < 2; round++) {
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, 0);
        CHECK_EQ(reads_until_reset(pair), 64);
        CHECK(xco_fiber_pop_deadline(&frame));
        CHECK_EQ(read(pair.in, big, 1), 1);
    }
}

HOOKED(whatever_is_ready_and_no_connection_always_succeeds) {
    pair_t ends = pipe_pair(), datagrams = unix_pair(SOCK_DGRAM);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 0);
    for (int round = 0; round < 200; round++) {
        CHECK_EQ(write(ends.out, "x", 1) + send(datagrams.out, "x", 1, 0), 2);
        CHECK_EQ(poll(&(struct pollfd){ends.in, POLLIN, 0}, 1, -1), 1);
        CHECK_EQ(read(ends.in, big, 1) + recv(datagrams.in, big, 1, 0), 2);
    }
    CHECK(!xco_fiber_pop_deadline(&frame));
}

HOOKED(files_close_and_shutdown_always_go_through) {
    pair_t pair = unix_pair(SOCK_STREAM);
    xco_fiber_cancel(xco_fiber_self());
    reads_until_reset(pair);
    int fd = open(scratch_path("journal"), O_RDWR | O_CREAT, 0600);
    CHECK_EQ(flock(fd, LOCK_EX), 0);
    CHECK_EQ(write(fd, big, 100), 100);
    CHECK_EQ(pread(fd, big, 100, 0), 100);
    CHECK_EQ(fsync(fd), 0);
    CHECK_EQ(shutdown(pair.out, SHUT_WR) | close(pair.out) | close(fd), 0);
}

static void check_is_reset(int fd, bool is_reset) {
    int error = -1;
    CHECK_EQ(getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}), 0);
    CHECK_EQ(error, is_reset ? ECONNRESET : 0);
    CHECK_FAILS(recv(fd, big, 1, MSG_DONTWAIT), is_reset ? ECONNRESET : EAGAIN);
}

FIBER(see_a_sound_connection) {
    check_is_reset(arg, false);
}

HOOKED(poll_reports_its_connections_as_reset_to_one_fiber_until_the_deadline_is_popped) {
    pair_t polled = tcp_pair(), other = tcp_pair(), ends = pipe_pair();
    struct pollfd fds[] = {{ends.in, POLLIN, -1}, {polled.in, POLLIN, -1}, {-1, POLLIN, -1}};
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, xco_fiber_deadline(MS));
    CHECK_EQ(poll(fds, 3, -1), 1);
    CHECK_EQ(fds[0].revents | fds[2].revents, 0);
    CHECK_EQ(fds[1].revents, POLLIN | POLLERR | POLLHUP);
    check_is_reset(polled.in, true);
    check_is_reset(other.in, false);
    join(spawn(see_a_sound_connection, polled.in));
    CHECK(xco_fiber_pop_deadline(&frame));

    xco_fiber_push_deadline(&frame, 0);
    check_is_reset(polled.in, false);
    xco_fiber_pop_deadline(&frame);
    soon_write(polled.out);
    CHECK_EQ(read(polled.in, big, 2), 2);
}

/* libcurl asks again with no time-out before it reads. */
HOOKED(a_call_with_no_timeout_makes_no_mark_but_shows_those_that_there_are) {
    int marked = tcp_pair().in, sound = tcp_pair().in, epoll = epoll_create1(0);
    struct pollfd fds[] = {{marked, POLLIN, 0}, {sound, POLLIN, 0}};
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(poll(fds, 2, 0), 0);
    CHECK_EQ(poll(fds, 1, -1), 1);

    CHECK_EQ(poll(fds, 2, 0), 1);
    CHECK(fds[0].revents & POLLERR && fds[1].revents == 0);
    fd_set reads;
    FD_ZERO(&reads);
    struct epoll_event events[2];
    for (int i = 0; i < 2; i++) {
        FD_SET(fds[i].fd, &reads);
        events[0] = (struct epoll_event){EPOLLIN, {.fd = fds[i].fd}};
        CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, fds[i].fd, events), 0);
    }
    CHECK_EQ(select(FD_SETSIZE, &reads, NULL, NULL, &(struct timeval){0}), 1);
    CHECK(FD_ISSET(marked, &reads) && !FD_ISSET(sound, &reads));
    CHECK_EQ(epoll_wait(epoll, events, 2, 0), 1);
    CHECK_EQ(events[0].data.fd, marked);
    CHECK_EQ(poll(fds + 1, 1, 0), 0);
    check_is_reset(sound, false);
}

HOOKED(a_mark_ends_when_its_socket_is_closed) {
    pair_t pair = unix_pair(SOCK_STREAM);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, -1), 1);
    CHECK_EQ(fclose(fdopen(pair.in, "r")), 0);
    CHECK_EQ(unix_pair(SOCK_STREAM).in, pair.in);
    check_is_reset(pair.in, false);
}

HOOKED(select_reports_its_connections_as_ready) {
    pair_t pair = unix_pair(SOCK_STREAM), ends = pipe_pair();
    fd_set reads, urgent;
    FD_ZERO(&reads);
    FD_SET(ends.in, &reads);
    urgent = reads;
    FD_SET(pair.in, &urgent);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_FAILS(select(FD_SETSIZE, &reads, NULL, &urgent, NULL), EINTR);
    CHECK(FD_ISSET(ends.in, &reads) && FD_ISSET(pair.in, &urgent));
    FD_SET(pair.in, &reads);
    CHECK_EQ(select(FD_SETSIZE, &reads, NULL, &urgent, NULL), 1);
    CHECK(FD_ISSET(pair.in, &reads) && !FD_ISSET(ends.in, &reads) && !FD_ISSET(pair.in, &urgent));
    check_is_reset(pair.in, true);
}

HOOKED(epoll_wait_reports_every_connection_although_they_do_not_fit) {
    int epoll = epoll_create1(0), fds[5], seen = 0;
    struct sockaddr_in address;
    struct epoll_event events[2], added = {EPOLLIN, {.u64 = 99}};
    CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, listen_on_loopback(1, &address), &added), 0);
    for (int i = 0; i < 5; i++) {
        added = (struct epoll_event){EPOLLIN | EPOLLET, {.u64 = UINT64_C(1) << 40 | i}};
        CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, fds[i] = tcp_pair().in, &added), 0);
    }
    soon_cancel();
    for (int round = 0; round < 3; round++) {
        CHECK_EQ(epoll_wait(epoll, events, 2, -1), 2);
        for (int i = 0; i < 2; i++) {
            CHECK_EQ(events[i].events, EPOLLIN | EPOLLERR | EPOLLHUP);
            CHECK_EQ(events[i].data.u64 >> 8, UINT64_C(1) << 32);
            seen |= 1 << (events[i].data.u64 & 7);
        }
    }
    CHECK_EQ(seen, 31);
    for (int i = 0; i < 5; i++) {
        check_is_reset(fds[i], true);
    }
}

static void run_on_virtual_clock(xco_cotask_fn body) {
    start_virtual();
    CHECK_EQ(xco_hook_enable(sched), 0);
    xco_fiber_set_name(spawn(body, 0), "stubborn");
    finish();
}

FIBER(fail_again_and_again) {
    pair_t pair = pipe_pair();
    xco_fiber_cancel(xco_fiber_self());
    static const uint64_t pauses[] = {0, 1, 2, 4, 8, 16, 32, 50, 50};
    for (size_t i = 0; i < COUNT_OF(pauses); i++) {
        uint64_t start = now();
        CHECK_FAILS(i % 2 ? usleep(999999) : read(pair.in, big, 1), ECANCELED);
        CHECK_EQ(now() - start, pauses[i] * MS);
    }
    soon_write(pair.out);
    CHECK_EQ(read(pair.in, big, 2), 2);
    CHECK_EQ(usleep(1000), 0);
    CHECK_EQ(poll(NULL, 0, 1), 0);
}

TEST(only_the_first_failure_is_immediate_and_later_calls_wait_for_their_event) {
    run_on_virtual_clock(fail_again_and_again);
}

FIBER(retry_on_a_reset_connection) {
    pair_t pair = unix_pair(SOCK_STREAM);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(poll(&(struct pollfd){pair.in, POLLIN, 0}, 1, -1), 1);
    for (int tries = 0; now() < 500 * MS; tries++) {
        CHECK_FAILS(recv(pair.in, big, 1, MSG_DONTWAIT), ECONNRESET);
        CHECK(tries < 30);
    }
}

TEST(a_library_that_ignores_a_reset_does_not_spin) {
    run_on_virtual_clock(retry_on_a_reset_connection);
}

static uint64_t retry_time;

FIBER(idle_in_an_event_loop) {
    xco_fiber_cancel(xco_fiber_self());
    while (now() < retry_time) {
        CHECK_FAILS(poll(NULL, 0, -1), EINTR);
    }
}

static void run_an_event_loop(void) {
    run_on_virtual_clock(idle_in_an_event_loop);
}

TEST(a_fiber_that_is_still_interrupted_after_a_second_is_named_once) {
    const char *line = "fiber 1 \"stubborn\" was cancelled over a second ago";
    retry_time = 900 * MS;
    CHECK_STR(test_run_child(run_an_event_loop).errors, "");
    retry_time = 5 * SECOND;
    test_child_t child = test_run_child(run_an_event_loop);
    CHECK_EQ(child.exit_code, 0);
    CHECK_CONTAINS(child.errors, line);
    CHECK_CONTAINS(child.errors, "idle_in_an_event_loop");
    CHECK(strstr(strstr(child.errors, line) + 1, line) == NULL);
}

HOOKED(the_first_failure_yields) {
    pair_t pair = pipe_pair();
    xco_fiber_cancel(xco_fiber_self());
    CHECK_SWITCHES(true, CHECK_FAILS(read(pair.in, big, 1), ECANCELED));
}
