/* The scheduler's fibers, with default options: guarded stacks and the real clock. */
#include <stdlib.h>
#include <xco_sched.h>

#include "bench.h"

static xco_sched_t *sched;
static bench_turns_t turns;
static xco_queue_t queues[SELECT_QUEUES];
static size_t items;
static uint64_t received;

_Static_assert(PIPELINE_RELAYS < SELECT_QUEUES, "the pipeline shares the queues");

static void spawn(xco_cotask_fn body, uintptr_t arg, xco_fiber_t **handle) {
    REQUIRE(xco_sched_spawn(sched, body, arg, handle) == 0);
}

static uintptr_t join(xco_fiber_t *fiber) {
    uintptr_t result;
    REQUIRE(xco_fiber_join(fiber, &result, XCO_FOREVER) == 0);
    xco_fiber_release(fiber);
    return result;
}

static uint64_t time_run(void) {
    uint64_t started = bench_now();
    REQUIRE(xco_sched_run(sched) == 0);
    return bench_now() - started;
}

static void make_queues(size_t capacity) {
    for (size_t i = 0; i < SELECT_QUEUES; i++) {
        uintptr_t *buffer = bench_alloc(capacity, sizeof *buffer);
        xco_queue_init(&queues[i], buffer, capacity, XCO_QUEUE_BLOCK);
    }
}

static uintptr_t keep_yielding(xco_task_t *task, uintptr_t id) {
    (void)task;
    while (bench_turn(&turns, id)) {
        xco_fiber_yield();
    }
    return 0;
}

static void run_yield(size_t size, size_t iterations) {
    bench_turns_init(&turns, size, iterations);
    for (size_t id = 0; id < size; id++) {
        spawn(keep_yielding, id, NULL);
    }
    REQUIRE(xco_sched_run(sched) == 0);
    bench_turns_report(&turns);
}

/* Passes each value from one queue to the next, plus one. */
static uintptr_t relay(xco_task_t *task, uintptr_t from) {
    (void)task;
    uintptr_t value;
    while (xco_fiber_recv(&queues[from], &value, XCO_FOREVER) == 0) {
        REQUIRE(xco_fiber_send(&queues[from + 1], value + 1, XCO_FOREVER) == 0);
    }
    xco_queue_close(&queues[from + 1]);
    return 0;
}

static uintptr_t ping(xco_task_t *task, uintptr_t iterations) {
    (void)task;
    uintptr_t value = 0;
    for (size_t i = 0; i < iterations; i++) {
        REQUIRE(xco_fiber_send(&queues[0], value, XCO_FOREVER) == 0);
        REQUIRE(xco_fiber_recv(&queues[1], &value, XCO_FOREVER) == 0);
    }
    xco_queue_close(&queues[0]);
    received = value;
    return 0;
}

static void run_ping_pong(size_t size, size_t iterations) {
    (void)size;
    xco_chan_init(&queues[0]);
    xco_chan_init(&queues[1]);
    spawn(ping, iterations, NULL);
    spawn(relay, 0, NULL);
    uint64_t elapsed = time_run();
    REQUIRE(received == iterations);
    bench_report("time", elapsed, iterations);
}

static uintptr_t pipeline_source(xco_task_t *task, uintptr_t count) {
    (void)task;
    for (uintptr_t value = 0; value < count; value++) {
        REQUIRE(xco_fiber_send(&queues[0], value, XCO_FOREVER) == 0);
    }
    xco_queue_close(&queues[0]);
    return 0;
}

static uintptr_t pipeline_sink(xco_task_t *task, uintptr_t from) {
    (void)task;
    uintptr_t value;
    while (xco_fiber_recv(&queues[from], &value, XCO_FOREVER) == 0) {
        received += value;
    }
    return 0;
}

static void run_pipeline(size_t size, size_t iterations) {
    make_queues(size);
    spawn(pipeline_source, iterations, NULL);
    for (size_t i = 0; i < PIPELINE_RELAYS; i++) {
        spawn(relay, i, NULL);
    }
    spawn(pipeline_sink, PIPELINE_RELAYS, NULL);
    uint64_t elapsed = time_run();
    REQUIRE(received == bench_sum_below(iterations) + PIPELINE_RELAYS * iterations);
    bench_report("time", elapsed, iterations);
}

static uintptr_t select_source(xco_task_t *task, uintptr_t index) {
    (void)task;
    for (uintptr_t value = index; value < items; value += SELECT_QUEUES) {
        REQUIRE(xco_fiber_send(&queues[index], value, XCO_FOREVER) == 0);
    }
    return 0;
}

static uintptr_t select_sink(xco_task_t *task, uintptr_t count) {
    (void)task;
    xco_fiber_case_t cases[SELECT_QUEUES];
    for (size_t i = 0; i < SELECT_QUEUES; i++) {
        cases[i] = (xco_fiber_case_t){.kind = XCO_FIBER_RECV, .object = &queues[i]};
    }
    for (size_t i = 0; i < count; i++) {
        int winner = xco_fiber_select(cases, SELECT_QUEUES, XCO_FOREVER);
        REQUIRE(winner >= 0 && cases[winner].result == 0);
        received += cases[winner].value;
    }
    return 0;
}

/* The same with the core's select, for comparison. */
static uintptr_t core_select_sink(xco_task_t *task, uintptr_t count) {
    (void)task;
    xco_event_t *sources[SELECT_QUEUES];
    for (size_t i = 0; i < SELECT_QUEUES; i++) {
        sources[i] = xco_queue_recv_event(&queues[i]);
    }
    for (size_t i = 0; i < count; i++) {
        xco_select_event_t select;
        xco_select_input_t inputs[SELECT_QUEUES];
        uintptr_t winner;
        xco_select_event_init(&select, inputs, SELECT_QUEUES, sources);
        REQUIRE(xco_fiber_wait(&select.done.base, &winner, XCO_FOREVER) == 0);
        received += inputs[winner].value;
        xco_select_event_deinit(&select);
    }
    return 0;
}

static void run_select(size_t size, size_t iterations) {
    items = iterations;
    make_queues(size);
    for (size_t i = 0; i < SELECT_QUEUES; i++) {
        spawn(select_source, i, NULL);
    }
    spawn(getenv("BENCH_CORE_SELECT") ? core_select_sink : select_sink, iterations, NULL);
    uint64_t elapsed = time_run();
    REQUIRE(received == bench_sum_below(iterations));
    bench_report("time", elapsed, iterations);
}

static uintptr_t add_one(xco_task_t *task, uintptr_t value) {
    (void)task;
    return value + 1;
}

static uintptr_t keep_spawning(xco_task_t *task, uintptr_t iterations) {
    (void)task;
    for (size_t i = 0; i < iterations; i++) {
        xco_fiber_t *child;
        spawn(add_one, received, &child);
        received = join(child);
    }
    return 0;
}

static void run_spawn(size_t size, size_t iterations) {
    (void)size;
    spawn(keep_spawning, iterations, NULL);
    uint64_t elapsed = time_run();
    REQUIRE(received == iterations);
    bench_report("time", elapsed, iterations);
}

static xco_fiber_options_t tree_options = {.size = sizeof tree_options};

static uintptr_t count_leaves(xco_task_t *task, uintptr_t leaves) {
    (void)task;
    if (leaves <= 1) {
        return 1;
    }
    xco_fiber_t *children[TREE_FAN_OUT];
    uintptr_t total = 0;
    for (size_t i = 0; i < TREE_FAN_OUT; i++) {
        uintptr_t share = leaves / TREE_FAN_OUT;
        REQUIRE(xco_sched_spawn_with(sched, count_leaves, share, &tree_options, &children[i]) == 0);
    }
    for (size_t i = 0; i < TREE_FAN_OUT; i++) {
        total += join(children[i]);
    }
    return total;
}

static void run_tree(size_t size, size_t iterations) {
    tree_options.flags = getenv("BENCH_AT_ONCE") ? XCO_FIBER_AT_ONCE : 0;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        xco_fiber_t *root;
        spawn(count_leaves, size, &root);
        REQUIRE(xco_sched_run(sched) == 0);
        REQUIRE(join(root) == size);
    }
    bench_report("time", bench_now() - started, size * iterations);
}

static uintptr_t wait_idle(xco_task_t *task, uintptr_t unused) {
    (void)task;
    received++;
    xco_fiber_recv(&queues[0], &unused, XCO_FOREVER);
    received--;
    return 0;
}

static uintptr_t weigh_idle_fibers(xco_task_t *task, uintptr_t count) {
    (void)task;
    bench_memory_t before = bench_memory();
    for (size_t i = 0; i < count; i++) {
        spawn(wait_idle, 0, NULL);
    }
    xco_fiber_yield();
    REQUIRE(received == count);
    bench_report_memory(before, count);
    xco_chan_close(&queues[0]);
    return 0;
}

static void run_idle(size_t size, size_t iterations) {
    (void)iterations;
    xco_chan_init(&queues[0]);
    spawn(weigh_idle_fibers, size, NULL);
    REQUIRE(xco_sched_run(sched) == 0);
    REQUIRE(received == 0);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"yield", run_yield},
        {"ping-pong", run_ping_pong},
        {"pipeline", run_pipeline},
        {"select", run_select},
        {"spawn", run_spawn},
        {"tree", run_tree},
        {"idle", run_idle},
        {NULL, NULL},
    };
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    return bench_main(argc, argv, workloads);
}
