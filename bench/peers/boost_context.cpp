// Boost.Context's raw switch, which is faster than the classes built on it.
#include <boost/context/detail/fcontext.hpp>

#include "bench.h"

using boost::context::detail::fcontext_t;
using boost::context::detail::jump_fcontext;
using boost::context::detail::make_fcontext;
using boost::context::detail::transfer_t;

alignas(16) static char stack[SWITCH_STACK_SIZE];
static fcontext_t resumer;

static inline uintptr_t jump(fcontext_t &to, uintptr_t value) {
    transfer_t from = jump_fcontext(to, reinterpret_cast<void *>(value));
    to = from.fctx;
    return reinterpret_cast<uintptr_t>(from.data);
}

static inline uintptr_t suspend(uintptr_t value) {
    return jump(resumer, value);
}

#include "deep.h"

static void count_up(transfer_t from) {
    for (auto value = reinterpret_cast<uintptr_t>(from.data);;) {
        value = jump(from.fctx, value + 1);
    }
}

static void count_up_deep(transfer_t from) {
    resumer = from.fctx;
    for (auto value = reinterpret_cast<uintptr_t>(from.data);;) {
        value = three_deep(value + 1);
    }
}

// A raw context may not return: it ends with a last jump.
static void add_one(transfer_t from) {
    jump(from.fctx, reinterpret_cast<uintptr_t>(from.data) + 1);
}

static void time_round_trips(void (*body)(transfer_t), size_t iterations) {
    uintptr_t value = 0;
    fcontext_t context = make_fcontext(stack + sizeof stack, sizeof stack, body);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        value = jump(context, value);
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(value == iterations);
    bench_report("time", elapsed, iterations);
}

static void run_switch(size_t, size_t iterations) {
    time_round_trips(count_up, iterations);
}

static void run_switch_deep(size_t, size_t iterations) {
    time_round_trips(count_up_deep, iterations);
}

static void run_create(size_t, size_t iterations) {
    uintptr_t value = 0;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        fcontext_t context = make_fcontext(stack + sizeof stack, sizeof stack, add_one);
        value = jump(context, value);
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(value == iterations);
    bench_report("time", elapsed, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"switch", run_switch},
        {"switch-deep", run_switch_deep},
        {"create", run_create},
        {nullptr, nullptr},
    };
    return bench_main(argc, argv, workloads);
}
