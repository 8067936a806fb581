#include "observe.h"

#include <sys/wait.h>

static xco_sched_counters_t counters(void) {
    xco_sched_counters_t all = {.size = sizeof all};
    CHECK_EQ(xco_sched_counters(sched, &all), 0);
    return all;
}

FIBER(yield_times) {
    for (uintptr_t i = 0; i < arg; i++) {
        note("%lu", (unsigned long)arg);
        xco_fiber_yield();
    }
}

FIBER(hold_thread) {
    block_thread(arg);
}

TEST(fibers_and_stacks_are_counted_without_observing) {
    start_with((xco_sched_options_t){.stack_size = 64 * KIB, .flags = XCO_SCHED_QUIET});
    spawn(park_until, XCO_FOREVER);
    spawn(yield_times, 5);
    spawn(return_arg, 0);
    CHECK_EQ(counters().ready, 3);
    CHECK_EQ(counters().stacks_in_use, 0);
    one_pass();
    xco_sched_counters_t all = counters();
    CHECK_EQ(all.alive, 2);
    CHECK_EQ(all.ready, 1);
    CHECK_EQ(all.spawned, 3);
    CHECK_EQ(all.stacks_in_use, 128 * KIB);
    CHECK_EQ(all.stacks_spare, 64 * KIB);
    CHECK_EQ(all.switches, 0);
}

TEST(each_step_is_one_switch_and_the_order_is_unchanged) {
    for (uint64_t seed = 0; seed < 4; seed++) {
        char order[2][64];
        for (uint64_t flags = 0; flags < 2; flags++) {
            clear_notes();
            start_seeded(seed);
            CHECK_EQ(OBSERVE(.flags = flags ? XCO_SCHED_OBSERVE_TIMES : 0), 0);
            for (uintptr_t times = 2; times <= 4; times++) spawn(yield_times, times);
            run();
            CHECK_EQ(counters().switches, flags ? 3 + 4 + 5 : 0);
            xco_sched_free(sched);
            strcpy(order[flags], notes());
        }
        CHECK_STR(order[1], order[0]);
    }
}

FIBER(observe_for_a_while) {
    xco_fiber_yield();
    CHECK_EQ(OBSERVE(.flags = XCO_SCHED_OBSERVE_TIMES), 0);
    xco_fiber_yield();
    xco_fiber_yield();
    CHECK_EQ(xco_sched_observe(sched, NULL), 0);
    xco_fiber_yield();
}

TEST(a_fiber_can_start_and_stop_observing) {
    start_virtual();
    spawn(observe_for_a_while, 0);
    spawn(yield_times, 9);
    run();
    CHECK_EQ(counters().switches, 4);
}

TEST(a_long_step_is_busy_time_and_delays_the_next_fiber) {
    start_real();
    CHECK_EQ(OBSERVE(.flags = XCO_SCHED_OBSERVE_TIMES), 0);
    spawn(hold_thread, 20 * MS);
    spawn(sleep_for, 200 * MS);
    uint64_t start = monotonic();
    run();
    xco_sched_counters_t all = counters();
    CHECK(all.longest_step >= 20 * MS && all.busy >= all.longest_step);
    CHECK(all.longest_delay >= 20 * MS && all.delay >= all.longest_delay);
    CHECK(all.idle > 0 && all.busy + all.idle <= monotonic() - start);
}

static uintptr_t read_byte(uintptr_t fd) {
    char byte;
    return (uintptr_t)read((int)fd, &byte, 1);
}

FIBER(offload_a_read) {
    CHECK_EQ(xco_io_offload(read_byte, arg, NULL, XCO_FOREVER), 0);
}

TEST(the_pool_queue_is_the_jobs_that_have_no_thread) {
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    start_real();
    CHECK_EQ(xco_sched_set_pool_size(sched, 1), 0);
    for (int i = 0; i < 3; i++) spawn(offload_a_read, (uintptr_t)ends[0]);
    one_pass();
    while (counters().pool_queue == 3) block_thread(MS);
    CHECK_EQ(counters().pool_queue, 2);
    close(ends[1]);
    run();
    CHECK_EQ(counters().pool_queue, 0);
}

TEST(a_later_struct_gets_zeros_and_bad_input_is_refused) {
    struct {
        xco_sched_counters_t known;
        uint64_t later;
    } larger = {{.size = sizeof larger}, 7};
    start_virtual();
    CHECK_EQ(xco_sched_counters(sched, &larger.known), 0);
    CHECK_EQ(larger.known.size, sizeof larger);
    CHECK_EQ(larger.later, 0);
    larger.known.size = 8;
    CHECK_EQ(xco_sched_counters(sched, &larger.known), -EINVAL);
    CHECK_EQ(xco_sched_counters(sched, NULL), -EINVAL);
    CHECK_EQ(OBSERVE(.flags = 4), -EINVAL);
    CHECK_EQ(OBSERVE(.trace_events = SIZE_MAX), -ENOMEM);
    CHECK_EQ(xco_sched_write_trace(sched, 1), -EINVAL);
    CHECK_EQ(OBSERVE(.trace_events = 8), 0);
    CHECK_EQ(xco_sched_write_trace(sched, -1), -EBADF);
}

static void start_with_bad_settings(void) {
    setenv("XCO_TRACE", "/dev/null/trace", 1);
    CHECK_EQ(xco_sched_new(&sched, NULL), -ENOTDIR);
    setenv("XCO_TRACE", "1", 1);
    CHECK_EQ(xco_sched_new(&sched, NULL), -EINVAL);
    setenv("XCO_TRACE", "/dev/null", 1);
    setenv("XCO_TRACE_EVENTS", "1000000000000000000", 1);
    CHECK_EQ(xco_sched_new(&sched, NULL), -ENOMEM);
    setenv("XCO_STALL_MS", "1s", 1);
    CHECK_EQ(xco_sched_new(&sched, NULL), -EINVAL);
}

TEST(a_bad_environment_variable_is_named) {
    test_child_t child = test_run_child(start_with_bad_settings);
    CHECK_EQ(child.exit_code, 0);
    CHECK_CONTAINS(child.errors, "XCO_TRACE names a file that cannot be made");
    CHECK_CONTAINS(child.errors, "XCO_TRACE must name a file");
    CHECK_CONTAINS(child.errors, "XCO_TRACE_EVENTS asks for more memory");
    CHECK_CONTAINS(child.errors, "XCO_STALL_MS must be a whole number");
}

TEST(zero_turns_the_timeline_off_and_names_no_file) {
    setenv("XCO_TRACE", "0", 1);
    start_real();
    CHECK_EQ(xco_sched_write_trace(sched, -1), -EINVAL);
}

FIBER(fork_and_exit) {
    pid_t child = fork();
    if (child != 0) CHECK_EQ(waitpid(child, NULL, 0), child);
    exit(0);
}

static void exit_in_a_fiber(void) {
    setenv("XCO_COUNTERS", "1", 1);
    start_real();
    spawn(fork_and_exit, 0);
    run();
}

TEST(counters_are_printed_at_exit_but_not_by_a_forked_child) {
    test_child_t child = test_run_child(exit_in_a_fiber);
    CHECK_EQ(count_of(child.errors, "fibers: 1 alive, 0 ready, 1 spawned"), 1);
}

static void outlast_the_report(void) {
    setenv("XCO_COUNTERS", "1", 1);
    setenv("XCO_REPORT_AFTER_MS", "1", 1);
    start_real();
    spawn(sleep_for, 5 * MS);
    run();
    fputs("the end\n", stderr);
    xco_sched_free(sched);
}

TEST(a_report_after_a_delay_comes_once_while_the_program_runs) {
    test_child_t child = test_run_child(outlast_the_report);
    CHECK_EQ(count_of(child.errors, "xco: counters"), 1);
    CHECK_CONTAINS(child.errors, "spare\nthe end");
}

TEST(a_report_after_a_delay_wakes_an_idle_scheduler) {
    pipe_t errors = open_pipe();
    int own_errors = dup(2);
    setenv("XCO_COUNTERS", "1", 1);
    setenv("XCO_REPORT_AFTER_MS", "50", 1);
    start_real();
    /* An op has no stack, so the scheduler will not wake to tidy one. */
    char byte;
    xco_io_op_t io = {.op.kind = XCO_IO_READ, .fd = errors.in, .buffer = &byte, .length = 1};
    xco_op_submit(xco_sched_runtime(sched), &io.op);
    dup2(errors.out, 2);
    int result = xco_sched_run_until(sched, now() + 10 * SECOND);
    dup2(own_errors, 2);
    CHECK_EQ(result, 0);
}
