/* The run orders that the manual promises, on the virtual clock with seed 0. */
#include "support.h"

FIBER(note_and_yield) {
    for (int i = 0; i < 3; i++) {
        note("%d", (int)arg);
        CHECK_EQ(xco_fiber_yield(), 0);
    }
}

TEST(yielding_fibers_take_turns) {
    start_virtual();
    for (uintptr_t n = 0; n < 3; n++) {
        spawn(note_and_yield, n);
    }
    finish();
    CHECK_STR(notes(), "0 1 2 0 1 2 0 1 2");
}

FIBER(park_between_notes) {
    note("10");
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), 0);
    note("11");
}

FIBER(wake_twice) {
    note("20");
    CHECK(xco_fiber_wake((xco_fiber_t *)arg));
    CHECK(!xco_fiber_wake((xco_fiber_t *)arg));
    note("21");
}

TEST(wake_does_not_switch_and_a_second_one_returns_false) {
    start_virtual();
    spawn(wake_twice, (uintptr_t)spawn(park_between_notes, 0));
    finish();
    CHECK_STR(notes(), "10 20 21 11");
}

FIBER(sleep_and_note_time) {
    static const uint64_t durations[] = {0, 30, 10, 20, 15, 15};
    CHECK_EQ(xco_fiber_sleep(durations[arg] * MS), 0);
    note("%d@%d", (int)arg, (int)(now() / MS));
}

TEST(sleepers_wake_in_deadline_order_and_ties_in_arming_order) {
    start_virtual();
    for (uintptr_t n = 1; n <= 5; n++) {
        spawn(sleep_and_note_time, n);
    }
    run();
    CHECK_STR(notes(), "2@10 4@15 5@15 3@20 1@30");
    CHECK_EQ(now(), 30 * MS);
    finish();
}

FIBER(wake_once) {
    CHECK(xco_fiber_wake((xco_fiber_t *)arg));
}

TEST(a_woken_sleep_is_interrupted_and_the_clock_stays_put) {
    start_virtual();
    spawn(wake_once, (uintptr_t)spawn(sleep_for, 100 * MS));
    run();
    CHECK_STR(notes(), "EINTR");
    CHECK_EQ(now(), 0);
    finish();
}

FIBER(wait_and_read) {
    char bytes[8];
    CHECK_EQ(xco_fiber_wait_fd((int)arg, XCO_READABLE, XCO_FOREVER), XCO_READABLE);
    note("read:%d", (int)read((int)arg, bytes, sizeof bytes));
}

FIBER(write_three) {
    note("wrote:%d", (int)write((int)arg, "abc", 3));
}

TEST(a_reader_on_an_empty_pipe_runs_after_the_writer) {
    pipe_t wire = open_pipe();
    start_virtual();
    spawn(wait_and_read, (uintptr_t)wire.in);
    spawn(write_three, (uintptr_t)wire.out);
    finish();
    CHECK_STR(notes(), "wrote:3 read:3");
}
