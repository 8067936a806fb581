/* A program for the suites to link in many ways: valid C11 and C++11, under either xco.h. It
 * crosses the boundary in each direction, by function, vtable and thread-local. */

#include <stdio.h>
#include <stdlib.h>

#include "xco.h"

static xco_runtime_t runtime;
static xco_latch_t latch;
static char stack[64 * 1024] __attribute__((aligned(XCO_STACK_ALIGN)));

static void expect(bool holds, const char *rule) {
    if (!holds) {
        fprintf(stderr, "broken: %s\n", rule);
        exit(1);
    }
}

static uintptr_t add_latch(xco_task_t *task, uintptr_t arg) {
    (void)task;
    return arg + xco_await(&runtime, &latch.base);
}

#ifdef XCO_MT
static xco_thread_t *fired_on;

static void note_thread(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    (void)value;
    fired_on = xco__thread_current;
}

static void use_inbox(void) {
    static xco_thread_t thread;
    xco_waiter_t waiter;
    xco_thread_init(&thread, NULL, NULL);
    xco_waiter_init(&waiter, note_thread);
    xco_thread_post(&thread, &waiter);
    xco_thread_drain(&thread);
    expect(fired_on == &thread, "the program shares the library's thread-local");
}
#endif

int main(void) {
    xco_cotask_t adder;
    xco_rt_init(&runtime);
    xco_latch_init(&latch);
    xco_cotask_spawn(&adder, add_latch, stack, sizeof stack, 40);
    xco_latch_set(&latch, 2);
    xco_rt_run(&runtime, 0);
    expect(adder.task.done.value == 42, "a coroutine waits and finishes");
    expect(adder.task.done.base.vt == &xco__latch_vt, "a vtable has one address");
#ifdef XCO_MT
    use_inbox();
#endif
    return 0;
}
