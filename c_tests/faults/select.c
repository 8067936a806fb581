/* Scenarios for xco_fiber_select and xco_io_poll, with enough descriptors that a poll allocates. */
#include "faults.h"

#include <poll.h>

enum { WATCHED = 12 };

FIBER(write_later) {
    MUST(xco_fiber_sleep(MILLISECONDS(1) / 4));
    MUST(xco_io_write((int)arg, "x", 1, XCO_FOREVER));
    return 0;
}

FIBER(poll_two_pipes) {
    int quiet[2], used[2];
    MUST(xco_io_pipe(quiet));
    MUST(xco_io_pipe(used));
    struct pollfd fds[WATCHED];
    for (int i = 0; i < WATCHED; i++) {
        fds[i] = (struct pollfd){.fd = i == WATCHED - 1 ? used[0] : quiet[0], .events = POLLIN};
    }
    MUST_GIVE(ETIMEDOUT, xco_io_poll(fds, WATCHED, xco_fiber_deadline(MILLISECONDS(1) / 4)));
    xco_fiber_t *writer = start(write_later, (uintptr_t)used[1]);
    CHECK_EQ(MUST(xco_io_poll(fds, WATCHED, XCO_FOREVER)), 1);
    CHECK_EQ(fds[WATCHED - 1].revents, POLLIN);
    join(writer);
    for (int i = 0; i < 2; i++) {
        close_fd(quiet[i]);
        close_fd(used[i]);
    }
    return 0;
}

SWEEP(polling) {
    run_fiber(poll_two_pipes, 0);
}

FIBER(send_later) {
    MUST(xco_fiber_sleep(MILLISECONDS(1) / 4));
    MUST(xco_sched_channel_send((xco_sched_channel_t *)arg, 7, XCO_FOREVER));
    return 0;
}

/* The winner's index, or the error of the call or of the winning case. */
static int select_case(xco_fiber_case_t *cases) {
    int winner = xco_fiber_select(cases, WATCHED, XCO_FOREVER);
    return winner >= 0 && cases[winner].result < 0 ? cases[winner].result : winner;
}

FIBER(select_every_kind) {
    int ends[2];
    xco_queue_t queue;
    xco_sched_channel_t *channel;
    xco_chan_init(&queue);
    MUST(xco_io_pipe(ends));
    MUST(xco_sched_channel_new(&channel, 2));
    xco_fiber_case_t cases[WATCHED] = {{.kind = XCO_FIBER_RECV, .object = &queue},
                                       {.kind = XCO_FIBER_CHANNEL_RECV, .object = channel}};
    for (int i = 2; i < WATCHED; i++) {
        cases[i] = (xco_fiber_case_t){.kind = XCO_FIBER_FD, .fd = ends[0], .events = XCO_READABLE};
    }
    xco_fiber_t *sender = start(send_later, (uintptr_t)channel);
    CHECK(MUST(select_case(cases)) == 1 && cases[1].value == 7);
    join(sender);
    xco_fiber_t *writer = start(write_later, (uintptr_t)ends[1]);
    CHECK(MUST(select_case(cases)) >= 2);
    join(writer);
    CHECK(queue.recv_head == NULL);
    xco_sched_channel_free(channel);
    close_fd(ends[0]);
    close_fd(ends[1]);
    return 0;
}

SWEEP(selecting) {
    run_fiber(select_every_kind, 0);
}

FIBER(poll_for_ever) {
    struct pollfd fds[WATCHED];
    for (int i = 0; i < WATCHED; i++) {
        fds[i] = (struct pollfd){.fd = (int)arg, .events = POLLIN};
    }
    MUST(xco_io_poll(fds, WATCHED, XCO_FOREVER));
    FAIL("nothing was written");
}

SWEEP(freeing_during_a_poll) {
    int ends[2];
    MUST(xco_io_pipe(ends));
    xco_sched_t *sched = sched_new();
    spawn(sched, poll_for_ever, (uintptr_t)ends[0]);
    MUST_GIVE(ETIMEDOUT, xco_sched_run_until(sched, 0));
    xco_sched_free(sched);
    close_fd(ends[0]);
    close_fd(ends[1]);
}
