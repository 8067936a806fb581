/* Kills, power cuts and the other faults, and what a new boot finds. */
#include "support.h"

SIM_TEST(each_boot_has_new_globals_heap_and_thread_locals_and_the_old_disk) {
    OK(xco_sim_program("p", ACT("count"), NULL));
    CHECK_STR(ask_counter("p"), "1 1 1 1");
    CHECK_STR(ask_counter("p"), "2 2 2 2");
    CHECK_EQ(xco_sim_restart("p"), -EBUSY);
    OK(xco_sim_kill("p"));
    OK(xco_sim_restart("p"));
    CHECK_STR(ask_counter("p"), "1 1 1 3");
    OK(xco_sim_crash("p"));
    OK(xco_sim_restart("p"));
    CHECK_STR(ask_counter("p"), "1 1 1 4");
}

SIM_TEST(two_copies_of_a_program_share_nothing) {
    OK(xco_sim_program("a", ACT("count"), NULL));
    OK(xco_sim_program("b", ACT("count"), NULL));
    CHECK_STR(ask_counter("a"), "1 1 1 1");
    CHECK_STR(ask_counter("a"), "2 2 2 2");
    CHECK_STR(ask_counter("b"), "1 1 1 1");
}

SIM_TEST(a_kill_or_a_power_cut_at_any_moment_is_no_failure) {
    OK(xco_sim_program("p", ACT("churn"), NULL));
    for (int round = 0; round < 6; round++) {
        nap(xco_sim_random() % (300 * US));
        OK(round % 2 ? xco_sim_kill("p") : xco_sim_crash("p"));
        CHECK_EQ(status_of("p"), SIGKILL);
        OK(xco_sim_restart("p"));
    }
}

SIM_TEST(a_paused_program_answers_afterwards) {
    OK(xco_sim_program("p", ACT("count"), NULL));
    CHECK_STR(ask_counter("p"), "1 1 1 1");
    uint64_t start = uptime();
    OK(xco_sim_pause("p", 5 * SECOND));
    CHECK_STR(ask_counter("p"), "2 2 2 2");
    CHECK(uptime() - start >= 5 * SECOND);
}

SIM_TEST(a_program_is_a_client_of_a_function_and_waits_out_a_partition) {
    boot("echo", echo_server);
    OK(xco_sim_program("p", ACT("call", "echo"), NULL));
    OK(xco_sim_partition("p", "echo"));
    CHECK_EQ(xco_sim_wait("p", NULL, in(2 * SECOND)), -ETIMEDOUT);
    OK(xco_sim_heal("p", "echo"));
    CHECK_EQ(status_of("p"), 0);
    CHECK_EQ(seen.count, 4);
}

SIM_TEST(a_program_reads_its_hosts_wrong_clock) {
    char hour_on[32];
    snprintf(hour_on, sizeof hour_on, "%ld", (long)time(NULL) + 3600);
    OK(xco_sim_program("p", ACT("expect_time", hour_on), NULL));
    OK(xco_sim_set_clock("p", HOUR, 0));
    CHECK_EQ(status_of("p"), 0);
}

static int restarts_by_chaos;

PROGRAM(suffer_chaos) {
    OK(xco_sim_program("p", ACT("count"), NULL));
    CHECK_STR(ask_counter("p"), "1 1 1 1");
    OK(xco_sim_chaos(XCO_SIM_ALL_FAULTS & ~XCO_SIM_DISK_ERRORS, 10 * SECOND));
    nap(11 * SECOND);
    const char *answer = ask_counter("p");
    restarts_by_chaos += answer[0] == '1';
    CHECK_STR(answer, answer[0] == '1' ? "1 1 1 2" : "2 2 2 2");
}

TEST(chaos_restarts_a_program) {
    pass_seeds(suffer_chaos, (xco_sim_options_t){0}, 25);
    CHECK(restarts_by_chaos > 0);
}

TEST(exploring_runs_programs_and_finds_that_they_replay) {
    CHECK_EQ(xco_sim_explore(suffer_chaos, NULL, NULL, 64, NULL), 0);
}

static void run_restarts(int count) {
    for (int round = 0; round < count; round++) {
        nap(xco_sim_random() % (100 * US));
        OK(round % 2 ? xco_sim_kill("p") : xco_sim_crash("p"));
        OK(xco_sim_restart("p"));
    }
}

/* Of the real process, in pages. */
typedef struct {
    long mapped, resident;
} memory_t;

static int statm;

static memory_t memory_with_host_stopped(void) {
    char text[128] = "";
    memory_t memory;
    OK(xco_sim_kill("p"));
    OK(UNLISTED(pread)(statm, text, sizeof text - 1, 0));
    CHECK_EQ(sscanf(text, "%ld %ld", &memory.mapped, &memory.resident), 2);
    OK(xco_sim_restart("p"));
    return memory;
}

PROGRAM(restart_often) {
    OK(xco_sim_program("p", ACT("churn"), NULL));
    run_restarts(500);
    memory_t before = memory_with_host_stopped();
    run_restarts(10000);
    memory_t after = memory_with_host_stopped();
    /* That is 100 bytes for each. */
    CHECK(after.mapped - before.mapped < 256);
    CHECK(after.resident - before.resident < 256);
}

TEST(ten_thousand_restarts_leave_memory_flat) {
    statm = OK(open("/proc/self/statm", O_RDONLY));
    pass_seeds(restart_often, (xco_sim_options_t){0}, 1);
}
