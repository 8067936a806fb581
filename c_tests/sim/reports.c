/* Exploring, the report of a failure, and what cannot be simulated. */
#include "support.h"

#include <assert.h>
#include <pty.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static xco_fiber_fn program;
static int expected;

static void run_the_program(void) {
    CHECK_EQ(run_seed(program, (xco_sim_options_t){.seed = 42}, NULL), expected);
}

static test_child_t in_child(void (*how)(void), xco_fiber_fn what, int result) {
    program = what;
    expected = result;
    return test_run_child(how);
}

static int fail_after_faults(void *arg) {
    (void)arg;
    boot("server", echo_server);
    round_trip(OK(dial("server", 7)));
    nap(2 * SECOND - uptime());
    OK(xco_sim_partition("server", NULL));
    OK(xco_sim_crash("server"));
    xco_sim_log("giving up");
    return -EPROTO;
}

TEST(failure_tells_its_seed_command_faults_and_last_events) {
    test_child_t child = in_child(run_the_program, fail_after_faults, -EPROTO);
    CHECK_EQ(child.exit_code, 0);
    CHECK_CONTAINS(child.errors, "seed 42 failed after 2 s: test returned -EPROTO");
    CHECK_CONTAINS(child.errors, program_invocation_name);
    CHECK_CONTAINS(child.errors, "2.000000  link server -> all cut\n");
    CHECK_CONTAINS(child.errors, "2.000000  server: lost power\n");
    CHECK_CONTAINS(child.errors, "connect(512, server:7) = 0\n");
    CHECK_CONTAINS(child.errors, "2.000000  giving up\n");
    CHECK_CONTAINS(strstr(child.errors, "Last events on server"), "accept(512) = 513, from test:");
}

PROGRAM(read_from_a_silent_server) {
    char byte;
    boot("server", echo_server);
    seen.count = read(OK(dial("server", 7)), &byte, 1);
}

TEST(deadlock_comes_with_a_dump_of_each_host) {
    test_child_t child = in_child(run_the_program, read_from_a_silent_server, -EDEADLK);
    CHECK_CONTAINS(child.errors, "\"test\": in read on fd 512");
    CHECK_CONTAINS(child.errors, "read_from_a_silent_server");
    CHECK_CONTAINS(strstr(child.errors, "Fibers on server"), "accepting on fd 512");
}

PROGRAM(fail_an_assert) {
    xco_sim_log("about to fail");
    assert(arg);
}

TEST(failed_assert_tells_its_seed) {
    test_child_t child = in_child(run_the_program, fail_an_assert, 0);
    CHECK_EQ(child.signal, SIGABRT);
    CHECK_CONTAINS(child.errors, "seed 42 failed after 0 ns: test aborted");
    CHECK_CONTAINS(child.errors, "about to fail");
}

/* Each of these fails for about one seed in 50. */

static int sometimes_fail(void *arg) {
    (void)arg;
    seen.count++;
    return xco_sim_random() % 50 == 0 ? -ENOSPC : 0;
}

PROGRAM(sometimes_crash) {
    if (sometimes_fail(arg)) {
        raise(SIGSEGV);
    }
}

PROGRAM(sometimes_hang) {
    for (volatile int failure = sometimes_fail(arg); failure;) {
    }
}

static uint64_t lowest_failing_seed(uint64_t seed) {
    xco_sim_options_t options = {.flags = XCO_SIM_QUIET};
    while (options.seed = seed, run_seed(sometimes_fail, options, NULL) == 0) {
        seed++;
    }
    return seed;
}

static void explore_the_program(void) {
    const xco_sim_options_t options = {.size = sizeof options, .seed = 1000};
    uint64_t failed = 0, lowest = lowest_failing_seed(1000);
    CHECK_EQ(xco_sim_explore(program, NULL, &options, lowest - 1000, &failed), 0);
    CHECK_EQ(failed, 0);
    CHECK_EQ(xco_sim_explore(program, NULL, &options, 10000, &failed), expected);
    CHECK_EQ(failed, lowest);
}

static void check_explored(xco_fiber_fn what, int result, const char *reason) {
    char command[64];
    snprintf(command, sizeof command, "XCO_SIM_SEED=%d ", (int)lowest_failing_seed(1000));
    test_child_t child = in_child(explore_the_program, what, result);
    CHECK_CONTAINS(child.errors, reason);
    CHECK_CONTAINS(child.errors, command);
    CHECK_EQ(child.exit_code, 0);
}

TEST(explore_finds_the_lowest_seed_that_fails) {
    check_explored(sometimes_fail, -ENOSPC, "test returned -ENOSPC");
}

TEST(explore_counts_a_crash_as_a_failure) {
    check_explored(sometimes_crash, -ECHILD, "test crashed (SIGSEGV)");
}

TEST(explore_counts_a_hang_as_a_failure) {
    OK(setenv("XCO_SIM_PATIENCE", "2", 1));
    check_explored(sometimes_hang, -ETIMEDOUT, "test is stuck");
}

PROGRAM(use_the_real_process_id) {
    xco_sim_log("the same so far");
    nap((uint64_t)UNLISTED(getpid)() * US);
}

static void explore_a_few(void) {
    uint64_t failed = 9;
    CHECK_EQ(xco_sim_explore(program, NULL, NULL, 20, &failed), expected);
    CHECK_EQ(failed, 0);
}

TEST(explore_shows_where_two_runs_of_a_seed_part) {
    test_child_t child = in_child(explore_a_few, use_the_real_process_id, -EPROTO);
    CHECK_EQ(child.exit_code, 0);
    CHECK_CONTAINS(child.errors, "The first difference is at event 3:");
    CHECK_CONTAINS(child.errors, "test: the same so far\n- ");
}

TEST(seed_in_the_environment_runs_alone_and_in_the_calling_process) {
    const xco_sim_options_t options = {.size = sizeof options, .flags = XCO_SIM_QUIET};
    uint64_t failed = 0, seed = lowest_failing_seed(5000);
    char text[32];
    snprintf(text, sizeof text, "%d", (int)seed);
    OK(setenv("XCO_SIM_SEED", text, 1));
    seen.count = 0;
    CHECK_EQ(xco_sim_explore(sometimes_fail, NULL, &options, 100, &failed), -ENOSPC);
    CHECK(failed == seed && seen.count == 1);
}

PROGRAM(start_processes) {
    const char *arguments[] = {"true", NULL};
    for (int i = 0; i < 2; i++) {
        CHECK_ERRNO(fork(), ENOSYS);
        CHECK_ERRNO(system("true"), ENOSYS);
        CHECK_ERRNO(forkpty(&(int){0}, NULL, NULL, NULL), ENOSYS);
        CHECK_EQ(posix_spawnp(&(pid_t){0}, "true", NULL, NULL, (void *)arguments, NULL), ENOSYS);
        CHECK_EQ(xco_io_process_start(&(xco_io_process_t *){0}, arguments, NULL), -ENOSYS);
    }
}

TEST(child_process_is_enosys_and_names_itself_once) {
    test_child_t child = in_child(run_the_program, start_processes, 0);
    CHECK_EQ(child.exit_code, 0);
    const char *first = strstr(child.errors, "fork cannot be simulated");
    CHECK(first != NULL && strstr(first + 1, "fork cannot") == NULL);
}

static int real_pipe[2];

PROGRAM(mix_descriptors_up) {
    int fd = seen.fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    CHECK_ERRNO(UNLISTED(fcntl)(fd, F_GETFD), EBADF);
    CHECK_ERRNO(write(real_pipe[1], "x", 1), EBADF);
    CHECK_ERRNO(close(real_pipe[1]), EBADF);
    OK(write(OK(dup(STDERR_FILENO)), "standard error is real", 22));
}

TEST(simulated_and_real_descriptors_are_never_taken_for_each_other) {
    OK(pipe(real_pipe));
    test_child_t child = in_child(run_the_program, mix_descriptors_up, 0);
    CHECK_STR(child.errors, "standard error is real");
    OK(dup2(real_pipe[0], 512));
    CHECK_CONTAINS(in_child(run_the_program, idle, -EMFILE).errors, "descriptor 512 is open");
}

static void explore_five_seeds(void) {
    CHECK_EQ(xco_sim_explore(program, NULL, NULL, 5, NULL), expected);
}

TEST(refused_call_names_itself_once_for_all_seeds) {
    test_child_t child = in_child(explore_five_seeds, start_processes, 0);
    CHECK_EQ(child.exit_code, 0);
    const char *first = strstr(child.errors, "fork cannot be simulated");
    CHECK(first != NULL && strstr(first + 1, "fork cannot") == NULL);
    CHECK_CONTAINS(child.errors, "system cannot be simulated");
}
