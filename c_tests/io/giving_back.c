/* A send with deadline 0 cannot block, so a fiber that is cancelled or too late may still make one. */
#include "select_support.h"

/* Runs `check` past a pushed deadline and then cancelled, with the error that other calls give. */
static void in_each_refusal(void (*check)(int error)) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 1);
    check(-ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    xco_fiber_cancel(xco_fiber_self());
    check(-ECANCELED);
}

static void give_back_to_a_queue(int error) {
    uintptr_t value;
    make_objects(1);
    CHECK_EQ(xco_fiber_send(&queues[0], 6, XCO_FOREVER), error);
    CHECK_EQ(xco_fiber_send(&queues[0], 7, 0), 0);
    CHECK_EQ(xco_fiber_send(&queues[0], 8, 0), error);
    CHECK_EQ(xco_fiber_recv(&queues[0], &value, 0), error);
    xco_fiber_shield();
    CHECK(xco_fiber_recv(&queues[0], &value, 0) == 0 && value == 7);
    xco_fiber_unshield();
    xco_queue_close(&queues[0]);
    CHECK_EQ(xco_fiber_send(&queues[0], 9, 0), error);
}

FIBER_TEST(refused_fiber_may_send_to_a_queue_with_room_but_not_receive) {
    in_each_refusal(give_back_to_a_queue);
}

static void give_back_to_a_channel(int error) {
    uintptr_t value;
    xco_sched_channel_t *channel = new_channel(1);
    CHECK_EQ(xco_sched_channel_send(channel, 6, XCO_FOREVER), error);
    CHECK_EQ(xco_sched_channel_send(channel, 7, 0), 0);
    CHECK_EQ(xco_sched_channel_send(channel, 8, 0), error);
    CHECK_EQ(xco_sched_channel_recv(channel, &value, 0), error);
    xco_fiber_shield();
    CHECK(xco_sched_channel_recv(channel, &value, 0) == 0 && value == 7);
    xco_fiber_unshield();
    xco_sched_channel_close(channel);
    CHECK_EQ(xco_sched_channel_send(channel, 9, 0), error);
    xco_sched_channel_free(channel);
}

FIBER_TEST(refused_fiber_may_send_to_a_channel_with_room_but_not_receive) {
    in_each_refusal(give_back_to_a_channel);
}

static void give_back_in_a_select(int error) {
    xco_sched_channel_t *channel = new_channel(1);
    make_objects(1);
    xco_latch_set(&latch, 0);
    xco_queue_close(&queues[1]);
    xco_fiber_case_t cases[] = {ON_EVENT(&latch.base), ON_RECV(&queues[0]), ON_SEND(&queues[1], 6),
                                ON_SEND(&queues[0], 7), ON_CHANNEL_SEND(channel, 8)};
    cases[3].result = cases[4].result = 1;
    CHECK_EQ(SELECT(cases, XCO_FOREVER), error);
    CHECK(SELECT(cases, 0) == 3 && cases[3].result == 0);
    CHECK(SELECT(cases, 0) == 4 && cases[4].result == 0);
    CHECK_EQ(SELECT(cases, 0), error);
    CHECK_EQ(cases[2].result, 0);
    xco_sched_channel_free(channel);
}

FIBER_TEST(refused_fiber_wins_only_the_sends_of_a_select) {
    in_each_refusal(give_back_in_a_select);
}

FIBER_TEST(cancelled_fiber_may_hand_a_value_to_a_receiver_that_waits) {
    xco_sched_channel_t *channel = new_channel(0);
    make_objects(0);
    xco_fiber_case_t local[] = {ON_RECV(&queues[0])}, shared[] = {ON_CHANNEL_RECV(channel)};
    xco_fiber_t *fibers[] = {SELECTING(local), SELECTING(shared)};
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_fiber_send(&queues[0], 1, 0), 0);
    CHECK_EQ(xco_sched_channel_send(channel, 2, 0), 0);
    xco_fiber_shield();
    CHECK(outcome(fibers[0]) == 0 && local[0].value == 1);
    CHECK(outcome(fibers[1]) == 0 && shared[0].value == 2);
    xco_sched_channel_free(channel);
}
