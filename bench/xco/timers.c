/* Timers with a callback, on the scheduler's own timer source and the real clock. */
#include <xco_sched.h>

#include "bench.h"

typedef struct {
    xco_timer_t timer;
    xco_waiter_t callback;
} alarm_t;

static xco_sched_t *sched;
static xco_timers_t *timers;
static uint64_t epoch;
static size_t fired;

static void count_fired(xco_waiter_t *waiter, uintptr_t deadline) {
    (void)waiter;
    (void)deadline;
    fired++;
}

static inline void arm(alarm_t *alarm, uint64_t milliseconds) {
    xco_timer_init(&alarm->timer, timers, epoch + milliseconds * MILLISECOND);
    xco_waiter_init(&alarm->callback, count_fired);
    xco_event_poll(xco_timer_event(&alarm->timer), NULL, &alarm->callback);
}

static alarm_t *arm_pending(size_t count) {
    alarm_t *alarms = bench_alloc(count, sizeof *alarms);
    for (size_t i = 0; i < count; i++) {
        arm(&alarms[i], FAR_AWAY_MS + i);
    }
    return alarms;
}

static void cancel_pending(alarm_t *alarms, size_t count) {
    for (size_t i = 0; i < count; i++) {
        REQUIRE(xco_timers_peek(timers) != UINT64_MAX);
        xco_timer_deinit(&alarms[i].timer);
    }
    REQUIRE(xco_timers_peek(timers) == UINT64_MAX);
    REQUIRE(fired == 0);
}

static void run_timeout(size_t size, size_t iterations) {
    alarm_t *pending = arm_pending(size);
    alarm_t alarm;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        arm(&alarm, FAR_AWAY_MS + bench_scatter(i) % size);
        xco_timer_deinit(&alarm.timer);
    }
    uint64_t elapsed = bench_now() - started;
    cancel_pending(pending, size);
    bench_report("time", elapsed, iterations);
}

static void run_postpone(size_t size, size_t iterations) {
    alarm_t *pending = arm_pending(size);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        alarm_t *earliest = &pending[i % size];
        xco_timer_deinit(&earliest->timer);
        arm(earliest, FAR_AWAY_MS + size + i);
    }
    uint64_t elapsed = bench_now() - started;
    cancel_pending(pending, size);
    bench_report("time", elapsed, iterations);
}

static void run_fire(size_t size, size_t iterations) {
    (void)iterations;
    alarm_t *alarms = bench_alloc(size, sizeof *alarms);
    epoch = xco_sched_now(sched);
    uint64_t started = bench_cpu_now();
    for (size_t i = 0; i < size; i++) {
        arm(&alarms[i], 1 + bench_scatter(i) % FIRE_WINDOW_MS);
    }
    REQUIRE(xco_sched_run(sched) == 0);
    uint64_t spent = bench_cpu_now() - started;
    REQUIRE(fired == size);
    bench_report("time", spent, size);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"timeout", run_timeout},
        {"postpone", run_postpone},
        {"fire", run_fire},
        {NULL, NULL},
    };
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    timers = xco_sched_runtime(sched)->timers;
    epoch = xco_sched_now(sched);
    return bench_main(argc, argv, workloads);
}
