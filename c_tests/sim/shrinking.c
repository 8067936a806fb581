/* Leaving faults out, rare branches and goals. */
#include "exploring.h"

static const xco_sim_options_t defaults;

PROGRAM(count_boots) {
    seen.count++;
    stay();
}

static void suffer_chaos(void) {
    boot("a", count_boots);
    boot("b", idle);
    OK(xco_sim_chaos(XCO_SIM_ALL_FAULTS, 10 * SECOND));
    nap(10 * SECOND);
}

static int fail_after_two_restarts(void *arg) {
    (void)arg;
    suffer_chaos();
    return seen.count > 2 ? -EPROTO : 0;
}

TEST(failure_is_shrunk_to_the_faults_that_it_needs) {
    const char *report = explored(fail_after_two_restarts, defaults, 100, -EPROTO);
    CHECK_EQ(faults_in(report), 2);
    CHECK_CONTAINS(report, "That is 2 of the ");
    CHECK_CONTAINS(strstr(report, "Around fault ") + 1, "Around fault ");

    const test_child_t replay = replayed(report);
    CHECK_EQ(replay.exit_code, 0);
    CHECK_STR(strstr(replay.errors, "\nFaults:"), strstr(report, "\nFaults:"));
}

static int fail_regardless(void *arg) {
    (void)arg;
    suffer_chaos();
    return -EPROTO;
}

TEST(failure_that_needs_no_fault_has_none) {
    const char *report = explored(fail_regardless, defaults, 1, -EPROTO);
    CHECK_CONTAINS(report, "XCO_SIM_FAULTS=none ");
    CHECK_CONTAINS(replayed(report).errors, "No faults were injected");
}

TEST(shrinking_can_be_turned_off) {
    OK(setenv("XCO_SIM_SHRINK", "0", 1));
    CHECK_EQ(faults_in(explored(fail_regardless, defaults, 1, -EPROTO)), -1);
}

static int fail_in_another_way_without_a_restart(void *arg) {
    (void)arg;
    suffer_chaos();
    return seen.count > 1 ? -EPROTO : -ENOSPC;
}

TEST(shrinking_keeps_the_same_failure) {
    xco_sim_options_t options = {.flags = XCO_SIM_QUIET};
    while (run_seed(fail_in_another_way_without_a_restart, options, NULL) != -EPROTO) {
        options.seed++;
    }
    options.flags = 0, seen.count = 0;
    const char *report = explored(fail_in_another_way_without_a_restart, options, 1, -EPROTO);
    CHECK_CONTAINS(report, "test returned -EPROTO");
    CHECK_EQ(faults_in(report), 1);
}

/* It needs one restart, and luck with the latencies that every other fault upsets. */
static int fail_by_a_narrow_margin(void *arg) {
    boot("echo", echo_server);
    OK(xco_sim_set_latency(NULL, NULL, MS, 5 * MS));
    const uint64_t start = uptime();
    for (int i = 0; i < 100; i++) {
        if (xco_sim_maybe("extra request") || i == 99) {
            round_trip(OK(dial("echo", 7)));
        }
    }
    const bool is_unlucky = (uptime() - start) % 16 == 0;
    seen.count = 0;
    return fail_in_another_way_without_a_restart(arg) == -EPROTO && is_unlucky ? -EPROTO : 0;
}

TEST(faults_that_only_shift_the_timing_are_left_out) {
    for (uint64_t first = 0; first < 5000; first += 1000) {
        const xco_sim_options_t options = {.seed = first};
        const char *report = explored(fail_by_a_narrow_margin, options, 1000, -EPROTO);
        CHECK_EQ(faults_in(report), 1);
        CHECK_EQ(replayed(report).exit_code, 0);
    }
}

FIBER(draw_all_the_time) {
    for (;; nap(10 * MS)) {
        xco_sim_random();
    }
}

static int show_faults_and_a_draw(void *arg) {
    (void)arg;
    char text[64];
    boot("a", echo_server);
    OK(xco_sim_chaos(XCO_SIM_PARTITIONS | XCO_SIM_PAUSES | XCO_SIM_DELAYS, 10 * SECOND));
    xco_sim_random();
    xco_fiber_release(go(draw_all_the_time, 0));
    round_trip(OK(dial("a", 7)));
    nap(10 * SECOND);
    snprintf(text, sizeof text, "drew %llu;", (unsigned long long)xco_sim_random());
    xco_sim_log(text);
    return -EPROTO;
}

/* Checks that `whole` has the line of `part` in which `mark` is, from `start` characters into it. */
static void check_same_line(const char *whole, const char *part, const char *mark, int start) {
    char line[200];
    const char *at = strstr(part, mark);
    CHECK(at != NULL);
    for (; at[-1] != '\n'; at--) {
    }
    CHECK_EQ(sscanf(at + start, "%199[^\n]", line), 1);
    CHECK_CONTAINS(whole, line);
}

TEST(fault_and_draws_are_the_same_whichever_others_are_left_out) {
    explored(show_faults_and_a_draw, defaults, 1, -EPROTO);
    for (int seed = 0; seed < 10; seed++) {
        char command[64];
        snprintf(command, sizeof command, " XCO_SIM_SEED=%d", seed);
        const test_child_t whole = replayed(command);
        snprintf(command, sizeof command, " XCO_SIM_SEED=%d XCO_SIM_FAULTS=2", seed);
        const test_child_t part = replayed(command);
        CHECK(strstr(whole.errors, "(fault 1)") && !strstr(part.errors, "(fault 1)"));
        check_same_line(whole.errors, part.errors, "(fault 2)", 0);
        check_same_line(whole.errors, part.errors, "drew ", 15);
    }
}

PROGRAM(count_datagrams) {
    const int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    const struct sockaddr_in address = address_of("a", 9);
    OK(bind(fd, (const struct sockaddr *)&address, sizeof address));
    for (char number; recv(fd, &number, 1, 0) == 1;) {
        seen.count += number == 70;
    }
}

static int need_one_datagram_of_many(void *arg) {
    (void)arg;
    boot("a", count_datagrams);
    const int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    const struct sockaddr_in to = address_of("a", 9);
    for (char number = 0; number < 100; number++, nap(20 * MS)) {
        OK(sendto(fd, &number, 1, 0, (const struct sockaddr *)&to, sizeof to));
    }
    return seen.count == 0 ? -EPROTO : 0;
}

TEST(lost_datagram_is_a_fault_like_any_other) {
    const xco_sim_options_t options = {.loss_ppm = 200000};
    const char *report = explored(need_one_datagram_of_many, options, 200, -EPROTO);
    CHECK_EQ(faults_in(report), 1);
    CHECK_CONTAINS(report, ">    1.400001  link test -> a loses a datagram\n");
    CHECK_CONTAINS(strstr(report, "Around fault"), "test: write(512<a:9>, 1 bytes) = 1");
}

PROGRAM(write_and_forget) {
    char name[16];
    snprintf(name, sizeof name, "/file%ld", seen.count++);
    OK(write(OK(open(name, O_CREAT | O_WRONLY, 0600)), "data", 4));
    seen.flag |= seen.count == 5 && access("/file3", F_OK) != 0;
    stay();
}

static int cut_the_power_often(void *arg) {
    (void)arg;
    boot("a", write_and_forget);
    for (int i = 0; i < 10; i++) {
        nap(SECOND);
        OK(xco_sim_crash("a"));
        OK(xco_sim_restart("a"));
    }
    return seen.flag ? -EPROTO : 0;
}

TEST(of_the_tests_own_power_cuts_only_the_losses_are_left_out) {
    const char *report = explored(cut_the_power_often, defaults, 100, -EPROTO);
    CHECK_EQ(faults_in(report), 1);
    CHECK_CONTAINS(report, "10.000001  a: lost power\n");
    CHECK_CONTAINS(report, ">    4.000001  a: lost the name /file3, from open at 3.000");
    CHECK(strstr(report, "name /file2") == NULL);
}

TEST(outside_a_simulation_no_rare_branch_is_taken) {
    errno = EDOM;
    for (int i = 0; i < 1000; i++) {
        CHECK(!xco_sim_maybe("branch"));
    }
    xco_sim_goal("goal", false);
    CHECK_EQ(errno, EDOM);
}

PROGRAM(count_rare_branches) {
    for (int i = 0; i < 1000; i++) {
        seen.count += xco_sim_maybe("one");
        seen.other += xco_sim_maybe("other");
    }
    CHECK(!xco_sim_maybe(NULL));
}

TEST(each_seed_turns_on_some_names_which_are_then_true_now_and_then) {
    int seeds[2][2] = {{0}};
    for (uint64_t seed = 0; seed < 200; seed++) {
        CHECK_EQ(run_seed(count_rare_branches, (xco_sim_options_t){.seed = seed}, NULL), 0);
        CHECK(seen.count < 400);
        seeds[seen.count > 0][seen.other > 0]++;
    }
    CHECK(seeds[0][0] > 25 && seeds[0][1] > 25 && seeds[1][0] > 25 && seeds[1][1] > 25);
}

static int fail_on_two_branches(void *arg) {
    (void)arg;
    for (int i = 0; i < 2000; i++) {
        xco_sim_maybe("noise");
        seen.count |= xco_sim_maybe("short\nwrite") | xco_sim_maybe("early flush") << 1;
    }
    return seen.count == 3 ? -EPROTO : 0;
}

TEST(rare_branches_are_shrunk) {
    const char *report = explored(fail_on_two_branches, defaults, 100, -EPROTO);
    CHECK_EQ(faults_in(report), 2);
    CHECK_CONTAINS(report, "test: takes the rare branch \"short\\nwrite\" (fault ");
    CHECK_CONTAINS(report, "test: takes the rare branch \"early flush\" (fault ");
}

PROGRAM(reach_one_goal_rarely) {
    xco_sim_goal("rare", xco_sim_random() % 20 == 0);
    xco_sim_goal("rare", false);
}

PROGRAM(miss_two_goals) {
    reach_one_goal_rarely(arg);
    xco_sim_goal("a retry", false);
    xco_sim_goal("", false);
}

TEST(goal_that_no_seed_reaches_is_enodata) {
    CHECK_STR(explored(reach_one_goal_rarely, defaults, 200, 0), "");
    CHECK_STR(explored(miss_two_goals, defaults, 200, -ENODATA),
              "xco-sim: no seed of 200 reached the goal \"\"\n"
              "xco-sim: no seed of 200 reached the goal \"a retry\"\n");
    CHECK_STR(explored(miss_two_goals, (xco_sim_options_t){.flags = XCO_SIM_QUIET}, 9, -ENODATA), "");
}
