/* XCO_FIBER_AT_ONCE. */
#include "members.h"

static const xco_fiber_options_t at_once = {.size = sizeof at_once, .flags = XCO_FIBER_AT_ONCE};
static int alive, most_alive;

FIBER(note_around_a_yield) {
    note("%da", (int)arg);
    xco_fiber_yield();
    note("%db", (int)arg);
}

VIRTUAL_TEST(fiber_at_once_runs_first_and_its_spawner_next) {
    spawn_detached(note_arg, 9);
    xco_fiber_t *child = NULL;
    CHECK_EQ(xco_sched_spawn_with(sched, note_around_a_yield, 1, &at_once, &child), 0);
    note("spawner");
    CHECK_EQ(xco_fiber_join(child, NULL, XCO_FOREVER), 0);
    CHECK_STR(notes(), "1a spawner 9 1b");
}

MEMBER(walk_tree) {
    most_alive = ++alive > most_alive ? alive : most_alive;
    xco_fiber_scope_t *scope = open_scope(0, 0);
    for (int i = 0; i < 4 && arg != NULL; i++) {
        CHECK_EQ(xco_fiber_scope_spawn(scope, walk_tree, (char *)arg - 1, &at_once), 0);
    }
    alive--;
    return xco_fiber_scope_close(scope);
}

VIRTUAL_TEST(tree_of_members_at_once_is_walked_depth_first) {
    CHECK_EQ(walk_tree((void *)5), 0);
    CHECK_EQ(most_alive, 6);
}

FIBER(cancel_arg) {
    xco_fiber_cancel((xco_fiber_t *)arg);
}

VIRTUAL_TEST(spawn_at_once_reports_success_although_its_fiber_cancels_the_spawner) {
    uintptr_t self = (uintptr_t)xco_fiber_self();
    CHECK_EQ(xco_sched_spawn_with(sched, cancel_arg, self, &at_once, NULL), 0);
    CHECK_EQ(xco_fiber_yield(), -ECANCELED);
}

FIBER(spawn_until_cancelled) {
    while (!xco_task_is_cancelled(task)) {
        CHECK_EQ(xco_sched_spawn_with(sched, return_arg, 0, &at_once, NULL), 0);
    }
}

FIBER(sleep_then_cancel) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    xco_fiber_cancel((xco_fiber_t *)arg);
}

TEST(loop_of_spawns_at_once_starves_no_timer) {
    start_real();
    spawn_detached(sleep_then_cancel, (uintptr_t)spawn(spawn_until_cancelled, 0));
    finish();
}

static int spawns[2];

FIBER(spawn_beside_another) {
    while (++spawns[arg] < 1000) {
        CHECK(spawns[arg] - spawns[!arg] < 100);
        CHECK_EQ(xco_sched_spawn_with(sched, return_arg, 0, &at_once, NULL), 0);
    }
}

TEST(two_loops_of_spawns_at_once_take_turns) {
    start_virtual();
    spawn_detached(spawn_beside_another, 0);
    spawn_detached(spawn_beside_another, 1);
    finish();
}

enum { DEPTH = 16, MOST_LEAVES = 10000 };
static int leaves;
static void (*at_first_leaf)(void);

/* The whole tree has billions of leaves. It stops growing once another fiber has made a note. */
MEMBER(grow_until_noted) {
    most_alive = ++alive > most_alive ? alive : most_alive;
    if (arg == NULL && leaves++ == 0) {
        at_first_leaf();
    }
    CHECK(leaves < MOST_LEAVES);
    xco_fiber_scope_t *scope = open_scope(0, 0);
    for (int i = 0; i < 4 && arg != NULL && *notes() == '\0'; i++) {
        CHECK_EQ(xco_fiber_scope_spawn(scope, grow_until_noted, (char *)arg - 1, &at_once), 0);
    }
    alive--;
    return xco_fiber_scope_close(scope);
}

FIBER(grow_tree) {
    CHECK_EQ(grow_until_noted((void *)DEPTH), 0);
}

/* The fiber `waiter` blocks before the tree starts, and `trigger` gives it reason to wake. */
static void expect_tree_to_let_in(xco_cotask_fn waiter, uintptr_t arg, void (*trigger)(void)) {
    at_first_leaf = trigger;
    start_real();
    spawn_detached(waiter, arg);
    spawn_detached(grow_tree, 0);
    finish();
    CHECK(*notes() != '\0');
    CHECK(most_alive <= DEPTH + 1);
}

static void outlast_the_sleep(void) {
    block_thread(20 * MS);
}

TEST(tree_at_once_holds_back_no_timer) {
    expect_tree_to_let_in(sleep_for, 20 * MS, outlast_the_sleep);
}

static pipe_t wire;

static void write_to_the_wire(void) {
    put_byte(wire.out);
}

TEST(tree_at_once_holds_back_no_descriptor) {
    wire = open_pipe();
    expect_tree_to_let_in(wait_readable, (uintptr_t)wire.in, write_to_the_wire);
}

TEST(at_once_outside_a_fiber_is_an_ordinary_spawn) {
    start_virtual();
    spawn_detached(note_arg, 1);
    CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 2, &at_once, NULL), 0);
    xco_fiber_options_t unknown = {.size = sizeof unknown, .flags = XCO_FIBER_SPREAD};
    CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 3, &unknown, NULL), -EINVAL);
    finish();
    CHECK_STR(notes(), "1 2");
}
