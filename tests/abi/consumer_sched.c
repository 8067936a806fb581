/* consumer.c's counterpart for the scheduler: valid C11 and C++11. */

#include <stdio.h>

#include "xco.h" /* first, in case the program has its own */
#include "xco_sched.h"

static uintptr_t nap_and_add(xco_task_t *task, uintptr_t arg) {
    (void)task;
    return xco_fiber_sleep(1000) == 0 ? arg + 2 : 0;
}

int main(void) {
    xco_sched_t *sched = NULL;
    xco_fiber_t *fiber = NULL;
    uintptr_t result = 0;
    int error = xco_sched_new(&sched, NULL);
    if (error == 0) {
        error = xco_sched_spawn(sched, nap_and_add, 40, &fiber);
    }
    if (error == 0) {
        error = xco_sched_run(sched);
    }
    if (error == 0) {
        error = xco_fiber_join(fiber, &result, XCO_FOREVER);
    }
    xco_sched_free(sched);
    if (error != 0 || result != 42) {
        fprintf(stderr, "broken: error %d, result %lu\n", error, (unsigned long)result);
        return 1;
    }
    return 0;
}
