/* A scope that is opened, gets one member and is closed, to compare with a spawn and a join. */
#include "bench.h"
#include "xco_sched.h"

static uint64_t sum;

static int add(void *arg) {
    sum += (uintptr_t)arg;
    return 0;
}

static int open_spawn_close(void *iterations) {
    for (uintptr_t i = 0; i < (uintptr_t)iterations; i++) {
        xco_fiber_scope_t *scope;
        REQUIRE(xco_fiber_scope_open(&scope, NULL) == 0);
        REQUIRE(xco_fiber_scope_spawn(scope, add, (void *)i, NULL) == 0);
        REQUIRE(xco_fiber_scope_close(scope) == 0);
    }
    return 0;
}

static void run_scope(size_t size, size_t iterations) {
    (void)size;
    uint64_t started = bench_now();
    REQUIRE(xco_sched_main(open_spawn_close, (void *)iterations, 1, NULL) == 0);
    uint64_t elapsed = bench_now() - started;
    REQUIRE(sum == (uint64_t)iterations * (iterations - 1) / 2);
    bench_report("time", elapsed, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {{"spawn", run_scope}, {NULL, NULL}};
    return bench_main(argc, argv, workloads);
}
