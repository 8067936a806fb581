/* xco_sim_program: what it takes, and what it refuses. */
#include "support.h"

SIM_TEST(the_arguments_and_the_options_are_copied) {
    char word[] = "two words", variable[] = "COLOUR=green", directory[] = "/var/lib/new";
    const char *expected = "two words,COLOUR=green,/var/lib/new";
    const char *arguments[] = {"./actor", "expect", expected, word, NULL};
    const char *environment[] = {variable, NULL};
    xco_sim_program_options_t options = {sizeof options, environment, directory, 0};
    OK(xco_sim_program("p", arguments, &options));
    word[0] = variable[0] = directory[1] = '?';
    arguments[1] = environment[0] = NULL;
    CHECK_EQ(status_of("p"), 0);
    OK(xco_sim_restart("p"));
    CHECK_EQ(status_of("p"), 0);
}

PROGRAM(expect_defaults) {
    const char *expected =
        "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin,HOME=/,/";
    OK(xco_sim_program("p", ACT("expect", expected), NULL));
    CHECK_EQ(status_of("p"), 0);
}

TEST(by_default_a_program_has_none_of_the_tests_environment) {
    OK(setenv("COLOUR", "red", 1));
    OK(unsetenv("LD_LIBRARY_PATH"));
    pass_seeds(expect_defaults, (xco_sim_options_t){0}, 1);
}

SIM_TEST(a_name_without_a_slash_is_looked_for_on_the_path) {
    CHECK_EQ(status_of_command(LIST("true")), 0);
    CHECK_EQ(status_of_command(LIST("false")), W_EXITCODE(1, 0));
}

SIM_TEST(the_stack_is_executable_only_if_the_program_asks_for_that) {
    CHECK_EQ(status_of_command(ACT("run_the_stack")), SIGSEGV);
    CHECK_EQ(status_of_command(LIST("./actor+code-on-stack", "run_the_stack")), 0);
}

PROGRAM(run_true) {
    CHECK_EQ(status_of_command(LIST("true")), 0);
}

TEST(the_search_passes_over_a_file_that_is_not_executable) {
    write_file("true", "", 0644);
    OK(setenv("PATH", ".:/usr/bin:/bin", 1));
    pass_seeds(run_true, (xco_sim_options_t){0}, 1);
}

SIM_TEST(bad_arguments_add_no_host) {
    xco_sim_program_options_t unknown_flag = {.size = sizeof unknown_flag, .flags = 2};
    xco_sim_program_options_t no_size = {0};
    CHECK_EQ(xco_sim_program("p", NULL, NULL), -EINVAL);
    CHECK_EQ(xco_sim_program("p", (const char *[]){NULL}, NULL), -EINVAL);
    CHECK_EQ(xco_sim_program("p", ACT("stay"), &unknown_flag), -EINVAL);
    CHECK_EQ(xco_sim_program("p", ACT("stay"), &no_size), -EINVAL);
    CHECK_EQ(xco_sim_program("no name", ACT("stay"), NULL), -EINVAL);
    CHECK_EQ(xco_sim_program("test", ACT("stay"), NULL), -EEXIST);
    CHECK_EQ(xco_sim_wait("p", NULL, XCO_FOREVER), -ENOENT);
    CHECK_EQ(xco_sim_signal("p", SIGTERM), -ENOENT);
}

TEST(outside_a_simulation_the_calls_are_refused) {
    CHECK_EQ(xco_sim_program("p", ACT("stay"), NULL), -EPERM);
    CHECK_EQ(xco_sim_signal("p", SIGTERM), -EPERM);
    CHECK_EQ(xco_sim_wait("p", NULL, XCO_FOREVER), -EPERM);
}

static int try_to_start(void *command) {
    int result = xco_sim_program("p", command, NULL);
    CHECK_EQ(xco_sim_kill("p"), result < 0 ? -ENOENT : 0);
    return -result;
}

static void check_refusal(const char *const *command, int error, const char *reason) {
    capture_errors();
    int result = xco_sim_run(try_to_start, (void *)command, NULL, NULL);
    CHECK_CONTAINS(captured_errors(), reason);
    CHECK_EQ(result, error);
}

TEST(a_missing_file_is_refused) {
    check_refusal(LIST("./missing"), ENOENT, "cannot run ./missing: it does not exist");
    check_refusal(LIST("xco-missing"), ENOENT, "cannot run xco-missing: it does not exist");
    check_refusal(LIST("./actor+no-loader"), ENOENT, "interpreter /missing/ld.so does not exist");
}

TEST(a_file_that_is_no_executable_is_refused) {
    write_file("plain", "#!/bin/sh\n", 0644);
    check_refusal(LIST("./plain"), EACCES, "is no executable file");
    check_refusal(LIST("/usr"), EACCES, "is no executable file");
    write_file("text", "echo\n", 0755);
    check_refusal(LIST("./text"), ENOEXEC, "is neither");
    check_refusal(LIST("./truncated"), ENOEXEC, "is neither");
}

TEST(arguments_that_do_not_fit_on_the_stack_are_refused) {
    static char word[4 * MIB];
    memset(word, 'x', sizeof word - 1);
    check_refusal(ACT(word), E2BIG, "too long");
}

PROGRAM(run_scripts) {
    CHECK_EQ(status_of_command(LIST("./script", "3", "4")), W_EXITCODE(7, 0));
    CHECK_EQ(status_of_command(LIST("./with-option")), W_EXITCODE(1, 0));
    CHECK_EQ(status_of_command(LIST("./through-env", "5")), W_EXITCODE(5, 0));
    CHECK_EQ(status_of_command(LIST("./nested", "4")), W_EXITCODE(3, 0));
}

TEST(a_script_runs_with_its_interpreter) {
    write_file("script", "#!/bin/sh\nexit $(($1 + $2))\n", 0755);
    write_file("with-option", "#! /bin/sh\t-e \nfalse\nexit 0\n", 0755);
    write_file("through-env", "#!/usr/bin/env sh\nexit $1\n", 0755);
    write_file("counting", "#!/bin/sh\nexit $#\n", 0755);
    write_file("nested", "#!./counting one word", 0755);
    pass_seeds(run_scripts, (xco_sim_options_t){0}, 2);
}

TEST(a_script_without_a_usable_interpreter_is_refused) {
    write_file("orphan", "#!/missing/sh\n", 0755);
    check_refusal(LIST("./orphan"), ENOENT, "its interpreter /missing/sh does not exist");
    write_file("nameless", "#! \n", 0755);
    check_refusal(LIST("./nameless"), ENOEXEC, "is neither");
    write_file("endless", "#!./endless\n", 0755);
    check_refusal(LIST("./endless"), ELOOP, "too many scripts");
}

PROGRAM(start_two_fixed_copies) {
    const char *const *command = LIST("./actor+no-pie", "count");
    OK(xco_sim_program("first", command, NULL));
    CHECK_EQ(xco_sim_program("second", command, NULL), -EBUSY);
    CHECK_STR(ask_counter("first"), "1 1 1 1");
    OK(xco_sim_kill("first"));
    OK(xco_sim_program("second", command, NULL));
    CHECK_EQ(xco_sim_restart("first"), -EBUSY);
    OK(xco_sim_signal("second", SIGTERM));
    CHECK_EQ(status_of("second"), SIGTERM);
    OK(xco_sim_restart("first"));
    CHECK_STR(ask_counter("first"), "1 1 1 2");
}

TEST(only_one_copy_runs_of_a_program_that_is_not_position_independent) {
    capture_errors();
    int result = run_seed(start_two_fixed_copies, (xco_sim_options_t){0}, NULL);
    CHECK_CONTAINS(captured_errors(), "it is not position-independent");
    CHECK_EQ(result, 0);
}

/* The two real threads take turns by spinning, which no simulation sees. */
static _Atomic int turn;

PROGRAM(hold_the_processor) {
    OK(xco_sim_program("p", ACT("count"), NULL));
    for (turn = 1; turn != 2;) {
    }
    CHECK_STR(ask_counter("p"), "1 1 1 1");
}

static void *simulate_holder(void *arg) {
    pass_seeds(hold_the_processor, (xco_sim_options_t){0}, 1);
    return arg;
}

TEST(one_thread_at_a_time_simulates_programs) {
    pthread_t holder = start_thread(simulate_holder, NULL);
    while (turn != 1) {
        usleep(1000);
    }
    check_refusal(ACT("stay"), EBUSY, "another thread's simulation has programs");
    turn = 2;
    join_thread(holder);
    CHECK_EQ(xco_sim_run(try_to_start, (void *)ACT("stay"), NULL, NULL), 0);
}
