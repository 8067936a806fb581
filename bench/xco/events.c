/* The core's runtime, events and timers, with SIZE coroutines or timers alive. Builds against
 * either header. */
#include <xco.h>

#include "bench.h"

/* A million of these have to fit in memory, so the stack is small and has no guard page. */
typedef struct {
    uint64_t canary;
    _Alignas(XCO_STACK_ALIGN) char stack[XCO_STACK_MIN + 256];
    xco_coro_t coro;
} worker_t;

static const uint64_t CANARY = UINT64_C(0x5ca1ab1e0ddba115);

static xco_runtime_t runtime;
static bench_turns_t turns;
static worker_t *workers;
static xco_chan_t *channels;
static xco_latch_t *latches;
static uint64_t received;

static void start_workers(xco_fn body, size_t count, size_t iterations) {
    xco_rt_init(&runtime);
    bench_turns_init(&turns, count, iterations);
    workers = bench_alloc_huge(count, sizeof *workers);
    for (size_t id = 0; id < count; id++) {
        worker_t *worker = &workers[id];
        worker->canary = CANARY;
        xco_spawn(&worker->coro, body, worker->stack, sizeof worker->stack, id);
    }
}

static void finish_workers(size_t count, xco_mach_status_t expected) {
    xco_rt_run(&runtime, 0);
    for (size_t id = 0; id < count; id++) {
        REQUIRE(workers[id].canary == CANARY);
        REQUIRE(xco_mach_status(&workers[id].coro.base) == expected);
    }
    bench_turns_report(&turns);
}

static void make_channels(size_t count) {
    channels = bench_alloc_huge(count, sizeof *channels);
    for (size_t i = 0; i < count; i++) {
        xco_chan_init(&channels[i]);
    }
}

static uintptr_t keep_yielding(uintptr_t id) {
    while (bench_turn(&turns, id)) {
        xco_yield(&runtime);
    }
    return 0;
}

static void run_yield(size_t size, size_t iterations) {
    start_workers(keep_yielding, size, iterations);
    finish_workers(size, XCO_STEP_DEAD);
}

static inline void send_to(xco_chan_t *channel, uintptr_t value) {
    xco_chan_send_waiter_t sender;
    xco_chan_send_waiter_init(&sender, &runtime, &xco_self()->base);
    if (xco_chan_send_poll(channel, value, &sender) == XCO_SEND_BLOCKED) {
        xco_suspend(0);
    }
}

/* Not xco_await: the original header's loses a channel's value. A closed channel gives 0. */
static inline uintptr_t receive_from(xco_chan_t *channel) {
    uintptr_t value;
    xco_waker_t waker;
    xco_waker_init(&waker, &runtime, &xco_self()->base);
    if (xco_event_poll(xco_chan_recv_event(channel), &value, &waker.base)) {
        return value;
    }
    return xco_suspend(0);
}

static uintptr_t ping_or_pong(uintptr_t id) {
    xco_chan_t *own = &channels[id];
    xco_chan_t *partner = &channels[id ^ 1];
    if (id % 2 == 0) {
        for (uintptr_t value = 1; bench_turn(&turns, id); value++) {
            send_to(partner, value);
            REQUIRE(receive_from(own) == value + 1);
        }
        xco_chan_close(partner);
    } else {
        for (uintptr_t value = receive_from(own); value != 0; value = receive_from(own)) {
            send_to(partner, value + 1);
        }
    }
    return 0;
}

static void run_ping_pong(size_t size, size_t iterations) {
    REQUIRE(size % 2 == 0);
    make_channels(size);
    start_workers(ping_or_pong, size, iterations);
    finish_workers(size, XCO_STEP_DEAD);
}

__attribute__((noreturn)) static uintptr_t keep_awaiting(uintptr_t id) {
    for (;;) {
        xco_latch_init(&latches[id]);
        received += xco_await(&runtime, &latches[id].base);
    }
}

static void run_await(size_t size, size_t iterations) {
    uint64_t sent = 0;
    latches = bench_alloc_huge(size, sizeof *latches);
    start_workers(keep_awaiting, size, iterations);
    for (size_t id = 0; bench_turn(&turns, id); id = id + 1 < size ? id + 1 : 0) {
        xco_latch_set(&latches[id], sent++);
        xco_rt_run(&runtime, 0);
    }
    REQUIRE(received == bench_sum_below(sent));
    finish_workers(size, XCO_STEP_SUSPENDED);
}

__attribute__((noreturn)) static uintptr_t keep_selecting(uintptr_t id) {
    xco_event_t *sources[SELECT_QUEUES];
    for (size_t i = 0; i < SELECT_QUEUES; i++) {
        sources[i] = xco_chan_recv_event(&channels[id * SELECT_QUEUES + i]);
    }
    for (;;) {
        xco_select_event_t select;
        xco_select_input_t inputs[SELECT_QUEUES];
        xco_select_event_init(&select, inputs, SELECT_QUEUES, sources);
        received += inputs[xco_await(&runtime, &select.done.base)].value;
        xco_select_event_deinit(&select);
    }
}

static void run_select(size_t size, size_t iterations) {
    uint64_t sent = 0;
    make_channels(size * SELECT_QUEUES);
    start_workers(keep_selecting, size, iterations);
    for (size_t id = 0; bench_turn(&turns, id); id = id + 1 < size ? id + 1 : 0) {
        xco_chan_t *channel = &channels[id * SELECT_QUEUES + sent % SELECT_QUEUES];
        REQUIRE(xco_chan_send_poll(channel, sent++, NULL) == XCO_SEND_DELIVERED);
        xco_rt_run(&runtime, 0);
    }
    REQUIRE(received == bench_sum_below(sent));
    finish_workers(size, XCO_STEP_SUSPENDED);
}

static void insert_all(xco_pairing_heap_t *heap, xco_timer_t *timers, size_t count, size_t seed) {
    xco_pairing_heap_init(heap);
    for (size_t i = 0; i < count; i++) {
        xco_timer_init(&timers[i], &heap->base, UINT64_C(1) + bench_scatter(seed + i));
    }
}

static size_t count_fired(const xco_timer_t *timers, size_t count) {
    size_t fired = 0;
    for (size_t i = 0; i < count; i++) {
        fired += xco_timer_fired(&timers[i]);
    }
    return fired;
}

static uint64_t time_firing_all(xco_pairing_heap_t *heap, const xco_timer_t *timers, size_t count) {
    uint64_t started = bench_now();
    xco_timers_advance(&heap->base, UINT64_MAX - 1);
    uint64_t elapsed = bench_now() - started;
    REQUIRE(count_fired(timers, count) == count);
    return elapsed;
}

static void run_heap(size_t size, size_t iterations) {
    (void)iterations;
    xco_timer_t *timers = bench_alloc_huge(size, sizeof *timers);
    xco_pairing_heap_t heap;
    insert_all(&heap, timers, size, 0);
    bench_report("time", time_firing_all(&heap, timers, size), size);
}

static void run_timers(size_t size, size_t iterations) {
    xco_timer_t *timers = bench_alloc_huge(size, sizeof *timers);
    xco_pairing_heap_t heap;
    uint64_t inserting = 0;
    uint64_t firing = 0;
    uint64_t cancelling = 0;
    size_t done = 0;
    for (; done < iterations; done += size) {
        uint64_t started = bench_now();
        insert_all(&heap, timers, size, done);
        inserting += bench_now() - started;

        firing += time_firing_all(&heap, timers, size);

        /* A pairing heap that has never fired is a flat list, which would flatter cancel. */
        insert_all(&heap, timers, size, done);
        xco_timers_advance(&heap.base, xco_timers_peek(&heap.base));
        size_t fired = count_fired(timers, size);
        started = bench_now();
        for (size_t i = 0; i < size; i++) {
            xco_timer_deinit(&timers[i]);
        }
        cancelling += bench_now() - started;
        REQUIRE(xco_timers_peek(&heap.base) == UINT64_MAX);
        REQUIRE(count_fired(timers, size) == fired);
    }
    bench_report("insert", inserting, done);
    bench_report("cancel", cancelling, done);
    bench_report("fire", firing, done);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"yield", run_yield},
        {"ping-pong", run_ping_pong},
        {"await", run_await},
        {"select", run_select},
        {"timers", run_timers},
        {"heap", run_heap},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
