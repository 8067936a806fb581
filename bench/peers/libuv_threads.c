/* Messages between two libuv loops. uv_async_send carries no data and merges calls, so values
 * travel in a buffer under a mutex, which the receiver empties at each wake-up. */
#include <uv.h>

#include "bench.h"

typedef struct {
    _Alignas(128) uv_loop_t loop;
    uv_async_t async;
    void (*deliver)(uint64_t value);
    size_t expected;
    uint64_t *emptying;

    _Alignas(128) uv_mutex_t mutex;
    uv_cond_t has_room;
    uint64_t *filling;
    size_t length;
    size_t capacity;
} mailbox_t;

static mailbox_t near_box;
static mailbox_t far_box;
static uint64_t received;
static uint64_t sent_at;
static uint64_t travelling;

static void mailbox_send(mailbox_t *box, uint64_t value) {
    uv_mutex_lock(&box->mutex);
    while (box->length == box->capacity) {
        uv_cond_wait(&box->has_room, &box->mutex);
    }
    box->filling[box->length++] = value;
    uv_mutex_unlock(&box->mutex);
    uv_async_send(&box->async);
}

static void mailbox_empty(uv_async_t *async) {
    mailbox_t *box = async->data;
    uv_mutex_lock(&box->mutex);
    uint64_t *values = box->filling;
    size_t length = box->length;
    box->filling = box->emptying;
    box->length = 0;
    uv_mutex_unlock(&box->mutex);
    uv_cond_signal(&box->has_room);

    box->emptying = values;
    for (size_t i = 0; i < length; i++) {
        box->expected--;
        box->deliver(values[i]);
    }
    if (box->expected == 0) {
        uv_stop(&box->loop);
    }
}

static void mailbox_init(mailbox_t *box, size_t capacity, size_t expected,
                         void (*deliver)(uint64_t)) {
    REQUIRE(uv_loop_init(&box->loop) == 0);
    REQUIRE(uv_async_init(&box->loop, &box->async, mailbox_empty) == 0);
    REQUIRE(uv_mutex_init(&box->mutex) == 0);
    REQUIRE(uv_cond_init(&box->has_room) == 0);
    box->async.data = box;
    box->deliver = deliver;
    box->expected = expected;
    box->capacity = capacity;
    box->filling = bench_alloc(capacity, sizeof *box->filling);
    box->emptying = bench_alloc(capacity, sizeof *box->emptying);
}

static void run_far_thread(void *unused) {
    (void)unused;
    bench_pin(1);
    uv_run(&far_box.loop, UV_RUN_DEFAULT);
}

static uv_thread_t start_far_thread(void) {
    uv_thread_t thread;
    REQUIRE(uv_thread_create(&thread, run_far_thread, NULL) == 0);
    bench_pin(0);
    return thread;
}

static void consume(uint64_t value) {
    received += value;
}

static void run_stream(size_t size, size_t iterations) {
    mailbox_init(&far_box, size, iterations, consume);
    uv_thread_t far_thread = start_far_thread();
    uint64_t started = bench_now();
    for (uint64_t value = 0; value < iterations; value++) {
        mailbox_send(&far_box, value);
    }
    REQUIRE(uv_thread_join(&far_thread) == 0);
    uint64_t elapsed = bench_now() - started;
    REQUIRE(received == bench_sum_below(iterations));
    bench_report("time", elapsed, iterations);
}

static void send_request(uint64_t value) {
    bench_spin(FALL_ASLEEP_NS);
    sent_at = bench_now();
    mailbox_send(&far_box, value);
}

static void on_request(uint64_t value) {
    mailbox_send(&near_box, value + 1);
}

static void on_reply(uint64_t value) {
    travelling += bench_now() - sent_at;
    received = value;
    if (near_box.expected > 0) {
        send_request(value);
    }
}

static void run_wake(size_t size, size_t iterations) {
    mailbox_init(&far_box, size, iterations, on_request);
    mailbox_init(&near_box, size, iterations, on_reply);
    uv_thread_t far_thread = start_far_thread();
    send_request(0);
    uv_run(&near_box.loop, UV_RUN_DEFAULT);
    REQUIRE(uv_thread_join(&far_thread) == 0);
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
