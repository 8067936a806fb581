/* xco_fiber_select on channels that threads share. A "mixed" select also waits on a queue or a
 * semaphore of its own thread. */
#include "select_support.h"

static xco_sched_channel_t *channel;
static atomic_bool is_done;

FIBER(keep_busy) {
    while (!is_done) {
        OK(xco_fiber_yield());
    }
}

static void *try_to_send_until_taken(void *unused) {
    while (xco_sched_channel_send(channel, 5, 0) == -ETIMEDOUT) {
        block_thread(MS);
    }
    return unused;
}

FIBER_TEST(plain_thread_reaches_a_mixed_select_whose_scheduler_is_asleep) {
    make_objects(0);
    channel = new_channel(0);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, try_to_send_until_taken, NULL), 0);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)};
    CHECK(SELECT(cases, patiently()) == 1 && cases[1].value == 5);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    xco_sched_channel_free(channel);
}

static void *send_once(void *unused) {
    OK(xco_sched_channel_send(channel, 5, 0));
    return unused;
}

static void on_another_thread(void *(*function)(void *)) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, function, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

FIBER_TEST(plain_thread_reaches_a_busy_select_of_channels_latches_and_descriptors) {
    make_objects(0);
    channel = new_channel(0);
    xco_fiber_case_t cases[] = {ON_EVENT(&latch.base), ON_FD(io_pipe().in, XCO_READABLE),
                                ON_CHANNEL_RECV(channel)};
    xco_fiber_t *fiber = SELECTING(cases);
    on_another_thread(send_once);
    xco_latch_set(&latch, 1);
    CHECK(outcome(fiber) == 2 && cases[2].value == 5);
    xco_sched_channel_free(channel);
}

FIBER_TEST(value_that_a_mixed_select_did_not_take_goes_to_the_next_in_line) {
    make_objects(0);
    channel = new_channel(1);
    xco_fiber_case_t first[] = {ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)};
    xco_fiber_case_t second[] = {ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)};
    xco_fiber_t *fibers[] = {SELECTING(first), SELECTING(second)};
    on_another_thread(send_once);
    OK(xco_fiber_send(&queues[0], 4, 0));
    CHECK(outcome(fibers[0]) == 0 && first[0].value == 4);
    CHECK(outcome(fibers[1]) == 1 && second[1].value == 5);
    xco_sched_channel_free(channel);
}

TEST(own_thread_reaches_a_mixed_select_between_runs) {
    make_objects(0);
    start_real();
    channel = new_channel(0);
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)};
    xco_fiber_t *fiber = spawn(select_call, (uintptr_t)&(select_call_t){cases, COUNT_OF(cases)});
    one_pass();
    OK(xco_sched_channel_send(channel, 5, 0));
    CHECK_EQ(xco_queue_send_poll(&queues[0], 4, NULL), XCO_QSEND_BLOCKED);
    run();
    CHECK_EQ(outcome(fiber), 1);
    finish();
    xco_sched_channel_free(channel);
}

TEST(mixed_selects_of_two_schedulers_on_one_thread_meet) {
    make_objects(0);
    channel = new_channel(0);
    xco_fiber_case_t cases[][2] = {{ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)},
                                   {ON_RECV(&queues[1]), ON_CHANNEL_SEND(channel, 5)}};
    xco_sched_t *both[2];
    for (int i = 0; i < 2; i++) {
        start_real();
        both[i] = sched;
        spawn(select_call, (uintptr_t)&(select_call_t){cases[i], 2});
        one_pass();
    }
    for (int i = 0; i < 2; i++) {
        sched = both[i];
        finish();
    }
    CHECK_EQ(cases[0][1].value, 5);
    xco_sched_channel_free(channel);
}

static void *finish_scheduler(void *unused) {
    run();
    return unused;
}

TEST(scheduler_moves_to_another_thread_while_the_first_sends_to_its_mixed_select) {
    make_objects(0);
    channel = new_channel(0);
    for (int round = 0; round < 50; round++) {
        start_real();
        xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_CHANNEL_RECV(channel)};
        spawn(select_call, (uintptr_t)&(select_call_t){cases, COUNT_OF(cases)});
        one_pass();
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, finish_scheduler, NULL), 0);
        try_to_send_until_taken(NULL);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        CHECK_EQ(cases[1].value, 5);
        finish();
    }
    xco_sched_channel_free(channel);
}

enum { MEETINGS = 20 };

FIBER(meet_while_busy) {
    xco_semaphore_t never;
    xco_semaphore_init(&never, 0);
    OK(xco_sched_spawn(xco_sched_self(), keep_busy, 0, NULL));
    for (uintptr_t i = 0; i < MEETINGS; i++) {
        xco_fiber_case_t cases[] = {ON_EVENT(&never.acquire), ON_CHANNEL_SEND(channel, i)};
        if (arg) {
            cases[1] = (xco_fiber_case_t)ON_CHANNEL_RECV(channel);
        }
        CHECK(SELECT(cases, patiently()) == 1 && cases[1].value == i);
    }
    is_done = true;
}

TEST(mixed_selects_meet_although_neither_thread_sleeps) {
    channel = new_channel(0);
    worker_t workers[] = {start_worker(meet_while_busy, 0), start_worker(meet_while_busy, 1)};
    finish_worker(workers[0]);
    finish_worker(workers[1]);
    xco_sched_channel_free(channel);
}

static void *close_channel(void *unused) {
    xco_sched_channel_close(channel);
    return unused;
}

FIBER_TEST(mixed_select_sees_another_thread_close_its_channel) {
    make_objects(0);
    channel = new_channel(1);
    OK(xco_sched_channel_send(channel, 1, 0));
    xco_fiber_case_t cases[] = {ON_RECV(&queues[0]), ON_CHANNEL_SEND(channel, 2)};
    xco_fiber_t *fiber = SELECTING(cases);
    check_idle();
    on_another_thread(close_channel);
    CHECK_EQ(xco_sched_channel_recv(channel, NULL, 0), 0);
    CHECK_EQ(xco_sched_channel_recv(channel, NULL, 0), -EPIPE);
    CHECK(outcome(fiber) == 1 && cases[1].result == -EPIPE);
    xco_sched_channel_free(channel);
}

FIBER(send_block) {
    for (int i = 0; i < 200; i++) {
        int *block = malloc(sizeof *block);
        *block = i;
        OK(xco_sched_channel_send(channel, (uintptr_t)block, patiently()));
    }
}

/* ThreadSanitizer reports a race here unless the channel tells it of the order. */
FIBER_TEST(memory_passes_through_a_channel_which_is_freed_after_the_last_value) {
    for (size_t capacity = 0; capacity <= 256; capacity += 128) {
        channel = new_channel(capacity);
        worker_t worker = start_worker(send_block, 0);
        xco_fiber_case_t cases[] = {ON_CHANNEL_RECV(channel)};
        for (int i = 0; i < 200; i++) {
            CHECK_EQ(SELECT(cases, patiently()), 0);
            CHECK_EQ(*(int *)cases[0].value, i);
            free((void *)cases[0].value);
        }
        xco_sched_channel_free(channel);
        finish_worker(worker);
    }
}

FIBER_TEST(select_with_many_cases_each_way_on_one_channel_pairs_its_first_with_others) {
    static xco_fiber_case_t cases[1000];
    channel = new_channel(0);
    for (size_t i = 0; i < COUNT_OF(cases); i += 2) {
        cases[i] = (xco_fiber_case_t)ON_CHANNEL_SEND(channel, 100 + i);
        cases[i + 1] = (xco_fiber_case_t)ON_CHANNEL_RECV(channel);
    }
    xco_fiber_t *fiber = SELECTING(cases);
    uintptr_t value;
    CHECK(xco_sched_channel_recv(channel, &value, 0) == 0 && value == 100);
    CHECK_EQ(xco_sched_channel_send(channel, 5, 0), -ETIMEDOUT);
    CHECK_EQ(outcome(fiber), 0);
    fiber = SELECTING(cases);
    OK(xco_sched_channel_send(channel, 5, 0));
    CHECK(outcome(fiber) == 1 && cases[1].value == 5);
    xco_sched_channel_free(channel);
}

FIBER_TEST(mixed_and_plain_selects_of_one_thread_are_served_in_the_order_they_came) {
    static xco_fiber_case_t cases[8][2];
    xco_fiber_t *fibers[COUNT_OF(cases)];
    make_objects(0);
    channel = new_channel(0);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cases[i][0] = (xco_fiber_case_t)ON_CHANNEL_RECV(channel);
        if (i % 3 != 0) {
            cases[i][1] = (xco_fiber_case_t)ON_RECV(&queues[0]);
        }
        fibers[i] = SELECTING(cases[i]);
    }
    xco_fiber_cancel(fibers[1]);
    xco_fiber_cancel(fibers[3]);
    CHECK(outcome(fibers[1]) == -ECANCELED && outcome(fibers[3]) == -ECANCELED);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (i != 1 && i != 3) {
            OK(xco_sched_channel_send(channel, 10 + i, 0));
            CHECK(outcome(fibers[i]) == 0 && cases[i][0].value == 10 + i);
        }
    }
    xco_sched_channel_free(channel);
}
