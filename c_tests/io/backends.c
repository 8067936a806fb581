/* Choosing a back end. */
#include "support.h"

#if defined(__linux__) && !defined(XNU_STAND_IN)
#define READINESS "epoll"
#define OTHER_READINESS "kqueue"
#else
#define READINESS "kqueue"
#define OTHER_READINESS "epoll"
#endif

static int try_start(uint64_t flags) {
    const xco_sched_options_t options = {.size = sizeof options, .flags = flags};
    return xco_sched_new(&sched, &options);
}

static void check_choice(uint64_t flags, const char *expected) {
    CHECK_EQ(try_start(flags), 0);
    CHECK_STR(xco_sched_backend(sched), expected);
    finish();
}

/* Without this, a run of the suite could claim a back end that it never used. */
TEST(environment_names_the_back_end_under_test) {
    const char *name = getenv("XCO_IO_BACKEND");
    if (name == NULL) {
        name = READINESS;
        setenv("XCO_IO_BACKEND", name, 1);
    }
    check_choice(0, name);
}

CALLER(count_arrived_bytes) {
    char bytes[8];
    ssize_t count = read((int)arg, bytes, sizeof bytes);
    return count < 0 ? 0 : count;
}

FIBER_TEST(only_io_uring_saves_the_writes_of_a_pass_for_one_submission) {
    pair_t pair = unix_pair();
    int copy = OK(dup(pair.near));
    spawn_detached(write_byte, pair.near);
    spawn_detached(write_byte, copy);
    ssize_t arrived = outcome(spawn(count_arrived_bytes, pair.far));
    bool batches = strcmp(xco_sched_backend(sched), "io_uring") == 0;
    CHECK_EQ(arrived, batches ? 0 : 2);
    hear(pair.far, batches ? "xx" : "");
}

TEST(back_end_flag_overrides_the_environment) {
    setenv("XCO_IO_BACKEND", "io_uring", 1);
    check_choice(XCO_SCHED_READINESS, READINESS);
}

TEST(both_back_end_flags_are_einval) {
    CHECK_EQ(try_start(XCO_SCHED_READINESS | XCO_SCHED_IO_URING), -EINVAL);
}

TEST(unknown_back_end_in_the_environment_is_einval) {
    setenv("XCO_IO_BACKEND", "select", 1);
    CHECK_EQ(try_start(0), -EINVAL);
}

TEST(back_end_of_another_system_is_an_error) {
    setenv("XCO_IO_BACKEND", OTHER_READINESS, 1);
    CHECK(try_start(0) < 0);
}

TEST(empty_back_end_in_the_environment_means_the_default) {
    char usual[16];
    unsetenv("XCO_IO_BACKEND");
    start_real();
    snprintf(usual, sizeof usual, "%s", xco_sched_backend(sched));
    finish();
    setenv("XCO_IO_BACKEND", "", 1);
    check_choice(0, usual);
}
