/* One frame is larger than its fiber's stack and guard together. With the flags that xco supplies,
 * that is reported as an overflow. Without them it would land in another fiber's stack. */
#include <stdlib.h>

#include "xco_sched.h"

static int jump_the_guard(void *arg) {
    volatile char frame[400 << 10];
    frame[0] = arg != NULL;
    _Exit(frame[0]);
}

static int nap(void *arg) {
    (void)arg;
    return xco_fiber_sleep(100000000);
}

static int run(void *arg) {
    xco_fiber_scope_t *scope;
    int error = xco_fiber_scope_open(&scope, NULL);
    for (int i = 0; i < 12 && error == 0; i++) {
        error = xco_fiber_scope_spawn(scope, i == 9 ? jump_the_guard : nap, arg, NULL);
    }
    return scope ? xco_fiber_scope_close(scope) : error;
}

int main(void) {
    return xco_sched_main(run, NULL, 1, NULL) != 0;
}
