/* libuv's timers. Handles are initialised outside the measure, as a program would reuse them. */
#include <uv.h>

#include "bench.h"

static size_t fired;

static void count_fired(uv_timer_t *timer) {
    (void)timer;
    fired++;
}

static uv_timer_t *init_timers(uv_timer_t *timers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        REQUIRE(uv_timer_init(uv_default_loop(), &timers[i]) == 0);
    }
    return timers;
}

static uv_timer_t *new_timers(size_t count) {
    return init_timers(bench_alloc(count, sizeof(uv_timer_t)), count);
}

static inline void arm(uv_timer_t *timer, uint64_t milliseconds) {
    REQUIRE(uv_timer_start(timer, count_fired, milliseconds, 0) == 0);
}

static uv_timer_t *arm_pending(size_t count) {
    uv_timer_t *timers = new_timers(count);
    for (size_t i = 0; i < count; i++) {
        arm(&timers[i], FAR_AWAY_MS + i);
    }
    return timers;
}

static void cancel_pending(uv_timer_t *timers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        REQUIRE(uv_loop_alive(uv_default_loop()));
        uv_timer_stop(&timers[i]);
    }
    REQUIRE(!uv_loop_alive(uv_default_loop()));
    REQUIRE(fired == 0);
}

static void run_timeout(size_t size, size_t iterations) {
    uv_timer_t *pending = arm_pending(size);
    uv_timer_t *timer = new_timers(1);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        arm(timer, FAR_AWAY_MS + bench_scatter(i) % size);
        uv_timer_stop(timer);
    }
    uint64_t elapsed = bench_now() - started;
    cancel_pending(pending, size);
    bench_report("time", elapsed, iterations);
}

static void run_postpone(size_t size, size_t iterations) {
    uv_timer_t *pending = arm_pending(size);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        arm(&pending[i % size], FAR_AWAY_MS + size + i);
    }
    uint64_t elapsed = bench_now() - started;
    cancel_pending(pending, size);
    bench_report("time", elapsed, iterations);
}

static void run_fire(size_t size, size_t iterations) {
    (void)iterations;
    uv_timer_t *timers = new_timers(size);
    uv_update_time(uv_default_loop());
    uint64_t started = bench_cpu_now();
    for (size_t i = 0; i < size; i++) {
        arm(&timers[i], 1 + bench_scatter(i) % FIRE_WINDOW_MS);
    }
    REQUIRE(uv_run(uv_default_loop(), UV_RUN_DEFAULT) == 0);
    uint64_t spent = bench_cpu_now() - started;
    REQUIRE(fired == size);
    bench_report("time", spent, size);
}

/* Fires a heap whose timers are all due, as xco/events.c does: in the same random order, and from
 * one array on huge pages. libuv has only the real clock, so the deadlines are scaled to lie within
 * a second, which is slept through before the measure starts. */
static void run_heap(size_t size, size_t iterations) {
    (void)iterations;
    const unsigned span_ms = 1000;
    uv_timer_t *timers = init_timers(bench_alloc_huge(size, sizeof *timers), size);
    for (size_t i = 0; i < size; i++) {
        arm(&timers[i], 1 + ((uint64_t)bench_scatter(i) * span_ms >> 32));
    }
    uv_sleep(span_ms + 10);
    uint64_t started = bench_now();
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    uint64_t elapsed = bench_now() - started;
    REQUIRE(fired == size);
    bench_report("time", elapsed, size);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"timeout", run_timeout},
        {"postpone", run_postpone},
        {"fire", run_fire},
        {"heap", run_heap},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
