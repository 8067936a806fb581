#include "support.h"

static void run_three(uint64_t seed) {
    clear_notes();
    start_seeded(seed);
    for (uintptr_t n = 1; n <= 3; n++) {
        spawn(note_arg, n);
    }
    finish();
}

TEST(seeds_reach_every_order_about_equally_often) {
    const char *orders[] = {"1 2 3", "1 3 2", "2 1 3", "2 3 1", "3 1 2", "3 2 1"};
    int counts[COUNT_OF(orders)] = {0};
    for (uint64_t seed = 1; seed <= 600; seed++) {
        run_three(seed);
        for (size_t i = 0; i < COUNT_OF(orders); i++) {
            counts[i] += strcmp(notes(), orders[i]) == 0;
        }
    }
    for (size_t i = 0; i < COUNT_OF(orders); i++) {
        CHECK(counts[i] > 50 && counts[i] < 150);
    }
}

FIBER(note_three_turns) {
    for (int i = 0; i < 3; i++) {
        note("%d", (int)arg);
        CHECK_EQ(xco_fiber_yield(), 0);
    }
}

/* Shuffling each pass would never let one fiber run three times before the other runs once. */
TEST(a_seed_picks_among_all_ready_wakers_at_each_step) {
    for (uint64_t seed = 1; seed <= 200; seed++) {
        clear_notes();
        start_seeded(seed);
        spawn(note_three_turns, 1);
        spawn(note_three_turns, 2);
        finish();
        if (strcmp(notes(), "2 2 2 1 1 1") == 0) {
            return;
        }
    }
    FAIL("no seed let the second fiber overtake the first");
}

enum { SLEEPERS = 10000 };

static uint64_t trace;
static uint64_t latest;

/* Whole minutes, so that many fibers tie and the seed has something to choose. */
FIBER(sleep_for_an_hour) {
    uint64_t random = arg;
    while (now() < HOUR) {
        uint64_t deadline = now() + (1 + random_below(&random, 30)) * 60 * SECOND;
        deadline = deadline < HOUR ? deadline : HOUR;
        CHECK_EQ(xco_fiber_sleep_until(deadline), 0);
        CHECK_EQ(now(), deadline);
        CHECK(deadline >= latest);
        latest = deadline;
        trace = (trace ^ arg ^ deadline) * UINT64_C(0x100000001b3);
    }
}

static uint64_t trace_of_an_hour(uint64_t seed) {
    trace = 0;
    latest = 0;
    start_seeded(seed);
    for (uintptr_t n = 0; n < SLEEPERS; n++) {
        spawn_detached(sleep_for_an_hour, n);
    }
    run();
    CHECK_EQ(now(), HOUR);
    finish();
    return trace;
}

TEST(a_seed_replays_a_virtual_hour_of_ten_thousand_fibers) {
    uint64_t first = trace_of_an_hour(42);
    CHECK_EQ(trace_of_an_hour(42), first);
    CHECK(trace_of_an_hour(43) != first);
}
