#include "support.h"

static xco_cotask_t *cotask;

static uintptr_t add_two_values(xco_task_t *task, uintptr_t first) {
    CHECK_EQ(task, &cotask->task);
    CHECK_EQ(xco_self(), &cotask->co);
    return first + xco_suspend(first);
}

static void *start_adding(uintptr_t first) {
    void *stack = pages_new(STACK_SIZE);
    cotask = NEW(xco_cotask_t);
    CHECK_STEP(xco_cotask_spawn(cotask, add_two_values, stack, STACK_SIZE, first),
               XCO_STEP_SUSPENDED, first);
    return stack;
}

TEST(cotask_starts_as_a_fresh_task_on_its_own_coroutine) {
    cotask = NEW(xco_cotask_t);
    xco_cotask_init(cotask, add_two_values, pages_new(STACK_SIZE), STACK_SIZE);
    CHECK_EQ(xco_task_mach(&cotask->task), &cotask->co.base);
    CHECK_EQ(xco_mach_status(&cotask->co.base), XCO_STEP_INIT);
    CHECK(!xco_task_finished(&cotask->task));
    CHECK(!xco_task_is_cancelled(&cotask->task));
#if XCO_SIZE == 64
    CHECK(cotask->fn == add_two_values);
#endif
}

TEST(cotask_delivers_its_result_to_the_resumer_and_to_done) {
    start_adding(2);
    CHECK(!xco_task_finished(&cotask->task));
    CHECK_STEP(xco_step(&cotask->co.base, 3), XCO_STEP_DEAD, 5);
    CHECK_EQ(ready_value(xco_task_done_event(&cotask->task)), 5);
}

static void expect_the_coroutines_stack(probe_t *self) {
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    CHECK(frame - (uintptr_t)self->context < STACK_SIZE);
    CHECK_EQ(xco_self(), &cotask->co);
    CHECK_EQ(xco_mach_status(&cotask->co.base), XCO_STEP_RUNNING);
}

TEST(cotask_done_fires_on_its_stack_before_the_status_is_written) {
    void *stack = start_adding(2);
    park_then(xco_task_done_event(&cotask->task), 'd', expect_the_coroutines_stack, stack);
    xco_step(&cotask->co.base, 3);
    CHECK_STR(trace(), "d");
}

static void free_the_cotask(machine_t *self) {
    CHECK_EQ(xco_mach_status(&cotask->co.base), XCO_STEP_DEAD);
    pages_revoke(self->context, STACK_SIZE);
    FREE(cotask);
}

TEST(cotask_may_be_freed_from_a_waker) {
    xco_runtime_t *rt = runtime_new();
    machine_t *joiner = machine_new(rt, 'j');
    joiner->then = free_the_cotask;
    joiner->context = start_adding(2);
    CHECK(!xco_event_poll(xco_task_done_event(&cotask->task), NULL, &joiner->waker.base));
    xco_waker_t waker;
    xco_waker_init(&waker, rt, &cotask->co.base);
    xco_waiter_fire(&waker.base, 3);
    xco_rt_run(rt, 0);
    CHECK_EQ(joiner->value, 5);
}

static uintptr_t wait_until_cancelled(xco_task_t *task, uintptr_t rt) {
    xco_event_t *never = &latch_new()->base;
    CHECK(!xco_await_or_cancel((xco_runtime_t *)rt, never, xco_task_cancel(task), NULL));
    note('c');
    return 0;
}

TEST(cotasks_wind_down_when_their_group_is_cancelled) {
    xco_runtime_t *rt = runtime_new();
    xco_task_group_t group;
    xco_task_group_init(&group);
    for (int i = 0; i < 3; i++) {
        xco_cotask_t *worker = NEW(xco_cotask_t);
        void *stack = pages_new(STACK_SIZE);
        xco_cotask_spawn(worker, wait_until_cancelled, stack, STACK_SIZE, (uintptr_t)rt);
        xco_task_group_attach(&group, &worker->task, NEW(xco_group_attach_t));
    }
    park(xco_task_group_join_event(&group), 'J');
    xco_task_group_cancel(&group);
    CHECK_STR(trace(), "");
    xco_rt_run(rt, 0);
    CHECK_STR(trace(), "cccJ");
}

static uintptr_t await_own_cancel(xco_task_t *task, uintptr_t rt) {
    xco_cancel_t *cancel = xco_task_cancel(task);
    return xco_await_or_cancel((xco_runtime_t *)rt, xco_cancel_event(cancel), cancel, NULL);
}

static void wait_and_finish_on(void *stack, size_t length) {
    xco_runtime_t *rt = runtime_new();
    cotask = NEW(xco_cotask_t);
    xco_cotask_spawn(cotask, await_own_cancel, stack, length, (uintptr_t)rt);
    xco_cancel_set(xco_task_cancel(&cotask->task));
    xco_rt_run(rt, 0);
    CHECK_EQ(ready_value(xco_task_done_event(&cotask->task)), true);
}

TEST(small_stack_of_the_stated_minimum_is_enough_to_wait) {
    /* The first calls through the dynamic linker need far more, so they are made beforehand. */
    wait_and_finish_on(pages_new(STACK_SIZE), STACK_SIZE);
    wait_and_finish_on(pages_new(XCO_STACK_MIN), XCO_STACK_MIN);
}

#if XCO_SIZE > 64
TEST(library_stays_inside_its_own_xco_size) {
    start_adding(2);
    xco_step(&cotask->co.base, 3);
    const size_t used = 64 + sizeof cotask->fn;
    CHECK(is_junk(cotask->co.priv + used, XCO_SIZE - used));
    CHECK(is_junk(&cotask->fn, sizeof cotask->fn));
}
#endif
