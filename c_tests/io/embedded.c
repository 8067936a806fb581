/* A scheduler inside a loop of the program's own, which here is `poll`. */
#include "support.h"

#include <poll.h>

static bool becomes_readable(int milliseconds) {
    struct pollfd entry = {.fd = OK(xco_sched_fd(sched)), .events = POLLIN};
    return OK(poll(&entry, 1, milliseconds)) == 1;
}

/* Steps until the scheduler wants no wake-up, which must take only a few. */
static void step_until_idle(void) {
    for (int steps = 0; steps < 5; steps++) {
        uint64_t wake_at = 0;
        CHECK_EQ(xco_sched_step(sched, &wake_at), 1);
        if (wake_at == XCO_FOREVER && !becomes_readable(20)) {
            return;
        }
    }
    FAIL("an idle scheduler keeps waking its loop");
}

/* With no timer, so only the descriptor can end each sleep. */
static void step_to_the_end(void) {
    uint64_t wake_at = XCO_FOREVER;
    do {
        CHECK(wake_at <= now() || becomes_readable(20000));
    } while (OK(xco_sched_step(sched, &wake_at)) == 1);
    CHECK_EQ(wake_at, XCO_FOREVER);
}

TEST(step_with_nothing_to_do_gives_0) {
    start_real();
    CHECK_EQ(xco_sched_step(sched, NULL), 0);
    CHECK(!becomes_readable(0));
    finish();
}

TEST(descriptor_becomes_readable_for_io) {
    start_real();
    pair_t pair = unix_pair();
    xco_fiber_t *reader = spawn(read_byte, (uintptr_t)pair.near);
    step_until_idle();
    OK(write(pair.far, "y", 1));
    step_to_the_end();
    CHECK_EQ(outcome(reader), 'y');

    /* Input that nobody waits for must not keep it readable. */
    spawn(park_until, XCO_FOREVER);
    OK(write(pair.far, "z", 1));
    step_until_idle();
    xco_sched_free(sched);
}

TEST(descriptor_becomes_readable_for_a_pool_job) {
    start_real();
    xco_fiber_t *fiber = spawn(offload_gate, 9);
    step_until_idle();
    open_gate();
    step_to_the_end();
    CHECK_EQ(outcome(fiber), 9);
    finish();
}

CALLER(receive_from) {
    uintptr_t value = 0;
    OK(xco_sched_channel_recv((xco_sched_channel_t *)arg, &value, XCO_FOREVER));
    return (ssize_t)value;
}

TEST(descriptor_becomes_readable_for_a_channel) {
    start_real();
    xco_sched_channel_t *channel;
    OK(xco_sched_channel_new(&channel, 0));
    xco_fiber_t *fiber = spawn(receive_from, (uintptr_t)channel);
    step_until_idle();
    OK(xco_sched_channel_send(channel, 4, 0));
    step_to_the_end();
    CHECK_EQ(outcome(fiber), 4);
    xco_sched_channel_free(channel);
    finish();
}

TEST(descriptor_becomes_readable_for_a_post_and_for_the_last_release) {
    start_real();
    xco_sched_hold(sched);
    step_until_idle();
    OK(xco_sched_spawn_remote(sched, note_arg, 3, NULL));
    CHECK(becomes_readable(20000));
    step_until_idle();
    CHECK_STR(notes(), "3");
    xco_sched_release(sched);
    step_to_the_end();
    finish();
}

TEST(step_tells_the_time_of_the_next_timer) {
    start_real();
    uint64_t deadline = after(HOUR), wake_at = 0;
    xco_fiber_t *earlier = spawn(park_until, deadline - SECOND);
    spawn(park_until, deadline);
    CHECK_EQ(xco_sched_step(sched, &wake_at), 1);
    CHECK_EQ(wake_at, deadline - SECOND);
    CHECK(xco_fiber_wake(earlier));
    CHECK_EQ(xco_sched_step(sched, &wake_at), 1);
    CHECK_EQ(wake_at, deadline);
    xco_sched_free(sched);
}

FIBER(yield_for_ever) {
    CHECK_EQ(xco_sched_step(sched, NULL), -EBUSY);
    while (xco_fiber_yield() == 0) {
    }
}

TEST(step_returns_although_a_fiber_keeps_yielding) {
    start_real();
    spawn(yield_for_ever, 0);
    uint64_t wake_at = XCO_FOREVER;
    CHECK_EQ(xco_sched_step(sched, &wake_at), 1);
    CHECK(wake_at <= now());
    xco_sched_cancel_all(sched);
    CHECK_EQ(xco_sched_step(sched, &wake_at), 0);
    finish();
}

TEST(step_reports_no_deadlock) {
    start_real();
    xco_fiber_t *fiber = spawn(park_until, XCO_FOREVER);
    step_until_idle();
    CHECK(xco_fiber_wake(fiber));
    CHECK_EQ(xco_sched_step(sched, NULL), 0);
    finish();
}

TEST(virtual_clock_has_no_descriptor) {
    start_virtual();
    CHECK_EQ(xco_sched_fd(sched), -EINVAL);
    finish();
}
