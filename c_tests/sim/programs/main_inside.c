/* Linked with --wrap=main to a program that was written for the kernel, this runs all of it in a
 * simulation, outside any fiber. */
#define _DEFAULT_SOURCE

#include <signal.h>

#include "xco_sim.h"

int __real_main(int count, char **arguments);

static int argument_count;

static uintptr_t call_main(uintptr_t arguments) {
    /* A pool thread starts with every signal blocked. */
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    return (uintptr_t)__real_main(argument_count, (char **)arguments);
}

static int test(void *arguments) {
    uintptr_t status = 0;
    int result = xco_io_offload(call_main, (uintptr_t)arguments, &status, XCO_FOREVER);
    return result < 0 ? result : (int)status;
}

int __wrap_main(int count, char **arguments) {
    argument_count = count;
    return xco_sim_run(test, arguments, NULL, NULL) != 0;
}
