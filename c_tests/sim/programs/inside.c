/* Linked to a suite that was written for the kernel, this runs each of its cases in a simulation.
 * The case is an offloaded function, so that like `main` it starts outside any fiber. */
#define _DEFAULT_SOURCE

#include <signal.h>

#include "test.h"
#include "xco_sim.h"

static uintptr_t call(uintptr_t body) {
    /* A pool thread starts with every signal blocked. */
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    ((void (*)(void))body)();
    return 0;
}

static int offload(void *body) {
    return xco_io_offload(call, *(uintptr_t *)body, NULL, XCO_FOREVER);
}

void test_call(void (*body)(void)) {
    /* The cases check the order in which fibers run, as the scheduler promises it. */
    const xco_sim_options_t options = {.size = sizeof options, .flags = XCO_SIM_IN_ORDER};
    CHECK_EQ(xco_sim_run(offload, &(uintptr_t){(uintptr_t)body}, &options, NULL), 0);
}
