#include "support.h"

static xco_latch_t never;

TEST(deadlocked_fibers_stay_intact_and_can_be_cancelled) {
    void (*const clocks[])(void) = {start_virtual, start_real};
    xco_latch_init(&never);
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        clear_notes();
        clocks[i]();
        spawn(wait_on, (uintptr_t)&never.base);
        spawn(park_until, XCO_FOREVER);
        CHECK_EQ(xco_sched_run(sched), -EDEADLK);
        CHECK_EQ(xco_sched_run(sched), -EDEADLK);
        CHECK_STR(notes(), "");
        xco_sched_cancel_all(sched);
        finish();
        CHECK_STR(notes(), "ECANCELED ECANCELED");
    }
}

TEST(a_deadlock_is_reported_only_after_the_last_timer) {
    xco_timer_t timer;
    start_virtual();
    spawn(park_until, XCO_FOREVER);
    spawn(sleep_for, MS);
    xco_timer_init(&timer, xco_sched_runtime(sched)->timers, HOUR);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    CHECK_EQ(now(), HOUR);
    xco_sched_free(sched);
}

static void *write_late(void *fd) {
    block_thread(10 * MS);
    put_byte(*(int *)fd);
    return NULL;
}

TEST(a_fiber_on_a_quiet_fd_is_idle_not_deadlocked) {
    void (*const clocks[])(void) = {start_virtual, start_real};
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        pipe_t wire = open_pipe();
        pthread_t thread;
        clocks[i]();
        spawn(wait_readable, (uintptr_t)wire.in);
        CHECK_EQ(pthread_create(&thread, NULL, write_late, &wire.out), 0);
        finish();
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
    CHECK_STR(notes(), "1 1");
}

static uint64_t flags;

enum { LINE_OF_WAIT = __LINE__ + 2 };
__attribute__((noinline)) static void wait_in_vain(void) {
    CHECK_EQ(xco_fiber_wait(&never.base, NULL, XCO_FOREVER), 0);
}

FIBER(get_stuck) {
    wait_in_vain();
    note("unreachable");
}

static void deadlock(void) {
    xco_latch_init(&never);
    start_with((xco_sched_options_t){.flags = flags});
    spawn_with(get_stuck, 0, (xco_fiber_options_t){.name = "stuck"});
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    xco_sched_free(sched);
}

TEST(the_deadlock_report_names_the_fiber_and_the_lines_that_led_there) {
    char wait[32], caller[32];
    snprintf(wait, sizeof wait, "deadlock.c:%d", LINE_OF_WAIT);
    snprintf(caller, sizeof caller, "deadlock.c:%d", LINE_OF_WAIT + 4);

    test_child_t child = test_run_child(deadlock);
    CHECK_EQ(child.exit_code, 0);
    CHECK_EQ(strstr(child.errors, "xco: deadlock"), &child.errors[0]);
    CHECK_CONTAINS(child.errors, "fiber 1 \"stuck\": ");
    CHECK_CONTAINS(child.errors, "wait_in_vain");
    CHECK_CONTAINS(child.errors, wait);
    CHECK_CONTAINS(child.errors, caller);
}

TEST(the_quiet_flag_suppresses_the_deadlock_report) {
    flags = XCO_SCHED_QUIET;
    test_child_t child = test_run_child(deadlock);
    CHECK_EQ(child.exit_code, 0);
    CHECK_STR(child.errors, "");
}
