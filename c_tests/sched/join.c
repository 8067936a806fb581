#include "support.h"

FIBER(join_twice) {
    for (int i = 0; i < 2; i++) {
        uintptr_t result = 0;
        note_result(xco_fiber_join((xco_fiber_t *)arg, &result, XCO_FOREVER));
        note("=%d", (int)result);
    }
}

TEST(any_number_of_fibers_join_any_number_of_times) {
    start_virtual();
    xco_fiber_t *sleeper = spawn(sleep_for, 7);
    for (int i = 0; i < 3; i++) {
        spawn(join_twice, (uintptr_t)sleeper);
    }
    finish();
    CHECK_STR(notes(), "0 0 =7 0 =7 0 =7 0 =7 0 =7 0 =7");
}

TEST(only_a_finished_fiber_can_be_joined_from_outside) {
    uintptr_t result = 0;
    start_virtual();
    xco_fiber_t *fiber = spawn(return_arg, UINTPTR_MAX);
    CHECK_EQ(xco_fiber_join(fiber, &result, XCO_FOREVER), -EPERM);
    run();
    CHECK_EQ(xco_fiber_join(fiber, NULL, 0), 0);
    CHECK_EQ(xco_fiber_join(fiber, &result, XCO_FOREVER), 0);
    CHECK_EQ(result, UINTPTR_MAX);
    finish();
}

FIBER(join_self) {
    note_result(xco_fiber_join(xco_fiber_self(), NULL, XCO_FOREVER));
}

TEST(joining_oneself_is_refused) {
    start_virtual();
    spawn(join_self, 0);
    finish();
    CHECK_STR(notes(), "EDEADLK");
}

FIBER(join_impatiently) {
    uintptr_t result = 5;
    CHECK_EQ(xco_fiber_join((xco_fiber_t *)arg, &result, 3), -ETIMEDOUT);
    CHECK_EQ(result, 5);
    CHECK_EQ(xco_fiber_join((xco_fiber_t *)arg, &result, XCO_FOREVER), 0);
    CHECK_EQ(result, 7);
}

TEST(a_join_that_times_out_leaves_the_fiber_running_and_joinable) {
    start_virtual();
    spawn(join_impatiently, (uintptr_t)spawn(sleep_for, 7));
    finish();
    CHECK_STR(notes(), "0");
}

TEST(a_fiber_cancelled_before_its_first_step_is_discarded) {
    start_virtual();
    xco_fiber_t *fiber = spawn_with(note_arg, 7, (xco_fiber_options_t){.discard = note_discard});
    xco_fiber_cancel(fiber);
    xco_fiber_cancel(fiber);
    run();
    CHECK(xco_task_finished(xco_fiber_task(fiber)));
    CHECK_EQ(xco_fiber_task(fiber)->done.value, 0);
    CHECK_EQ(xco_fiber_join(fiber, NULL, XCO_FOREVER), -ESRCH);
    finish();
    CHECK_STR(notes(), "discard:7");
}

FIBER(join_unborn) {
    xco_fiber_t *child = spawn(note_arg, 7);
    xco_cancel_set(xco_task_cancel(xco_fiber_task(child)));
    note_result(xco_fiber_join(child, NULL, XCO_FOREVER));
}

TEST(a_joiner_that_waits_for_a_discarded_fiber_is_told_so) {
    start_virtual();
    spawn(join_unborn, 0);
    finish();
    CHECK_STR(notes(), "ESRCH");
}

TEST(a_fiber_cancelled_later_is_joined_with_the_value_it_returns) {
    start_virtual();
    xco_fiber_t *fiber = spawn_with(sleep_for, 7, (xco_fiber_options_t){.discard = note_discard});
    one_pass();
    xco_fiber_cancel(fiber);
    spawn(join_twice, (uintptr_t)fiber);
    finish();
    CHECK_STR(notes(), "ECANCELED 0 =7 0 =7");
}

FIBER(cancel_fiber_and_return) {
    xco_fiber_cancel(*(xco_fiber_t **)arg);
}

FIBER(join_new_child) {
    xco_fiber_t *self = xco_fiber_self();
    note_result(xco_fiber_join(spawn(cancel_fiber_and_return, (uintptr_t)&self), NULL, HOUR));
}

TEST(a_result_that_arrives_before_a_cancelled_joiner_runs_wins) {
    start_virtual();
    spawn(join_new_child, 0);
    finish();
    CHECK_STR(notes(), "0");
}
