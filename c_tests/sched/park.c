/* Yield, sleep, park and wake. */
#include "support.h"

FIBER(yield_when_cancelled) {
    xco_fiber_cancel(xco_fiber_self());
    note_result(arg ? xco_fiber_yield() : xco_fiber_sleep(0));
}

TEST(yield_and_sleep_zero_go_to_the_tail_also_when_cancelled) {
    start_virtual();
    spawn(yield_when_cancelled, true);
    spawn(yield_when_cancelled, false);
    spawn(note_arg, 1);
    finish();
    CHECK_STR(notes(), "1 ECANCELED ECANCELED");
}

FIBER(yield_once) {
    note_result(xco_fiber_yield());
}

TEST(yield_reports_a_cancellation_that_came_while_it_was_queued) {
    start_virtual();
    xco_fiber_t *fiber = spawn(yield_once, 0);
    one_pass();
    xco_fiber_cancel(fiber);
    finish();
    CHECK_STR(notes(), "ECANCELED");
}

TEST(sleep_zero_is_yield) {
    start_virtual();
    xco_fiber_t *fiber = spawn(sleep_for, 0);
    spawn(note_arg, 1);
    one_pass();
    CHECK(!timer_armed());
    CHECK(!xco_fiber_wake(fiber));
    finish();
    CHECK_STR(notes(), "1 0");
}

FIBER(sleep_until_forever) {
    note_result(xco_fiber_sleep_until(XCO_FOREVER));
}

TEST(sleeping_for_ever_arms_no_timer) {
    start_virtual();
    xco_fiber_t *relative = spawn(sleep_for, XCO_FOREVER);
    xco_fiber_t *absolute = spawn(sleep_until_forever, 0);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    CHECK_EQ(now(), 0);
    CHECK(xco_fiber_wake(relative));
    CHECK(xco_fiber_wake(absolute));
    finish();
    CHECK_STR(notes(), "EINTR EINTR");
}

TEST(wake_ends_a_park_or_sleep_and_removes_its_timer) {
    start_virtual();
    xco_fiber_t *parked = spawn(park_until, HOUR);
    xco_fiber_t *asleep = spawn(sleep_for, HOUR);
    one_pass();
    CHECK(timer_armed());
    CHECK(xco_fiber_wake(parked));
    CHECK(xco_fiber_wake(asleep));
    CHECK(!timer_armed());
    finish();
    CHECK_STR(notes(), "0 EINTR");
}

FIBER(wait_fd_then_park) {
    note_result(xco_fiber_wait_fd((int)arg, XCO_READABLE, HOUR));
    note_result(xco_fiber_park(XCO_FOREVER));
}

TEST(wake_ends_a_wait_fd_and_removes_its_timer_and_fd_wait) {
    pipe_t wire = open_pipe();
    start_virtual();
    xco_fiber_t *fiber = spawn(wait_fd_then_park, (uintptr_t)wire.in);
    one_pass();
    CHECK(xco_fiber_wake(fiber));
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    put_byte(wire.out);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    CHECK_EQ(now(), 0);
    CHECK(xco_fiber_wake(fiber));
    finish();
    CHECK_STR(notes(), "EINTR 0");
}

FIBER(wake_self_yield_and_park) {
    CHECK(!xco_fiber_wake(xco_fiber_self()));
    CHECK_EQ(xco_fiber_yield(), 0);
    note_result(xco_fiber_park(MS));
}

TEST(waking_a_new_running_or_ready_fiber_is_not_remembered) {
    start_virtual();
    xco_fiber_t *fiber = spawn(wake_self_yield_and_park, 0);
    CHECK(!xco_fiber_wake(fiber));
    one_pass();
    CHECK(!xco_fiber_wake(fiber));
    finish();
    CHECK_STR(notes(), "ETIMEDOUT");
}

FIBER(send_forever) {
    note_result(xco_fiber_send((xco_queue_t *)arg, 1, XCO_FOREVER));
}

FIBER(recv_forever) {
    note_result(xco_fiber_recv((xco_queue_t *)arg, &(uintptr_t){0}, XCO_FOREVER));
}

FIBER(join_forever) {
    note_result(xco_fiber_join((xco_fiber_t *)arg, NULL, XCO_FOREVER));
}

TEST(wake_leaves_a_wait_send_recv_or_join_alone) {
    xco_latch_t latch;
    xco_chan_t out, in;
    xco_latch_init(&latch);
    xco_chan_init(&out);
    xco_chan_init(&in);
    start_virtual();
    xco_fiber_t *fibers[4];
    fibers[0] = spawn(wait_on, (uintptr_t)&latch.base);
    fibers[1] = spawn(send_forever, (uintptr_t)&out);
    fibers[2] = spawn(recv_forever, (uintptr_t)&in);
    fibers[3] = spawn(join_forever, (uintptr_t)fibers[0]);
    one_pass();
    for (size_t i = 0; i < COUNT_OF(fibers); i++) {
        CHECK(!xco_fiber_wake(fibers[i]));
    }
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    CHECK_STR(notes(), "");
    xco_sched_free(sched);
}

TEST(a_wake_that_returned_true_wins_over_a_later_cancel) {
    start_virtual();
    xco_fiber_t *fiber = spawn(park_until, XCO_FOREVER);
    one_pass();
    CHECK(xco_fiber_wake(fiber));
    xco_fiber_cancel(fiber);
    finish();
    CHECK_STR(notes(), "0");
}

TEST(wake_and_park_agree_after_a_cancel) {
    start_virtual();
    xco_fiber_t *fiber = spawn(park_until, XCO_FOREVER);
    one_pass();
    xco_fiber_cancel(fiber);
    bool woken = xco_fiber_wake(fiber);
    finish();
    CHECK_STR(notes(), woken ? "0" : "ECANCELED");
}

static xco_fiber_t *late_parker;
static bool woken_late;

FIBER(wake_at_the_deadline) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    woken_late = xco_fiber_wake(late_parker);
}

TEST(wake_and_park_agree_at_the_deadline) {
    start_virtual();
    spawn(wake_at_the_deadline, 0);
    late_parker = spawn(park_until, MS);
    finish();
    CHECK_STR(notes(), woken_late ? "0" : "ETIMEDOUT");
}
