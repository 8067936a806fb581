/* Calls dependency.c from a fiber, where a second scheduler would know of none. */
#include <errno.h>
#include <stdio.h>

#include "xco_hook.h"

int dependency_sleep(void);

static int body(void *unused) {
    (void)unused;
    int enabled = xco_hook_enable(xco_sched_self());
    printf("enable: %s, sleep: %d\n", enabled == -ENOSYS ? "ENOSYS" : enabled ? "error" : "0",
           dependency_sleep());
    return 0;
}

int main(void) {
    return xco_sched_main(body, NULL, 1, NULL) != 0;
}
