#include "fixtures.h"

#include <sys/epoll.h>
#include <sys/file.h>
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
    CHECK_FAILS(poll(&(struct pollfd){ends.in, POLLIN, 0}, 1, -1), error);
    CHECK_FAILS(select(0, NULL, NULL, NULL, NULL), error);
    CHECK_FAILS(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1), error);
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
    xco_fiber_pop_deadline(&frame);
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

static int reads_until_failure(int fd, int error) {
    int count = 0;
    while (read(fd, big, 1) == 1) {
        CHECK(++count < 1000);
    }
    CHECK_EQ(errno, error);
    return count;
}

HOOKED(sixty_four_calls_that_need_not_wait_succeed_after_a_cancel) {
    int zeros = open("/dev/zero", O_RDONLY | O_NONBLOCK);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(reads_until_failure(zeros, ECANCELED), 64);
    xco_fiber_shield();
    CHECK_EQ(read(zeros, big, 1), 1);
    xco_fiber_unshield();
    CHECK_EQ(reads_until_failure(zeros, ECANCELED), 0);
}

HOOKED(each_pushed_deadline_has_its_own_sixty_four_calls) {
    int zeros = open("/dev/zero", O_RDONLY);
    for (int round = 0; round < 2; round++) {
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, round);
        CHECK_EQ(reads_until_failure(zeros, ETIMEDOUT), 64);
        xco_fiber_pop_deadline(&frame);
        CHECK_EQ(read(zeros, big, 1), 1);
    }
}

HOOKED(files_close_and_shutdown_always_go_through) {
    pair_t pair = unix_pair(SOCK_STREAM);
    xco_fiber_cancel(xco_fiber_self());
    reads_until_failure(open("/dev/zero", O_RDONLY), ECANCELED);
    int fd = open(scratch_path("journal"), O_RDWR | O_CREAT, 0600);
    CHECK_EQ(flock(fd, LOCK_EX), 0);
    CHECK_EQ(write(fd, big, 100), 100);
    CHECK_EQ(pread(fd, big, 100, 0), 100);
    CHECK_EQ(fsync(fd), 0);
    CHECK_EQ(shutdown(pair.out, SHUT_WR) | close(pair.out) | close(fd), 0);
}

HOOKED(each_failure_yields) {
    pair_t pair = pipe_pair();
    xco_fiber_cancel(xco_fiber_self());
    CHECK_SWITCHES(true, CHECK_FAILS(read(pair.in, big, 1), ECANCELED));
    CHECK_SWITCHES(true, CHECK_FAILS(usleep(1000), ECANCELED));
}

static pair_t disturbed;

static void ignore(int number) {
    (void)number;
}

FIBER(disturb) {
    for (int round = 0; round < 3; round++) {
        CHECK(!xco_fiber_wake((xco_fiber_t *)arg));
        CHECK_EQ(raise(SIGUSR1), 0);
        CHECK_EQ(xco_fiber_sleep(MS), 0);
    }
    CHECK_EQ(write(disturbed.out, "x", 1), 1);
}

HOOKED(neither_a_signal_nor_a_wake_ends_a_wait) {
    CHECK_EQ(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL), 0);
    disturbed = pipe_pair();
    spawn(disturb, (uintptr_t)xco_fiber_self());
    CHECK_EQ(read(disturbed.in, big, 1), 1);
    spawn(disturb, (uintptr_t)xco_fiber_self());
    CHECK_EQ(poll(&(struct pollfd){disturbed.in, POLLIN, 0}, 1, -1), 1);
    spawn(disturb, (uintptr_t)xco_fiber_self());
    uint64_t start = monotonic();
    CHECK_EQ(usleep(20000), 0);
    CHECK(monotonic() - start >= 20 * MS);
}
