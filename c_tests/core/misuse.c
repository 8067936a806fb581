/* NDEBUG, since misuse must stop a release build too, and what is only asserted must not. */
#ifndef NDEBUG
#define NDEBUG
#endif

#include "support.h"

#include "stops.h"

/* The original's inline waits reach the library only when they suspend. */
#ifdef TEST_ORIGINAL_HEADER
#define WAIT_CALL(name) "xco_suspend"
#else
#define WAIT_CALL(name) name
#endif

static uintptr_t identity(uintptr_t value) {
    return value;
}

static uintptr_t task_identity(xco_task_t *task, uintptr_t value) {
    (void)task;
    return value;
}

static uintptr_t step_argument(uintptr_t machine) {
    return xco_step((xco_mach_t *)machine, 0).value;
}

static uintptr_t have_self_stepped_from_inside(uintptr_t unused) {
    (void)unused;
    return xco_step(&coroutine_new(step_argument)->base, (uintptr_t)xco_self()).value;
}

TEST_STOPS(stepping_a_dead_coroutine, "xco_step", "dead") {
    xco_coro_t *coroutine = coroutine_new(identity);
    xco_step(&coroutine->base, 0);
    xco_step(&coroutine->base, 0);
}

TEST_STOPS(waking_a_dead_coroutine, "xco_step", "dead") {
    xco_runtime_t *rt = runtime_new();
    xco_coro_t *coroutine = coroutine_new(identity);
    xco_step(&coroutine->base, 0);
    xco_waker_t waker;
    xco_waker_init(&waker, rt, &coroutine->base);
    xco_waiter_fire(&waker.base, 0);
    xco_rt_run(rt, 0);
}

TEST_STOPS(stepping_oneself, "xco_step", "running") {
    xco_coro_t *coroutine = coroutine_new(step_argument);
    xco_step(&coroutine->base, (uintptr_t)coroutine);
}

TEST_STOPS(stepping_ones_resumer, "xco_step", "running") {
    xco_step(&coroutine_new(have_self_stepped_from_inside)->base, 0);
}

TEST_STOPS(suspending_outside_a_coroutine, "xco_suspend", "coroutine") {
    xco_step(&coroutine_new(identity)->base, 0);
    xco_suspend(0);
}

TEST_STOPS(yielding_outside_a_coroutine, WAIT_CALL("xco_yield"), "coroutine") {
    xco_yield(runtime_new());
}

TEST_STOPS(awaiting_outside_a_coroutine, WAIT_CALL("xco_await"), "coroutine") {
    xco_await(runtime_new(), &latch_new()->base);
}

TEST_STOPS(awaiting_or_cancel_outside_a_coroutine, WAIT_CALL("xco_await_or_cancel"), "coroutine") {
    xco_await_or_cancel(runtime_new(), &latch_new()->base, latch_new(), NULL);
}

TEST_STOPS(null_stack, "xco_init", "stack is NULL") {
    xco_init(NEW(xco_coro_t), identity, NULL, STACK_SIZE);
}

TEST_STOPS(stack_under_the_minimum, "xco_init", "XCO_STACK_MIN") {
    xco_init(NEW(xco_coro_t), identity, pages_new(STACK_SIZE), XCO_STACK_MIN - 1);
}

TEST_STOPS(null_cotask_stack, "xco_cotask_init", "stack is NULL") {
    xco_cotask_init(NEW(xco_cotask_t), task_identity, NULL, STACK_SIZE);
}

TEST_STOPS(cotask_stack_under_the_minimum, "xco_cotask_init", "XCO_STACK_MIN") {
    xco_cotask_init(NEW(xco_cotask_t), task_identity, pages_new(STACK_SIZE), XCO_STACK_MIN - 1);
}

TEST_STOPS(stack_that_wraps_around, "xco_init", "wraps") {
    xco_init(NEW(xco_coro_t), identity, pages_new(STACK_SIZE), SIZE_MAX);
}

TEST_STOPS(cotask_stack_that_wraps_around, "xco_cotask_init", "wraps") {
    xco_cotask_init(NEW(xco_cotask_t), task_identity, pages_new(STACK_SIZE), SIZE_MAX);
}

TEST_STOPS(null_function, "xco_init", "function") {
    xco_init(NEW(xco_coro_t), NULL, pages_new(STACK_SIZE), STACK_SIZE);
}

TEST_STOPS(null_cotask_function, "xco_cotask_init", "function") {
    xco_cotask_init(NEW(xco_cotask_t), NULL, pages_new(STACK_SIZE), STACK_SIZE);
}

TEST_STOPS(signalling_a_waiter_without_a_callback, "xco_waiter_fire", "callback") {
    xco_latch_t *latch = latch_new();
    xco_waiter_t waiter;
    xco_waiter_init(&waiter, NULL);
    xco_event_poll(&latch->base, NULL, &waiter);
    xco_latch_set(latch, 0);
}

TEST_STOPS(firing_a_waker_without_a_runtime, "xco_waiter_fire", "runtime") {
    xco_waker_t waker;
    xco_waker_init(&waker, NULL, &coroutine_new(identity)->base);
    xco_waiter_fire(&waker.base, 0);
}

TEST_STOPS(running_a_waker_without_a_machine, "xco_rt_run", "machine") {
    xco_runtime_t *rt = runtime_new();
    xco_waker_t waker;
    xco_waker_init(&waker, rt, NULL);
    xco_waiter_fire(&waker.base, 0);
    xco_rt_run(rt, 0);
}

TEST_STOPS(ticker_period_of_0, "xco_ticker_init", "period") {
    xco_ticker_init(NEW(xco_ticker_t), heap_new(), 0, 1);
}

TEST(ndebug_program_survives_a_countdown_used_after_it_fired) {
    xco_countdown_t countdown;
    xco_countdown_init(&countdown, 0);
    xco_countdown_done(&countdown);
    xco_countdown_add(&countdown, 1);
    CHECK(xco_countdown_fired(&countdown));
}

TEST(ndebug_program_may_await_a_ready_event_outside_a_coroutine) {
    xco_latch_t *latch = latch_new();
    xco_latch_set(latch, 5);
    CHECK_EQ(xco_await(runtime_new(), &latch->base), 5);
    uintptr_t value = 0;
    CHECK(xco_await_or_cancel(runtime_new(), &latch->base, latch_new(), &value));
    CHECK_EQ(value, 5);
}

TEST(ndebug_program_survives_time_going_back) {
    xco_timers_t *timers = heap_new();
    xco_timer_t *timer = timer_new(timers, 20);
    xco_timers_advance(timers, 10);
    xco_timers_advance(timers, 5);
    CHECK(!xco_timer_fired(timer));
    xco_timers_advance(timers, 20);
    CHECK(xco_timer_fired(timer));
}

TEST_STOPS(sending_to_a_full_queue_of_an_unknown_policy, "send", "policy") {
    uintptr_t buffer[1];
    xco_queue_t queue;
    xco_queue_init(&queue, buffer, 1, (xco_queue_policy_t)77);
    CHECK_EQ(xco_queue_send_poll(&queue, 1, NULL), XCO_QSEND_ACCEPTED);
    xco_queue_send_poll(&queue, 2, NULL);
}
