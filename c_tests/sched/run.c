/* When xco_sched_run returns, and with what. */
#include "support.h"

#include <sys/wait.h>

TEST(run_with_nothing_to_do_returns_at_once) {
    start_real();
    run();
    CHECK_EQ(xco_sched_run_until(sched, XCO_FOREVER), 0);
    CHECK_EQ(xco_sched_run_until(sched, now() + HOUR), 0);
    CHECK_EQ(xco_sched_run_until(sched, 0), 0);
    finish();
}

TEST(run_can_be_called_again_and_the_clock_goes_on) {
    start_virtual();
    for (uint64_t round = 1; round <= 3; round++) {
        spawn(sleep_for, MS);
        run();
        CHECK_EQ(now(), round * MS);
    }
    finish();
}

TEST(the_runtime_has_timers_and_a_thread) {
    start_virtual();
    xco_runtime_t *rt = xco_sched_runtime(sched);
    CHECK(rt->timers != NULL);
    CHECK(rt->thread != NULL);
    CHECK_EQ(rt->thread->rt, rt);
    finish();
}

typedef struct {
    xco_mach_t base;
    xco_waker_t waker;
    xco_timer_t timer;
    int steps;
} blinker_t;

static xco_step_result_t blink(xco_mach_t *mach, uintptr_t value) {
    blinker_t *blinker = (blinker_t *)mach;
    CHECK_EQ(xco_sched_self(), sched);
    CHECK_EQ(xco_fiber_self(), NULL);
    note("%d", (int)value);
    if (++blinker->steps == 3) {
        return (xco_step_result_t){0, XCO_STEP_DEAD};
    }
    xco_timer_init(&blinker->timer, xco_sched_runtime(sched)->timers, now() + 10);
    CHECK(!xco_event_poll(xco_timer_event(&blinker->timer), NULL, &blinker->waker.base));
    return (xco_step_result_t){0, XCO_STEP_SUSPENDED};
}

TEST(a_ready_waker_and_an_armed_timer_keep_run_going_without_a_fiber) {
    blinker_t blinker = {.base = {blink, XCO_STEP_INIT}};
    start_virtual();
    xco_waker_init(&blinker.waker, xco_sched_runtime(sched), &blinker.base);
    xco_rt_enqueue(xco_sched_runtime(sched), &blinker.waker.base);
    finish();
    CHECK_STR(notes(), "0 10 20");
}

TEST(an_op_that_nobody_handles_is_resolved_as_cancelled_before_run_returns) {
    xco_op_t op = {.kind = 12345};
    start_virtual();
    xco_op_submit(xco_sched_runtime(sched), &op);
    finish();
    CHECK(op.done.set);
    CHECK_EQ(op.done.value, XCO_OP_CANCELLED);
}

FIBER(submit_unknown_op) {
    xco_op_t op = {.kind = 12345};
    uintptr_t status = 0;
    xco_op_submit(xco_sched_runtime(sched), &op);
    CHECK_EQ(xco_fiber_wait(&op.done.base, &status, XCO_FOREVER), 0);
    CHECK_EQ(status, XCO_OP_CANCELLED);
}

TEST(a_fiber_that_waits_for_an_op_is_not_deadlocked) {
    start_virtual();
    spawn(submit_unknown_op, 0);
    finish();
}

TEST(run_until_stops_at_its_deadline_and_loses_nothing) {
    start_virtual();
    spawn(sleep_for, 10 * MS);
    spawn(park_until, 30 * MS);
    CHECK_EQ(xco_sched_run_until(sched, 20 * MS), -ETIMEDOUT);
    CHECK_EQ(now(), 20 * MS);
    CHECK_STR(notes(), "0");
    CHECK_EQ(xco_sched_run_until(sched, HOUR), 0);
    CHECK_EQ(now(), 30 * MS);
    CHECK_STR(notes(), "0 ETIMEDOUT");
    finish();
}

FIBER(count_turns) {
    do {
        ++*(int *)arg;
    } while (xco_fiber_yield() == 0);
}

TEST(run_until_a_past_deadline_runs_one_pass) {
    void (*const clocks[])(void) = {start_virtual, start_real};
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        int turns = 0;
        clocks[i]();
        spawn(count_turns, (uintptr_t)&turns);
        spawn(count_turns, (uintptr_t)&turns);
        for (int pass = 1; pass <= 3; pass++) {
            CHECK_EQ(xco_sched_run_until(sched, 0), -ETIMEDOUT);
            CHECK_EQ(turns, 2 * pass);
        }
        xco_sched_cancel_all(sched);
        finish();
    }
}

TEST(run_until_ends_on_the_real_clock_whether_idle_or_busy) {
    int turns = 0;
    start_real();
    spawn(sleep_for, HOUR);
    for (int round = 0; round < 2; round++) {
        uint64_t deadline = now() + 5 * MS;
        CHECK_EQ(xco_sched_run_until(sched, deadline), -ETIMEDOUT);
        CHECK(monotonic() >= deadline);
        spawn(count_turns, (uintptr_t)&turns);
    }
    xco_sched_cancel_all(sched);
    finish();
}

FIBER(run_again) {
    CHECK_EQ(xco_sched_run(sched), -EBUSY);
    CHECK_EQ(xco_sched_run_until(sched, 0), -EBUSY);
    CHECK_EQ(xco_sched_self(), sched);
    note_result(xco_fiber_sleep(MS));
}

TEST(run_from_inside_itself_is_refused) {
    start_virtual();
    spawn(run_again, 0);
    finish();
    CHECK_STR(notes(), "0");
}

FIBER(run_inner_scheduler) {
    xco_sched_t *outer = sched;
    xco_fiber_t *self = xco_fiber_self();
    start_virtual();
    spawn(run_again, 0);
    finish();
    sched = outer;
    CHECK_EQ(xco_sched_self(), outer);
    CHECK_EQ(xco_fiber_self(), self);
    CHECK_EQ(now(), 0);
    note_result(xco_fiber_sleep(MS));
}

TEST(a_fiber_may_run_another_scheduler) {
    start_virtual();
    spawn(run_inner_scheduler, 0);
    finish();
    CHECK_STR(notes(), "0 0");
}

TEST(a_forked_child_cannot_run_and_leaves_the_parents_poller_alone) {
    pipe_t wire = open_pipe();
    start_real();
    spawn(wait_readable, (uintptr_t)wire.in);
    one_pass();
    put_byte(wire.out);

    pid_t child = fork();
    if (child == 0) {
        CHECK_EQ(xco_sched_run(sched), -ECHILD);
        CHECK_EQ(xco_sched_run_until(sched, 0), -ECHILD);
        xco_sched_free(sched);
        start_real();
        spawn(sleep_for, US);
        finish();
        CHECK_STR(notes(), "0");
        _exit(0);
    }
    int status = -1;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    finish();
    CHECK_STR(notes(), "1");
}

static pid_t forked = -1;
static int others_turns;

FIBER(fork_and_yield) {
    for (int i = 0; i < 200; i++) {
        xco_fiber_yield();
    }
    others_turns = 0;
    forked = fork();
    xco_fiber_yield();
}

FIBER(be_the_other) {
    for (int i = 0; i < 400; i++) {
        others_turns++;
        xco_fiber_yield();
    }
}

TEST(no_other_fiber_runs_in_a_child_that_a_fiber_forked) {
    start_real();
    spawn(fork_and_yield, 0);
    spawn(be_the_other, 0);
    int result = xco_sched_run(sched);
    if (forked == 0) {
        _exit(result == -ECHILD && others_turns == 0 ? 0 : 1);
    }
    int status = -1;
    CHECK_EQ(waitpid(forked, &status, 0), forked);
    CHECK_EQ(status, 0);
    finish();
}
