/* The channel between threads. */
#include "support.h"

enum { SENDERS = 3, RECEIVERS = 3, VALUES_EACH = 2000 };

static xco_sched_channel_t *channel;

static void open_channel(size_t capacity) {
    CHECK_EQ(xco_sched_channel_new(&channel, capacity), 0);
}

static ssize_t receive(uint64_t deadline) {
    uintptr_t value = 0;
    int status = xco_sched_channel_recv(channel, &value, deadline);
    return status < 0 ? status : (ssize_t)value;
}

CALLER(sender) {
    return xco_sched_channel_send(channel, arg, XCO_FOREVER);
}

CALLER(receiver) {
    return receive(XCO_FOREVER);
}

TEST(channel_holds_its_capacity_in_order_without_any_scheduler) {
    open_channel(3);
    for (uintptr_t value = 0; value < 3; value++) {
        CHECK_EQ(xco_sched_channel_send(channel, value, 0), 0);
    }
    CHECK_EQ(xco_sched_channel_send(channel, 3, 0), -ETIMEDOUT);
    for (uintptr_t value = 0; value < 3; value++) {
        CHECK_EQ(receive(0), value);
    }
    CHECK_EQ(receive(0), -ETIMEDOUT);
    xco_sched_channel_free(channel);
    xco_sched_channel_free(NULL);
}

TEST(channel_too_large_for_memory_is_enomem) {
    CHECK_EQ(xco_sched_channel_new(&channel, SIZE_MAX), -ENOMEM);
    CHECK_EQ(xco_sched_channel_new(&channel, SIZE_MAX / sizeof(uintptr_t) + 2), -ENOMEM);
}

FIBER_TEST(channel_of_capacity_zero_is_a_rendezvous) {
    open_channel(0);
    CHECK_EQ(xco_sched_channel_send(channel, 1, 0), -ETIMEDOUT);
    xco_fiber_t *fiber = blocked(sender, 2);
    CHECK_EQ(receive(0), 2);
    CHECK_EQ(outcome(fiber), 0);
    fiber = blocked(receiver, 0);
    CHECK_EQ(xco_sched_channel_send(channel, 3, 0), 0);
    CHECK_EQ(outcome(fiber), 3);
}

FIBER_TEST(channel_serves_waiting_senders_and_receivers_in_order) {
    open_channel(1);
    OK(xco_sched_channel_send(channel, 1, 0));
    blocked(sender, 2);
    xco_fiber_t *leaver = blocked(sender, 99);
    blocked(sender, 3);
    xco_fiber_cancel(leaver);
    CHECK_EQ(outcome(leaver), -ECANCELED);
    for (int value = 1; value <= 3; value++) {
        CHECK_EQ(receive(0), value);
    }
    xco_fiber_t *first = blocked(receiver, 0);
    xco_fiber_t *second = blocked(receiver, 0);
    OK(xco_sched_channel_send(channel, 4, 0));
    OK(xco_sched_channel_send(channel, 5, 0));
    CHECK_EQ(outcome(first), 4);
    CHECK_EQ(outcome(second), 5);
}

FIBER_TEST(closed_channel_refuses_senders_and_gives_up_its_values) {
    open_channel(1);
    OK(xco_sched_channel_send(channel, 1, 0));
    xco_fiber_t *waiting = blocked(sender, 2);
    xco_sched_channel_close(channel);
    xco_sched_channel_close(channel);
    CHECK_EQ(outcome(waiting), -EPIPE);
    CHECK_EQ(receive(XCO_FOREVER), 1);
    CHECK_EQ(receive(XCO_FOREVER), -EPIPE);
    CHECK_EQ(xco_sched_channel_send(channel, 3, XCO_FOREVER), -EPIPE);
}

FIBER_TEST(channel_handover_wins_over_a_cancel_and_a_close) {
    open_channel(0);
    xco_fiber_t *fiber = blocked(receiver, 0);
    OK(xco_sched_channel_send(channel, 7, 0));
    xco_fiber_cancel(fiber);
    CHECK_EQ(outcome(fiber), 7);
    fiber = blocked(sender, 8);
    CHECK_EQ(receive(0), 8);
    xco_fiber_cancel(fiber);
    xco_sched_channel_close(channel);
    CHECK_EQ(outcome(fiber), 0);
}

static void *send_then_close(void *unused) {
    block_thread(10 * MS);
    while (xco_sched_channel_send(channel, 5, 0) == -ETIMEDOUT) {
        block_thread(MS);
    }
    xco_sched_channel_close(channel);
    return unused;
}

TEST(fibers_on_a_channel_are_idle_until_a_plain_thread_sends_or_closes) {
    pthread_t thread;
    start_real();
    open_channel(0);
    xco_fiber_t *first = spawn(receiver, 0);
    xco_fiber_t *second = spawn(receiver, 0);
    CHECK_EQ(pthread_create(&thread, NULL, send_then_close, NULL), 0);
    run();
    CHECK_EQ(outcome(first), 5);
    CHECK_EQ(outcome(second), -EPIPE);
    finish();
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

FIBER_TEST(waiting_on_a_channel_does_not_spin) {
    open_channel(0);
    blocked(receiver, 0);
    check_idle();
    xco_sched_channel_close(channel);
}

static atomic_int times_received[SENDERS * VALUES_EACH];
static bool impatient;

static uint64_t next_deadline(uint64_t *state) {
    return impatient ? after(random_below(state, 40) * US) : patiently();
}

FIBER(send_own_range) {
    uint64_t state = arg;
    for (uintptr_t i = 0; i < VALUES_EACH;) {
        int status = xco_sched_channel_send(channel, arg * VALUES_EACH + i, next_deadline(&state));
        CHECK(status == 0 || (impatient && status == -ETIMEDOUT));
        i += status == 0;
    }
}

FIBER(receive_until_closed) {
    uint64_t state = arg;
    ssize_t next_from[SENDERS] = {0};
    for (ssize_t value; (value = receive(next_deadline(&state))) != -EPIPE;) {
        if (impatient && value == -ETIMEDOUT) {
            continue;
        }
        CHECK(OK(value) >= next_from[value / VALUES_EACH]);
        next_from[value / VALUES_EACH] = value + 1;
        times_received[value]++;
    }
}

static void check_every_value_arrives_once(size_t capacity) {
    worker_t senders[SENDERS], receivers[RECEIVERS];
    open_channel(capacity);
    for (int i = 0; i < RECEIVERS; i++) {
        receivers[i] = start_worker(receive_until_closed, i);
    }
    for (int i = 0; i < SENDERS; i++) {
        senders[i] = start_worker(send_own_range, i);
    }
    for (int i = 0; i < SENDERS; i++) {
        finish_worker(senders[i]);
    }
    xco_sched_channel_close(channel);
    for (int i = 0; i < RECEIVERS; i++) {
        finish_worker(receivers[i]);
    }
    xco_sched_channel_free(channel);
    for (size_t i = 0; i < COUNT_OF(times_received); i++) {
        CHECK_EQ(atomic_exchange(&times_received[i], 0), 1);
    }
}

TEST(channel_delivers_each_value_once_and_in_order_across_threads) {
    check_every_value_arrives_once(0);
    check_every_value_arrives_once(16);
}

TEST(channel_loses_nothing_to_deadlines_across_threads) {
    impatient = true;
    check_every_value_arrives_once(0);
    check_every_value_arrives_once(1);
}

FIBER(receive_once) {
    CHECK_EQ(receive(patiently()), 1);
}

FIBER(send_once) {
    OK(xco_sched_channel_send(channel, 1, patiently()));
}

/* The waking thread may still be inside its call while the woken scheduler is freed. */
TEST(scheduler_can_be_freed_as_soon_as_its_receiver_returns) {
    open_channel(0);
    for (int round = 0; round < 100; round++) {
        worker_t worker = start_worker(send_once, 0);
        start_real();
        spawn_detached(receive_once, 0);
        finish();
        finish_worker(worker);
    }
}
