/* Scenarios for the scheduler, its fibers and its threads. */
#include "faults.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

FIBER(yield_and_return) {
    MUST(xco_fiber_yield());
    return arg;
}

FIBER(wait_until_cancelled) {
    MUST_GIVE(ECANCELED, xco_fiber_park(XCO_FOREVER));
    xco_fiber_shield();
    MUST(xco_fiber_sleep_until(xco_fiber_deadline(1000)));
    xco_fiber_unshield();
    return 0;
}

/* Enough fibers for several slabs of stacks, and for the seeded order to grow. */
static void spawn_many(uint64_t seed) {
    xco_sched_options_t options = {.size = sizeof options, .seed = seed};
    xco_sched_t *sched;
    MUST(xco_sched_new(&sched, &options));
    xco_fiber_t *fibers[20];
    for (uintptr_t i = 0; i < COUNT_OF(fibers); i++) {
        xco_fiber_options_t own = {.size = sizeof own, .name = "one of many"};
        own.stack_size = i % 10 == 0 ? 1 << 20 : 0;
        MUST(xco_sched_spawn_with(sched, yield_and_return, i, &own, &fibers[i]));
    }
    MUST(xco_sched_run(sched));
    for (uintptr_t i = 0; i < COUNT_OF(fibers); i++) {
        CHECK_EQ(join(fibers[i]), i);
    }
    xco_sched_free(sched);
}

SWEEP(spawning) {
    spawn_many(0);
}

SWEEP(seeded_spawning) {
    spawn_many(1);
}

FIBER(send_three) {
    for (uintptr_t value = 0; value < 3; value++) {
        MUST(xco_fiber_sleep(1000));
        MUST(xco_fiber_send((xco_queue_t *)arg, value, XCO_FOREVER));
    }
    return 0;
}

FIBER(wait_in_every_way) {
    xco_queue_t queue;
    xco_chan_init(&queue);
    xco_fiber_t *sender = spawn(xco_sched_self(), send_three, (uintptr_t)&queue);
    xco_fiber_t *idler = spawn(xco_sched_self(), wait_until_cancelled, 0);
    xco_fiber_set_name(idler, "idler");
    for (uintptr_t expected = 0; expected < 3; expected++) {
        uintptr_t value;
        MUST(xco_fiber_recv(&queue, &value, XCO_FOREVER));
        CHECK_EQ(value, expected);
    }
    uint64_t deadline = xco_fiber_deadline(MILLISECONDS(1) / 4);
    MUST_GIVE(ETIMEDOUT, xco_fiber_wait(xco_queue_recv_event(&queue), NULL, deadline));
    CHECK(xco_sched_now(xco_sched_self()) >= deadline);
    CHECK(xco_fiber_task(xco_fiber_self()) == task);
    CHECK(!xco_fiber_wake(xco_fiber_self()));
    xco_fiber_retain(idler);
    xco_fiber_cancel(idler);
    join(idler);
    join(idler);
    return join(sender);
}

SWEEP(waiting) {
    run_fiber(wait_in_every_way, 0);
}

SWEEP(waiting_on_the_virtual_clock) {
    xco_sched_options_t options = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL};
    xco_sched_t *sched;
    MUST(xco_sched_new(&sched, &options));
    xco_fiber_t *fiber = spawn(sched, wait_in_every_way, 0);
    MUST_GIVE(ETIMEDOUT, xco_sched_run_until(sched, 1500));
    MUST(xco_sched_run(sched));
    join(fiber);
    xco_sched_free(sched);
}

static void report_a_deadlock(void) {
    int sink = open("/dev/null", O_WRONLY);
    CHECK(sink >= 0);
    xco_sched_options_t options = {.size = sizeof options, .flags = XCO_SCHED_QUIET};
    xco_sched_t *sched;
    MUST(xco_sched_new(&sched, &options));
    xco_fiber_t *fiber = spawn(sched, wait_until_cancelled, 0);
    MUST_GIVE(EDEADLK, xco_sched_run(sched));
    MUST(xco_sched_dump(sched, sink));
    xco_sched_cancel_all(sched);
    MUST(xco_sched_run(sched));
    join(fiber);
    xco_sched_free(sched);
    close(sink);
}

/* The reader of debug information cannot fail, so it is abandoned with what it holds, once. */
TEST(dumping_survives_each_fault) {
    sweep_allowing_losses(report_a_deadlock);
}

typedef struct {
    xco_waiter_t waiter;
    xco_sched_t *sched;
    xco_sched_channel_t *channel;
    int posts;
    int spawns;
} meeting_t;

static void count_post(xco_waiter_t *waiter, uintptr_t value) {
    (void)value;
    ((meeting_t *)waiter)->posts++;
}

/* A remote fiber either runs or is discarded. */
static void count_spawn(uintptr_t meeting) {
    ((meeting_t *)meeting)->spawns++;
}

FIBER(arrive) {
    count_spawn(arg);
    return 0;
}

FIBER(visit) {
    meeting_t *meeting = (meeting_t *)arg;
    xco_fiber_options_t options = {.size = sizeof options, .name = "guest", .discard = count_spawn};
    MUST(xco_sched_spawn_remote(meeting->sched, arrive, arg, &options));
    xco_sched_post(meeting->sched, &meeting->waiter);
    for (uintptr_t value = 0; value < 3; value++) {
        MUST(xco_sched_channel_send(meeting->channel, value, XCO_FOREVER));
    }
    xco_sched_channel_close(meeting->channel);
    xco_sched_release(meeting->sched);
    return 0;
}

static void *visitor_thread(void *meeting) {
    run_fiber(visit, (uintptr_t)meeting);
    return NULL;
}

FIBER(receive_visitor) {
    meeting_t meeting = {.sched = xco_sched_self()};
    xco_waiter_init(&meeting.waiter, count_post);
    MUST(xco_sched_channel_new(&meeting.channel, 1));
    xco_sched_hold(meeting.sched);
    pthread_t visitor;
    CHECK_EQ(pthread_create(&visitor, NULL, visitor_thread, &meeting), 0);

    uintptr_t value;
    for (uintptr_t expected = 0; expected < 3; expected++) {
        MUST(xco_sched_channel_recv(meeting.channel, &value, XCO_FOREVER));
        CHECK_EQ(value, expected);
    }
    MUST_GIVE(EPIPE, xco_sched_channel_recv(meeting.channel, &value, XCO_FOREVER));
    CHECK_EQ(pthread_join(visitor, NULL), 0);
    while (meeting.posts == 0 || meeting.spawns == 0) {
        MUST(xco_fiber_yield());
    }
    CHECK(meeting.posts == 1 && meeting.spawns == 1);
    xco_sched_channel_free(meeting.channel);
    return 0;
}

SWEEP(messaging_between_threads) {
    run_fiber(receive_visitor, 0);
}

static uintptr_t count_job(uintptr_t counter) {
    return ++*(atomic_uintptr_t *)counter;
}

FIBER(offload_once) {
    atomic_uintptr_t runs = 0;
    uintptr_t result;
    MUST(xco_io_offload(count_job, (uintptr_t)&runs, &result, XCO_FOREVER));
    CHECK(result == 1 && runs == 1);
    return 0;
}

SWEEP(offloading) {
    xco_sched_t *sched = sched_new();
    MUST(xco_sched_set_pool_size(sched, 2));
    for (int i = 0; i < 3; i++) {
        MUST(xco_sched_spawn(sched, offload_once, 0, NULL));
    }
    MUST(xco_sched_run(sched));
    xco_sched_free(sched);
}
