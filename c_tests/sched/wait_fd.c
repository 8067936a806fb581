#include "support.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>

enum { EITHER = XCO_READABLE | XCO_WRITABLE };

static pipe_t open_socket_pair(void) {
    int ends[2];
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    CHECK_EQ(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
    CHECK_EQ(fcntl(ends[1], F_SETFL, O_NONBLOCK), 0);
    return (pipe_t){.in = ends[0], .out = ends[1]};
}

static void in_a_fiber(xco_cotask_fn fn) {
    start_virtual();
    spawn(fn, 0);
    finish();
}

FIBER(wait_writable) {
    note_result(xco_fiber_wait_fd((int)arg, XCO_WRITABLE, XCO_FOREVER));
}

FIBER(wait_either) {
    note_result(xco_fiber_wait_fd((int)arg, EITHER, XCO_FOREVER));
}

/* Ends once nothing is ready, since only then does the virtual clock move. */
static void settle(void) {
    CHECK_EQ(xco_sched_run_until(sched, now() + 1), -ETIMEDOUT);
}

FIBER(ask_in_each_direction) {
    pipe_t link = open_socket_pair();
    CHECK_EQ(xco_fiber_wait_fd(link.in, EITHER, XCO_FOREVER), XCO_WRITABLE);
    put_byte(link.out);
    for (int events = XCO_READABLE; events <= EITHER; events++) {
        CHECK_EQ(xco_fiber_wait_fd(link.in, events, XCO_FOREVER), events);
        CHECK_EQ(xco_fiber_wait_fd(link.in, events, 0), events);
    }
}

TEST(wait_fd_returns_the_ready_ones_among_the_events_asked_for) {
    in_a_fiber(ask_in_each_direction);
}

TEST(many_fibers_wait_on_one_fd_in_both_directions) {
    pipe_t link = open_socket_pair();
    fill(link.in);
    start_virtual();
    for (int i = 0; i < 3; i++) {
        spawn(wait_readable, (uintptr_t)link.in);
        spawn(wait_writable, (uintptr_t)link.in);
    }
    spawn(wait_either, (uintptr_t)link.in);
    settle();
    CHECK_STR(notes(), "");
    put_byte(link.out);
    settle();
    CHECK_STR(notes(), "1 1 1 1");
    drain(link.out);
    finish();
    CHECK_STR(notes(), "1 1 1 1 2 2 2");
}

FIBER(wait_briefly) {
    note_result(xco_fiber_wait_fd((int)arg, XCO_READABLE, 3));
}

TEST(a_waiter_that_leaves_an_fd_does_not_disarm_the_others) {
    pipe_t wire = open_pipe();
    start_virtual();
    xco_fiber_t *cancelled = spawn(wait_readable, (uintptr_t)wire.in);
    spawn(wait_readable, (uintptr_t)wire.in);
    xco_fiber_t *woken = spawn(wait_readable, (uintptr_t)wire.in);
    spawn(wait_briefly, (uintptr_t)wire.in);
    one_pass();
    xco_fiber_cancel(cancelled);
    settle();
    CHECK(xco_fiber_wake(woken));
    CHECK_EQ(xco_sched_run_until(sched, MS), -ETIMEDOUT);
    put_byte(wire.out);
    finish();
    CHECK_STR(notes(), "ECANCELED EINTR ETIMEDOUT 1");
}

TEST(hang_up_counts_as_readable) {
    pipe_t wire = open_pipe();
    start_virtual();
    spawn(wait_readable, (uintptr_t)wire.in);
    settle();
    close(wire.out);
    finish();
    CHECK_STR(notes(), "1");
}

TEST(an_error_counts_as_writable) {
    pipe_t wire = open_pipe();
    fill(wire.out);
    start_virtual();
    spawn(wait_writable, (uintptr_t)wire.out);
    settle();
    close(wire.in);
    finish();
    CHECK_STR(notes(), "2");
}

FIBER(wait_on_a_file) {
    FILE *file = tmpfile();
    CHECK(file != NULL);
    for (int events = XCO_READABLE; events <= EITHER; events++) {
        CHECK_EQ(xco_fiber_wait_fd(fileno(file), events, XCO_FOREVER), events);
        CHECK_EQ(xco_fiber_wait_fd(fileno(file), events, 0), events);
    }
    fclose(file);
}

TEST(a_regular_file_is_always_ready) {
    in_a_fiber(wait_on_a_file);
}

FIBER(wait_on_bad_fds) {
    const int bad[] = {-1, INT_MIN, 900, INT_MAX};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        CHECK_EQ(xco_fiber_wait_fd(bad[i], XCO_READABLE, XCO_FOREVER), -EBADF);
        CHECK_EQ(xco_fiber_wait_fd(bad[i], XCO_READABLE, 0), -EBADF);
        CHECK_EQ(xco_io_close(bad[i]), -EBADF);
    }
    pipe_t wire = open_pipe();
    CHECK_EQ(xco_fiber_wait_fd(wire.in, XCO_READABLE, xco_fiber_deadline(1)), -ETIMEDOUT);
    close(wire.in);
    CHECK_EQ(xco_fiber_wait_fd(wire.in, XCO_READABLE, XCO_FOREVER), -EBADF);
}

TEST(a_bad_fd_is_refused) {
    in_a_fiber(wait_on_bad_fds);
}

FIBER(wait_for_bad_events) {
    pipe_t wire = open_pipe();
    CHECK_EQ(xco_fiber_wait_fd(wire.out, 0, XCO_FOREVER), -EINVAL);
    CHECK_EQ(xco_fiber_wait_fd(wire.out, XCO_WRITABLE | 64, XCO_FOREVER), -EINVAL);
}

TEST(no_events_or_unknown_ones_are_refused) {
    in_a_fiber(wait_for_bad_events);
}

FIBER(write_byte) {
    put_byte((int)arg);
}

FIBER(reuse_one_number) {
    pipe_t first = open_pipe();
    pipe_t wire = first;
    for (int round = 0; round < 6; round++) {
        CHECK_EQ(wire.in, first.in);
        if (round % 3 != 0) {
            spawn(write_byte, (uintptr_t)wire.out);
        }
        CHECK_EQ(xco_fiber_wait_fd(wire.in, XCO_READABLE, xco_fiber_deadline(MS)),
                 round % 3 != 0 ? XCO_READABLE : -ETIMEDOUT);
        close(wire.in);
        close(wire.out);
        wire = open_pipe();
    }
}

TEST(an_fd_number_may_be_closed_and_reused_between_waits) {
    in_a_fiber(reuse_one_number);
}

/* epoll keeps a registration for as long as any duplicate keeps the file open. */
FIBER(reuse_number_of_a_duplicated_fd) {
    pipe_t old = open_pipe();
    pipe_t fresh = open_pipe();
    CHECK(dup(old.in) >= 0);
    CHECK_EQ(xco_fiber_wait_fd(old.in, XCO_READABLE, xco_fiber_deadline(MS)), -ETIMEDOUT);
    CHECK_EQ(dup2(fresh.in, old.in), old.in);
    spawn(write_byte, (uintptr_t)old.out);
    CHECK_EQ(xco_fiber_wait_fd(old.in, XCO_READABLE, xco_fiber_deadline(MS)), -ETIMEDOUT);
}

TEST(the_file_that_once_had_an_fds_number_wakes_nobody) {
    in_a_fiber(reuse_number_of_a_duplicated_fd);
}

FIBER(close_and_reuse) {
    CHECK_EQ(xco_io_close((int)arg), 0);
    CHECK_EQ(fcntl((int)arg, F_GETFD), -1);
    pipe_t wire = open_pipe();
    CHECK_EQ(wire.in, arg);
    spawn(write_byte, (uintptr_t)wire.out);
    note_result(xco_fiber_wait_fd(wire.in, XCO_READABLE, XCO_FOREVER));
}

TEST(the_librarys_close_wakes_every_waiter_and_frees_the_number) {
    pipe_t link = open_socket_pair();
    fill(link.in);
    start_virtual();
    spawn(wait_readable, (uintptr_t)link.in);
    spawn(wait_writable, (uintptr_t)link.in);
    spawn(wait_either, (uintptr_t)link.in);
    spawn(close_and_reuse, (uintptr_t)link.in);
    finish();
    CHECK_STR(notes(), "EBADF EBADF EBADF 1");
}

enum { PIPES = 100 };

static int ready_count;

FIBER(count_when_ready) {
    CHECK_EQ(xco_fiber_wait_fd((int)arg, XCO_READABLE, 1), XCO_READABLE);
    CHECK_EQ(now(), 0);
    ready_count++;
}

TEST(many_fds_that_are_ready_at_once_are_all_served_before_time_moves) {
    pipe_t wires[PIPES];
    start_virtual();
    for (int i = 0; i < PIPES; i++) {
        wires[i] = open_pipe();
        spawn(count_when_ready, (uintptr_t)wires[i].in);
    }
    one_pass();
    for (int i = 0; i < PIPES; i++) {
        put_byte(wires[i].out);
    }
    finish();
    CHECK_EQ(ready_count, PIPES);
}
