/* A fiber recurses past the end of its stack. The guard stops it, the report says which fiber it
 * was, and the process dies by SIGSEGV. */
#include <stdio.h>
#include <xco_sched.h>

static void descend(uintptr_t depth) {
    char path[256];
    snprintf(path, sizeof path, "level %lu", (unsigned long)depth);
    if (depth > 0) {
        descend(depth - 1); /* too deep */
    }
    puts(path);
}

static uintptr_t walk(xco_task_t *self, uintptr_t depth) {
    (void)self;
    descend(depth);
    return 0;
}

int main(void) {
    xco_fiber_options_t options = {.size = sizeof options, .stack_size = 65536, .name = "walker"};
    xco_sched_t *sched;
    if (xco_sched_new(&sched, NULL) < 0) {
        return 1;
    }
    xco_sched_spawn_with(sched, walk, 100000, &options, NULL);
    int result = xco_sched_run(sched);
    xco_sched_free(sched);
    return result < 0;
}
