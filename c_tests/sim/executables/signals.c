/* Signals from the test. programs/process.c has those that a program sends itself. */
#include "support.h"

#include <sys/time.h>

SIM_TEST(a_signal_from_the_test_runs_the_handler_or_is_read_from_a_descriptor) {
    const char *const acts[] = {"handle", "read_signal"};
    for (size_t i = 0; i < COUNT_OF(acts); i++) {
        start_fallible(acts[i], ACT(acts[i]));
        nap(SECOND);
        OK(xco_sim_signal(acts[i], SIGTERM));
        CHECK_EQ(status_of(acts[i]), W_EXITCODE(SIGTERM, 0));
    }
}

SIM_TEST(a_signal_from_the_test_is_no_failure_and_reaches_one_host) {
    OK(xco_sim_program("a", ACT("stay"), NULL));
    OK(xco_sim_program("b", ACT("stay"), NULL));
    OK(xco_sim_signal("a", SIGTERM));
    CHECK_EQ(status_of("a"), SIGTERM);
    CHECK_EQ(xco_sim_signal("a", SIGTERM), -ESRCH);
    OK(xco_sim_signal("b", 0));
    OK(xco_sim_signal("b", SIGWINCH));
    CHECK_EQ(xco_sim_wait("b", NULL, in(SECOND)), -ETIMEDOUT);
    OK(xco_sim_signal("b", SIGKILL));
    CHECK_EQ(status_of("b"), SIGKILL);
}

static int abort_after_a_signal(void *arg) {
    (void)arg;
    const char *script = "trap 'trap - ABRT; kill -ABRT $$' ABRT; while :; do [ -e /never ]; done";
    OK(xco_sim_program("p", LIST("sh", "-c", script), NULL));
    nap(50 * MS);
    OK(xco_sim_signal("p", SIGABRT));
    return status_of("p");
}

TEST(a_handled_signal_from_the_test_excuses_no_later_crash) {
    const xco_sim_options_t options = {.flags = XCO_SIM_QUIET};
    CHECK_EQ(run_seed(abort_after_a_signal, options, NULL), -EIO);
}

SIM_TEST(signals_that_stop_or_do_not_exist_are_refused) {
    OK(xco_sim_program("p", ACT("stay"), NULL));
    CHECK_EQ(xco_sim_signal("p", SIGSTOP), -EINVAL);
    CHECK_EQ(xco_sim_signal("p", -1), -EINVAL);
    CHECK_EQ(xco_sim_signal("p", 65), -EINVAL);
}

static int interrupt_a_loop(void *arg) {
    (void)arg;
    start_fallible("p", ACT("count_until_signal"));
    nap(5 * MS);
    OK(xco_sim_signal("p", SIGTERM));
    return status_of("p");
}

TEST(the_seed_decides_where_a_signal_arrives) {
    int first = run_seed(interrupt_a_loop, (xco_sim_options_t){0}, NULL), others = 0;
    for (xco_sim_options_t options = {0}; options.seed < 10; options.seed++) {
        int status = run_seed(interrupt_a_loop, options, NULL);
        CHECK(status >= 0 && WIFEXITED(status));
        CHECK_EQ(run_seed(interrupt_a_loop, options, NULL), status);
        others += status != first;
    }
    CHECK(others > 0);
}

static _Thread_local volatile int ticks;

static void count_tick(int number) {
    ticks += number == SIGPROF;
}

PROGRAM(compute) {
    CHECK_EQ(status_of_command(ACT("compute")), 0);
}

/* The handler must find its own thread-local variable, and not the program's memory. */
TEST(a_real_signal_for_the_test_does_not_run_inside_a_program) {
    signal(SIGPROF, count_tick);
    OK(setitimer(ITIMER_PROF, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL));
    while (ticks < 3) {
        pass_seeds(compute, (xco_sim_options_t){0}, 1);
    }
}

static void ignore(int number) {
    (void)number;
}

PROGRAM(handle_signals) {
    CHECK_EQ(status_of_command(ACT("overflow_handled")), SIGSEGV);
}

TEST(the_tests_own_handlers_and_mask_are_as_before_after_a_run) {
    const int numbers[] = {SIGSYS, SIGFPE, SIGUSR1};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        signal(numbers[i], ignore);
    }
    pass_seeds(handle_signals, (xco_sim_options_t){0}, 1);
    sigset_t mask;
    OK(sigprocmask(SIG_SETMASK, NULL, &mask));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        CHECK(signal(numbers[i], SIG_DFL) == ignore);
        CHECK(!sigismember(&mask, numbers[i]));
    }
}
