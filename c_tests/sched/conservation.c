/* Under random schedules, deadlines, cancels and closes, what the calls report must add up: every
 * value sent is received once, no other is, and no permit appears or vanishes. */
#include "support.h"

enum { SCHEDULES = 3000, WORKERS = 3, ROUNDS = 8, VALUES = WORKERS * ROUNDS };

typedef struct {
    long succeeded, timed_out, cancelled, closed;
} tally_t;

static tally_t sends, receives, acquires;

static struct {
    uint64_t random;
    xco_fiber_t *fibers[3 * WORKERS];
    xco_queue_t queue;
    uintptr_t slots[2];
    int sent[VALUES], received[VALUES];
    xco_semaphore_t semaphore;
    size_t permits, held;
} world;

static uint32_t roll(uint32_t bound) {
    return random_below(&world.random, bound);
}

/* Times are a few nanoseconds, so that deadlines, cancels and hand-overs often coincide. */
static uint64_t some_deadline(void) {
    return xco_fiber_deadline(roll(4));
}

static void dither(void) {
    if (roll(2)) {
        xco_fiber_sleep(roll(3));
    }
}

static bool succeeded(tally_t *tally, int result) {
    tally->succeeded += result == 0;
    tally->timed_out += result == -ETIMEDOUT;
    tally->cancelled += result == -ECANCELED;
    tally->closed += result == -EPIPE;
    CHECK(result == 0 || result == -ETIMEDOUT || result == -ECANCELED || result == -EPIPE);
    return result == 0;
}

FIBER(sender) {
    for (uintptr_t value = arg * ROUNDS; value < (arg + 1) * ROUNDS; value++) {
        dither();
        int result = xco_fiber_send(&world.queue, value, some_deadline());
        world.sent[value] = succeeded(&sends, result);
    }
}

static void record_receipt(uintptr_t value) {
    CHECK(value < VALUES);
    world.received[value]++;
}

FIBER(receiver) {
    for (int round = 0; round < ROUNDS; round++) {
        uintptr_t value = VALUES;
        dither();
        if (succeeded(&receives, xco_fiber_recv(&world.queue, &value, some_deadline()))) {
            record_receipt(value);
        }
    }
}

FIBER(acquirer) {
    for (int round = 0; round < ROUNDS; round++) {
        dither();
        int result = xco_fiber_wait(xco_semaphore_event(&world.semaphore), NULL, some_deadline());
        if (succeeded(&acquires, result)) {
            world.held++;
            CHECK(world.held + world.semaphore.permits <= world.permits);
            xco_fiber_sleep(roll(4));
            world.held--;
            xco_semaphore_release(&world.semaphore, 1);
        }
    }
}

FIBER(saboteur) {
    for (int round = 0; round < 4; round++) {
        CHECK_EQ(xco_fiber_sleep(roll(5)), 0);
        if (roll(12) == 0) {
            xco_queue_close(&world.queue);
        } else {
            xco_fiber_cancel(world.fibers[roll(COUNT_OF(world.fibers))]);
        }
    }
}

static void run_schedule(uint64_t seed) {
    memset(&world, 0, sizeof world);
    world.random = seed;
    world.permits = 1 + roll(2);
    xco_semaphore_init(&world.semaphore, world.permits);
    xco_queue_init(&world.queue, world.slots, roll(3), XCO_QUEUE_BLOCK);

    start_seeded(seed);
    for (uintptr_t i = 0; i < WORKERS; i++) {
        world.fibers[3 * i] = spawn(sender, i);
        world.fibers[3 * i + 1] = spawn(receiver, i);
        world.fibers[3 * i + 2] = spawn(acquirer, i);
    }
    spawn(saboteur, 0);
    finish();
}

static void audit(int seed) {
    CHECK_EQ(world.queue.send_head, NULL);
    CHECK_EQ(world.queue.recv_head, NULL);
    CHECK_EQ(world.semaphore.head, NULL);

    uintptr_t left_over;
    while (xco_queue_recv(&world.queue, &left_over) == XCO_RECV_GOT) {
        record_receipt(left_over);
    }
    for (int value = 0; value < VALUES; value++) {
        if (world.sent[value] != world.received[value]) {
            FAIL("seed %d: value %d was sent %d times and received %d times", seed, value,
                 world.sent[value], world.received[value]);
        }
    }
    if (world.semaphore.permits != world.permits) {
        FAIL("seed %d: %zu permits became %zu", seed, world.permits, world.semaphore.permits);
    }
}

static void check_every_outcome_was_common(const tally_t *tally) {
    CHECK(tally->succeeded > SCHEDULES);
    CHECK(tally->timed_out > SCHEDULES);
    CHECK(tally->cancelled > SCHEDULES);
}

TEST(no_schedule_loses_or_doubles_a_value_or_a_permit) {
    for (int seed = 0; seed < SCHEDULES; seed++) {
        run_schedule((uint64_t)seed);
        audit(seed);
    }
    check_every_outcome_was_common(&sends);
    check_every_outcome_was_common(&receives);
    check_every_outcome_was_common(&acquires);
    CHECK(sends.closed > 0 && receives.closed > 0);
}
