/* The rules that all blocking calls share, each checked on every such call. */
#include "support.h"

static xco_latch_t latch;
static xco_queue_t outbox, inbox;
static uintptr_t outbox_slot, inbox_slot;
static pipe_t wire;
static xco_fiber_t *other;

static int call_wait(uint64_t deadline) {
    return xco_fiber_wait(&latch.base, NULL, deadline);
}

static int call_send(uint64_t deadline) {
    return xco_fiber_send(&outbox, 2, deadline);
}

static int call_recv(uint64_t deadline) {
    uintptr_t value;
    return xco_fiber_recv(&inbox, &value, deadline);
}

static int call_join(uint64_t deadline) {
    return xco_fiber_join(other, NULL, deadline);
}

static int call_wait_fd(uint64_t deadline) {
    return xco_fiber_wait_fd(wire.in, XCO_READABLE, deadline);
}

typedef struct {
    const char *name;
    int (*make)(uint64_t deadline);
    int at_deadline;
    int when_ready; /* the result after make_ready, for a deadline that has passed */
} call_t;

static const call_t calls[] = {
    {"wait", call_wait, -ETIMEDOUT, 0},
    {"send", call_send, -ETIMEDOUT, 0},
    {"recv", call_recv, -ETIMEDOUT, 0},
    {"join", call_join, -ETIMEDOUT, 0},
    {"wait_fd", call_wait_fd, -ETIMEDOUT, XCO_READABLE},
    {"park", xco_fiber_park, -ETIMEDOUT, -ETIMEDOUT},
    {"sleep_until", xco_fiber_sleep_until, 0, 0},
};

static const call_t *call;

#define EXPECT(deadline, expected) expect(__LINE__, deadline, expected)

static void expect(int line, uint64_t deadline, int expected) {
    test_check_eq(__FILE__, line, call->name, call->make(deadline), expected);
}

FIBER(wait_for_latch) {
    CHECK_EQ(call_wait(XCO_FOREVER), 0);
}

static void make_ready(void) {
    xco_latch_set(&latch, 0);
    xco_queue_recv(&outbox, &(uintptr_t){0});
    xco_queue_send_poll(&inbox, 3, NULL);
    put_byte(wire.out);
}

static void check_nothing_is_linked(void) {
    CHECK_EQ(outbox.send_head, NULL);
    CHECK_EQ(inbox.recv_head, NULL);
    CHECK_EQ(latch.waiters->next, NULL); /* `other` alone */
    CHECK_EQ(xco_fiber_task(other)->done.waiters, NULL);
    CHECK(!timer_armed());
}

/* Runs `scenario` once for each call, in a fresh world where that call would block. */
static void for_each_call(void (*start)(void), xco_cotask_fn scenario) {
    for (call = calls; call < calls + COUNT_OF(calls); call++) {
        start();
        wire = open_pipe();
        xco_latch_init(&latch);
        xco_queue_init(&inbox, &inbox_slot, 1, XCO_QUEUE_BLOCK);
        xco_queue_init(&outbox, &outbox_slot, 1, XCO_QUEUE_BLOCK);
        xco_queue_send_poll(&outbox, 1, NULL);
        other = spawn(wait_for_latch, 0);
        xco_fiber_t *subject = spawn(scenario, 0);

        int result = xco_sched_run(sched);
        CHECK_EQ(result, latch.set ? 0 : -EDEADLK);
        CHECK(xco_task_finished(xco_fiber_task(subject)));
        xco_latch_set(&latch, 0);
        finish();
        clear_notes();
    }
}

FIBER(time_out) {
    EXPECT(7 * MS + 1, call->at_deadline);
    CHECK_EQ(now(), 7 * MS + 1);
    check_nothing_is_linked();
}

TEST(every_wait_ends_exactly_at_its_deadline_and_leaves_nothing_linked) {
    for_each_call(start_virtual, time_out);
}

FIBER(time_out_really) {
    for (uint64_t duration = 1; duration < 3 * MS; duration *= 11) {
        uint64_t deadline = xco_fiber_deadline(duration);
        EXPECT(deadline, call->at_deadline);
        CHECK(monotonic() >= deadline);
    }
}

TEST(no_wait_ends_early_on_the_real_clock) {
    for_each_call(start_real, time_out_really);
}

FIBER(try_in_vain) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    spawn(note_arg, 1);
    EXPECT(0, call->at_deadline);
    EXPECT(MS - 1, call->at_deadline);
    CHECK_STR(notes(), "");
    check_nothing_is_linked();
}

TEST(a_past_deadline_does_not_block) {
    for_each_call(start_virtual, try_in_vain);
}

FIBER(try_with_success) {
    make_ready();
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    EXPECT(0, call->when_ready);
}

TEST(a_past_deadline_still_tries_once) {
    for_each_call(start_virtual, try_with_success);
}

FIBER(cancel_soon) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    xco_fiber_cancel((xco_fiber_t *)arg);
}

FIBER(be_cancelled) {
    spawn(cancel_soon, (uintptr_t)xco_fiber_self());
    EXPECT(arg == 0 ? HOUR : XCO_FOREVER, -ECANCELED);
    CHECK_EQ(now(), MS);
    check_nothing_is_linked();
    EXPECT(HOUR, -ECANCELED);
    EXPECT(XCO_FOREVER, -ECANCELED);
}

static uintptr_t be_cancelled_without_deadline(xco_task_t *task, uintptr_t arg) {
    return be_cancelled(task, arg + 1);
}

TEST(cancellation_ends_every_wait_and_is_sticky) {
    for_each_call(start_virtual, be_cancelled);
    for_each_call(start_virtual, be_cancelled_without_deadline);
}

FIBER(call_when_cancelled) {
    make_ready();
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    xco_fiber_cancel(xco_fiber_self());
    EXPECT(XCO_FOREVER, -ECANCELED);
    CHECK_EQ(outbox.len, 0);
    EXPECT(0, call->make == call_send ? 0 : -ECANCELED);
    CHECK_EQ(outbox.len, call->make == call_send);
    CHECK_EQ(inbox.len, 1);
}

TEST(cancellation_is_checked_on_entry_and_only_a_send_with_deadline_0_takes_effect) {
    for_each_call(start_virtual, call_when_cancelled);
}

FIBER(call_under_shield) {
    spawn(cancel_soon, (uintptr_t)xco_fiber_self());
    xco_fiber_shield();
    EXPECT(2 * MS, call->at_deadline);
    CHECK(xco_task_is_cancelled(task));
    EXPECT(3 * MS, call->at_deadline);
    CHECK_EQ(now(), 3 * MS);
    xco_fiber_unshield();
    EXPECT(4 * MS, -ECANCELED);
}

TEST(a_shield_holds_cancellation_off_every_wait) {
    for_each_call(start_virtual, call_under_shield);
}

static uintptr_t expect_refusal(uintptr_t unused) {
    (void)unused;
    EXPECT(HOUR, -EPERM);
    CHECK_EQ(xco_fiber_yield(), -EPERM);
    CHECK_EQ(xco_fiber_sleep(0), -EPERM);
    CHECK_EQ(xco_fiber_sleep(MS), -EPERM);
    return 0;
}

FIBER(call_from_nested_coroutine) {
    static _Alignas(XCO_STACK_ALIGN) char stack[64 * KIB];
    xco_coro_t nested;
    CHECK_EQ(xco_spawn(&nested, expect_refusal, stack, sizeof stack, 0).status, XCO_STEP_DEAD);
    EXPECT(MS, call->at_deadline);
}

TEST(a_coroutine_nested_in_a_fiber_cannot_block) {
    for_each_call(start_virtual, call_from_nested_coroutine);
}

static void refuse_in_callback(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    expect_refusal(value);
    note("refused");
}

FIBER(call_from_timer_callback) {
    xco_timer_t timer;
    xco_waiter_t waiter;
    xco_timer_init(&timer, xco_sched_runtime(sched)->timers, MS);
    xco_waiter_init(&waiter, refuse_in_callback);
    CHECK(!xco_event_poll(xco_timer_event(&timer), NULL, &waiter));
    CHECK_EQ(xco_fiber_sleep(2 * MS), 0);
    CHECK_STR(notes(), "refused");
}

TEST(a_callback_on_the_schedulers_stack_cannot_block) {
    for_each_call(start_virtual, call_from_timer_callback);
}

TEST(nothing_blocks_outside_a_fiber) {
    start_virtual();
    wire = open_pipe();
    xco_latch_init(&latch);
    xco_chan_init(&inbox);
    xco_chan_init(&outbox);
    other = spawn(return_arg, 0);
    for (call = calls; call < calls + COUNT_OF(calls); call++) {
        expect_refusal(0);
    }
    finish();
}

FIBER(add_too_much) {
    CHECK_EQ(xco_fiber_sleep(5), 0);
    CHECK_EQ(xco_fiber_deadline(10), 15);
    CHECK_EQ(xco_fiber_deadline(UINT64_MAX - 6), UINT64_MAX - 1);
    CHECK_EQ(xco_fiber_deadline(UINT64_MAX - 2), XCO_FOREVER);
    CHECK_EQ(xco_fiber_deadline(XCO_FOREVER), XCO_FOREVER);
    note_result(xco_fiber_sleep(UINT64_MAX - 2));
}

TEST(sums_of_time_saturate) {
    CHECK_EQ(XCO_FOREVER, UINT64_MAX);
    start_virtual();
    spawn(add_too_much, 0);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    xco_sched_cancel_all(sched);
    finish();
    CHECK_STR(notes(), "ECANCELED");
}
