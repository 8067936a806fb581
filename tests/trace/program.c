/* Usage: program SCENE. Does something whose timeline tests/full/trace.sh knows. */
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "xco_sched.h"

#define MS UINT64_C(1000000)
#define FIBER(name)                                                                                \
    static uintptr_t name(__attribute__((unused)) xco_task_t *task,                                \
                          __attribute__((unused)) uintptr_t arg)

static xco_sched_t *sched;
static int ends[2];

static xco_fiber_t *spawn(const char *name, xco_cotask_fn body, uintptr_t arg) {
    xco_fiber_t *fiber;
    xco_fiber_options_t options = {.size = sizeof options, .name = name};
    assert(xco_sched_spawn_with(sched, body, arg, &options, &fiber) == 0);
    return fiber;
}

FIBER(park) {
    return (uintptr_t)xco_fiber_park(XCO_FOREVER);
}

FIBER(read_pipe) {
    return (uintptr_t)xco_fiber_wait_fd(ends[0], XCO_READABLE, XCO_FOREVER);
}

FIBER(poll_pipe) {
    return (uintptr_t)xco_io_poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, XCO_FOREVER);
}

FIBER(lead) {
    xco_fiber_t *parker = spawn("parker", park, 0), *reader = spawn("reader", read_pipe, 0);
    xco_fiber_sleep(50 * MS);
    usleep(20000);
    xco_fiber_wake(parker);
    xco_yield(xco_sched_runtime(sched));
    assert(write(ends[1], "", 1) == 1);
    return (uintptr_t)xco_fiber_join(reader, NULL, XCO_FOREVER);
}

FIBER(yield_often) {
    for (uintptr_t i = 0; i < arg; i++) xco_fiber_yield();
    return 0;
}

FIBER(write_twice) {
    for (int i = 0; i < 2; i++) {
        xco_fiber_yield();
        assert(xco_sched_write_trace(sched, STDOUT_FILENO) == 0);
    }
    exit(0);
}

FIBER(crash) {
    usleep(20000);
    abort();
}

static int nothing(void *arg) {
    (void)arg;
    return 0;
}

static int spawn_at_once(void *arg) {
    xco_fiber_scope_t *scope;
    xco_fiber_options_t options = {
        .size = sizeof options, .name = "eager", .flags = XCO_FIBER_AT_ONCE};
    assert(xco_fiber_scope_open(&scope, NULL) == 0);
    assert(xco_fiber_scope_spawn(scope, nothing, arg, &options) == 0);
    return xco_fiber_scope_close(scope);
}

int main(int argc, char **argv) {
    assert(argc == 2 && pipe(ends) == 0 && dup2(ends[0], 50) == 50);
    ends[0] = 50;
    if (strcmp(argv[1], "threads") == 0) return xco_sched_main(spawn_at_once, NULL, 2, NULL);

    assert(xco_sched_new(&sched, NULL) == 0);
    if (strcmp(argv[1], "story") == 0) {
        spawn("lead", lead, 0);
        assert(xco_sched_run(sched) == 0);
        xco_sched_free(sched);
    } else if (strcmp(argv[1], "crash") == 0) {
        spawn("poller", poll_pipe, 0);
        spawn("culprit", crash, 0);
        return xco_sched_run(sched);
    } else if (strcmp(argv[1], "deadlock") == 0) {
        spawn("a\"\\\n\xff\xc3\xa9", park, 0);
        spawn(NULL, yield_often, 100000);
        assert(xco_sched_run(sched) == -EDEADLK);
        _exit(0);
    } else {
        xco_sched_observe_options_t options = {.size = sizeof options, .trace_events = 100};
        assert(xco_sched_observe(sched, &options) == 0);
        spawn("writer", write_twice, 0);
        spawn("parker", park, 0);
        return xco_sched_run(sched);
    }
    return 0;
}
