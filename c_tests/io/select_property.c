/* Random selects over queues, and over channels between threads: every value is received exactly
 * once. Each fiber both offers its own values and takes those of others, until all have arrived.
 * SELECT_SEEDS in the environment says how many seeds to try. */
#include "select_support.h"

enum { MOST_THREADS = 3, FIBERS = 4, VALUES_EACH = 25, PATHS = 3, MOST_CASES = 5 };

typedef struct {
    xco_queue_t queues[PATHS];
    uintptr_t buffers[PATHS][2];
    xco_sched_t *sched;
    pthread_t thread;
} home_t;

static home_t homes[MOST_THREADS];
static xco_sched_channel_t *channels[PATHS];
static uint64_t seed;
static size_t threads;
static atomic_int times_received[MOST_THREADS * FIBERS * VALUES_EACH];
static atomic_size_t outstanding;

static xco_fiber_case_t random_case(uint64_t *state, home_t *home, bool is_local, bool sends) {
    uint32_t path = random_below(state, PATHS);
    if (is_local) {
        return (xco_fiber_case_t){.kind = sends ? XCO_FIBER_SEND : XCO_FIBER_RECV,
                                  .object = &home->queues[path]};
    }
    return (xco_fiber_case_t){.kind = sends ? XCO_FIBER_CHANNEL_SEND : XCO_FIBER_CHANNEL_RECV,
                              .object = channels[path]};
}

static bool is_send(const xco_fiber_case_t *chosen) {
    return chosen->kind == XCO_FIBER_SEND || chosen->kind == XCO_FIBER_CHANNEL_SEND;
}

#define CHECK_SEED(condition)                                                                      \
    ((condition) ? (void)0 : FAIL("seed %llu: %s", (unsigned long long)seed, #condition))

FIBER(trade) {
    uint64_t state = seed * 1000 + arg, give_up = patiently();
    uintptr_t next = arg * VALUES_EACH, end = next + VALUES_EACH;
    while (outstanding > 0) {
        CHECK_SEED(after(0) < give_up);
        xco_fiber_case_t cases[MOST_CASES];
        size_t count = 1 + random_below(&state, MOST_CASES);
        uint32_t local_thirds = threads == 1 ? 2 + seed % 2 : random_below(&state, 2);
        for (size_t i = 0; i < count; i++) {
            bool is_local = random_below(&state, 3) < local_thirds;
            bool sends = next < end && random_below(&state, 2);
            cases[i] = random_case(&state, &homes[arg / FIBERS], is_local, sends);
            cases[i].value = next;
        }
        int winner = xco_fiber_select(cases, count, after(random_below(&state, 8) * 50 * US));
        if (winner == -ETIMEDOUT) {
            OK(xco_fiber_yield());
            continue;
        }
        CHECK_SEED(winner >= 0 && cases[winner].result == 0);
        if (is_send(&cases[winner])) {
            CHECK_SEED(cases[winner].value == next++);
        } else {
            CHECK_SEED(times_received[cases[winner].value]++ == 0);
            outstanding--;
        }
    }
    CHECK_SEED(next == end);
}

static void *run_home(void *home) {
    CHECK_EQ(xco_sched_run(((home_t *)home)->sched), 0);
    return NULL;
}

static void trade_all(void) {
    uint64_t state = seed;
    outstanding = threads * FIBERS * VALUES_EACH;
    for (size_t path = 0; path < PATHS; path++) {
        channels[path] = new_channel(random_below(&state, 4) % 3);
    }
    for (size_t id = 0; id < threads; id++) {
        home_t *home = &homes[id];
        xco_sched_options_t options = {.size = sizeof options, .seed = seed % 3 ? seed : 0};
        options.clock = threads == 1 ? XCO_CLOCK_VIRTUAL : XCO_CLOCK_REAL;
        OK(xco_sched_new(&home->sched, &options));
        for (size_t path = 0; path < PATHS; path++) {
            size_t capacity = random_below(&state, 4) % 3;
            xco_queue_init(&home->queues[path], home->buffers[path], capacity, XCO_QUEUE_BLOCK);
        }
        for (size_t fiber = 0; fiber < FIBERS; fiber++) {
            OK(xco_sched_spawn(home->sched, trade, id * FIBERS + fiber, NULL));
        }
        CHECK_EQ(pthread_create(&home->thread, NULL, run_home, home), 0);
    }
    for (size_t id = 0; id < threads; id++) {
        CHECK_EQ(pthread_join(homes[id].thread, NULL), 0);
        xco_sched_free(homes[id].sched);
    }
    for (size_t path = 0; path < PATHS; path++) {
        CHECK_EQ(xco_sched_channel_recv(channels[path], NULL, 0), -ETIMEDOUT);
        xco_sched_channel_free(channels[path]);
        for (size_t id = 0; id < threads; id++) {
            CHECK_EQ(xco_queue_recv(&homes[id].queues[path], NULL), XCO_RECV_EMPTY);
        }
    }
    for (size_t value = 0; value < threads * FIBERS * VALUES_EACH; value++) {
        CHECK_SEED(atomic_exchange(&times_received[value], 0) == 1);
    }
}

static void try_seeds(size_t thread_count, uint64_t seeds) {
    const char *setting = getenv("SELECT_SEEDS");
    threads = thread_count;
    for (seed = setting ? strtoull(setting, NULL, 10) : seeds; seed > 0; seed--) {
        trade_all();
    }
}

TEST(random_selects_in_one_thread_receive_each_value_once) {
    try_seeds(1, 60);
}

TEST(random_selects_across_threads_receive_each_value_once) {
    try_seeds(MOST_THREADS, 12);
}
