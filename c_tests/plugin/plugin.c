/* A plugin that has the static library inside it. */
#include <stddef.h>

#include "xco_sched.h"

static uintptr_t twice(uintptr_t value) {
    return 2 * value;
}

static uintptr_t double_on_the_pool(xco_task_t *task, uintptr_t value) {
    (void)task;
    return xco_io_offload(twice, value, &value, XCO_FOREVER) == 0 ? value : 0;
}

/* It makes no scheduler, and leaves the descriptor to its caller. */
int plugin_catch(int signal) {
    return xco_io_catch_signals(&signal, 1);
}

/* Returns twice the value, or 0 if anything fails. It frees all that it makes. */
uintptr_t plugin_double(uintptr_t value) {
    xco_sched_t *sched;
    xco_fiber_t *fiber;
    uintptr_t result = 0;
    if (xco_sched_new(&sched, NULL) == 0 &&
        xco_sched_spawn(sched, double_on_the_pool, value, &fiber) == 0 &&
        xco_sched_run(sched) == 0) {
        xco_fiber_join(fiber, &result, 0);
    }
    xco_sched_free(sched);
    return result;
}
