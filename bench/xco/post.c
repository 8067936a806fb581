/* Messages between two schedulers with nothing but xco_sched_post. */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <xco_sched.h>

#include "bench.h"

typedef struct {
    xco_waiter_t waiter;
    uint64_t value;
} message_t;

static xco_sched_t *near_sched;
static xco_sched_t *far_sched;
static pthread_barrier_t far_ready;
static size_t total;

/* Written by the far thread, so on a cache line of its own. */
static struct {
    _Alignas(128) atomic_size_t count;
    uint64_t sum;
} received;

static uint64_t sent_at;
static uint64_t travelling;

static xco_sched_t *new_held_scheduler(void) {
    xco_sched_t *sched;
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    xco_sched_hold(sched);
    return sched;
}

static void *run_far_thread(void *unused) {
    bench_pin(1);
    far_sched = new_held_scheduler();
    pthread_barrier_wait(&far_ready);
    REQUIRE(xco_sched_run(far_sched) == 0);
    return unused;
}

static pthread_t start_far_thread(void) {
    pthread_t thread;
    bench_pin(0);
    REQUIRE(pthread_barrier_init(&far_ready, NULL, 2) == 0);
    REQUIRE(pthread_create(&thread, NULL, run_far_thread, NULL) == 0);
    pthread_barrier_wait(&far_ready);
    return thread;
}

static void stop_far_thread(pthread_t thread) {
    xco_sched_release(far_sched);
    REQUIRE(pthread_join(thread, NULL) == 0);
}

static void post(xco_sched_t *to, message_t *message, void (*fire)(xco_waiter_t *, uintptr_t)) {
    xco_waiter_init(&message->waiter, fire);
    xco_sched_post(to, &message->waiter);
}

static void consume(xco_waiter_t *waiter, uintptr_t unused) {
    (void)unused;
    size_t count = atomic_load_explicit(&received.count, memory_order_relaxed);
    received.sum += ((message_t *)waiter)->value;
    atomic_store_explicit(&received.count, count + 1, memory_order_release);
}

/* An inbox has no bound, so the sender keeps to SIZE messages in flight by itself. */
static void run_stream(size_t size, size_t iterations) {
    message_t *ring = bench_alloc(size, sizeof *ring);
    pthread_t far_thread = start_far_thread();
    size_t limit = size;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        while (i == limit) {
            sched_yield();
            limit = atomic_load_explicit(&received.count, memory_order_acquire) + size;
        }
        message_t *message = &ring[i % size];
        message->value = i;
        post(far_sched, message, consume);
    }
    stop_far_thread(far_thread);
    uint64_t elapsed = bench_now() - started;
    REQUIRE(received.sum == bench_sum_below(iterations));
    bench_report("time", elapsed, iterations);
}

static void on_reply(xco_waiter_t *waiter, uintptr_t unused);

static void on_request(xco_waiter_t *waiter, uintptr_t unused) {
    (void)unused;
    message_t *message = (message_t *)waiter;
    message->value++;
    post(near_sched, message, on_reply);
}

static void send_request(message_t *message) {
    bench_spin(FALL_ASLEEP_NS);
    sent_at = bench_now();
    post(far_sched, message, on_request);
}

static void on_reply(xco_waiter_t *waiter, uintptr_t unused) {
    (void)unused;
    message_t *message = (message_t *)waiter;
    travelling += bench_now() - sent_at;
    if (message->value < total) {
        send_request(message);
    } else {
        xco_sched_release(near_sched);
    }
}

static void run_wake(size_t size, size_t iterations) {
    (void)size;
    message_t message = {.value = 0};
    total = iterations;
    near_sched = new_held_scheduler();
    pthread_t far_thread = start_far_thread();
    send_request(&message);
    REQUIRE(xco_sched_run(near_sched) == 0);
    stop_far_thread(far_thread);
    REQUIRE(message.value == iterations);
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
