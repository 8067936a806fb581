/* The context switch. Builds against either header. */
#include <xco.h>

#include "bench.h"

#define suspend xco_suspend
#include "deep.h"

static _Alignas(XCO_STACK_ALIGN) char stack[SWITCH_STACK_SIZE];
static xco_coro_t coro;

__attribute__((noreturn)) static uintptr_t count_up(uintptr_t value) {
    for (;;) {
        value = suspend(value + 1);
    }
}

__attribute__((noreturn)) static uintptr_t count_up_deep(uintptr_t value) {
    for (;;) {
        value = three_deep(value + 1);
    }
}

static uintptr_t add_one(uintptr_t value) {
    return value + 1;
}

static void time_round_trips(xco_fn body, size_t iterations) {
    uintptr_t value = 0;
    xco_init(&coro, body, stack, sizeof stack);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        value = xco_step(&coro.base, value).value;
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(value == iterations);
    bench_report("time", elapsed, iterations);
}

static void run_switch(size_t size, size_t iterations) {
    (void)size;
    time_round_trips(count_up, iterations);
}

static void run_switch_deep(size_t size, size_t iterations) {
    (void)size;
    time_round_trips(count_up_deep, iterations);
}

static void run_create(size_t size, size_t iterations) {
    (void)size;
    uintptr_t value = 0;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        xco_init(&coro, add_one, stack, sizeof stack);
        value = xco_step(&coro.base, value).value;
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(value == iterations);
    REQUIRE(xco_mach_status(&coro.base) == XCO_STEP_DEAD);
    bench_report("time", elapsed, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"switch", run_switch},
        {"switch-deep", run_switch_deep},
        {"create", run_create},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
