/* A channel whose fibers share one thread. c_tests/io/channel.c has the rest. */
#include "members.h"

static xco_sched_channel_t *channel;
static int sent, received;

static int send_one(uint64_t deadline) {
    int result = xco_sched_channel_send(channel, 7, deadline);
    sent += result == 0;
    return result;
}

static int receive_one(uint64_t deadline) {
    uintptr_t value = 0;
    int result = xco_sched_channel_recv(channel, &value, deadline);
    CHECK_EQ(value, result == 0 ? 7 : 0);
    received += result == 0;
    return result;
}

static uintptr_t wait_for_a_second(xco_task_t *task, uintptr_t is_sender) {
    (void)task;
    return (uintptr_t)(is_sender ? send_one : receive_one)(xco_fiber_deadline(SECOND));
}

/* Returns a fiber whose wait has ended for that reason, and which has not run since. */
static xco_fiber_t *interrupted_waiter(bool is_sender, int reason) {
    xco_fiber_t *waiter = spawn(wait_for_a_second, is_sender);
    /* This sleep begins first, so it also ends first. */
    CHECK_EQ(xco_fiber_sleep(reason == -ETIMEDOUT ? SECOND : MS), 0);
    if (reason == -ECANCELED) {
        xco_fiber_cancel(waiter);
    }
    CHECK(!xco_task_finished(xco_fiber_task(waiter)));
    return waiter;
}

static void check_one_outcome(size_t capacity, bool is_sender, int reason, bool closes) {
    CHECK_EQ(xco_sched_channel_new(&channel, capacity), 0);
    while (is_sender && send_one(0) == 0) {
    }
    xco_fiber_t *waiter = interrupted_waiter(is_sender, reason);
    if (closes) {
        xco_sched_channel_close(channel);
    }
    /* The second call finds a waiter that the first may have served. */
    for (int i = 0; i < 2; i++) {
        (is_sender ? receive_one : send_one)(0);
    }
    uintptr_t result;
    CHECK_EQ(xco_fiber_join(waiter, &result, XCO_FOREVER), 0);
    /* Until it runs it stands in line, and what the channel gives it wins. */
    CHECK_EQ((int)result, closes ? -EPIPE : 0);
    while (receive_one(0) == 0) {
    }
    CHECK_EQ(received, sent);
    xco_sched_channel_free(channel);
}

static void check_each_channel(int reason, bool closes) {
    for (size_t capacity = 0; capacity <= 1; capacity++) {
        check_one_outcome(capacity, false, reason, closes);
        check_one_outcome(capacity, true, reason, closes);
    }
}

VIRTUAL_TEST(channel_waiter_that_has_timed_out_but_not_run_loses_and_repeats_nothing) {
    check_each_channel(-ETIMEDOUT, false);
}

VIRTUAL_TEST(channel_waiter_that_is_cancelled_but_has_not_run_loses_and_repeats_nothing) {
    check_each_channel(-ECANCELED, false);
}

VIRTUAL_TEST(channel_that_closes_before_an_interrupted_waiter_runs_keeps_its_values) {
    check_each_channel(-ETIMEDOUT, true);
    check_each_channel(-ECANCELED, true);
}

VIRTUAL_TEST(dump_names_the_channel_and_the_direction_of_a_wait) {
    CHECK_EQ(xco_sched_channel_new(&channel, 0), 0);
    for (uintptr_t is_sender = 0; is_sender <= 1; is_sender++) {
        spawn_detached(wait_for_a_second, is_sender);
        CHECK_EQ(xco_fiber_yield(), 0);
        char expected[64];
        snprintf(expected, sizeof expected, "%s channel %p",
                 is_sender ? "sending to" : "receiving from", (void *)channel);
        CHECK_CONTAINS(dump(), expected);
        CHECK_EQ((is_sender ? receive_one : send_one)(0), 0);
    }
    CHECK_EQ(xco_fiber_yield(), 0);
    xco_sched_channel_free(channel);
}
