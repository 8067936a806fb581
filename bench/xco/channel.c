/* Messages between fibers on two threads, through xco_sched_channel_t. */
#include <pthread.h>
#include <xco_sched.h>

#include "bench.h"

static xco_sched_channel_t *out;
static xco_sched_channel_t *back;
static uint64_t received;
static uint64_t travelling;

static xco_sched_t *new_scheduler(xco_cotask_fn body, uintptr_t arg) {
    xco_sched_t *sched;
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    REQUIRE(xco_sched_spawn(sched, body, arg, NULL) == 0);
    return sched;
}

static void *run_far_thread(void *sched) {
    bench_pin(1);
    REQUIRE(xco_sched_run(sched) == 0);
    return NULL;
}

/* Returns how long it took both fibers to end. */
static uint64_t run_pair(xco_cotask_fn near, xco_cotask_fn far, size_t capacity, size_t count) {
    pthread_t far_thread;
    REQUIRE(xco_sched_channel_new(&out, capacity) == 0);
    REQUIRE(xco_sched_channel_new(&back, capacity) == 0);
    xco_sched_t *near_sched = new_scheduler(near, count);
    REQUIRE(pthread_create(&far_thread, NULL, run_far_thread, new_scheduler(far, 0)) == 0);
    bench_pin(0);
    uint64_t started = bench_now();
    REQUIRE(xco_sched_run(near_sched) == 0);
    REQUIRE(pthread_join(far_thread, NULL) == 0);
    return bench_now() - started;
}

static uintptr_t produce(xco_task_t *task, uintptr_t count) {
    (void)task;
    for (uintptr_t value = 0; value < count; value++) {
        REQUIRE(xco_sched_channel_send(out, value, XCO_FOREVER) == 0);
    }
    xco_sched_channel_close(out);
    return 0;
}

static uintptr_t consume(xco_task_t *task, uintptr_t unused) {
    (void)task;
    uint64_t sum = 0;
    uintptr_t value;
    while (xco_sched_channel_recv(out, &value, XCO_FOREVER) == 0) {
        sum += value;
    }
    received = sum;
    return unused;
}

static void run_stream(size_t size, size_t iterations) {
    uint64_t elapsed = run_pair(produce, consume, size, iterations);
    REQUIRE(received == bench_sum_below(iterations));
    bench_report("time", elapsed, iterations);
}

static uintptr_t ask(xco_task_t *task, uintptr_t count) {
    (void)task;
    uintptr_t value = 0;
    for (size_t i = 0; i < count; i++) {
        bench_spin(FALL_ASLEEP_NS);
        uint64_t sent_at = bench_now();
        REQUIRE(xco_sched_channel_send(out, value, XCO_FOREVER) == 0);
        REQUIRE(xco_sched_channel_recv(back, &value, XCO_FOREVER) == 0);
        travelling += bench_now() - sent_at;
    }
    xco_sched_channel_close(out);
    received = value;
    return 0;
}

static uintptr_t answer(xco_task_t *task, uintptr_t unused) {
    (void)task;
    uintptr_t value;
    while (xco_sched_channel_recv(out, &value, XCO_FOREVER) == 0) {
        REQUIRE(xco_sched_channel_send(back, value + 1, XCO_FOREVER) == 0);
    }
    return unused;
}

static void run_wake(size_t size, size_t iterations) {
    run_pair(ask, answer, size, iterations);
    REQUIRE(received == iterations);
    bench_report("time", travelling, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"stream", run_stream},
        {"wake", run_wake},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
