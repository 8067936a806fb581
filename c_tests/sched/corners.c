/* Rules that only an unusual order of events puts to the test. */
#include "support.h"

static bool is_waiting;

/* Makes `arg` waits that need not block, then one that must. */
FIBER(wait_after_a_streak) {
    pipe_t pipe = open_pipe();
    for (uintptr_t i = 0; i < arg; i++) {
        CHECK_EQ(xco_fiber_wait_fd(pipe.out, XCO_WRITABLE, XCO_FOREVER), XCO_WRITABLE);
    }
    is_waiting = true;
    CHECK_EQ(xco_fiber_wait_fd(pipe.in, XCO_READABLE, HOUR), -EINTR);
    close(pipe.in);
    close(pipe.out);
}

FIBER(wake_once_waiting) {
    while (!is_waiting) {
        xco_fiber_yield();
    }
    CHECK(xco_fiber_wake((xco_fiber_t *)arg));
}

TEST(wake_ends_a_wait_fd_however_many_calls_came_before) {
    for (uintptr_t streak = 0; streak < 100; streak++) {
        start_virtual();
        is_waiting = false;
        spawn(wake_once_waiting, (uintptr_t)spawn(wait_after_a_streak, streak));
        finish();
    }
}

static void keep_op(xco_op_t *op, void *context) {
    (void)op;
    (void)context;
}

TEST(op_that_the_handler_has_can_be_completed_after_free) {
    xco_op_t op = {.kind = 1};
    start_virtual();
    xco_sched_set_op_handler(sched, keep_op, NULL);
    xco_op_submit(xco_sched_runtime(sched), &op);
    one_pass();
    xco_sched_free(sched);
    CHECK(op.done.set || op.rt == NULL);
    xco_op_complete(&op, XCO_OP_COMPLETED);
    CHECK(op.done.set);
}

TEST(timer_can_be_deinitialised_after_free) {
    xco_timer_t timer;
    start_virtual();
    xco_timer_init(&timer, xco_sched_runtime(sched)->timers, HOUR);
    xco_sched_free(sched);
    CHECK(!timer.in_heap);
    xco_timer_deinit(&timer);
    CHECK(!xco_timer_fired(&timer));
}

typedef struct {
    xco_waiter_t base;
    xco_mach_t *mach;
} stepper_t;

static void step_at_once(xco_waiter_t *waiter, uintptr_t value) {
    xco_step(((stepper_t *)waiter)->mach, value);
}

/* Waits for the event `arg`, or else its own token, and goes on inside the signalling call. */
FIBER(resume_inline) {
    xco_event_t *event = arg ? (xco_event_t *)arg : &task->cancel.base;
    stepper_t stepper = {.mach = task->mach};
    xco_waiter_init(&stepper.base, step_at_once);
    CHECK(!xco_event_poll(event, NULL, &stepper.base));
    xco_suspend(0);
}

TEST(cancel_all_reaches_every_fiber_when_some_end_during_it) {
    start_virtual();
    xco_fiber_t *first = spawn(resume_inline, 0);
    spawn_detached(resume_inline, (uintptr_t)xco_task_done_event(xco_fiber_task(first)));
    spawn(park_until, XCO_FOREVER);
    one_pass();
    xco_sched_cancel_all(sched);
    finish();
    CHECK_STR(notes(), "ECANCELED");
}

/* After the core's yield it ends outside the dispatcher, so the next to end frees its stack. */
FIBER(sleep_then_yield_through_the_core) {
    xco_fiber_sleep(arg);
    xco_yield(xco_sched_runtime(sched));
}

TEST(trimming_the_pool_does_not_overflow_a_one_page_fiber) {
    start_virtual();
    for (uintptr_t i = 0; i < 3000; i++) {
        uintptr_t duration = (i * 15838 + 1) % 977 + 1;
        spawn_detached(sleep_then_yield_through_the_core, duration);
        spawn_with(sleep_then_yield_through_the_core, duration,
                   (xco_fiber_options_t){.stack_size = 4 * KIB});
    }
    finish();
}
