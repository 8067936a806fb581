/* Cancellation and shields. conventions.c checks their effect on each blocking call. */
#include "support.h"

FIBER(nest_shields) {
    xco_fiber_cancel(xco_fiber_self());
    xco_fiber_shield();
    xco_fiber_shield();
    note_result(xco_fiber_sleep(MS));
    xco_fiber_unshield();
    note_result(xco_fiber_sleep(MS));
    note_result(xco_fiber_yield());
    xco_fiber_unshield();
    note_result(xco_fiber_sleep(MS));
}

TEST(shields_nest) {
    start_virtual();
    spawn(nest_shields, 0);
    finish();
    CHECK_STR(notes(), "0 0 0 ECANCELED");
}

FIBER(sleep_shielded) {
    xco_fiber_shield();
    note_result(xco_fiber_sleep(arg));
}

TEST(a_shield_covers_its_own_fiber_only_and_ends_with_it) {
    start_virtual();
    for (int round = 0; round < 2; round++) {
        spawn_detached(round == 0 ? sleep_shielded : sleep_for, MS);
        spawn_detached(round == 0 ? sleep_for : sleep_shielded, MS);
        one_pass();
        xco_sched_cancel_all(sched);
        run();
    }
    finish();
    CHECK_STR(notes(), "ECANCELED 0 ECANCELED 0");
}

TEST(cancel_all_reaches_waiting_and_unstarted_fibers_but_not_later_ones) {
    start_virtual();
    spawn_detached(park_until, XCO_FOREVER);
    spawn_detached(sleep_for, HOUR);
    one_pass();
    spawn_with(note_arg, 1, (xco_fiber_options_t){.discard = note_discard});
    xco_sched_cancel_all(sched);
    spawn(note_arg, 2);
    finish();
    CHECK_STR(notes(), "discard:1 ECANCELED ECANCELED 2");
}

FIBER(cancel_everyone) {
    xco_sched_cancel_all(sched);
    note_result(xco_fiber_sleep(HOUR));
}

TEST(cancel_all_from_a_fiber_includes_the_caller) {
    start_virtual();
    spawn(sleep_for, HOUR);
    spawn(cancel_everyone, 0);
    finish();
    CHECK_STR(notes(), "ECANCELED ECANCELED");
}

FIBER(send_until_stopped) {
    xco_queue_t sink;
    xco_queue_init(&sink, NULL, 0, XCO_QUEUE_DROP_NEWEST);
    int sent = 0;
    while (xco_fiber_send(&sink, 1, XCO_FOREVER) == 0) {
        if (++sent == 5) {
            xco_fiber_cancel(xco_fiber_self());
        }
    }
    note("%d", sent);
}

TEST(a_cancelled_fiber_whose_calls_never_block_still_stops) {
    start_virtual();
    spawn(send_until_stopped, 0);
    finish();
    CHECK_STR(notes(), "5");
}

FIBER(supervise) {
    static const uint64_t durations[] = {MS, HOUR, HOUR};
    xco_task_group_t group;
    xco_group_attach_t slots[COUNT_OF(durations)];
    xco_task_group_init(&group);
    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        xco_fiber_t *child = spawn(sleep_for, durations[i]);
        xco_task_group_attach(&group, xco_fiber_task(child), &slots[i]);
        xco_fiber_release(child);
    }
    note_result(xco_fiber_wait(xco_task_group_join_event(&group), NULL, 2 * MS));
    xco_task_group_cancel(&group);
    note_result(xco_fiber_wait(xco_task_group_join_event(&group), NULL, XCO_FOREVER));
    CHECK_EQ(now(), 2 * MS);
}

TEST(a_task_group_joins_and_cancels_fibers) {
    start_virtual();
    spawn(supervise, 0);
    finish();
    CHECK_STR(notes(), "0 ETIMEDOUT ECANCELED ECANCELED 0");
}

FIBER(await_with_core) {
    xco_latch_t never;
    xco_latch_init(&never);
    CHECK(!xco_await_or_cancel(xco_sched_runtime(sched), &never.base, xco_task_cancel(task), NULL));
    note("cancelled");
}

TEST(cancel_ends_the_cores_await_or_cancel) {
    start_virtual();
    xco_fiber_t *fiber = spawn(await_with_core, 0);
    one_pass();
    xco_fiber_cancel(fiber);
    finish();
    CHECK_STR(notes(), "cancelled");
}
