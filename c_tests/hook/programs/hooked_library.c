/* A shared library that links the hooks, for a program that does not. So they come after libc. */
#include <errno.h>
#include <stdio.h>

#include "xco_hook.h"

static int body(void *unused) {
    (void)unused;
    int enabled = xco_hook_enable(xco_sched_self());
    printf("enable: %s, sleep: %d\n", enabled == -ENOSYS ? "ENOSYS" : enabled ? "error" : "0",
           xco_fiber_sleep(1000));
    return 0;
}

int hooked_library_run(void) {
    return xco_sched_main(body, NULL, 1, NULL);
}
