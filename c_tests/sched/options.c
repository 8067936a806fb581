#include "support.h"

TEST(null_and_zeroed_options_mean_the_real_clock_and_fifo) {
    xco_sched_options_t zeroed = {.size = sizeof zeroed};
    const xco_sched_options_t *choices[] = {NULL, &zeroed};
    for (size_t i = 0; i < COUNT_OF(choices); i++) {
        uint64_t before = monotonic();
        CHECK_EQ(xco_sched_new(&sched, choices[i]), 0);
        CHECK(now() >= before);
        for (uintptr_t n = 0; n < 6; n++) {
            spawn(note_arg, n);
        }
        finish();
    }
    CHECK_STR(notes(), "0 1 2 3 4 5 0 1 2 3 4 5");
}

TEST(sched_options_smaller_than_the_first_release_are_refused) {
    for (size_t size = 0; size < offsetof(xco_sched_options_t, flags) + sizeof(uint64_t); size++) {
        xco_sched_options_t options = {.size = size};
        CHECK_EQ(xco_sched_new(&sched, &options), -EINVAL);
    }
}

TEST(sched_options_from_a_later_release_work_unless_they_use_a_new_field) {
    struct {
        xco_sched_options_t known;
        unsigned char later[24];
    } options = {.known = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL}};

    for (size_t i = 0; i < sizeof options.later; i++) {
        options.later[i] = 1;
        CHECK_EQ(xco_sched_new(&sched, &options.known), -EINVAL);
        options.later[i] = 0;
    }
    CHECK_EQ(xco_sched_new(&sched, &options.known), 0);
    CHECK_EQ(now(), 0);
    finish();
}

TEST(an_unknown_clock_or_flag_is_refused) {
    xco_sched_options_t clock = {.size = sizeof clock, .clock = (xco_clock_t)7};
    xco_sched_options_t flag = {.size = sizeof flag, .flags = UINT64_C(1) << 63};
    CHECK_EQ(xco_sched_new(&sched, &clock), -EINVAL);
    CHECK_EQ(xco_sched_new(&sched, &flag), -EINVAL);
}

TEST(fiber_options_smaller_than_the_first_release_are_refused) {
    start_virtual();
    for (size_t size = 0; size < offsetof(xco_fiber_options_t, discard) + sizeof(void *); size++) {
        xco_fiber_options_t options = {.size = size};
        CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 1, &options, NULL), -EINVAL);
    }
    finish();
    CHECK_STR(notes(), "");
}

TEST(fiber_options_from_a_later_release_work_unless_they_use_a_new_field) {
    struct {
        xco_fiber_options_t known;
        unsigned char later[24];
    } options = {.known = {.size = sizeof options}};

    start_virtual();
    for (size_t i = 0; i < sizeof options.later; i++) {
        options.later[i] = 1;
        CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 1, &options.known, NULL), -EINVAL);
        options.later[i] = 0;
    }
    CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 2, &options.known, NULL), 0);
    CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 3, NULL, NULL), 0);
    finish();
    CHECK_STR(notes(), "2 3");
}

static const char *bad_variable;

static void start_with_a_bad_value(void) {
    setenv(bad_variable, "nonsense", 1);
    CHECK_EQ(xco_sched_new(&sched, NULL), -EINVAL);
}

TEST(bad_value_in_the_environment_is_named_on_stderr) {
    const char *expected[][2] = {{"XCO_IO_BACKEND", "xco: XCO_IO_BACKEND must be "},
                                 {"XCO_STACK_GUARD", "xco: XCO_STACK_GUARD must be mprotect"}};
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        bad_variable = expected[i][0];
        test_child_t child = test_run_child(start_with_a_bad_value);
        CHECK_EQ(child.exit_code, 0);
        CHECK_CONTAINS(child.errors, expected[i][1]);
    }
}
