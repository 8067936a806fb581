/* What every benchmark program shares.
 *
 * A program is run as `PROGRAM WORKLOAD SIZE ITERATIONS`. It checks its own result, and prints
 * one `NAME VALUE` line for each measure. docs/benchmarks.md defines the workloads.
 *
 * Nothing here uses floating point before a report. Boost.Context switches the status register,
 * and is several times slower on some processors once two contexts differ in a sticky flag. */
#ifndef BENCH_H
#define BENCH_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MILLISECOND UINT64_C(1000000)

enum {
    SWITCH_STACK_SIZE = 64 * 1024,
    PIPELINE_RELAYS = 2,
    SELECT_QUEUES = 4,
    TREE_FAN_OUT = 10,
    FAR_AWAY_MS = 3600 * 1000, /* no timer this far off fires during a run */
    FIRE_WINDOW_MS = 200,
    FALL_ASLEEP_NS = 200 * 1000, /* long enough for an idle thread to block in the kernel */
};

typedef struct {
    const char *name;
    void (*run)(size_t size, size_t iterations);
} bench_workload_t;

/* Runs the workload that the arguments name. The list ends with a NULL name. */
int bench_main(int argc, char **argv, const bench_workload_t *workloads);

__attribute__((noreturn, cold)) void bench_fail(const char *file, int line, const char *condition);

/* Unlike assert, this stays in an optimised build. */
#define REQUIRE(condition) ((condition) ? (void)0 : bench_fail(__FILE__, __LINE__, #condition))

/* Nanoseconds: elapsed, and spent on a processor by all threads of the process. */
uint64_t bench_now(void);
uint64_t bench_cpu_now(void);

/* Lets time pass without giving up the processor. */
void bench_spin(uint64_t duration);

/* Prints total / count as the measure `name`. */
void bench_report(const char *name, uint64_t total, uint64_t count);

/* Zeroed memory whose page faults have been taken already. It lasts until exit. */
void *bench_alloc(size_t count, size_t size);

/* The same, on huge pages where the kernel has them. */
void *bench_alloc_huge(size_t count, size_t size);

/* Pins the calling thread to the index'th processor that the process started with. */
void bench_pin(int index);

typedef struct {
    uint64_t resident;
    uint64_t page_tables;
} bench_memory_t;

bench_memory_t bench_memory(void);
void bench_report_memory(bench_memory_t before, size_t fibers);

/* The same pseudo-random number for the same index, in every language. */
static inline uint32_t bench_scatter(uint64_t index) {
    uint64_t mixed = (index + 1) * UINT64_C(0x9e3779b97f4a7c15);
    mixed ^= mixed >> 32;
    return (uint32_t)((mixed * UINT64_C(0xd6e8feb86659fd93)) >> 32);
}

/* 0 + 1 + ... + (count - 1). */
static inline uint64_t bench_sum_below(uint64_t count) {
    return count * (count - 1) / 2;
}

/* A budget of turns that many fibers draw on. The clock covers only the steady state: it starts
 * once all have had time to run twice, and stops before the first one ends. */
typedef struct {
    size_t left; /* in this phase */
    enum { TURNS_WARMING, TURNS_TIMED, TURNS_OVER } phase;
    size_t timed;
    size_t repeats; /* turns that went to the fiber that had the one before */
    uintptr_t last;
    uint64_t started;
    uint64_t elapsed;
} bench_turns_t;

void bench_turns_init(bench_turns_t *turns, size_t fibers, size_t timed);
bool bench_turns_next_phase(bench_turns_t *turns);

/* Fails unless the fibers did take turns. */
void bench_turns_report(const bench_turns_t *turns);

/* Takes a turn for the fiber `id`. False once the budget is spent. */
static inline bool bench_turn(bench_turns_t *turns, uintptr_t id) {
    turns->repeats += turns->last == id;
    turns->last = id;
    return --turns->left > 0 || bench_turns_next_phase(turns);
}

#ifdef __cplusplus
}
#endif

#endif
