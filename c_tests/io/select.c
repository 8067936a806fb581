/* Which case of a select wins, within one thread. */
#include "select_support.h"

static ssize_t take(xco_queue_t *queue) {
    uintptr_t value = 0;
    int status = xco_fiber_recv(queue, &value, 0);
    return status < 0 ? status : (ssize_t)value;
}

FIBER_TEST(select_takes_only_the_first_case_that_is_ready) {
    make_objects(1);
    OK(xco_fiber_send(&queues[1], 11, 0));
    OK(xco_fiber_send(&queues[2], 22, 0));
    xco_semaphore_release(&semaphore, 1);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_RECV(&queues[1]), ON_RECV(&queues[2]),
                                ON_EVENT(&semaphore.acquire), ON_SEND(&queues[3], 33)};
    cases[1].result = 99;
    CHECK_EQ(SELECT(cases, XCO_FOREVER), 1);
    CHECK(cases[1].result == 0 && cases[1].value == 11);
    CHECK(queues[2].len == 1 && semaphore.permits == 1 && queues[3].len == 0);
    for (int winner = 2; winner <= 4; winner++) {
        CHECK_EQ(SELECT(cases, 0), winner);
    }
    CHECK_EQ(SELECT(cases, 0), -ETIMEDOUT);
    CHECK(cases[2].value == 22 && cases[4].value == 33 && take(&queues[3]) == 33);
}

CALLER(park_then_return) {
    OK(xco_fiber_park(XCO_FOREVER));
    return (ssize_t)arg;
}

/* Blocks on a case of every kind, and has the one at `winner` completed. */
static void check_only_one_kind_takes_effect(int winner) {
    make_objects(0);
    xco_sched_channel_t *to = new_channel(0), *from = new_channel(0);
    pipe_t pipe = io_pipe();
    xco_fiber_t *other = blocked(park_then_return, 6);
    xco_fiber_case_t cases[] = {
        ON_EVENT(&semaphore.acquire), ON_SEND(&queues[0], 1), ON_RECV(&queues[1]),
        ON_CHANNEL_SEND(to, 3),       ON_CHANNEL_RECV(from),  ON_FD(pipe.in, XCO_READABLE),
        ON_JOIN(other),               {.kind = XCO_FIBER_SKIP},
    };
    xco_fiber_t *fiber = SELECTING(cases);
    /* The winner comes first. The losers are tried before the select's fiber has run again. */
    for (int step = 0; step < 7; step++) {
        int expected = step == 0 ? 0 : -ETIMEDOUT;
        uintptr_t value = 0;
        switch ((winner + step) % 7) {
        case 0:
            xco_semaphore_release(&semaphore, 1);
            CHECK_EQ(semaphore.permits, step != 0);
            break;
        case 1: CHECK_EQ(take(&queues[0]), step == 0 ? 1 : expected); break;
        case 2: CHECK_EQ(xco_fiber_send(&queues[1], 2, 0), expected); break;
        case 3:
            CHECK_EQ(xco_sched_channel_recv(to, &value, 0), expected);
            CHECK_EQ(value, step == 0 ? 3 : 0);
            break;
        case 4: CHECK_EQ(xco_sched_channel_send(from, 4, 0), expected); break;
        case 5: put_byte(pipe.out); break;
        case 6: CHECK(xco_fiber_wake(other)); break;
        }
        if (step == 0 && winner >= 5) {
            OK(xco_fiber_join(fiber, NULL, patiently()));
        }
    }
    CHECK_EQ(outcome(fiber), winner);
    CHECK_EQ(cases[winner].result, winner == 5 ? XCO_READABLE : 0);
    CHECK_EQ(cases[winner].value, winner == 5 ? 0 : winner);
    CHECK_EQ(outcome(other), 6);
    hear(pipe.in, "x");
    close_pair((pair_t){pipe.in, pipe.out});
    xco_sched_channel_free(to);
    xco_sched_channel_free(from);
}

FIBER_TEST(select_of_every_kind_has_one_winner_and_its_losers_take_nothing) {
    for (int winner = 0; winner < 7; winner++) {
        check_only_one_kind_takes_effect(winner);
    }
}

FIBER_TEST(select_never_pairs_with_itself) {
    make_objects(0);
    xco_sched_channel_t *channel = new_channel(0);
    xco_fiber_case_t cases[] = {ON_SEND(&queues[0], 1), ON_RECV(&queues[0]),
                                ON_CHANNEL_SEND(channel, 2), ON_CHANNEL_RECV(channel),
                                ON_RECV(&queues[1]), ON_SEND(&queues[1], 3)};
    CHECK_EQ(SELECT(cases, after(MS)), -ETIMEDOUT);
    xco_fiber_t *fiber = SELECTING(cases);
    OK(xco_fiber_send(&queues[0], 5, 0));
    CHECK(outcome(fiber) == 1 && cases[1].value == 5);
    fiber = SELECTING(cases);
    CHECK_EQ(take(&queues[1]), 3);
    CHECK_EQ(outcome(fiber), 5);
    fiber = SELECTING(cases);
    OK(xco_sched_channel_send(channel, 6, 0));
    CHECK(outcome(fiber) == 3 && cases[3].value == 6);
    xco_sched_channel_free(channel);
}

CALLER(receive_from) {
    return xco_fiber_recv((xco_queue_t *)arg, NULL, XCO_FOREVER);
}

FIBER_TEST(select_of_a_queue_and_its_event_never_pairs_with_itself) {
    make_objects(0);
    xco_fiber_case_t cases[] = {ON_SEND(&queues[0], 1), ON_EVENT(&queues[0].recv)};
    CHECK_EQ(SELECT(cases, after(MS)), -ETIMEDOUT);
}

FIBER_TEST(select_that_sends_and_receives_on_one_queue_sees_it_close) {
    make_objects(0);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_SEND(&queues[0], 1)};
    xco_fiber_t *fiber = SELECTING(cases);
    xco_queue_close(&queues[0]);
    CHECK_EQ(cases[OK(outcome(fiber))].result, -EPIPE);
}

FIBER_TEST(select_keeps_its_place_in_line) {
    make_objects(0);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_RECV(&queues[0])};
    xco_fiber_t *first = blocked(receive_from, (uintptr_t)&queues[0]);
    xco_fiber_t *second = SELECTING(cases);
    xco_fiber_t *third = blocked(receive_from, (uintptr_t)&queues[0]);
    for (uintptr_t value = 1; value <= 3; value++) {
        OK(xco_fiber_send(&queues[0], value, 0));
    }
    CHECK(outcome(first) == 0 && outcome(second) == 0 && outcome(third) == 0);
    CHECK_EQ(cases[0].value, 2);
}

FIBER_TEST(select_case_that_ends_in_an_error_wins) {
    make_objects(0);
    xco_sched_channel_t *channel = new_channel(0);
    pipe_t pipe = io_pipe();
    xco_fiber_case_t cases[] = {ON_FD(pipe.in, XCO_READABLE), ON_CHANNEL_RECV(channel),
                                ON_SEND(&queues[0], 1), ON_RECV(&queues[1])};
    for (int i = 0; i < 4; i++) {
        xco_fiber_t *fiber = SELECTING(cases);
        if (i == 0) {
            OK(xco_io_close(pipe.in));
        } else if (i == 1) {
            xco_sched_channel_close(channel);
        } else {
            xco_queue_close(&queues[i - 2]);
        }
        CHECK_EQ(outcome(fiber), i);
        CHECK_EQ(cases[i].result, i == 0 ? -EBADF : -EPIPE);
        cases[i].result = 0;
        CHECK_EQ(SELECT(cases, XCO_FOREVER), i);
        CHECK_EQ(cases[i].result, i == 0 ? -EBADF : -EPIPE);
        cases[i].kind = XCO_FIBER_SKIP;
    }
    CHECK_EQ(cases[2].value, 1);
    xco_sched_channel_free(channel);
}

FIBER_TEST(select_joins_as_join_does) {
    xco_fiber_t *unstarted = spawn(return_arg, 1);
    xco_fiber_cancel(unstarted);
    xco_fiber_case_t cases[] = {ON_JOIN(unstarted)};
    for (int round = 0; round < 2; round++) {
        CHECK(SELECT(cases, XCO_FOREVER) == 0 && cases[0].result == -ESRCH);
    }
    cases[0].object = xco_fiber_self();
    CHECK(SELECT(cases, XCO_FOREVER) == 0 && cases[0].result == -EDEADLK);

    xco_fiber_t *released = blocked(park_then_return, 5);
    cases[0].object = released;
    xco_fiber_t *fiber = SELECTING(cases);
    xco_fiber_wake(released);
    xco_fiber_release(released);
    CHECK(outcome(fiber) == 0 && cases[0].result == 0 && cases[0].value == 5);
}

FIBER_TEST(select_refuses_a_bad_case_before_any_takes_effect) {
    make_objects(1);
    xco_fiber_case_t bad[] = {{.kind = -1},  {.kind = XCO_FIBER_JOIN + 1}, ON_RECV(NULL),
                              ON_JOIN(NULL), ON_CHANNEL_SEND(NULL, 0)};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        xco_fiber_case_t cases[] = {ON_SEND(&queues[0], 1), bad[i]};
        CHECK_EQ(SELECT(cases, 0), -EINVAL);
    }
    CHECK_EQ(xco_fiber_select(NULL, 1, 0), -EINVAL);
    CHECK_EQ(queues[0].len, 0);
}

FIBER_TEST(select_reports_descriptors_as_wait_fd_does) {
    pair_t pair = unix_pair();
    int events[] = {XCO_WRITABLE, XCO_READABLE | XCO_WRITABLE, 0, 4};
    int fds[] = {pair.near, -1, lowest_free_descriptor()};
    for (size_t i = 0; i < COUNT_OF(events) * COUNT_OF(fds); i++) {
        xco_fiber_case_t cases[] = {ON_FD(fds[i / 4], events[i % 4])};
        CHECK_EQ(SELECT(cases, XCO_FOREVER), 0);
        CHECK_EQ(cases[0].result, xco_fiber_wait_fd(cases[0].fd, cases[0].events, 0));
    }
}

FIBER_TEST(select_waits_on_many_descriptors_again_and_again) {
    pipe_t pipes[40];
    xco_fiber_case_t cases[COUNT_OF(pipes)];
    for (size_t i = 0; i < COUNT_OF(pipes); i++) {
        pipes[i] = io_pipe();
        cases[i] = (xco_fiber_case_t)ON_FD(pipes[i].in, XCO_READABLE);
    }
    for (size_t i = 0; i < COUNT_OF(pipes); i += 13) {
        xco_fiber_t *fiber = SELECTING(cases);
        put_byte(pipes[i].out);
        CHECK_EQ(outcome(fiber), i);
        hear(pipes[i].in, "x");
    }
}

static bool fire_in_poll(xco_event_t *event, uintptr_t *out, xco_waiter_t *waiter) {
    (void)event, (void)out;
    if (waiter) {
        xco_waiter_fire(waiter, 9);
    }
    return false;
}

static bool ready_for_a_waiter(xco_event_t *event, uintptr_t *out, xco_waiter_t *waiter) {
    (void)event;
    *out = 9;
    return waiter != NULL;
}

static void never_unparked(xco_event_t *event, xco_waiter_t *waiter) {
    FAIL("%p was taken off %p, where it was not parked", (void *)waiter, (void *)event);
}

FIBER_TEST(select_accepts_an_event_that_completes_while_it_is_parking) {
    static const xco_event_vtable_t vtables[] = {{fire_in_poll, never_unparked},
                                                 {ready_for_a_waiter, never_unparked}};
    make_objects(0);
    for (size_t i = 0; i < COUNT_OF(vtables); i++) {
        xco_event_t event = {&vtables[i]};
        xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_EVENT(&event), ON_RECV(&queues[1])};
        CHECK(SELECT(cases, XCO_FOREVER) == 1 && cases[1].value == 9);
        CHECK(!queues[0].recv_head && !queues[1].recv_head);
        CHECK_EQ(xco_fiber_sleep(US), 0);
    }
}

FIBER(note_winners) {
    xco_fiber_case_t cases[] = {ON_EVENT(&latch.base), ON_RECV(&queues[0]), ON_RECV(&queues[0]),
                                ON_EVENT(&latch.base), ON_EVENT(&latch.base)};
    int wins[COUNT_OF(cases)] = {0};
    for (int i = 0; i < 900; i++) {
        int winner = OK(SELECT(cases, 0));
        wins[winner]++;
        if (i < 20) {
            note("%d", winner);
        }
    }
    CHECK(wins[0] > 230 && wins[3] > 230 && wins[4] > 230);
}

TEST(select_with_a_seed_picks_evenly_among_ready_cases_and_repeats) {
    char orders[3][64];
    for (int i = 0; i < 3; i++) {
        start_seeded(1 + i / 2);
        make_objects(0);
        xco_latch_set(&latch, 0);
        spawn(note_winners, 0);
        finish();
        snprintf(orders[i], sizeof orders[i], "%s", notes());
        clear_notes();
    }
    CHECK_STR(orders[0], orders[1]);
    CHECK(strcmp(orders[0], orders[2]) != 0);
}
