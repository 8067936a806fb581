/* What crowds of fibers cost in memory, and what it costs to give that back. */
#include <xco_sched.h>

#include "bench.h"

enum { DEPTH = 48 * 1024 };

static xco_sched_t *sched;
static xco_latch_t gate;
static size_t crowd, waiting;
static uint64_t patience;

__attribute__((noinline)) static void dive(void) {
    volatile char frame[DEPTH];
    for (size_t i = 0; i < sizeof frame; i += 512) {
        frame[i] = 1;
    }
}

static uintptr_t wait_at_gate(xco_task_t *task, uintptr_t dives) {
    (void)task;
    if (dives) {
        dive();
    }
    waiting++;
    REQUIRE(xco_fiber_wait(&gate.base, NULL, XCO_FOREVER) == 0);
    waiting--;
    return 0;
}

static void gather(bool dives) {
    for (size_t i = 0; i < crowd; i++) {
        REQUIRE(xco_sched_spawn(sched, wait_at_gate, dives, NULL) == 0);
    }
    REQUIRE(xco_fiber_yield() == 0);
    REQUIRE(waiting == crowd);
}

static void weigh_after_a_dive(void) {
    bench_memory_t before = bench_memory();
    gather(true);
    REQUIRE(xco_fiber_sleep(patience) == 0);
    bench_report_memory(before, crowd);
}

static void weigh_and_time(void) {
    bench_memory_t before = bench_memory();
    uint64_t started = bench_cpu_now();
    gather(false);
    bench_report("time", bench_cpu_now() - started, crowd);
    bench_report_memory(before, crowd);
}

/* In processor time, which leaves out the turns of other processes. */
static void watch_the_tidying(void) {
    bench_memory_t before = bench_memory();
    gather(false);
    xco_latch_set(&gate, 0);
    REQUIRE(xco_fiber_yield() == 0);
    uint64_t end = xco_fiber_deadline(patience);
    uint64_t longest = 0;
    for (uint64_t last = bench_cpu_now(); bench_now() < end;) {
        REQUIRE(xco_fiber_yield() == 0);
        uint64_t now = bench_cpu_now();
        longest = now - last > longest ? now - last : longest;
        last = now;
    }
    bench_memory_t after = bench_memory();
    uint64_t left = after.resident + after.page_tables - before.resident - before.page_tables;
    bench_report("pause", longest, MILLISECOND);
    bench_report("left", left, 1 << 20);
}

static uintptr_t lead(xco_task_t *task, uintptr_t workload) {
    (void)task;
    ((void (*)(void))workload)();
    xco_latch_set(&gate, 0);
    return 0;
}

/* ITERATIONS is how long the scheduler gets for its tidying, in microseconds. */
static void run(void (*workload)(void), size_t size, size_t iterations) {
    crowd = size;
    patience = iterations * UINT64_C(1000);
    xco_latch_init(&gate);
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    REQUIRE(xco_sched_spawn(sched, lead, (uintptr_t)workload, NULL) == 0);
    REQUIRE(xco_sched_run(sched) == 0);
    REQUIRE(waiting == 0);
}

static void run_deep(size_t size, size_t iterations) {
    run(weigh_after_a_dive, size, iterations);
}

static void run_crowd(size_t size, size_t iterations) {
    run(weigh_and_time, size, iterations);
}

static void run_burst(size_t size, size_t iterations) {
    run(watch_the_tidying, size, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"deep", run_deep},
        {"crowd", run_crowd},
        {"burst", run_burst},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
