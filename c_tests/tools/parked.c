/* Leaves coroutines in every state, then stops for gdb to look at them. */
#include "support.h"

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
