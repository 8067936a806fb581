/* How a program ends, and what the report says. */
#include "support.h"

SIM_TEST(waiting_gives_the_status_that_waitpid_would) {
    CHECK_EQ(status_of_command(ACT("exit", "0")), 0);
    CHECK_EQ(status_of_command(ACT("exit", "3")), W_EXITCODE(3, 0));
    CHECK_EQ(status_of_command(ACT("exit", "511")), W_EXITCODE(255, 0));
    CHECK_EQ(status_of_command(ACT("exit", "256")), 0);
}

SIM_TEST(a_program_outlives_its_first_thread) {
    CHECK_EQ(status_of_command(ACT("leave_a_thread")), W_EXITCODE(SIGUSR1, 0));
}

SIM_TEST(waiting_has_a_deadline_and_remembers_the_last_status) {
    OK(xco_sim_program("p", ACT("stay"), NULL));
    CHECK_EQ(xco_sim_wait("p", NULL, in(SECOND)), -ETIMEDOUT);
    CHECK_EQ(xco_sim_wait("test", NULL, XCO_FOREVER), -EDEADLK);
    OK(xco_sim_signal("p", SIGHUP));
    CHECK_EQ(status_of("p"), SIGHUP);
    nap(SECOND);
    CHECK_EQ(status_of("p"), SIGHUP);
    CHECK_EQ(xco_sim_wait("p", NULL, 0), 0);
}

static const struct {
    const char *act;
    int signal;
} deaths[] = {
    {"segfault", SIGSEGV},   {"overflow", SIGSEGV},    {"overflow_thread", SIGSEGV},
    {"call_null", SIGSEGV},  {"lose_stack", SIGSEGV},  {"overflow_handled", SIGSEGV},
    {"abort", SIGABRT},      {"divide", SIGFPE},       {"trap", SIGILL},
    {"breakpoint", SIGTRAP}, {"broken_pipe", SIGPIPE}, {"past_the_file", SIGBUS},
    {"alarm", SIGALRM},      {"kill_self", SIGKILL},
};

PROGRAM(die_in_every_way) {
    for (size_t i = 0; i < COUNT_OF(deaths); i++) {
        int status = status_of_command(ACT(deaths[i].act));
        if (status != deaths[i].signal) {
            FAIL("%s gives the status %#x", deaths[i].act, status);
        }
    }
}

TEST(a_program_that_may_fail_dies_alone) {
    pass_seeds(die_in_every_way, (xco_sim_options_t){0}, 3);
}

TEST(a_fatal_signal_fails_the_run) {
    for (size_t i = 0; i < COUNT_OF(deaths); i++) {
        char reason[64];
        snprintf(reason, sizeof reason, "p was ended by signal %d\n", deaths[i].signal);
        CHECK_CONTAINS(report_of(ACT(deaths[i].act)), reason);
    }
}

TEST(an_exit_status_fails_the_run_with_a_backtrace) {
    const char *report = report_of(ACT("exit", "3"));
    CHECK_CONTAINS(report, "p called exit(3)");
    CHECK_CONTAINS(report, "in act_exit (");
}

TEST(a_backtrace_names_the_calls_from_the_innermost_on) {
    const char *const actors[] = {"./actor", "./actor+no-pie", "./actor+standalone+no-resolver"};
    for (size_t i = 0; i < COUNT_OF(actors); i++) {
        const char *report = report_of(LIST(actors[i], "segfault"));
        CHECK_CONTAINS(report, "Backtrace on p:\n    in write_to (");
        CHECK_CONTAINS(strstr(report, "in write_to ("), "in act_segfault (");
        CHECK_CONTAINS(strstr(report, "in act_segfault ("), "in main (");
    }
}

TEST(a_backtrace_passes_through_libraries_and_bad_calls) {
    CHECK_CONTAINS(report_of(ACT("abort")), "in abort (");
    CHECK_CONTAINS(report_of(ACT("abort")), "in act_abort");
    CHECK_CONTAINS(report_of(ACT("call_null")), "in act_call_null (");
}

TEST(a_backtrace_passes_through_a_signal_handler) {
    const char *report = report_of(ACT("abort_in_handler"));
    CHECK_CONTAINS(report, "in write_to (");
    CHECK_CONTAINS(report, "in main (");
}

TEST(the_backtrace_of_a_stack_overflow_is_cut_short) {
    const char *report = report_of(ACT("overflow"));
    CHECK_CONTAINS(report, "    ...\n");
    CHECK_CONTAINS(strstr(report, "in recurse"), "... and more calls from that place\n");
    CHECK(occurrences(report, "in recurse") < 3);
}

SIM_TEST(a_call_that_writes_to_constants_ends_only_its_program) {
    CHECK_EQ(status_of_command(ACT("read_into_constant")), SIGSEGV);
    CHECK_EQ(status_of_command(LIST("./actor+no-pie", "read_into_constant")), SIGSEGV);
}

TEST(output_is_in_the_report_line_by_line) {
    const char *report = report_of(ACT("print"));
    CHECK_CONTAINS(report, "> to the output\n");
    CHECK_CONTAINS(report, "> to the errors\n");
    CHECK_CONTAINS(report, "> in two parts\n");
    CHECK_CONTAINS(report, "> without an end\n");
}

PROGRAM(print_unseen) {
    CHECK_EQ(status_of_command(ACT("print")), W_EXITCODE(1, 0));
}

TEST(the_output_of_a_run_that_passes_is_not_shown) {
    capture_errors();
    int result = run_seed(print_unseen, (xco_sim_options_t){0}, NULL);
    CHECK_STR(captured_errors(), "");
    CHECK_EQ(result, 0);
}

PROGRAM(wait_for_ever) {
    OK(xco_sim_program("p", ACT("stay"), NULL));
    xco_sim_wait("p", NULL, XCO_FOREVER);
}

TEST(a_deadlock_lists_the_threads_of_a_program) {
    capture_errors();
    int result = run_seed(wait_for_ever, (xco_sim_options_t){0}, NULL);
    CHECK_CONTAINS(captured_errors(), "Threads on p:");
    CHECK_EQ(result, -EDEADLK);
}

PROGRAM(start_spinner) {
    OK(xco_sim_program("p", ACT("spin"), NULL));
    stay();
}

TEST(exploring_reports_where_a_program_is_stuck) {
    OK(setenv("XCO_SIM_PATIENCE", "2", 1));
    capture_errors();
    int result = xco_sim_explore(start_spinner, NULL, NULL, 1, NULL);
    CHECK_CONTAINS(captured_errors(), "in act_spin (");
    CHECK_EQ(result, -ETIMEDOUT);
}

PROGRAM(try_to_leave) {
    CHECK_EQ(status_of_command(ACT("leave")), 0);
    CHECK_EQ(status_of_command(ACT("leave")), 0);
}

TEST(fork_exec_and_unknown_calls_give_enosys_and_are_named_once) {
    capture_errors();
    int result = run_seed(try_to_leave, (xco_sim_options_t){0}, NULL);
    const char *errors = captured_errors();
    CHECK_EQ(result, 0);
    CHECK_EQ(occurrences(errors, " fork cannot be simulated"), 1);
    CHECK_EQ(occurrences(errors, " execve cannot be simulated"), 1);
    CHECK_EQ(occurrences(errors, "9999"), 1);
}

static int die_in_one_of_two_places(void *arg) {
    (void)arg;
    OK(xco_sim_program("p", ACT(xco_sim_random() % 2 ? "segfault" : "call_null"), NULL));
    return xco_sim_wait("p", NULL, XCO_FOREVER);
}

TEST(deaths_by_one_signal_in_different_places_are_different_kinds_of_failure) {
    const xco_sim_options_t options = {sizeof options, .flags = XCO_SIM_KEEP_GOING};
    capture_errors();
    const int result = xco_sim_explore(die_in_one_of_two_places, NULL, &options, 12, NULL);
    const char *report = captured_errors();
    CHECK_EQ(result, -EIO);
    CHECK_EQ(occurrences(report, "the lowest is seed"), 2);
    CHECK_CONTAINS(report, "p was ended by signal 11 in write_to");
}
