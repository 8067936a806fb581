/* Exploring examples/kv, as its own test does with no bug switched on. */
#define main explore_the_store
#include "../../examples/kv/simulate.c"
#undef main

#include "bench.h"

static void seeds(size_t size, size_t iterations) {
    (void)size;
    const xco_sim_options_t options = {.size = sizeof options, .loss_ppm = LOSS_PPM};
    const uint64_t start = bench_now();
    const int result = xco_sim_explore(test, NULL, &options, iterations, NULL);
    /* A few seeds need not reach the test's goal. */
    REQUIRE(result == 0 || result == -ENODATA);
    bench_report("time", bench_now() - start, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {{"sim-seeds", seeds}, {NULL, NULL}};
    return bench_main(argc, argv, workloads);
}
