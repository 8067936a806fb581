/* SwitchToFiber, the switch that Windows has. */
#include <windows.h>

#include "bench.h"

static void *resumer;
static uintptr_t passed;

static uintptr_t suspend(uintptr_t value) {
    passed = value;
    SwitchToFiber(resumer);
    return passed;
}

#include "deep.h"

static void WINAPI count_up(void *unused) {
    (void)unused;
    for (uintptr_t value = passed;;) {
        value = suspend(value + 1);
    }
}

static void WINAPI count_up_deep(void *unused) {
    (void)unused;
    for (uintptr_t value = passed;;) {
        value = three_deep(value + 1);
    }
}

/* Without FIBER_FLAG_FLOAT_SWITCH, since xco does not switch the control registers either. */
static void time_round_trips(LPFIBER_START_ROUTINE body, size_t iterations) {
    resumer = ConvertThreadToFiber(NULL);
    void *fiber = CreateFiber(SWITCH_STACK_SIZE, body, NULL);
    REQUIRE(resumer && fiber);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        SwitchToFiber(fiber);
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(passed == iterations);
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

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"switch", run_switch},
        {"switch-deep", run_switch_deep},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
