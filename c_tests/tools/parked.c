/* Leaves coroutines and fibers in every state, then stops for gdb to look at them. */
#include "support.h"

#ifdef TEST_SCHED
#include "xco_sched.h"
#endif

static xco_runtime_t runtime;
static xco_latch_t never;
static xco_coro_t suspended;
static xco_cotask_t awaiting;
static xco_coro_t unstarted;
static xco_coro_t finished;
static xco_coro_t running;

FRAME void stop_here(void) {
    use(NULL);
}

/* The sum lives in a callee-saved register, which only the saved context has. */
FRAME uintptr_t suspend_holding(uintptr_t number) {
    uintptr_t sum = number + 4000;
    use((void *)sum);
    return xco_suspend(0) ^ sum;
}

FRAME uintptr_t suspended_body(uintptr_t number) {
    return suspend_holding(number);
}

FRAME uintptr_t awaiting_body(xco_task_t *task, uintptr_t unused) {
    use(task);
    return xco_await(&runtime, &never.base) + unused;
}

FRAME uintptr_t running_body(uintptr_t unused) {
    stop_here();
    return unused;
}

TEST(coroutines_go_on_after_a_look) {
    xco_rt_init(&runtime);
    xco_latch_init(&never);
    xco_spawn(&suspended, suspended_body, map_stack(), STACK_SIZE, 242);
    xco_cotask_spawn(&awaiting, awaiting_body, map_stack(), STACK_SIZE, 0);
    xco_init(&unstarted, suspended_body, map_stack(), STACK_SIZE);
    xco_spawn(&finished, suspended_body, map_stack(), STACK_SIZE, 0);
    xco_step(&finished.base, 0);
    xco_spawn(&running, running_body, map_stack(), STACK_SIZE, 0);
    CHECK_EQ(xco_step(&suspended.base, 0).value, 4242);
}

#ifdef TEST_SCHED

static xco_fiber_t *sleeper;

FRAME uintptr_t sleeping_body(xco_task_t *task, uintptr_t duration) {
    use(task);
    return (uintptr_t)xco_fiber_sleep(duration);
}

FRAME uintptr_t yielding_body(xco_task_t *task, uintptr_t unused) {
    use(task);
    return (uintptr_t)xco_fiber_yield() + unused;
}

FRAME uintptr_t stopping_body(xco_task_t *task, uintptr_t unused) {
    use(task);
    stop_here();
    xco_fiber_cancel(sleeper);
    return unused;
}

static xco_fiber_t *spawn(xco_sched_t *sched, xco_cotask_fn body, const char *name) {
    xco_fiber_t *fiber;
    CHECK_EQ(xco_sched_spawn(sched, body, XCO_FOREVER, &fiber), 0);
    xco_fiber_set_name(fiber, name);
    return fiber;
}

TEST(fibers_go_on_after_a_look) {
    xco_sched_t *sched;
    xco_sched_t *idle;
    CHECK_EQ(xco_sched_new(&sched, NULL), 0);
    CHECK_EQ(xco_sched_new(&idle, NULL), 0);
    spawn(idle, yielding_body, "elsewhere");
    spawn(sched, yielding_body, "yielder");
    sleeper = spawn(sched, sleeping_body, "sleeper");
    spawn(sched, stopping_body, "stopper");
    CHECK_EQ(xco_sched_run(sched), 0);
    xco_sched_free(sched);
    xco_sched_free(idle);
}

#endif
