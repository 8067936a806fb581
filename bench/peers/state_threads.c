/* State Threads, with its default stacks: mapped, kept for reuse, without a guard. It has no
 * channels, so values pass through condition variables. */
#include <st.h>

#include "bench.h"

/* One producer and one consumer, so at most one of them waits. */
typedef struct {
    uintptr_t *slots;
    size_t mask;
    size_t taken;
    size_t put;
    st_cond_t changed;
} ring_t;

static bench_turns_t turns;
static ring_t rings[PIPELINE_RELAYS + 1];
static st_cond_t pinged;
static st_cond_t ponged;
static size_t items;
static size_t counter;

static st_thread_t spawn(void *(*body)(void *), uintptr_t arg, bool joinable) {
    st_thread_t thread = st_thread_create(body, (void *)arg, joinable, 0);
    REQUIRE(thread != NULL);
    return thread;
}

static uintptr_t join(st_thread_t thread) {
    void *result;
    REQUIRE(st_thread_join(thread, &result) == 0);
    return (uintptr_t)result;
}

static st_cond_t new_condition(void) {
    st_cond_t condition = st_cond_new();
    REQUIRE(condition != NULL);
    return condition;
}

/* A sleep of 0 is the only yield that this library has. */
static void *keep_yielding(void *id) {
    while (bench_turn(&turns, (uintptr_t)id)) {
        st_usleep(0);
    }
    return NULL;
}

static void run_yield(size_t size, size_t iterations) {
    st_thread_t *threads = bench_alloc(size, sizeof *threads);
    bench_turns_init(&turns, size, iterations);
    for (size_t id = 0; id < size; id++) {
        threads[id] = spawn(keep_yielding, id, true);
    }
    for (size_t id = 0; id < size; id++) {
        join(threads[id]);
    }
    bench_turns_report(&turns);
}

__attribute__((noreturn)) static void *pong(void *unused) {
    (void)unused;
    for (;;) {
        counter++;
        st_cond_signal(ponged);
        st_cond_wait(pinged);
    }
}

static void run_ping_pong(size_t size, size_t iterations) {
    (void)size;
    pinged = new_condition();
    ponged = new_condition();
    spawn(pong, 0, false);
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        st_cond_signal(pinged);
        st_cond_wait(ponged);
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(counter == iterations);
    bench_report("time", elapsed, iterations);
}

static void ring_put(ring_t *ring, uintptr_t value) {
    while (ring->put - ring->taken > ring->mask) {
        st_cond_wait(ring->changed);
    }
    ring->slots[ring->put++ & ring->mask] = value;
    st_cond_signal(ring->changed);
}

static uintptr_t ring_take(ring_t *ring) {
    while (ring->put == ring->taken) {
        st_cond_wait(ring->changed);
    }
    st_cond_signal(ring->changed);
    return ring->slots[ring->taken++ & ring->mask];
}

static void *pipeline_source(void *unused) {
    for (uintptr_t value = 0; value < items; value++) {
        ring_put(&rings[0], value);
    }
    return unused;
}

static void *relay(void *index) {
    ring_t *from = &rings[(uintptr_t)index];
    for (size_t i = 0; i < items; i++) {
        ring_put(from + 1, ring_take(from) + 1);
    }
    return NULL;
}

static void run_pipeline(size_t size, size_t iterations) {
    REQUIRE((size & (size - 1)) == 0);
    items = iterations;
    for (size_t i = 0; i <= PIPELINE_RELAYS; i++) {
        rings[i].slots = bench_alloc(size, sizeof *rings[i].slots);
        rings[i].mask = size - 1;
        rings[i].changed = new_condition();
    }
    spawn(pipeline_source, 0, false);
    for (size_t i = 0; i < PIPELINE_RELAYS; i++) {
        spawn(relay, i, false);
    }
    uint64_t sum = 0;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        sum += ring_take(&rings[PIPELINE_RELAYS]);
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(sum == bench_sum_below(iterations) + PIPELINE_RELAYS * iterations);
    bench_report("time", elapsed, iterations);
}

static void *add_one(void *value) {
    return (void *)((uintptr_t)value + 1);
}

static void run_spawn(size_t size, size_t iterations) {
    (void)size;
    uintptr_t value = 0;
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        value = join(spawn(add_one, value, true));
    }
    uint64_t elapsed = bench_now() - started;
    REQUIRE(value == iterations);
    bench_report("time", elapsed, iterations);
}

static void *count_leaves(void *arg) {
    uintptr_t leaves = (uintptr_t)arg;
    if (leaves <= 1) {
        return (void *)1;
    }
    st_thread_t children[TREE_FAN_OUT];
    uintptr_t total = 0;
    for (size_t i = 0; i < TREE_FAN_OUT; i++) {
        children[i] = spawn(count_leaves, leaves / TREE_FAN_OUT, true);
    }
    for (size_t i = 0; i < TREE_FAN_OUT; i++) {
        total += join(children[i]);
    }
    return (void *)total;
}

static void run_tree(size_t size, size_t iterations) {
    uint64_t started = bench_now();
    for (size_t i = 0; i < iterations; i++) {
        REQUIRE(join(spawn(count_leaves, size, true)) == size);
    }
    bench_report("time", bench_now() - started, size * iterations);
}

static void *wait_idle(void *never) {
    counter++;
    st_cond_wait(never);
    counter--;
    return NULL;
}

static void run_idle(size_t size, size_t iterations) {
    (void)iterations;
    st_cond_t never = new_condition();
    bench_memory_t before = bench_memory();
    for (size_t i = 0; i < size; i++) {
        spawn(wait_idle, (uintptr_t)never, false);
    }
    st_usleep(0);
    REQUIRE(counter == size);
    bench_report_memory(before, size);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"yield", run_yield},
        {"ping-pong", run_ping_pong},
        {"pipeline", run_pipeline},
        {"spawn", run_spawn},
        {"tree", run_tree},
        {"idle", run_idle},
        {NULL, NULL},
    };
    REQUIRE(st_set_eventsys(ST_EVENTSYS_ALT) == 0);
    REQUIRE(st_init() == 0);
    return bench_main(argc, argv, workloads);
}
