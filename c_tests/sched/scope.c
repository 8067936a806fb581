#include "members.h"

#include "stops.h"

static xco_fiber_scope_t *shared;

MEMBER(fail_after) {
    xco_fiber_sleep((uintptr_t)arg);
    return -EIO;
}

MEMBER(return_negated) {
    return -(int)(uintptr_t)arg;
}

MEMBER(linger_shielded) {
    xco_fiber_shield();
    return sleep_and_return(arg);
}

MEMBER(open_and_sleep) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, sleep_and_return, HOUR);
    return xco_fiber_scope_close(scope);
}

FIBER(cancel_after_a_second) {
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    xco_fiber_cancel((xco_fiber_t *)arg);
}

static void cancel_me_in_a_second(void) {
    spawn_detached(cancel_after_a_second, (uintptr_t)xco_fiber_self());
}

VIRTUAL_TEST(scope_close_waits_for_every_member) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, sleep_and_return, 2 * SECOND);
    add_member(scope, sleep_and_return, SECOND);
    CHECK_STR(notes(), "");
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
    CHECK_STR(notes(), "0 0");
    CHECK_EQ(now(), 2 * SECOND);
}

VIRTUAL_TEST(scope_without_members_closes_without_a_switch) {
    spawn_detached(note_arg, 1);
    xco_fiber_scope_t *scope;
    CHECK_EQ(xco_fiber_scope_open(&scope, NULL), 0);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
    CHECK_STR(notes(), "");
}

VIRTUAL_TEST(scope_first_failure_cancels_the_members_but_not_the_opener) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, sleep_and_return, HOUR);
    add_member(scope, fail_after, SECOND);
    add_member(scope, linger_shielded, 2 * SECOND);
    CHECK_EQ(xco_fiber_scope_close(scope), -EIO);
    CHECK_STR(notes(), "ECANCELED 0");
    CHECK_EQ(now(), 2 * SECOND);
    CHECK_EQ(xco_fiber_sleep(1), 0);
}

VIRTUAL_TEST(scope_that_keeps_going_reports_its_first_failure) {
    xco_fiber_scope_t *scope = open_scope(0, XCO_FIBER_KEEP_GOING | XCO_FIBER_SPREAD);
    add_member(scope, return_negated, EPIPE);
    add_member(scope, fail_after, SECOND);
    add_member(scope, sleep_and_return, HOUR);
    CHECK_EQ(xco_fiber_scope_close(scope), -EPIPE);
    CHECK_STR(notes(), "0");
}

VIRTUAL_TEST(scope_counts_ecanceled_as_a_failure_only_if_nothing_cancelled_the_member) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, return_negated, ECANCELED);
    CHECK_EQ(xco_fiber_scope_close(scope), -ECANCELED);

    scope = open_scope(0, 0);
    add_member(scope, return_negated, ECANCELED);
    xco_fiber_scope_cancel(scope);
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
}

VIRTUAL_TEST(scope_member_runs_although_cancelled_before_its_first_step) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    xco_fiber_options_t options = {.size = sizeof options, .discard = note_discard};
    CHECK_EQ(xco_fiber_scope_spawn(scope, sleep_and_return, (void *)1, &options), 0);
    xco_fiber_scope_cancel(scope);
    CHECK_EQ(xco_fiber_scope_spawn(scope, sleep_and_return, (void *)2, &options), -ECANCELED);
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
    CHECK_STR(notes(), "ECANCELED");
}

VIRTUAL_TEST(scope_passes_the_openers_cancel_down_the_tree) {
    cancel_me_in_a_second();
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, open_and_sleep, 0);
    add_member(scope, linger_shielded, 3 * SECOND);
    CHECK_EQ(xco_fiber_scope_close(scope), -ECANCELED);
    CHECK_STR(notes(), "ECANCELED 0");
    CHECK_EQ(now(), 3 * SECOND);
}

VIRTUAL_TEST(scope_of_a_cancelled_opener_is_cancelled_at_open) {
    xco_fiber_cancel(xco_fiber_self());
    xco_fiber_scope_t *scope = open_scope(0, 0);
    CHECK_EQ(xco_fiber_scope_spawn(scope, sleep_and_return, NULL, NULL), -ECANCELED);
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
}

VIRTUAL_TEST(scope_is_cancelled_at_the_openers_last_unshield) {
    xco_fiber_cancel(xco_fiber_self());
    xco_fiber_shield();
    xco_fiber_shield();
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, sleep_and_return, SECOND);
    add_member(scope, sleep_and_return, HOUR);
    xco_fiber_unshield();
    CHECK_EQ(xco_fiber_sleep(2 * SECOND), 0);
    xco_fiber_unshield();
    CHECK_EQ(xco_fiber_scope_close(scope), -ECANCELED);
    CHECK_STR(notes(), "0 ECANCELED");
}

MEMBER(nest) {
    if (arg == NULL) {
        return sleep_and_return((void *)HOUR);
    }
    xco_fiber_scope_t *scope = open_scope(0, 0);
    xco_fiber_options_t options = {.size = sizeof options, .stack_size = 64 * KIB};
    CHECK_EQ(xco_fiber_scope_spawn(scope, nest, (void *)((uintptr_t)arg - 1), &options), 0);
    return xco_fiber_scope_close(scope);
}

VIRTUAL_TEST(scope_cancel_needs_no_more_stack_for_a_deep_tree) {
    cancel_me_in_a_second();
    CHECK_EQ(nest((void *)5000), -ECANCELED);
    CHECK_STR(notes(), "ECANCELED");
}

VIRTUAL_TEST(scope_spawn_blocks_at_the_limit_until_a_member_ends) {
    xco_fiber_scope_t *scope = open_scope(2, 0);
    for (uint64_t i = 0; i < 5; i++) {
        add_member(scope, sleep_and_return, SECOND);
        CHECK_EQ(now(), i / 2 * SECOND);
    }
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
    CHECK_EQ(now(), 3 * SECOND);
}

FIBER(spawn_into_shared) {
    note_result(xco_fiber_scope_spawn(shared, sleep_and_return, (void *)SECOND, NULL));
}

VIRTUAL_TEST(scope_close_waits_for_a_spawn_that_is_blocked) {
    shared = open_scope(1, 0);
    add_member(shared, sleep_and_return, SECOND);
    spawn_detached(spawn_into_shared, 0);
    CHECK_EQ(xco_fiber_scope_close(shared), 0);
    CHECK_STR(notes(), "0 0 0");
    CHECK_EQ(now(), 2 * SECOND);
}

VIRTUAL_TEST(scope_blocked_spawn_ends_with_its_fiber_or_with_the_scope) {
    shared = open_scope(1, 0);
    add_member(shared, linger_shielded, HOUR);
    xco_fiber_t *first = spawn(spawn_into_shared, 0);
    spawn_detached(spawn_into_shared, 0);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    CHECK_EQ(xco_fiber_scope_spawn(shared, sleep_and_return, NULL, NULL), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    xco_fiber_cancel(first);
    CHECK_EQ(xco_fiber_yield(), 0);
    CHECK_STR(notes(), "ECANCELED");
    xco_fiber_scope_cancel(shared);
    CHECK_EQ(xco_fiber_yield(), 0);
    CHECK_STR(notes(), "ECANCELED ECANCELED");
    CHECK_EQ(xco_fiber_scope_close(shared), 0);
}

MEMBER(queue_two) {
    add_member(shared, sleep_and_return, SECOND);
    add_member(shared, sleep_and_return, SECOND);
    note("queued");
    return 0;
}

MEMBER(queue_two_from_below) {
    xco_fiber_scope_t *inner = open_scope(0, 0);
    add_member(inner, queue_two, 0);
    return xco_fiber_scope_close(inner);
}

VIRTUAL_TEST(scope_queues_the_spawns_of_members_and_their_descendants_at_the_limit) {
    shared = open_scope(1, 0);
    add_member(shared, queue_two_from_below, 0);
    add_member(shared, queue_two, 0);
    CHECK_EQ(xco_fiber_scope_close(shared), 0);
    CHECK_STR(notes(), "queued 0 0 queued 0 0");
    CHECK_EQ(now(), 4 * SECOND);
}

MEMBER(queue_two_and_fail) {
    queue_two(NULL);
    return -EIO;
}

VIRTUAL_TEST(scope_runs_queued_bodies_after_a_cancel) {
    shared = open_scope(1, 0);
    add_member(shared, queue_two_and_fail, 0);
    CHECK_EQ(xco_fiber_scope_close(shared), -EIO);
    CHECK_STR(notes(), "queued ECANCELED ECANCELED");
}

MEMBER(queue_with_stack_size) {
    xco_fiber_options_t options = {
        .size = sizeof options, .stack_size = (size_t)arg, .discard = note_discard};
    CHECK_EQ(xco_fiber_scope_spawn(shared, sleep_and_return, (void *)7, &options), 0);
    return xco_fiber_sleep(SECOND);
}

VIRTUAL_TEST(scope_member_that_gets_no_stack_is_discarded_and_fails) {
    shared = open_scope(1, 0);
    add_member(shared, queue_with_stack_size, SIZE_MAX / 4);
    CHECK_EQ(xco_fiber_scope_close(shared), -ENOMEM);
    CHECK_STR(notes(), "discard:7");
}

FIBER(open_and_queue) {
    xco_fiber_set_name(xco_fiber_self(), "opener");
    shared = open_scope(1, 0);
    add_member(shared, queue_with_stack_size, 0);
    xco_fiber_scope_close(shared);
}

VIRTUAL_TEST(scope_spawn_that_blocks_and_then_gets_no_stack_leaves_errno_alone) {
    xco_fiber_options_t huge = {.size = sizeof huge, .stack_size = SIZE_MAX / 4};
    xco_fiber_scope_t *scope = open_scope(1, 0);
    add_member(scope, sleep_and_return, MS);
    errno = EDOM;
    CHECK_EQ(xco_fiber_scope_spawn(scope, sleep_and_return, NULL, &huge), -ENOMEM);
    CHECK_EQ(errno, EDOM);
    CHECK_EQ(xco_fiber_scope_close(scope), 0);
}

TEST(scope_queued_body_is_discarded_when_the_scheduler_is_freed) {
    start_virtual();
    spawn_detached(open_and_queue, 0);
    CHECK_EQ(xco_sched_run_until(sched, MS), -ETIMEDOUT);
    xco_sched_free(sched);
    CHECK_STR(notes(), "discard:7");
}

TEST(dump_shows_the_tree_of_scopes) {
    start_virtual();
    spawn_detached(open_and_queue, 0);
    CHECK_EQ(xco_sched_run_until(sched, MS), -ETIMEDOUT);
    char expected[200];
    snprintf(expected, sizeof expected, "fiber 1 \"opener\": closing scope %p", (void *)shared);
    CHECK_CONTAINS(dump(), expected);
    snprintf(expected, sizeof expected,
             "scopes of fiber 1 \"opener\"\n  scope %p, limit 1, 1 queued\n    fiber 2 \"\"\n",
             (void *)shared);
    CHECK_CONTAINS(dump(), expected);
    finish();
}

MEMBER(close_shared) {
    return xco_fiber_scope_close(shared);
}

VIRTUAL_TEST(scope_calls_refuse_bad_arguments) {
    xco_fiber_scope_options_t options = {.size = sizeof options, .flags = 4};
    xco_fiber_scope_t *scope = (xco_fiber_scope_t *)&options;
    CHECK_EQ(xco_fiber_scope_open(&scope, &options), -EINVAL);
    CHECK_EQ(scope, NULL);
    CHECK_EQ(xco_fiber_scope_open(&scope, &(xco_fiber_scope_options_t){.size = 8}), -EINVAL);
    CHECK_EQ(xco_fiber_scope_open(NULL, NULL), -EINVAL);
    CHECK_EQ(xco_fiber_scope_spawn(NULL, close_shared, NULL, NULL), -EINVAL);
    CHECK_EQ(xco_fiber_scope_close(NULL), -EINVAL);
    shared = open_scope(0, 0);
    CHECK_EQ(xco_fiber_scope_spawn(shared, NULL, NULL, NULL), -EINVAL);
    add_member(shared, close_shared, 0);
    CHECK_EQ(xco_fiber_scope_close(shared), -EPERM);
}

TEST(scope_cannot_be_opened_outside_a_fiber) {
    xco_fiber_scope_t *scope;
    CHECK_EQ(xco_fiber_scope_open(&scope, NULL), -EPERM);
}

FIBER(leave_scope_open) {
    open_scope(0, 0);
}

TEST_STOPS(returning_with_a_scope_open, "xco_fiber_scope_close", "still open") {
    start_virtual();
    spawn_detached(leave_scope_open, 0);
    run();
}
