/* Closing, and numbers that come to mean something else. */
#include "fixtures.h"

#include <sys/file.h>

static char text[16];

/* Closes the descriptor, and at once gives its number to a pipe that has something to read. */
FIBER(close_and_reuse) {
    pair_t successor = pipe_pair();
    CHECK_EQ(write(successor.out, "no", 2), 2);
    CHECK_EQ(close(arg), 0);
    CHECK_EQ(fcntl(successor.in, F_DUPFD, (int)arg), arg);
}

HOOKED(close_ends_the_waits_of_other_fibers) {
    pair_t pair = tcp_pair();
    spawn(close_and_reuse, pair.in);
    CHECK_FAILS(read(pair.in, text, 2), EBADF);

    struct sockaddr_in address;
    int listener = listen_on_loopback(1, &address);
    spawn(close_and_reuse, listener);
    CHECK_FAILS(accept(listener, NULL, NULL), EBADF);

    struct pollfd entry = {pipe_pair().in, POLLIN, 0};
    spawn(close_and_reuse, entry.fd);
    CHECK_EQ(poll(&entry, 1, -1), 1);
    CHECK_EQ(entry.revents, POLLNVAL);

    fd_set reads;
    FD_ZERO(&reads);
    pair = pipe_pair();
    FD_SET(pair.in, &reads);
    spawn(close_and_reuse, pair.in);
    CHECK_FAILS(select(pair.in + 1, &reads, NULL, NULL, NULL), EBADF);

    int holder = creat(scratch_path("lock"), 0600), waiter = creat(scratch_path("lock"), 0600);
    CHECK_EQ(flock(holder, LOCK_EX), 0);
    spawn(close_and_reuse, waiter);
    CHECK_FAILS(flock(waiter, LOCK_EX), EBADF);
}

FIBER(replace) {
    CHECK_FAILS(dup2(-1, arg), EBADF);
    CHECK_EQ(dup2(arg, arg), arg);
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    text[0] = 'r';
    CHECK_EQ(dup2(pipe_pair().in, arg), arg);
}

HOOKED(only_a_dup2_that_replaces_a_descriptor_ends_its_waits) {
    pair_t pair = pipe_pair();
    spawn(replace, pair.in);
    CHECK_FAILS(read(pair.in, text, 2), EBADF);
    CHECK_EQ(text[0], 'r');
}

FIBER(read_with_xco) {
    CHECK_EQ(xco_io_read(arg, text, 2, XCO_FOREVER), -EBADF);
}

TEST(a_close_outside_a_fiber_ends_waits_too) {
    start_real();
    pair_t pair = pipe_pair();
    spawn(read_with_xco, pair.in);
    one_pass();
    CHECK_EQ(close(pair.in), 0);
    finish();
}

/* Has the scheduler watch one of its own sockets, and returns the number. */
static int watched_number(void) {
    pair_t pair = unix_pair(SOCK_STREAM);
    CHECK_EQ(xco_io_adopt(pair.in), 0);
    soon_write(pair.out);
    CHECK_EQ(xco_io_read(pair.in, text, 2, XCO_FOREVER), 2);
    return pair.in;
}

HOOKED(close_and_dup2_clear_xcos_state_even_when_paused_or_locked) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (int round = 0; round < 4; round++) {
        pair_t next = pipe_pair();
        int number = watched_number();
        round & 1 ? xco_hook_pause() : (void)pthread_mutex_lock(&mutex);
        if (round & 2) {
            CHECK_EQ(dup2(next.in, number), number);
        } else {
            CHECK_EQ(close(number), 0);
            CHECK_EQ(fcntl(next.in, F_DUPFD, number), number);
        }
        round & 1 ? xco_hook_resume() : (void)pthread_mutex_unlock(&mutex);
        soon_write(next.out);
        CHECK_EQ(xco_io_read(number, text, 2, XCO_FOREVER), 2);
    }
}

/* Gives `number` to `successor` as libc can, without passing a hook. */
static void reuse_unseen(int number, int successor) {
    CHECK_EQ(fclose(fdopen(number, "r")), 0);
    CHECK_EQ(fcntl(successor, F_DUPFD, number), number);
    CHECK_EQ(close(successor), 0);
}

HOOKED(a_number_that_libc_closed_and_reused_is_taken_for_what_it_is_now) {
    int number = watched_number();
    pair_t next = pipe_pair();
    reuse_unseen(number, next.in);
    soon_write(next.out);
    CHECK_EQ(read(number, text, 2), 2);

    next = tcp_pair();
    set_timeout(next.in, SO_RCVTIMEO, 1);
    reuse_unseen(number, next.in);
    CHECK_FAILS(read(number, text, 2), EAGAIN);

    next = tcp_pair();
    reuse_unseen(number, next.in);
    soon_write(next.out);
    CHECK_EQ(poll(&(struct pollfd){number, POLLIN, 0}, 1, -1), 1);

    reuse_unseen(number, open(scratch_path("empty"), O_RDONLY | O_CREAT, 0600));
    CHECK_EQ(read(number, text, 2), 0);
}

HOOKED(close_gives_libcs_result) {
    CHECK_FAILS(close(-1), EBADF);
    CHECK_FAILS(close(500), EBADF);
    errno = ERANGE;
    CHECK_EQ(close(pipe_pair().in), 0);
    CHECK_EQ(errno, ERANGE);
}

HOOKED(a_descriptor_of_xcos_is_nonblocking_until_it_is_given_back) {
    int fds[2];
    CHECK_EQ(xco_io_pipe(fds), 0);
    CHECK_FAILS(read(fds[0], text, 2), EAGAIN);
    CHECK_EQ(xco_io_disown(fds[0]), 0);
    soon_write(fds[1]);
    CHECK_EQ(read(fds[0], text, 2), 2);
}
