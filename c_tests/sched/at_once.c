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

TEST(at_once_outside_a_fiber_is_an_ordinary_spawn) {
    start_virtual();
    spawn_detached(note_arg, 1);
    CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 2, &at_once, NULL), 0);
    xco_fiber_options_t unknown = {.size = sizeof unknown, .flags = XCO_FIBER_SPREAD};
    CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 3, &unknown, NULL), -EINVAL);
    finish();
    CHECK_STR(notes(), "1 2");
}
