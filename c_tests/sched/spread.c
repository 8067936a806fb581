/* XCO_FIBER_SPREAD. To make another thread take a member, the opener blocks its own thread. */
#include "members.h"

#include <stdatomic.h>
#include <sys/wait.h>

static const xco_sched_options_t quiet = {.size = sizeof quiet, .flags = XCO_SCHED_QUIET};
static xco_fiber_scope_t *shared;
static atomic_int arrived, ended, running;
static int (*opener)(void);

static void hold_thread_until(atomic_int *counter, int count) {
    for (uint64_t limit = monotonic() + 20 * SECOND; *counter < count; block_thread(100 * US)) {
        CHECK(monotonic() < limit);
    }
}

MEMBER(open_on_thread_0) {
    return xco_sched_index() == 0 ? opener() : 0;
}

/* The body runs on the first of that many threads, and `result` is what xco_sched_main gives. */
#define SPREAD_TEST(name, threads, result)                                                         \
    static int name##_opener(void);                                                                \
    TEST(name) {                                                                                   \
        opener = name##_opener;                                                                    \
        CHECK_EQ(xco_sched_main(open_on_thread_0, NULL, threads, &quiet), result);                 \
    }                                                                                              \
    static int name##_opener(void)

/* Opens `shared`, and returns once a member has started on another thread. */
static void start_elsewhere(size_t limit, xco_fiber_fn body) {
    shared = open_scope(limit, XCO_FIBER_SPREAD);
    add_member(shared, body, 0);
    hold_thread_until(&arrived, 1);
}

static void arrive(void) {
    CHECK(xco_sched_index() != 0);
    arrived++;
}

MEMBER(stay_on_one_thread) {
    size_t index = xco_sched_index();
    arrive();
    for (int i = 0; i < 10; i++) {
        CHECK_EQ(xco_fiber_sleep(MS), 0);
        CHECK_EQ(xco_sched_index(), index);
    }
    ended++;
    return 0;
}

SPREAD_TEST(spread_member_is_taken_by_idle_threads_and_never_moves, 3, 0) {
    start_elsewhere(0, stay_on_one_thread);
    CHECK_EQ(xco_fiber_scope_close(shared), 0);
    CHECK_EQ(ended, 1);
    return 0;
}

MEMBER(sleep_until_cancelled) {
    CHECK_EQ(xco_fiber_sleep(HOUR), -ECANCELED);
    ended++;
    return -ECANCELED;
}

MEMBER(arrive_and_sleep_in_a_scope) {
    xco_fiber_scope_t *inner = open_scope(0, 0);
    add_member(inner, sleep_until_cancelled, 0);
    arrive();
    return xco_fiber_scope_close(inner);
}

SPREAD_TEST(spread_scope_passes_its_openers_cancel_to_other_threads, 2, 0) {
    start_elsewhere(0, arrive_and_sleep_in_a_scope);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_fiber_scope_close(shared), -ECANCELED);
    CHECK_EQ(ended, 1);
    return 0;
}

MEMBER(arrive_and_fail) {
    arrive();
    hold_thread_until(&running, 1);
    return -EIO;
}

MEMBER(run_until_cancelled) {
    running++;
    return sleep_until_cancelled(NULL);
}

SPREAD_TEST(spread_failure_on_other_threads_cancels_the_scope, 2, -EIO) {
    start_elsewhere(0, arrive_and_fail);
    add_member(shared, run_until_cancelled, 0);
    int result = xco_fiber_scope_close(shared);
    CHECK_EQ(ended, 1);
    return result;
}

MEMBER(spawn_and_cancel) {
    arrive();
    add_member(shared, run_until_cancelled, 0);
    hold_thread_until(&running, 1);
    xco_fiber_scope_cancel(shared);
    CHECK_EQ(xco_fiber_scope_spawn(shared, run_until_cancelled, NULL, NULL), -ECANCELED);
    return xco_fiber_yield();
}

SPREAD_TEST(spread_member_may_spawn_and_cancel_from_other_threads, 2, 0) {
    start_elsewhere(0, spawn_and_cancel);
    CHECK_EQ(xco_fiber_scope_close(shared), 0);
    CHECK_EQ(ended, 1);
    return 0;
}

MEMBER(arrive_and_time_out) {
    arrive();
    CHECK_EQ(xco_fiber_sleep(HOUR), -ETIMEDOUT);
    return 0;
}

SPREAD_TEST(spread_member_keeps_its_scopes_deadline_on_other_threads, 2, -ETIMEDOUT) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, xco_fiber_deadline(5 * MS));
    start_elsewhere(0, arrive_and_time_out);
    xco_fiber_pop_deadline(&frame);
    return xco_fiber_scope_close(shared);
}

MEMBER(arrive_and_park) {
    arrive();
    return xco_fiber_park(XCO_FOREVER);
}

SPREAD_TEST(spread_member_that_deadlocks_on_other_threads_is_reported, 2, -EDEADLK) {
    start_elsewhere(0, arrive_and_park);
    return xco_fiber_scope_close(shared);
}

SPREAD_TEST(spread_member_on_other_threads_may_wait_for_nothing_but_its_cancel, 3, 0) {
    for (int round = 0; round < 20; round++) {
        arrived = 0;
        start_elsewhere(0, arrive_and_park);
        CHECK_EQ(xco_fiber_sleep(round % 2 * MS), 0);
        xco_fiber_scope_cancel(shared);
        CHECK_EQ(xco_fiber_scope_close(shared), 0);
    }
    return 0;
}

MEMBER(run_and_park) {
    running++;
    return xco_fiber_park(XCO_FOREVER);
}

MEMBER(arrive_and_wait_for_a_member_elsewhere) {
    arrive();
    xco_fiber_scope_t *inner = open_scope(0, XCO_FIBER_SPREAD);
    add_member(inner, run_and_park, 0);
    hold_thread_until(&running, 1);
    return xco_fiber_scope_close(inner);
}

SPREAD_TEST(spread_deadlock_is_reported_when_two_threads_each_wait_for_the_other, 2, -EDEADLK) {
    start_elsewhere(0, arrive_and_wait_for_a_member_elsewhere);
    return xco_fiber_scope_close(shared);
}

MEMBER(arrive_and_park_shielded) {
    xco_fiber_shield();
    return arrive_and_park(NULL);
}

SPREAD_TEST(spread_member_that_can_never_end_does_not_hang_the_other_threads, 2, -EDEADLK) {
    start_elsewhere(0, arrive_and_park_shielded);
    return xco_fiber_scope_close(shared);
}

/* Every member spawns into the one scope, from whichever thread it is on. */
MEMBER(fan_out) {
    CHECK(++running <= arrived);
    for (int i = 0; i < 3 && arg != NULL; i++) {
        add_member(shared, fan_out, (uintptr_t)arg - 1);
    }
    xco_fiber_yield();
    running--;
    ended++;
    return 0;
}

SPREAD_TEST(spread_scope_runs_each_member_once_on_four_threads_and_within_its_limit, 4, 0) {
    for (int limit = 0; limit < 4; limit++) {
        arrived = limit == 0 ? INT32_MAX : limit;
        ended = 0;
        shared = open_scope((size_t)limit, XCO_FIBER_SPREAD);
        add_member(shared, fan_out, 5);
        add_member(shared, fan_out, 5);
        CHECK_EQ(xco_fiber_scope_close(shared), 0);
        CHECK_EQ(ended, 2 * 364);
    }
    return 0;
}

typedef struct {
    uint64_t seed;
    int depth, count;
} node_t;

/* The children lie on their parent's stack, and are written without atomics on other threads. */
MEMBER(count_nodes) {
    node_t *node = arg, children[4];
    size_t spawned = 0;
    xco_fiber_scope_t *scope = open_scope(random_below(&node->seed, 2) * 2, XCO_FIBER_SPREAD);
    for (; node->depth > 0 && spawned < COUNT_OF(children); spawned++) {
        children[spawned] = (node_t){node->seed * 5 + spawned, node->depth - 1, 0};
        if (xco_fiber_scope_spawn(scope, count_nodes, &children[spawned], NULL) < 0) {
            break;
        }
    }
    if (random_below(&node->seed, 16) == 0) {
        xco_fiber_scope_cancel(scope);
    }
    int result = xco_fiber_scope_close(scope);
    node->count = 1;
    for (size_t i = 0; i < spawned; i++) {
        CHECK(children[i].count > 0);
        node->count += children[i].count;
    }
    ended++;
    return random_below(&node->seed, 200) == 0 ? -EIO : result;
}

SPREAD_TEST(spread_trees_on_three_threads_end_every_member_before_close_returns, 3, 0) {
    for (uint64_t seed = 1; seed <= 100; seed++) {
        node_t root = {seed, 4, 0};
        ended = 0;
        int result = count_nodes(&root);
        CHECK(result == 0 || result == -EIO);
        CHECK_EQ(root.count, ended);
    }
    return 0;
}

FIBER(yield_until_one_has_ended) {
    while (ended == 0) {
        xco_fiber_yield();
    }
}

MEMBER(count_end) {
    ended++;
    return 0;
}

SPREAD_TEST(spread_member_starts_although_its_only_thread_is_never_idle, 1, 0) {
    CHECK_EQ(xco_sched_spawn(xco_sched_self(), yield_until_one_has_ended, 0, NULL), 0);
    shared = open_scope(0, XCO_FIBER_SPREAD);
    add_member(shared, count_end, 0);
    return xco_fiber_scope_close(shared);
}

static void add_to_ended(uintptr_t number) {
    ended += *(int *)number;
}

MEMBER(fork_before_the_member_starts) {
    int local = 7;
    xco_fiber_options_t options = {.size = sizeof options, .discard = add_to_ended};
    shared = open_scope(0, XCO_FIBER_SPREAD);
    CHECK_EQ(xco_fiber_scope_spawn(shared, count_end, &local, &options), 0);
    *(pid_t *)arg = fork();
    return xco_fiber_scope_close(shared);
}

TEST(spread_discard_can_use_the_openers_variables_in_a_child_that_a_fiber_forked) {
    pid_t child;
    int status, result = xco_sched_main(fork_before_the_member_starts, &child, 1, NULL);
    if (child == 0) {
        _exit(result != -ECHILD || ended != 7);
    }
    CHECK_EQ(result, 0);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

MEMBER(fork_among_spawns) {
    xco_fiber_scope_t *scope = open_scope(0, XCO_FIBER_SPREAD);
    for (int i = 0; i < 2000; i++) {
        add_member(scope, count_end, 0);
        if (i == 1000 && xco_sched_index() == 0 && (*(pid_t *)arg = fork()) == 0) {
            alarm(20);
        }
    }
    return xco_fiber_scope_close(scope);
}

TEST(spread_awaits_no_lock_of_other_threads_in_a_child_that_a_fiber_forked) {
    for (int round = 0; round < 20; round++) {
        pid_t child;
        int status, result = xco_sched_main(fork_among_spawns, &child, 3, NULL);
        if (child == 0) {
            _exit(result != -ECHILD);
        }
        CHECK_EQ(result, 0);
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
}

MEMBER(arrive_and_await_cancel) {
    arrive();
    CHECK_EQ(xco_fiber_sleep(HOUR), -ECANCELED);
    ended++;
    return xco_fiber_scope_spawn(arg, sleep_until_cancelled, NULL, NULL);
}

SPREAD_TEST(spread_cancel_reaches_all_guests_of_its_scope_and_no_others, 2, 0) {
    enum { SCOPES = 20, MEMBERS = 5 };
    xco_fiber_scope_t *scopes[SCOPES];
    for (int i = 0; i < SCOPES * MEMBERS; i++) {
        if (i < SCOPES) {
            scopes[i] = open_scope(0, XCO_FIBER_SPREAD);
        }
        add_member(scopes[i % SCOPES], arrive_and_await_cancel, (uintptr_t)scopes[i % SCOPES]);
    }
    hold_thread_until(&arrived, SCOPES * MEMBERS);
    for (int i = 0; i < SCOPES; i++) {
        xco_fiber_scope_cancel(scopes[i]);
        CHECK_EQ(xco_fiber_scope_close(scopes[i]), 0);
        CHECK_EQ(ended, (i + 1) * MEMBERS);
    }
    return 0;
}
