#include "observe.h"

FIBER(use_kib) {
    use_stack(arg * KIB);
}

FIBER(use_kib_and_park) {
    use_stack(arg * KIB);
    xco_fiber_park(XCO_FOREVER);
}

static xco_sched_stack_use_t use_of(const char *name) {
    xco_sched_stack_use_t use = {.size = sizeof use};
    for (size_t i = 0; xco_sched_stack_use(sched, i, &use) == 0; i++) {
        if (strcmp(use.name, name) == 0) return use;
    }
    FAIL("no entry for \"%s\"", name);
}

static void check_depth(const char *name, size_t least) {
    size_t deepest = use_of(name).deepest, page = (size_t)sysconf(_SC_PAGESIZE);
    if (deepest < least || deepest > least + 3 * page) FAIL("%s went %zu deep", name, deepest);
}

TEST(each_name_has_its_own_depth_although_stacks_are_reused) {
    start_virtual();
    spawn(use_kib, 200);
    run();
    CHECK_EQ(OBSERVE(.flags = XCO_SCHED_OBSERVE_STACKS), 0);
    spawn_named("deep", use_kib, 20);
    spawn_named("deep", use_kib, 100);
    spawn_named("deep", use_kib, 50);
    spawn_named("shallow", use_kib, 8);
    run();
    check_depth("deep", 100 * KIB);
    check_depth("shallow", 8 * KIB);
    CHECK_EQ(use_of("deep").stack_size, 256 * KIB);
    xco_sched_stack_use_t use = {.size = sizeof use};
    CHECK_EQ(xco_sched_stack_use(sched, 2, &use), -ENOENT);
}

TEST(a_stack_too_large_to_keep_is_measured_before_it_goes) {
    start_virtual();
    CHECK_EQ(OBSERVE(.flags = XCO_SCHED_OBSERVE_STACKS), 0);
    spawn_with(use_kib, 2048, (xco_fiber_options_t){.name = "huge", .stack_size = 128 * MIB});
    run();
    check_depth("huge", 2 * MIB);
}

TEST(a_parked_fiber_keeps_its_depth_through_tidying) {
    start_real();
    CHECK_EQ(OBSERVE(.flags = XCO_SCHED_OBSERVE_STACKS), 0);
    spawn_named("parked", use_kib_and_park, 100);
    xco_sched_hold(sched);
    CHECK_EQ(xco_sched_run_until(sched, now() + 2300 * MS), -ETIMEDOUT);
    check_depth("parked", 100 * KIB);
}

TEST(names_beyond_the_limit_share_an_entry) {
    start_virtual();
    CHECK_EQ(OBSERVE(.flags = XCO_SCHED_OBSERVE_STACKS), 0);
    for (int i = 0; i < 1100; i++) {
        char name[16];
        snprintf(name, sizeof name, "%d", i);
        spawn_named(name, use_kib, i == 1090 ? 64 : 1);
    }
    run();
    check_depth("(all others)", 64 * KIB);
    xco_sched_stack_use_t use = {.size = sizeof use};
    CHECK_EQ(xco_sched_stack_use(sched, 1025, &use), -ENOENT);
}

static void measure_by_environment(void) {
    setenv("XCO_STACK_USE", "1", 1);
    start_virtual();
    spawn_named("named", use_kib, 8);
    spawn(use_kib, 8);
    finish();
}

TEST(the_printed_table_knows_a_nameless_fiber_by_its_function) {
    test_child_t child = test_run_child(measure_by_environment);
    CHECK_CONTAINS(child.errors, "of 256 KiB in \"named\"");
    CHECK_CONTAINS(child.errors, "of 256 KiB in \"\"\n         spawned as use_kib");
}
