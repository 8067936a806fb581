/* Random trees of scopes, with failures, cancels, shields, limits and deadlines, under many seeds. */
#include "members.h"

enum { SEEDS = 300, MOST_NODES = 120, DEEPEST = 5 };

/* It lies on the opener's stack, as a real program's would. */
typedef struct {
    xco_fiber_scope_t *scope;
    size_t limit;
    int spawned, ended, running, first_failure, depth;
} record_t;

static uint64_t state;
static int nodes, total_nodes, failures_seen, interruptions_seen;

static bool one_in(uint32_t count) {
    return random_below(&state, count) == 0;
}

static uint64_t short_time(void) {
    return random_below(&state, 20) * MS;
}

static int node(void *arg);

static void add_node(record_t *record) {
    if (nodes < MOST_NODES) {
        nodes++;
        /* A blocked spawn does not run the body before it returns, so counting after it is right. */
        int result = xco_fiber_scope_spawn(record->scope, node, record, NULL);
        CHECK(result == 0 || result == -ECANCELED || result == -ETIMEDOUT);
        record->spawned += result == 0;
    }
}

static int run_scope(int depth) {
    record_t record = {.limit = one_in(2) ? 0 : 1 + random_below(&state, 3), .depth = depth};
    record.scope = open_scope(record.limit, one_in(3) ? XCO_FIBER_KEEP_GOING : 0);
    for (uint32_t count = random_below(&state, 6); count > 0; count--) {
        add_node(&record);
        if (one_in(4)) {
            xco_fiber_sleep(short_time());
        }
    }
    int result = xco_fiber_scope_close(record.scope);
    CHECK_EQ(record.ended, record.spawned);
    if (record.first_failure != 0) {
        CHECK_EQ(result, record.first_failure);
        failures_seen++;
    } else if (result != 0) {
        CHECK(result == -ETIMEDOUT || xco_task_is_cancelled(xco_fiber_task(xco_fiber_self())));
        CHECK(result == -ETIMEDOUT || result == -ECANCELED);
        interruptions_seen++;
    }
    return result;
}

static int act(record_t *record) {
    switch (random_below(&state, 12)) {
    case 0:
        return -EIO;
    case 1:
        xco_fiber_scope_cancel(record->scope);
        return 0;
    case 2:
        xco_fiber_cancel(xco_fiber_self());
        return 0;
    case 3:
    case 4:
        add_node(record);
        return 0;
    case 5:
    case 6:
    case 7:
        return xco_fiber_sleep(short_time());
    default:
        return record->depth < DEEPEST ? run_scope(record->depth + 1) : xco_fiber_yield();
    }
}

static int node(void *arg) {
    record_t *record = arg;
    record->running++;
    CHECK(record->limit == 0 || (size_t)record->running <= record->limit);
    int result = 0;
    for (uint32_t count = 1 + random_below(&state, 3); count > 0 && result == 0; count--) {
        bool shields = one_in(5), pushes = one_in(4);
        xco_fiber_deadline_t frame;
        if (shields) {
            xco_fiber_shield();
        }
        if (pushes) {
            xco_fiber_push_deadline(&frame, xco_fiber_deadline(short_time()));
        }
        result = act(record);
        if (shields) {
            xco_fiber_unshield();
        }
        if (pushes) {
            xco_fiber_pop_deadline(&frame);
        }
        result = one_in(2) ? 0 : result;
    }
    bool is_cancelled = xco_task_is_cancelled(xco_fiber_task(xco_fiber_self()));
    if (record->first_failure == 0 && !(result == -ECANCELED && is_cancelled)) {
        record->first_failure = result;
    }
    record->running--;
    record->ended++;
    return result;
}

FIBER(root) {
    while (nodes < MOST_NODES / 2) {
        run_scope(0);
    }
}

/* Under LeakSanitizer this also shows that nothing leaks. */
TEST(scope_trees_end_every_member_before_close_returns) {
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        state = seed + 1;
        nodes = 0;
        start_seeded(seed % 3 == 0 ? 0 : seed);
        spawn_detached(root, 0);
        run();
        CHECK(!timer_armed());
        xco_sched_free(sched);
        total_nodes += nodes;
    }
    CHECK(total_nodes >= SEEDS * MOST_NODES / 2);
    CHECK(failures_seen > SEEDS && interruptions_seen > SEEDS / 10);
}
