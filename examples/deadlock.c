/* Two fibers take two locks in opposite orders. xco_sched_run reports where each is stuck. */
#include <errno.h>
#include <stdio.h>
#include <xco_sched.h>

static xco_mutex_t accounts, journal;

static void with_both(xco_mutex_t *first, xco_mutex_t *second) {
    if (xco_fiber_wait(xco_mutex_event(first), NULL, XCO_FOREVER) < 0) {
        return;
    }
    xco_fiber_yield();
    if (xco_fiber_wait(xco_mutex_event(second), NULL, XCO_FOREVER) == 0) { /* stuck here */
        xco_mutex_release(second);
    }
    xco_mutex_release(first);
}

static uintptr_t transfer(xco_task_t *self, uintptr_t unused) {
    (void)self;
    (void)unused;
    xco_fiber_set_name(xco_fiber_self(), "transfer");
    with_both(&accounts, &journal);
    return 0;
}

static uintptr_t audit(xco_task_t *self, uintptr_t unused) {
    (void)self;
    (void)unused;
    xco_fiber_set_name(xco_fiber_self(), "audit");
    with_both(&journal, &accounts);
    return 0;
}

int main(void) {
    xco_sched_t *sched;
    if (xco_sched_new(&sched, NULL) < 0) {
        return 1;
    }
    xco_mutex_init(&accounts);
    xco_mutex_init(&journal);
    xco_sched_spawn(sched, transfer, 0, NULL);
    xco_sched_spawn(sched, audit, 0, NULL);

    int result = xco_sched_run(sched);
    if (result == -EDEADLK) {
        puts("deadlock: cancelling every fiber");
        xco_sched_cancel_all(sched);
        result = xco_sched_run(sched);
    }
    xco_sched_free(sched);
    return result < 0;
}
