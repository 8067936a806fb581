/* Pushed deadlines. */
#include "members.h"

#include "stops.h"

VIRTUAL_TEST(pushed_deadline_ends_a_call_only_if_it_is_earlier) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 3 * SECOND);
    CHECK_EQ(xco_fiber_park(SECOND), -ETIMEDOUT);
    CHECK_EQ(now(), SECOND);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    CHECK_EQ(xco_fiber_sleep(XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(now(), 3 * SECOND);
    xco_fiber_pop_deadline(&frame);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
}

VIRTUAL_TEST(sleep_that_ends_exactly_at_the_pushed_deadline_was_not_cut_short) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    CHECK(!xco_fiber_pop_deadline(&frame));
}

VIRTUAL_TEST(passed_deadline_refuses_calls_that_could_proceed) {
    uintptr_t buffer[2];
    xco_queue_t queue;
    xco_queue_init(&queue, buffer, 2, XCO_QUEUE_BLOCK);
    CHECK_EQ(xco_fiber_send(&queue, 1, 0), 0);
    xco_latch_t latch;
    xco_latch_init(&latch);
    xco_latch_set(&latch, 0);
    xco_fiber_t *ended = spawn(return_arg, 0);
    CHECK_EQ(xco_fiber_yield(), 0);

    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 0);
    CHECK_EQ(xco_fiber_send(&queue, 2, XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(xco_fiber_recv(&queue, NULL, XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(xco_fiber_wait(&latch.base, NULL, XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(xco_fiber_join(ended, NULL, XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(xco_fiber_sleep_until(0), -ETIMEDOUT);
    CHECK_EQ(xco_fiber_yield(), -ETIMEDOUT);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), -ECANCELED);
    xco_fiber_pop_deadline(&frame);
    CHECK_EQ(queue.len, 1);
}

FIBER(send_at_one_second) {
    CHECK_EQ(xco_fiber_sleep_until(SECOND), 0);
    CHECK_EQ(xco_fiber_send((xco_queue_t *)arg, 7, 0), 0);
}

VIRTUAL_TEST(value_handed_over_wins_over_a_pushed_deadline) {
    xco_queue_t queue;
    xco_chan_init(&queue);
    spawn_detached(send_at_one_second, (uintptr_t)&queue);
    CHECK_EQ(xco_fiber_yield(), 0);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    uintptr_t value = 0;
    CHECK_EQ(xco_fiber_recv(&queue, &value, XCO_FOREVER), 0);
    CHECK_EQ(value, 7);
    CHECK(!xco_fiber_pop_deadline(&frame));
}

static void expect_time_out_at(uint64_t time) {
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(now(), time);
}

VIRTUAL_TEST(pushed_deadlines_nest_and_the_earliest_counts) {
    xco_fiber_deadline_t outer, later, earlier;
    xco_fiber_push_deadline(&outer, 2 * SECOND);
    xco_fiber_push_deadline(&later, HOUR);
    xco_fiber_push_deadline(&earlier, SECOND);
    expect_time_out_at(SECOND);
    xco_fiber_pop_deadline(&earlier);
    expect_time_out_at(2 * SECOND);
    xco_fiber_pop_deadline(&later);
    xco_fiber_pop_deadline(&outer);
}

VIRTUAL_TEST(shield_hides_only_the_deadlines_pushed_before_it) {
    xco_fiber_deadline_t before, behind;
    xco_fiber_push_deadline(&before, SECOND);
    xco_fiber_shield();
    CHECK_EQ(xco_fiber_sleep(2 * SECOND), 0);
    xco_fiber_push_deadline(&behind, 3 * SECOND);
    expect_time_out_at(3 * SECOND);
    xco_fiber_pop_deadline(&behind);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    xco_fiber_unshield();
    expect_time_out_at(4 * SECOND);
    xco_fiber_pop_deadline(&before);
}

VIRTUAL_TEST(deadline_pushed_behind_a_shield_outlasts_it_and_is_hidden_by_the_next) {
    xco_fiber_deadline_t before, behind;
    xco_fiber_push_deadline(&before, 3 * SECOND);
    xco_fiber_shield();
    xco_fiber_push_deadline(&behind, SECOND);
    xco_fiber_unshield();
    expect_time_out_at(SECOND);
    xco_fiber_shield();
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    xco_fiber_pop_deadline(&behind);
    xco_fiber_unshield();
    expect_time_out_at(3 * SECOND);
    xco_fiber_pop_deadline(&before);
}

VIRTUAL_TEST(pop_tells_whether_the_deadline_ended_a_call) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    expect_time_out_at(SECOND);
    CHECK(xco_fiber_pop_deadline(&frame));

    xco_fiber_push_deadline(&frame, 0);
    CHECK_EQ(xco_fiber_yield(), -ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));

    xco_fiber_push_deadline(&frame, 0);
    CHECK(!xco_fiber_pop_deadline(&frame));
}

VIRTUAL_TEST(pop_is_true_after_a_close_or_a_call_with_the_same_deadline) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    CHECK_EQ(xco_fiber_park(SECOND), -ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));

    xco_fiber_push_deadline(&frame, 2 * SECOND);
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, sleep_and_return, HOUR);
    CHECK_EQ(xco_fiber_scope_close(scope), -ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));
}

/* The deadline falls before, inside and after the call. */
FIBER(send_around_a_deadline) {
    xco_sched_channel_t *channel;
    CHECK_EQ(xco_sched_channel_new(&channel, 1), 0);
    for (uint64_t round = 0; round < 4000; round++) {
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, xco_fiber_deadline(round % 400));
        CHECK_EQ(xco_sched_channel_send(channel, 1, 0), 0);
        CHECK(!xco_fiber_pop_deadline(&frame));
        CHECK_EQ(xco_sched_channel_recv(channel, NULL, 0), 0);
    }
    xco_sched_channel_free(channel);
}

TEST(send_with_deadline_0_succeeds_whenever_the_pushed_deadline_passes) {
    start_real();
    spawn_detached(send_around_a_deadline, 0);
    finish();
}

VIRTUAL_TEST(pop_is_false_if_something_else_ended_the_call) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 2 * SECOND);
    CHECK_EQ(xco_fiber_park(SECOND), -ETIMEDOUT);
    xco_fiber_shield();
    CHECK_EQ(xco_fiber_park(3 * SECOND), -ETIMEDOUT);
    xco_fiber_unshield();
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), -ECANCELED);
    CHECK(!xco_fiber_pop_deadline(&frame));
}

VIRTUAL_TEST(pop_is_true_only_for_the_nested_deadline_that_was_the_cause) {
    xco_fiber_deadline_t outer, inner;
    xco_fiber_push_deadline(&outer, SECOND);
    xco_fiber_push_deadline(&inner, HOUR);
    expect_time_out_at(SECOND);
    CHECK(!xco_fiber_pop_deadline(&inner));
    CHECK(xco_fiber_pop_deadline(&outer));

    xco_fiber_push_deadline(&outer, HOUR);
    xco_fiber_push_deadline(&inner, 2 * SECOND);
    expect_time_out_at(2 * SECOND);
    CHECK(xco_fiber_pop_deadline(&inner));
    CHECK(!xco_fiber_pop_deadline(&outer));
}

VIRTUAL_TEST(pop_remembers_a_time_out_across_shielded_clean_up) {
    xco_fiber_deadline_t frame, clean_up;
    xco_fiber_push_deadline(&frame, SECOND);
    expect_time_out_at(SECOND);
    xco_fiber_shield();
    xco_fiber_push_deadline(&clean_up, HOUR);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    CHECK(!xco_fiber_pop_deadline(&clean_up));
    xco_fiber_unshield();
    CHECK(xco_fiber_pop_deadline(&frame));
}

MEMBER(sleep_shielded) {
    xco_fiber_shield();
    return sleep_and_return(arg);
}

VIRTUAL_TEST(members_start_with_the_deadline_of_their_scopes_opening) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    xco_fiber_scope_t *scope = open_scope(0, XCO_FIBER_KEEP_GOING);
    xco_fiber_pop_deadline(&frame);
    add_member(scope, sleep_and_succeed, HOUR);
    add_member(scope, sleep_shielded, 2 * SECOND);
    CHECK_EQ(xco_fiber_scope_close(scope), -ETIMEDOUT);
    CHECK_STR(notes(), "ETIMEDOUT 0");
}

VIRTUAL_TEST(members_see_the_deadline_that_they_share_with_a_closing_opener) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, sleep_and_succeed, HOUR);
    CHECK_EQ(xco_fiber_scope_close(scope), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    CHECK_STR(notes(), "ETIMEDOUT");
}

VIRTUAL_TEST(deadline_that_passes_during_close_cancels_the_scope) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    add_member(scope, sleep_and_return, HOUR);
    add_member(scope, sleep_shielded, 2 * SECOND);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, SECOND);
    CHECK_EQ(xco_fiber_scope_close(scope), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    CHECK_STR(notes(), "ECANCELED 0");
    CHECK_EQ(now(), 2 * SECOND);
}

TEST(pushing_outside_a_fiber_does_nothing) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 0);
    start_virtual();
    spawn_detached(sleep_for, SECOND);
    finish();
    CHECK(!xco_fiber_pop_deadline(&frame));
    CHECK_STR(notes(), "0");
}

FIBER(pop_out_of_order) {
    xco_fiber_deadline_t first, second;
    xco_fiber_push_deadline(&first, HOUR);
    xco_fiber_push_deadline(&second, HOUR);
    xco_fiber_pop_deadline(&first);
}

TEST_STOPS(popping_deadlines_out_of_order, "xco_fiber_pop_deadline", "pushed last") {
    start_virtual();
    spawn_detached(pop_out_of_order, 0);
    run();
}
