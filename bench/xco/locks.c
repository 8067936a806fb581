/* xco_sched_mutex_t, or with BENCH_PTHREAD a pthread mutex in the same loops. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
#include <xco_sched.h>

#include "bench.h"

static struct {
    _Alignas(64) xco_sched_mutex_t mutex;
    uint64_t count;
} guarded;
static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER;
static size_t turns;

static uintptr_t count_up(xco_task_t *task, uintptr_t yields) {
    (void)task;
    for (size_t left = turns; left > 0; left--) {
        REQUIRE(xco_sched_mutex_lock(&guarded.mutex, XCO_FOREVER) == 0);
        guarded.count++;
        if (yields) {
            xco_fiber_yield();
        }
        xco_sched_mutex_unlock(&guarded.mutex);
    }
    return 0;
}

static uintptr_t count_up_with_pthread(xco_task_t *task, uintptr_t unused) {
    (void)task;
    for (size_t left = turns; left > 0; left--) {
        REQUIRE(pthread_mutex_lock(&plain) == 0);
        guarded.count++;
        pthread_mutex_unlock(&plain);
    }
    return unused;
}

static xco_sched_t *new_scheduler(size_t fibers, xco_cotask_fn body, uintptr_t arg) {
    xco_sched_t *sched;
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    for (size_t i = 0; i < fibers; i++) {
        REQUIRE(xco_sched_spawn(sched, body, arg, NULL) == 0);
    }
    return sched;
}

static void *stay_idle(void *unused) {
    pause();
    return unused;
}

/* `threads` counts those of the process, since either mutex is cheaper while there is only one. */
static void run_lock(size_t threads, size_t iterations) {
    for (pthread_t idle; threads > 1; threads--) {
        REQUIRE(pthread_create(&idle, NULL, stay_idle, NULL) == 0);
    }
    turns = iterations;
    xco_cotask_fn body = getenv("BENCH_PTHREAD") ? count_up_with_pthread : count_up;
    xco_sched_t *sched = new_scheduler(1, body, false);
    uint64_t started = bench_now();
    REQUIRE(xco_sched_run(sched) == 0);
    uint64_t elapsed = bench_now() - started;
    REQUIRE(guarded.count == iterations);
    bench_report("time", elapsed, iterations);
}

static void *run_far_thread(void *sched) {
    bench_pin(1);
    REQUIRE(xco_sched_run(sched) == 0);
    return NULL;
}

static void contend(size_t fibers, size_t iterations, bool yields) {
    pthread_t far_thread;
    turns = iterations / (2 * fibers) + 1;
    xco_sched_t *near = new_scheduler(fibers, count_up, yields);
    xco_sched_t *far = new_scheduler(fibers, count_up, yields);
    uint64_t started = bench_now();
    REQUIRE(pthread_create(&far_thread, NULL, run_far_thread, far) == 0);
    bench_pin(0);
    REQUIRE(xco_sched_run(near) == 0);
    REQUIRE(pthread_join(far_thread, NULL) == 0);
    uint64_t elapsed = bench_now() - started;
    REQUIRE(guarded.count == 2 * fibers * turns);
    bench_report("time", elapsed, guarded.count);
}

static void run_contend(size_t size, size_t iterations) {
    contend(size, iterations, false);
}

static void run_hold(size_t size, size_t iterations) {
    contend(size, iterations, true);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"lock", run_lock},
        {"contend", run_contend},
        {"hold", run_hold},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
