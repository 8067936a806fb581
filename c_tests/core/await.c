#include "support.h"

static xco_runtime_t *rt;
static xco_event_t *awaited;
static xco_cancel_t *cancel;
static uintptr_t result;

static uintptr_t await_body(uintptr_t unused) {
    (void)unused;
    result = xco_await(rt, awaited);
    note('r');
    return 0;
}

static uintptr_t await_or_cancel_body(uintptr_t out) {
    note(xco_await_or_cancel(rt, awaited, cancel, (uintptr_t *)out) ? 'r' : 'c');
    return 0;
}

static xco_step_result_t start(xco_fn body, xco_event_t *event, uintptr_t *out) {
    rt = runtime_new();
    awaited = event;
    result = UNTOUCHED;
    return xco_step(&coroutine_new(body)->base, (uintptr_t)out);
}

static void start_waiting(xco_fn body, xco_event_t *event) {
    cancel = latch_new();
    CHECK_STEP(start(body, event, &result), XCO_STEP_SUSPENDED, 0);
}

TEST(await_of_a_ready_event_does_not_suspend) {
    xco_queue_t *queue = queue_new(2, XCO_QUEUE_BLOCK);
    xco_queue_send_poll(queue, 5, NULL);
    xco_queue_send_poll(queue, 6, NULL);
    CHECK_EQ(start(await_body, &queue->recv, NULL).status, XCO_STEP_DEAD);
    CHECK_EQ(result, 5);
    CHECK_EQ(queue->len, 1);
}

TEST(await_of_a_latch_resumes_through_the_runtime) {
    xco_latch_t *latch = latch_new();
    start_waiting(await_body, &latch->base);
    xco_latch_set(latch, 5);
    CHECK_STR(trace(), "");
    xco_rt_run(rt, 0);
    CHECK_EQ(result, 5);
}

static void yield_inside(probe_t *self) {
    (void)self;
    xco_yield(rt);
}

TEST(await_keeps_its_value_when_taking_it_runs_a_callback_that_yields) {
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    xco_queue_send_op_t op;
    xco_queue_send_op_init(&op, chan, 5);
    park_then(&op.done.base, 'y', yield_inside, NULL);
    start_waiting(await_body, &chan->recv);
    xco_rt_run(rt, 0);
    CHECK_EQ(result, 5);
}

/* Wakes the waiter with 5, and buffers 6 before it can run. Returns how many values are left. */
static size_t wait_while_5_and_6_are_sent(xco_fn body) {
    xco_queue_t *queue = queue_new(1, XCO_QUEUE_BLOCK);
    start_waiting(body, &queue->recv);
    xco_queue_send_poll(queue, 5, NULL);
    xco_queue_send_poll(queue, 6, NULL);
    xco_rt_run(rt, 0);
    return queue->len;
}

static size_t permits_left_of_two(xco_fn body) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    start_waiting(body, &semaphore->acquire);
    xco_semaphore_release(semaphore, 2);
    xco_rt_run(rt, 0);
    CHECK_STR(trace(), "r");
    return semaphore->permits;
}

static void check_transient_payloads(xco_fn body) {
    xco_notify_t *notify = notify_new();
    start_waiting(body, &notify->base);
    xco_notify_one(notify);
    xco_rt_run(rt, 0);
    CHECK_EQ(result, 0);

    xco_broadcast_t broadcast;
    xco_broadcast_init(&broadcast);
    start_waiting(body, &broadcast.base);
    xco_broadcast_publish(&broadcast, 5);
    xco_broadcast_publish(&broadcast, 6);
    xco_rt_run(rt, 0);
    CHECK_EQ(result, 5);

    xco_ticker_t ticker;
    xco_ticker_init(&ticker, heap_new(), 10, 7);
    start_waiting(body, &ticker.base);
    xco_rt_attach_timers(rt, ticker.src);
    xco_rt_run(rt, 8);
    CHECK_EQ(result, 7);
}

#ifdef TEST_ORIGINAL_HEADER

/* The migration guide describes this fault; these two show that it still tells the truth. */
TEST(await_of_the_original_header_loses_the_delivered_value) {
    CHECK_EQ(wait_while_5_and_6_are_sent(await_body), 0);
    CHECK_EQ(result, 6);
}

TEST(await_of_the_original_header_takes_a_second_permit) {
    CHECK_EQ(permits_left_of_two(await_body), 0);
}

#else

TEST(await_returns_the_delivered_value) {
    CHECK_EQ(wait_while_5_and_6_are_sent(await_body), 1);
    CHECK_EQ(result, 5);
}

TEST(await_takes_one_permit) {
    CHECK_EQ(permits_left_of_two(await_body), 1);
}

TEST(await_returns_the_payload_of_a_transient_event) {
    check_transient_payloads(await_body);
}

TEST(await_does_not_touch_the_event_after_it_fired) {
    xco_latch_t *latch = latch_new();
    start_waiting(await_body, &latch->base);
    xco_latch_set(latch, 5);
    FREE(latch);
    xco_rt_run(rt, 0);
    CHECK_EQ(result, 5);
}

TEST(await_or_cancel_does_not_take_a_stray_step_for_the_event) {
    xco_latch_t *latch = latch_new();
    rt = runtime_new();
    awaited = &latch->base;
    cancel = latch_new();
    xco_coro_t *coroutine = coroutine_new(await_or_cancel_body);
    xco_step(&coroutine->base, 0);
    xco_step(&coroutine->base, XCO_WAIT_OK);
    CHECK_STR(trace(), "c");
    CHECK_EQ(latch->waiters, NULL);
}

#endif

TEST(await_or_cancel_returns_the_delivered_value) {
    CHECK_EQ(wait_while_5_and_6_are_sent(await_or_cancel_body), 1);
    CHECK_EQ(result, 5);
    CHECK_EQ(cancel->waiters, NULL);
}

TEST(await_or_cancel_takes_one_permit) {
    CHECK_EQ(permits_left_of_two(await_or_cancel_body), 1);
}

TEST(await_or_cancel_returns_the_payload_of_a_transient_event) {
    check_transient_payloads(await_or_cancel_body);
}

TEST(await_or_cancel_takes_nothing_once_cancelled) {
    xco_queue_t *queue = queue_new(1, XCO_QUEUE_BLOCK);
    start_waiting(await_or_cancel_body, &queue->recv);
    xco_cancel_set(cancel);
    xco_queue_send_poll(queue, 5, NULL);
    xco_rt_run(rt, 0);
    CHECK_STR(trace(), "c");
    CHECK_EQ(result, UNTOUCHED);
    CHECK_EQ(queue->len, 1);
}

TEST(await_or_cancel_keeps_a_value_delivered_before_the_cancel) {
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    start_waiting(await_or_cancel_body, &chan->recv);
    xco_queue_send_poll(chan, 5, NULL);
    xco_cancel_set(cancel);
    xco_rt_run(rt, 0);
    CHECK_STR(trace(), "r");
    CHECK_EQ(result, 5);
}

TEST(await_or_cancel_prefers_a_ready_event_to_an_earlier_cancel) {
    xco_semaphore_t *semaphore = semaphore_new(1);
    cancel = latch_new();
    xco_cancel_set(cancel);
    CHECK_EQ(start(await_or_cancel_body, &semaphore->acquire, NULL).status, XCO_STEP_DEAD);
    CHECK_EQ(start(await_or_cancel_body, &semaphore->acquire, NULL).status, XCO_STEP_DEAD);
    CHECK_STR(trace(), "rc");
    CHECK_EQ(semaphore->head, NULL);
}
