/* The C library's switch, which also switches the signal mask with a system call. */
#include <ucontext.h>

#include "bench.h"

static _Alignas(16) char stack[SWITCH_STACK_SIZE];
static ucontext_t resumer;
static ucontext_t coroutine;
static uintptr_t passed;

static uintptr_t suspend(uintptr_t value) {
    passed = value;
    swapcontext(&coroutine, &resumer);
    return passed;
}

#include "deep.h"

static void count_up(void) {
    for (uintptr_t value = passed;;) {
        value = suspend(value + 1);
    }
}

static void count_up_deep(void) {
    for (uintptr_t value = passed;;) {
        value = three_deep(value + 1);
    }
}

static void add_one(void) {
    passed++;
}

static void create(void (*body)(void)) {
    REQUIRE(getcontext(&coroutine) == 0);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &resumer;
    makecontext(&coroutine, body, 0);
}

static void time_round_trips(void (*body)(void), size_t iterations) {
    create(body);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        swapcontext(&resumer, &coroutine);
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

static void run_create(size_t size, size_t iterations) {
    (void)size;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        create(add_one);
        swapcontext(&resumer, &coroutine);
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(passed == iterations);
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
