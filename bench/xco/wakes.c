/* Each of the core's events wakes SIZE coroutines repeatedly. Builds against either header. */
#include <xco.h>

#include "bench.h"

typedef struct {
    _Alignas(XCO_STACK_ALIGN) char stack[XCO_STACK_MIN + 1024];
    xco_coro_t coro;
} waiter_t;

static xco_runtime_t runtime;
static xco_latch_t latch;
static xco_countdown_t countdown;
static xco_notify_t notify;
static xco_semaphore_t semaphore;
static xco_broadcast_t broadcast;
static xco_queue_t queue;
static uint64_t wakes;

__attribute__((noreturn)) static uintptr_t keep_waiting(uintptr_t event) {
    for (;;) {
        xco_await(&runtime, (xco_event_t *)event);
        wakes++;
    }
}

/* `wake_all` must leave the event ready to be waited for again. */
static void time_wakes(xco_event_t *event, void (*wake_all)(size_t), size_t size, size_t wanted) {
    xco_rt_init(&runtime);
    waiter_t *waiters = bench_alloc_huge(size, sizeof *waiters);
    for (waiter_t *each = waiters; each < waiters + size; each++) {
        xco_spawn(&each->coro, keep_waiting, each->stack, sizeof each->stack, (uintptr_t)event);
    }
    uint64_t started = bench_now();
    size_t done = 0;
    for (; done < wanted; done += size) {
        wake_all(size);
        xco_rt_run(&runtime, 0);
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(wakes == done);
    bench_report("time", elapsed, done);
}

static void wake_by_latch(size_t size) {
    xco_latch_set(&latch, size);
    xco_latch_init(&latch);
}

static void wake_by_countdown(size_t size) {
    xco_countdown_add(&countdown, size - 1);
    for (size_t i = 0; i < size; i++) {
        xco_countdown_done(&countdown);
    }
    xco_countdown_init(&countdown, 1);
}

static void wake_by_notify(size_t size) {
    for (size_t i = 0; i < size; i++) {
        xco_notify_one(&notify);
    }
}

static void wake_by_semaphore(size_t size) {
    xco_semaphore_release(&semaphore, size);
}

static void wake_by_broadcast(size_t size) {
    xco_broadcast_publish(&broadcast, size);
}

static void wake_by_queue(size_t size) {
    for (size_t i = 0; i < size; i++) {
        REQUIRE(xco_queue_send_poll(&queue, i, NULL) == XCO_QSEND_ACCEPTED);
    }
}

#define WORKLOAD(kind, event)                                                                      \
    static void run_##kind(size_t size, size_t iterations) {                                       \
        time_wakes(event, wake_by_##kind, size, iterations);                                       \
    }

WORKLOAD(latch, &latch.base)
WORKLOAD(countdown, xco_countdown_event(&countdown))
WORKLOAD(notify, xco_notify_event(&notify))
WORKLOAD(semaphore, xco_semaphore_event(&semaphore))
WORKLOAD(broadcast, xco_broadcast_event(&broadcast))
WORKLOAD(queue, xco_queue_recv_event(&queue))

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"core-latch", run_latch},
        {"core-countdown", run_countdown},
        {"core-notify", run_notify},
        {"core-semaphore", run_semaphore},
        {"core-broadcast", run_broadcast},
        {"core-queue", run_queue},
        {NULL, NULL},
    };
    static uintptr_t buffer[64];
    xco_latch_init(&latch);
    xco_countdown_init(&countdown, 1);
    xco_notify_init(&notify);
    xco_semaphore_init(&semaphore, 0);
    xco_broadcast_init(&broadcast);
    xco_queue_init(&queue, buffer, sizeof buffer / sizeof *buffer, XCO_QUEUE_BLOCK);
    return bench_main(argc, argv, workloads);
}
