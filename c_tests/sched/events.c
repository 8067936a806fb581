/* Fibers on the core's events and queues. */
#include "support.h"

static xco_queue_t queue;
static xco_semaphore_t semaphore;

static uintptr_t result_of(xco_fiber_t *fiber) {
    uintptr_t result = 0;
    CHECK_EQ(xco_fiber_join(fiber, &result, 0), 0);
    return result;
}

TEST(wait_returns_the_payload_of_sticky_and_transient_events) {
    xco_latch_t early, late;
    xco_broadcast_t broadcast;
    xco_latch_init(&early);
    xco_latch_init(&late);
    xco_broadcast_init(&broadcast);
    xco_chan_init(&queue);
    start_virtual();
    xco_fiber_t *fibers[4];
    fibers[0] = spawn(wait_on, (uintptr_t)&early.base);
    fibers[1] = spawn(wait_on, (uintptr_t)&late.base);
    fibers[2] = spawn(wait_on, (uintptr_t)xco_broadcast_event(&broadcast));
    fibers[3] = spawn(wait_on, (uintptr_t)xco_queue_recv_event(&queue));
    xco_latch_set(&early, 10);
    one_pass();
    xco_latch_set(&late, 11);
    xco_broadcast_publish(&broadcast, 12);
    xco_broadcast_publish(&broadcast, 99);
    CHECK_EQ(xco_queue_send_poll(&queue, 13, NULL), XCO_QSEND_ACCEPTED);
    run();
    for (size_t i = 0; i < COUNT_OF(fibers); i++) {
        CHECK_EQ(result_of(fibers[i]), 10 + i);
    }
    finish();
}

FIBER(acquire) {
    note_result(xco_fiber_wait(xco_semaphore_event(&semaphore), NULL, arg));
}

TEST(wait_takes_exactly_one_permit) {
    xco_semaphore_init(&semaphore, 0);
    start_virtual();
    spawn(acquire, XCO_FOREVER);
    one_pass();
    xco_semaphore_release(&semaphore, 3);
    finish();
    CHECK_EQ(semaphore.permits, 2);
}

FIBER(count_ticks) {
    xco_ticker_t ticker;
    xco_ticker_init(&ticker, xco_sched_runtime(sched)->timers, 10, 5);
    for (int i = 0; i < 3; i++) {
        uintptr_t due = 0;
        CHECK_EQ(xco_fiber_wait(xco_ticker_event(&ticker), &due, XCO_FOREVER), 0);
        note("%d@%d", (int)due, (int)now());
    }
    xco_ticker_deinit(&ticker);
}

TEST(a_ticker_runs_on_the_schedulers_clock) {
    start_virtual();
    spawn(count_ticks, 0);
    finish();
    CHECK_STR(notes(), "5@5 15@15 25@25");
}

FIBER(race_children) {
    xco_event_t *ends[2];
    ends[0] = xco_task_done_event(xco_fiber_task(spawn(sleep_for, 20)));
    ends[1] = xco_task_done_event(xco_fiber_task(spawn(sleep_for, 10)));
    xco_select_event_t select;
    xco_select_input_t inputs[2];
    uintptr_t winner = 0;
    xco_select_event_init(&select, inputs, 2, ends);
    CHECK_EQ(xco_fiber_wait(&select.done.base, &winner, XCO_FOREVER), 0);
    xco_select_event_deinit(&select);
    CHECK_EQ(winner, 1);
    CHECK_EQ(inputs[1].value, 10);
}

TEST(a_select_races_fibers) {
    start_virtual();
    spawn(race_children, 0);
    finish();
}

FIBER(produce) {
    for (uintptr_t n = 0; n < arg; n++) {
        CHECK_EQ(xco_fiber_send(&queue, n, XCO_FOREVER), 0);
    }
    xco_queue_close(&queue);
    CHECK_EQ(xco_fiber_send(&queue, 99, XCO_FOREVER), -EPIPE);
}

FIBER(consume) {
    uintptr_t value = 99;
    int result;
    while ((result = xco_fiber_recv(&queue, &value, XCO_FOREVER)) == 0) {
        note("%d", (int)value);
    }
    note_result(result);
}

TEST(values_arrive_in_order_and_then_the_end_at_every_capacity) {
    uintptr_t slots[8];
    for (size_t capacity = 0; capacity <= COUNT_OF(slots); capacity++) {
        for (uint64_t seed = 0; seed < 4; seed++) {
            xco_queue_init(&queue, slots, capacity, XCO_QUEUE_BLOCK);
            start_seeded(seed);
            spawn(produce, 5);
            spawn(consume, 0);
            finish();
            CHECK_STR(notes(), "0 1 2 3 4 EPIPE");
            clear_notes();
        }
    }
}

TEST(recv_tells_a_zero_handed_over_just_before_close_from_the_end) {
    xco_chan_init(&queue);
    start_virtual();
    spawn(consume, 0);
    spawn(consume, 0);
    spawn(produce, 1);
    finish();
    CHECK_STR(notes(), "0 EPIPE EPIPE");
}

FIBER(send_seven) {
    note_result(xco_fiber_send(&queue, 7, arg));
}

TEST(close_fails_only_the_senders_whose_value_was_not_taken) {
    xco_chan_init(&queue);
    start_virtual();
    spawn(send_seven, XCO_FOREVER);
    spawn(send_seven, XCO_FOREVER);
    one_pass();
    CHECK_EQ(xco_queue_recv(&queue, &(uintptr_t){0}), XCO_RECV_GOT);
    xco_queue_close(&queue);
    finish();
    CHECK_STR(notes(), "0 EPIPE");
}

TEST(send_never_blocks_under_a_drop_policy) {
    uintptr_t slot;
    xco_queue_init(&queue, &slot, 1, XCO_QUEUE_DROP_OLDEST);
    start_virtual();
    spawn(produce, 5);
    spawn(consume, 0);
    finish();
    CHECK_STR(notes(), "4 EPIPE");
}

FIBER(recv_once) {
    uintptr_t value = 0;
    note_result(xco_fiber_recv(&queue, &value, arg));
    note("=%d", (int)value);
}

static void hand_over_permit(void) {
    xco_semaphore_release(&semaphore, 1);
    CHECK_EQ(semaphore.permits, 0);
}

static void hand_over_value(void) {
    CHECK_EQ(xco_queue_send_poll(&queue, 7, NULL), XCO_QSEND_ACCEPTED);
}

static void take_value(void) {
    uintptr_t value = 0;
    CHECK_EQ(xco_queue_recv(&queue, &value), XCO_RECV_GOT);
    CHECK_EQ(value, 7);
}

static const struct {
    xco_cotask_fn block;
    void (*serve)(void);
    const char *expected;
} exchanges[] = {
    {acquire, hand_over_permit, "0"},
    {recv_once, hand_over_value, "0 =7"},
    {send_seven, take_value, "0"},
};

static void start_exchange(void) {
    clear_notes();
    xco_semaphore_init(&semaphore, 0);
    xco_chan_init(&queue);
    start_virtual();
}

TEST(a_hand_over_wins_over_a_cancel_just_before_or_after_it) {
    for (size_t i = 0; i < COUNT_OF(exchanges); i++) {
        for (int cancel_first = 0; cancel_first < 2; cancel_first++) {
            start_exchange();
            xco_fiber_t *fiber = spawn(exchanges[i].block, XCO_FOREVER);
            one_pass();
            if (cancel_first) {
                xco_fiber_cancel(fiber);
            }
            exchanges[i].serve();
            xco_fiber_cancel(fiber);
            finish();
            CHECK_STR(notes(), exchanges[i].expected);
        }
    }
}

FIBER(serve_at_the_deadline) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    exchanges[arg].serve();
}

/* Both timers fire in one advance, and the server's was armed first. */
TEST(a_hand_over_wins_over_a_deadline_that_has_fired) {
    for (size_t i = 0; i < COUNT_OF(exchanges); i++) {
        start_exchange();
        spawn(serve_at_the_deadline, i);
        spawn(exchanges[i].block, MS);
        finish();
        CHECK_STR(notes(), exchanges[i].expected);
    }
}

TEST(a_queue_may_be_freed_once_it_has_served_its_waiters) {
    for (size_t i = 0; i < COUNT_OF(exchanges); i++) {
        start_exchange();
        spawn(exchanges[i].block, HOUR);
        one_pass();
        exchanges[i].serve();
        memset(&queue, 0xff, sizeof queue);
        memset(&semaphore, 0xff, sizeof semaphore);
        finish();
        CHECK_STR(notes(), exchanges[i].expected);
    }
}
