/* When a deadline is noticed, and the timer that each fiber reuses for its waits. The cases on the
 * real clock read it with `monotonic`, because `now` would tell the scheduler the time. */
#include "members.h"

enum { KINDS_OF_CALL = 4 };

static xco_queue_t queue;

/* Makes one call that need not wait. */
static int quick_call(int kind) {
    uintptr_t room[1];
    xco_queue_t own;
    xco_queue_init(&own, room, 1, XCO_QUEUE_BLOCK);
    xco_latch_t latch;
    xco_latch_init(&latch);
    xco_latch_set(&latch, 0);
    switch (kind) {
    case 0:
        return xco_fiber_send(&own, 1, XCO_FOREVER);
    case 1:
        xco_queue_send_poll(&own, 1, NULL);
        return xco_fiber_recv(&own, NULL, XCO_FOREVER);
    case 2:
        return xco_fiber_wait(&latch.base, NULL, XCO_FOREVER);
    default:
        return xco_fiber_yield();
    }
}

static void make_quick_calls(int kind, int count) {
    while (count-- > 0) {
        CHECK_EQ(quick_call(kind), 0);
    }
}

static void run_for_each_kind(xco_cotask_fn body) {
    for (uintptr_t kind = 0; kind < KINDS_OF_CALL; kind++) {
        start_real();
        spawn_detached(body, kind);
        finish();
    }
}

FIBER(call_until_refused) {
    for (int round = 0; round < 30; round++) {
        uint64_t deadline = monotonic() + 200 * US;
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, deadline);
        for (int late_calls = 0, result = 0; result != -ETIMEDOUT;) {
            late_calls += monotonic() >= deadline;
            CHECK(late_calls <= 32);
            result = quick_call((int)arg);
        }
        CHECK(monotonic() >= deadline);
        CHECK_EQ(quick_call((int)arg), -ETIMEDOUT);
        CHECK(xco_fiber_pop_deadline(&frame));
    }
}

TEST(quick_calls_notice_a_pushed_deadline_within_32_and_stay_refused) {
    run_for_each_kind(call_until_refused);
}

static bool is_done;

FIBER(yield_under_a_far_deadline) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, monotonic() + HOUR);
    while (!is_done) {
        CHECK_EQ(xco_fiber_yield(), 0);
    }
    xco_fiber_pop_deadline(&frame);
}

FIBER(call_until_refused_and_say_so) {
    call_until_refused(task, arg);
    is_done = true;
}

TEST(calls_of_another_fiber_do_not_delay_noticing_a_pushed_deadline) {
    start_real();
    spawn_detached(yield_under_a_far_deadline, 0);
    spawn_detached(call_until_refused_and_say_so, KINDS_OF_CALL - 1);
    finish();
}

static uintptr_t must_not_run(uintptr_t unused) {
    FAIL("it ran, with %zu", (size_t)unused);
}

FIBER(offload_after_a_quick_run) {
    for (int calls = 40; calls < 48; calls++) {
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, monotonic() + 5 * MS);
        for (int i = 0; i < calls; i++) {
            quick_call(0);
        }
        block_thread(6 * MS);
        CHECK_EQ(xco_io_offload(must_not_run, 0, NULL, XCO_FOREVER), -ETIMEDOUT);
        CHECK(xco_fiber_pop_deadline(&frame));
    }
}

TEST(no_job_starts_after_a_pushed_deadline) {
    start_real();
    spawn_detached(offload_after_a_quick_run, 0);
    finish();
}

FIBER(push_a_passed_deadline) {
    xco_fiber_deadline_t outer, inner;
    xco_fiber_push_deadline(&outer, monotonic() + HOUR);
    for (int calls = 40; calls < 80; calls++) {
        make_quick_calls((int)arg, calls);
        xco_fiber_push_deadline(&inner, monotonic());
        CHECK_EQ(quick_call((int)arg), -ETIMEDOUT);
        CHECK(xco_fiber_pop_deadline(&inner));
    }
    CHECK(!xco_fiber_pop_deadline(&outer));
}

TEST(first_call_after_a_push_notices_that_the_deadline_has_passed) {
    run_for_each_kind(push_a_passed_deadline);
}

VIRTUAL_TEST(every_call_on_the_virtual_clock_notices_a_pushed_deadline) {
    for (int calls = 40; calls < 80; calls++) {
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, xco_fiber_deadline(SECOND));
        make_quick_calls(calls % KINDS_OF_CALL, calls);
        xco_fiber_shield();
        CHECK_EQ(xco_fiber_sleep(SECOND), 0);
        xco_fiber_unshield();
        CHECK_EQ(quick_call(calls % KINDS_OF_CALL), -ETIMEDOUT);
        CHECK(xco_fiber_pop_deadline(&frame));
    }
}

FIBER(send_one) {
    CHECK_EQ(xco_fiber_send(&queue, 1, XCO_FOREVER), 0);
}

/* If the first call waited at all, the sender would run and serve it. */
FIBER(receive_around_the_deadline) {
    xco_chan_init(&queue);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, monotonic() + HOUR);
    for (int calls = 40; calls < 50; calls++) {
        make_quick_calls((int)arg, calls);
        spawn_detached(send_one, 0);
        CHECK_EQ(xco_fiber_recv(&queue, NULL, monotonic()), -ETIMEDOUT);
        CHECK_EQ(xco_fiber_recv(&queue, NULL, XCO_FOREVER), 0);
        uint64_t deadline = monotonic() + 100 * US;
        CHECK_EQ(xco_fiber_recv(&queue, NULL, deadline), -ETIMEDOUT);
        CHECK(monotonic() >= deadline);
    }
    CHECK(!xco_fiber_pop_deadline(&frame));
}

TEST(own_deadline_of_a_call_is_exact_in_a_run_of_quick_calls) {
    run_for_each_kind(receive_around_the_deadline);
}

FIBER(send_after) {
    CHECK_EQ(arg == 0 ? 0 : xco_fiber_sleep(arg), 0);
    CHECK_EQ(xco_fiber_send(&queue, 1, XCO_FOREVER), 0);
}

/* Each wait is served before the loop looks at its timers, is served later, or times out. */
VIRTUAL_TEST(wait_ends_on_time_however_the_waits_before_it_ended) {
    xco_chan_init(&queue);
    uint64_t state = 1;
    for (int i = 0; i < 300; i++) {
        uint64_t start = now(), limit = (2 + random_below(&state, 5000)) * MS;
        uint64_t length = (uint64_t[]){0, limit / 2, limit}[random_below(&state, 3)];
        if (length < limit) {
            spawn_detached(send_after, length);
        }
        bool is_pushed = random_below(&state, 2);
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, start + (is_pushed ? limit : HOUR));
        int result = xco_fiber_recv(&queue, NULL, start + (is_pushed ? HOUR : limit));
        CHECK_EQ(result, length < limit ? 0 : -ETIMEDOUT);
        CHECK_EQ(xco_fiber_pop_deadline(&frame), is_pushed && length == limit);
        CHECK_EQ(now(), start + length);
        CHECK(!timer_armed());
    }
}

FIBER(note_after_a_sleep) {
    CHECK_EQ(xco_fiber_sleep_until(SECOND), 0);
    note("%d", (int)arg);
}

FIBER(note_after_a_timer) {
    xco_timer_t timer;
    xco_timer_init(&timer, xco_sched_runtime(sched)->timers, SECOND);
    CHECK_EQ(xco_fiber_wait(&timer.done.base, NULL, XCO_FOREVER), 0);
    xco_timer_deinit(&timer);
    note("%d", (int)arg);
}

TEST(equal_deadlines_of_fibers_and_plain_timers_fire_in_the_order_of_arming) {
    for (unsigned timers = 0; timers < 1 << 4; timers++) {
        clear_notes();
        start_virtual();
        for (uintptr_t i = 0; i < 4; i++) {
            spawn_detached(timers >> i & 1 ? note_after_a_timer : note_after_a_sleep, i);
        }
        finish();
        CHECK_STR(notes(), "0 1 2 3");
    }
}
