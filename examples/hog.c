/* One fiber keeps the thread, and the others have to wait. See it with
 *
 *     XCO_TRACE=hog.pftrace XCO_STALL_MS=5 ./hog
 *
 * docs/debugging.md has a picture of the trace. */
#include <stdio.h>

#include "xco_sched.h"

#define MS UINT64_C(1000000)

static void compute(uint64_t duration) {
    for (uint64_t end = xco_fiber_deadline(duration); xco_fiber_deadline(0) < end;) continue;
}

static int serve(void *name) {
    xco_fiber_set_name(xco_fiber_self(), name);
    for (int i = 0; i < 4; i++) {
        compute(1 * MS);
        xco_fiber_sleep(4 * MS);
    }
    return 0;
}

static int compress(void *name) {
    xco_fiber_set_name(xco_fiber_self(), name);
    xco_fiber_sleep(6 * MS);
    compute(12 * MS);
    return 0;
}

static int start(void *arg) {
    xco_fiber_scope_t *scope;
    int error = xco_fiber_scope_open(&scope, arg);
    if (error) return error;
    xco_fiber_scope_spawn(scope, serve, "client A", NULL);
    xco_fiber_scope_spawn(scope, serve, "client B", NULL);
    xco_fiber_scope_spawn(scope, compress, "compressor", NULL);
    return xco_fiber_scope_close(scope);
}

int main(void) {
    int error = xco_sched_main(start, NULL, 1, NULL);
    puts(error ? "failed" : "done");
    return error != 0;
}
