/* consumer.c's counterpart for the hooks: valid C11 and C++11. One fiber reads what a later one
 * writes, which ends only if the read blocks no more than its fiber. */

#include <stdio.h>
#include <unistd.h>

#include "xco.h" /* first, in case the program has its own */
#include "xco_hook.h"

static char byte;

static uintptr_t reader(xco_task_t *task, uintptr_t fd) {
    (void)task;
    return read((int)fd, &byte, 1);
}

static uintptr_t writer(xco_task_t *task, uintptr_t fd) {
    (void)task;
    return write((int)fd, "x", 1);
}

int main(void) {
    xco_sched_t *sched = NULL;
    int fds[2];
    alarm(30);
    int failed = pipe(fds) || xco_sched_new(&sched, NULL) || xco_hook_enable(sched) ||
                 xco_sched_spawn(sched, reader, fds[0], NULL) ||
                 xco_sched_spawn(sched, writer, fds[1], NULL) || xco_sched_run(sched);
    xco_sched_free(sched);
    if (failed || byte != 'x') {
        fputs("broken\n", stderr);
        return 1;
    }
    return 0;
}
