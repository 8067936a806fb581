/* How long a timer that has fallen due waits for busy fibers. Lateness is counted in their steps,
 * so the speed of the machine plays no part. */
#include "support.h"

enum { BUSY = 100, WAKINGS = 6 };

static uint64_t deadline;
static int steps_past_deadline;
static int wakings;
static xco_queue_t queue;

static void take_a_slow_step(void) {
    uint64_t start = now();
    steps_past_deadline += start >= deadline;
    while (now() < start + 60 * US) {
    }
}

FIBER(yield_slowly) {
    while (wakings < WAKINGS) {
        take_a_slow_step();
        if (arg) {
            xco_yield(xco_sched_runtime(sched));
        } else {
            CHECK_EQ(xco_fiber_yield(), 0);
        }
    }
}

/* Each deadline falls at another place in the pass. */
FIBER(sleep_and_count) {
    for (; wakings < WAKINGS; wakings++) {
        steps_past_deadline = 0;
        deadline = xco_fiber_deadline((uint64_t)(wakings + 1) * 700 * US);
        CHECK_EQ(xco_fiber_sleep_until(deadline), 0);
        if (steps_past_deadline > BUSY + 1) {
            FAIL("it waited for %d steps of %d fibers", steps_past_deadline, BUSY);
        }
    }
}

TEST(a_timer_that_falls_due_waits_for_one_step_of_each_slow_fiber_at_most) {
    for (uintptr_t through_the_core = 0; through_the_core <= 1; through_the_core++) {
        wakings = 0;
        start_real();
        spawn(sleep_and_count, 0);
        for (int i = 0; i < BUSY; i++) {
            spawn(yield_slowly, through_the_core);
        }
        finish();
    }
}

/* The ready queue is never empty, and each step arms a timer and cancels another. */
FIBER(hand_over_slowly) {
    while (wakings < WAKINGS) {
        take_a_slow_step();
        uint64_t limit = xco_fiber_deadline(HOUR);
        if (arg) {
            xco_fiber_send(&queue, 1, limit);
        } else {
            xco_fiber_recv(&queue, NULL, limit);
        }
    }
    xco_queue_close(&queue);
}

TEST(a_timer_falls_due_among_fibers_that_keep_arming_and_cancelling_their_own) {
    xco_chan_init(&queue);
    start_real();
    spawn(sleep_and_count, 0);
    spawn(hand_over_slowly, 0);
    spawn(hand_over_slowly, 1);
    finish();
}

FIBER(outlast_the_timer) {
    block_thread(2 * MS);
    note("%d", (int)arg);
    CHECK_EQ(xco_fiber_yield(), 0);
}

TEST(a_timer_that_falls_due_does_not_shorten_the_one_pass_of_a_past_deadline) {
    start_real();
    spawn(sleep_for, MS);
    for (uintptr_t i = 1; i <= 3; i++) {
        spawn(outlast_the_timer, i);
    }
    one_pass();
    CHECK_STR(notes(), "1 2 3");
    finish();
}

FIBER(pass_values_to_self) {
    uintptr_t value;
    xco_timer_t due;
    xco_timer_init(&due, xco_sched_runtime(sched)->timers, now() + 1);
    for (int i = 0; i < 10000; i++) {
        CHECK_EQ(xco_fiber_send(&queue, 1, XCO_FOREVER), 0);
        CHECK_EQ(xco_fiber_recv(&queue, &value, XCO_FOREVER), 0);
    }
    CHECK(!due.done.set);
    xco_timer_deinit(&due);
    note("passed");
}

TEST(a_queue_call_that_can_proceed_yields_neither_to_a_fiber_nor_to_a_timer) {
    uintptr_t room[1];
    xco_queue_init(&queue, room, COUNT_OF(room), XCO_QUEUE_BLOCK);
    start_real();
    spawn(pass_values_to_self, 0);
    spawn(note_arg, 2);
    finish();
    CHECK_STR(notes(), "passed 2");
}
