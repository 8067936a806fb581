/* Spawning, and the life of a handle. */
#include "support.h"

FIBER(spawn_child) {
    spawn(note_arg, 3);
    note("1");
}

TEST(spawn_queues_at_the_tail_and_does_not_switch) {
    start_virtual();
    spawn(spawn_child, 0);
    spawn(note_arg, 2);
    CHECK_STR(notes(), "");
    finish();
    CHECK_STR(notes(), "1 2 3");
}

FIBER(check_identity) {
    xco_fiber_t *handle = *(xco_fiber_t **)arg;
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(xco_fiber_self(), handle);
        CHECK_EQ(xco_sched_self(), sched);
        CHECK_EQ(xco_fiber_task(handle), task);
        CHECK_EQ(&((xco_cotask_t *)task)->co, xco_self());
        CHECK_EQ(xco_task_mach(task), &xco_self()->base);
        CHECK_EQ(xco_fiber_yield(), 0);
    }
}

TEST(a_fiber_is_a_cotask_that_knows_its_handle_and_scheduler) {
    xco_fiber_t *handles[2];
    start_virtual();
    handles[0] = spawn(check_identity, (uintptr_t)&handles[0]);
    handles[1] = spawn(check_identity, (uintptr_t)&handles[1]);
    finish();
}

TEST(there_is_no_current_fiber_or_scheduler_outside_run) {
    start_virtual();
    spawn(sleep_for, MS);
    CHECK_EQ(xco_sched_self(), NULL);
    CHECK_EQ(xco_fiber_self(), NULL);
    one_pass();
    CHECK_EQ(xco_sched_self(), NULL);
    CHECK_EQ(xco_fiber_self(), NULL);
    CHECK_EQ(xco_self(), NULL);
    finish();
}

TEST(a_released_fiber_runs_on) {
    start_virtual();
    xco_fiber_release(spawn(note_arg, 1));
    xco_fiber_t *sleeper = spawn(sleep_for, MS);
    one_pass();
    xco_fiber_release(sleeper);
    finish();
    CHECK_STR(notes(), "1 0");
}

/* Would reuse the memory of a handle that had been freed too early. */
static void churn(void) {
    for (int i = 0; i < 200; i++) {
        spawn_detached(return_arg, 99);
    }
    run();
}

static uintptr_t result_of(xco_fiber_t *fiber) {
    uintptr_t result = 0;
    CHECK_EQ(xco_fiber_join(fiber, &result, XCO_FOREVER), 0);
    return result;
}

TEST(a_handle_outlives_its_fiber_until_the_last_release) {
    start_virtual();
    xco_fiber_t *fiber = spawn(return_arg, 7);
    xco_fiber_retain(fiber);
    xco_fiber_retain(fiber);
    for (int i = 0; i < 3; i++) {
        churn();
        CHECK_EQ(result_of(fiber), 7);
        xco_fiber_release(fiber);
    }
    finish();
}

static uintptr_t publish_self(xco_task_t *task, uintptr_t slot) {
    (void)task;
    xco_fiber_retain(xco_fiber_self());
    *(xco_fiber_t **)slot = xco_fiber_self();
    return 7;
}

TEST(a_detached_fiber_can_retain_its_borrowed_handle) {
    xco_fiber_t *fiber = NULL;
    start_virtual();
    spawn_detached(publish_self, (uintptr_t)&fiber);
    churn();
    churn();
    CHECK_EQ(result_of(fiber), 7);
    xco_fiber_release(fiber);
    finish();
}

FIBER(join_sleeper) {
    CHECK_EQ(result_of((xco_fiber_t *)arg), MS);
    note("joined");
}

FIBER(spawn_after_sleep) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    for (int i = 0; i < 200; i++) {
        spawn_detached(return_arg, 99);
    }
}

TEST(a_join_in_progress_holds_its_own_handle) {
    start_virtual();
    xco_fiber_t *sleeper = spawn(sleep_for, MS);
    spawn(spawn_after_sleep, 0);
    spawn(join_sleeper, (uintptr_t)sleeper);
    one_pass();
    xco_fiber_release(sleeper);
    finish();
    CHECK_STR(notes(), "0 joined");
}

FIBER(set_done_early) {
    xco_task_done(task, 1);
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    note("still-running");
}

TEST(a_fiber_ends_when_it_returns_whatever_its_done_latch_says) {
    start_virtual();
    spawn_detached(set_done_early, 0);
    one_pass();
    churn();
    CHECK_STR(notes(), "still-running");
    finish();
}

static xco_fiber_t *watched;

static void release_and_spawn(xco_waiter_t *waiter, uintptr_t result) {
    (void)waiter;
    xco_fiber_release(watched);
    spawn_detached(note_arg, result);
}

TEST(a_done_callback_may_release_the_handle_and_spawn) {
    xco_waiter_t waiter;
    start_virtual();
    watched = spawn(return_arg, 7);
    xco_waiter_init(&waiter, release_and_spawn);
    CHECK(!xco_event_poll(xco_task_done_event(xco_fiber_task(watched)), NULL, &waiter));
    finish();
    CHECK_STR(notes(), "7");
}

TEST(a_finished_fiber_ignores_wake_and_cancel) {
    start_virtual();
    xco_fiber_t *fiber = spawn_with(return_arg, 7, (xco_fiber_options_t){.discard = note_discard});
    run();
    CHECK(!xco_fiber_wake(fiber));
    xco_fiber_cancel(fiber);
    xco_fiber_set_name(fiber, "late");
    churn();
    CHECK_EQ(result_of(fiber), 7);
    finish();
    CHECK_STR(notes(), "");
}
