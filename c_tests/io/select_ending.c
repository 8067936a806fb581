/* A select as a blocking call: cancellation, deadlines, fairness, the dump and teardown. */
#include "select_support.h"

FIBER_TEST(select_cancelled_on_entry_takes_nothing) {
    make_objects(1);
    OK(xco_fiber_send(&queues[0], 1, 0));
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0])};
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(SELECT(cases, XCO_FOREVER), -ECANCELED);
    xco_fiber_shield();
    CHECK_EQ(SELECT(cases, XCO_FOREVER), 0);
    xco_fiber_unshield();
}

FIBER_TEST(select_that_is_cancelled_leaves_nothing_parked) {
    make_objects(0);
    xco_sched_channel_t *channel = new_channel(0);
    pipe_t pipe = io_pipe();
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_SEND(&queues[1], 1), ON_EVENT(&latch.base),
                                ON_CHANNEL_RECV(channel), ON_FD(pipe.in, XCO_READABLE)};
    xco_fiber_t *fiber = SELECTING(cases);
    CHECK(!xco_fiber_wake(fiber));
    settle();
    xco_fiber_cancel(fiber);
    CHECK_EQ(outcome(fiber), -ECANCELED);
    CHECK(!queues[0].recv_head && !queues[1].send_head && !latch.waiters);
    CHECK_EQ(xco_sched_channel_send(channel, 1, 0), -ETIMEDOUT);
    xco_sched_channel_free(channel);
}

FIBER_TEST(select_case_that_completes_before_the_fiber_runs_wins_over_a_cancel) {
    make_objects(0);
    xco_sched_channel_t *channel = new_channel(0);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)};
    for (int round = 0; round < 4; round++) {
        xco_fiber_t *fiber = SELECTING(cases);
        if (round < 2) {
            xco_fiber_cancel(fiber);
        }
        OK(round % 2 ? xco_sched_channel_send(channel, 7, 0) : xco_fiber_send(&queues[0], 7, 0));
        xco_fiber_cancel(fiber);
        CHECK_EQ(outcome(fiber), round % 2);
    }
    xco_sched_channel_free(channel);
}

FIBER(send_at_one_second) {
    OK(xco_fiber_sleep_until(SECOND));
    OK(xco_fiber_send(&queues[0], 1, 0));
}

FIBER(select_until_one_second) {
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0])};
    note_result(SELECT(cases, SECOND));
    note_result(xco_fiber_select(NULL, 0, 2 * SECOND));
    cases[0].kind = XCO_FIBER_SKIP;
    note_result(SELECT(cases, 3 * SECOND));
}

TEST(select_case_wins_over_the_deadline_and_no_case_waits_for_it) {
    start_virtual();
    make_objects(0);
    spawn(send_at_one_second, 0);
    spawn(select_until_one_second, 0);
    run();
    CHECK_STR(notes(), "0 ETIMEDOUT ETIMEDOUT");
    CHECK_EQ(now(), 3 * SECOND);
    finish();
}

FIBER_TEST(select_ends_at_a_pushed_deadline_and_then_takes_nothing) {
    make_objects(1);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0])};
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, after(MS));
    CHECK_EQ(SELECT(cases, XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(xco_queue_send_poll(&queues[0], 1, NULL), XCO_QSEND_ACCEPTED);
    CHECK_EQ(SELECT(cases, XCO_FOREVER), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    CHECK_EQ(SELECT(cases, XCO_FOREVER), 0);
}

FIBER(keep_setting_errno) {
    for (int i = 0; i < 3; i++) {
        errno = EDOM;
        OK(xco_fiber_yield());
    }
}

FIBER_TEST(select_leaves_errno_alone) {
    xco_fiber_case_t cases[] = {ON_FD(open_pipe().in, XCO_READABLE)};
    spawn_detached(keep_setting_errno, 0);
    errno = ERANGE;
    CHECK_EQ(SELECT(cases, after(MS)), -ETIMEDOUT);
    CHECK_EQ(errno, ERANGE);
}

FIBER_TEST(select_that_a_descriptor_keeps_ready_starves_nobody) {
    xco_fiber_case_t cases[] = {ON_FD(open_pipe().out, XCO_WRITABLE)};
    xco_fiber_t *other = spawn(return_arg, 0);
    for (int calls = 0; !has_ended(other); calls++) {
        CHECK(calls < 1000 && SELECT(cases, XCO_FOREVER) == 0);
    }
}

TEST(select_outside_a_fiber_is_eperm) {
    CHECK_EQ(xco_fiber_select(NULL, 0, 0), -EPERM);
}

TEST(select_on_queues_alone_is_a_deadlock_and_the_dump_lists_its_cases) {
    start_virtual();
    make_objects(0);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), {.kind = XCO_FIBER_SKIP},
                                ON_SEND(&queues[1], 1), ON_EVENT(&latch.base)};
    spawn(select_call, (uintptr_t)&(select_call_t){cases, COUNT_OF(cases)});
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    CHECK_CONTAINS(dump(), formatted("selecting: receiving from queue %p, or sending to queue %p, "
                                     "or waiting for latch %p\n",
                                     (void *)&queues[0], (void *)&queues[1], (void *)&latch));
    xco_sched_free(sched);
}

TEST(select_is_withdrawn_when_its_scheduler_is_freed) {
    start_real();
    make_objects(0);
    xco_sched_channel_t *channel = new_channel(0);
    pipe_t pipe = open_pipe();
    xco_fiber_case_t cases[12] = {ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)};
    for (size_t i = 2; i < COUNT_OF(cases); i++) {
        cases[i] = (xco_fiber_case_t)ON_FD(pipe.in, XCO_READABLE);
    }
    spawn(select_call, (uintptr_t)&(select_call_t){cases, COUNT_OF(cases)});
    one_pass();
    CHECK_CONTAINS(dump(), ", or 4 more\n");
    xco_sched_free(sched);
    CHECK(!queues[0].recv_head);
    CHECK_EQ(xco_sched_channel_send(channel, 1, 0), -ETIMEDOUT);
    xco_sched_channel_free(channel);
}
