#include "faults.h"

#include <stdlib.h>

xco_sched_t *sched_new(void) {
    xco_sched_t *sched;
    MUST(xco_sched_new(&sched, NULL));
    if (getenv("XCO_IO_BACKEND")) {
        CHECK_STR(xco_sched_backend(sched), getenv("XCO_IO_BACKEND"));
    }
    return sched;
}

xco_fiber_t *spawn(xco_sched_t *sched, xco_cotask_fn body, uintptr_t arg) {
    xco_fiber_t *fiber;
    MUST(xco_sched_spawn(sched, body, arg, &fiber));
    return fiber;
}

uintptr_t join(xco_fiber_t *fiber) {
    uintptr_t result;
    MUST(xco_fiber_join(fiber, &result, XCO_FOREVER));
    xco_fiber_release(fiber);
    return result;
}

void run_fiber(xco_cotask_fn body, uintptr_t arg) {
    xco_sched_t *sched = sched_new();
    xco_fiber_t *fiber = spawn(sched, body, arg);
    MUST(xco_sched_run(sched));
    join(fiber);
    xco_sched_free(sched);
}

xco_fiber_t *start(xco_cotask_fn body, uintptr_t arg) {
    xco_fiber_t *fiber = spawn(xco_sched_self(), body, arg);
    MUST(xco_fiber_yield());
    return fiber;
}

void close_fd(int fd) {
    CHECK(xco_io_close(fd) == 0 || fault_has_struck());
}
