/* For programs whose workloads run in a fiber. Each runs twice, and the second run is reported, so
 * that stacks, threads and caches are as in a program that has been running for a while. */
#ifndef IN_FIBER_H
#define IN_FIBER_H

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bench.h"
#include "xco_hook.h"

#define FAR_AWAY (FAR_AWAY_MS * MILLISECOND)

#ifdef BENCH_HOOKS
static const bool hooked = true;
#else
static const bool hooked = false;
#endif

/* Whether to do the work the plain way, which is the baseline: with libc in place of xco, or with
 * the C calls in place of xco.hpp. A program that is linked with the hooks always calls libc. */
static bool plain;

/* The workload's arguments. */
static size_t size, iterations;

static bool warm;
static uint64_t (*timed_by)(void), started;

static inline void start_clock(uint64_t (*clock)(void)) {
    timed_by = clock;
    started = clock();
}

static inline void stop_clock(size_t operations) {
    uint64_t elapsed = timed_by() - started;
    if (warm) {
        bench_report("time", elapsed, operations);
    }
}

/* The iterations, divided among SIZE fibers or into batches of SIZE, and rounded up. */
static inline size_t share(void) {
    return (iterations + size - 1) / size;
}

/* Runs `body` in `count` fibers, each with its index, and waits for them. */
static inline void in_fibers(size_t count, xco_fiber_fn body) {
    xco_fiber_scope_t *scope;
    REQUIRE(xco_fiber_scope_open(&scope, NULL) == 0);
    for (uintptr_t index = 0; index < count; index++) {
        REQUIRE(xco_fiber_scope_spawn(scope, body, (void *)index, NULL) == 0);
    }
    REQUIRE(xco_fiber_scope_close(scope) == 0);
}

typedef struct {
    const char *name;
    void (*run)(void);
} fiber_workload_t;

static int run_twice(void *workload) {
#ifdef BENCH_HOOKS
    REQUIRE(xco_hook_enable(xco_sched_self()) == 0);
#endif
    ((fiber_workload_t *)workload)->run();
    warm = true;
    ((fiber_workload_t *)workload)->run();
    return 0;
}

static void *stay_idle(void *unused) {
    for (;;) {
        pause();
    }
    return unused;
}

static void note_arguments(size_t given_size, size_t given_iterations) {
    size = given_size;
    iterations = given_iterations;
}

/* As bench_main, for `count` workloads. */
static inline int fiber_main(int argc, char **argv, fiber_workload_t *workloads, size_t count) {
    bench_workload_t *names = (bench_workload_t *)bench_alloc(count + 1, sizeof *names);
    fiber_workload_t *chosen = NULL;
    for (size_t i = 0; i < count; i++) {
        names[i].name = workloads[i].name;
        names[i].run = note_arguments;
        if (argc > 1 && strcmp(argv[1], workloads[i].name) == 0) {
            chosen = &workloads[i];
        }
    }
    int status = bench_main(argc, argv, names);
    if (status != 0) {
        return status;
    }

    /* libc and the kernel skip some locks until a process has a second thread. With one from the
     * start, no figure depends on whether the pool has happened to start. */
    pthread_t idle;
    REQUIRE(pthread_create(&idle, NULL, stay_idle, NULL) == 0);
    plain = hooked || getenv("BENCH_PLAIN");
    return xco_sched_main(run_twice, chosen, 1, NULL) != 0;
}

#define FIBER_MAIN(...)                                                                            \
    int main(int argc, char **argv) {                                                              \
        static fiber_workload_t workloads[] = {__VA_ARGS__};                                       \
        return fiber_main(argc, argv, workloads, sizeof workloads / sizeof *workloads);            \
    }

#endif
