/* Child processes. */
#include "support.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#define ARGUMENTS(...) ((const char *[]){__VA_ARGS__, NULL})
#define SHELL(script) ARGUMENTS("sh", "-c", script)
#define OPTIONS(...) \
    (&(xco_io_process_options_t){.size = sizeof(xco_io_process_options_t), __VA_ARGS__})

static xco_io_process_t *start(const char **arguments, const xco_io_process_options_t *options) {
    xco_io_process_t *child;
    OK(xco_io_process_start(&child, arguments, options));
    return child;
}

/* Waits, frees, and returns the exit code or the negated signal. */
static int ending(xco_io_process_t *child) {
    int status;
    OK(xco_io_process_wait(child, &status, patiently()));
    xco_io_process_free(child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

static void hear_all(int fd, const char *text) {
    hear(fd, text);
    hear_end(fd);
    OK(xco_io_close(fd));
}

static void check_no_child_is_left(void) {
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

CALLER(wait_for_child) {
    int status;
    int error = xco_io_process_wait((xco_io_process_t *)arg, &status, XCO_FOREVER);
    return error < 0 ? error : status;
}

FIBER_TEST(process_gets_its_arguments_with_no_shell_between) {
    int output;
    const char **arguments = ARGUMENTS("printf", "[%s]", "a b", "", "$HOME;*");
    xco_io_process_t *child = start(arguments, OPTIONS(.output = &output));
    hear_all(output, "[a b][][$HOME;*]");
    CHECK_EQ(ending(child), 0);
}

FIBER_TEST(process_inherits_the_environment_unless_it_is_given_one) {
    OK(setenv("XCO_MARK", "inherited", 1));
    CHECK_EQ(ending(start(SHELL("[ $XCO_MARK = inherited ] && exit 7"), NULL)), 7);
    int output;
    const char **environment = ARGUMENTS("A=1", "PATH=/nowhere");
    xco_io_process_t *child =
        start(ARGUMENTS("env"), OPTIONS(.environment = environment, .output = &output));
    hear_all(output, "A=1\nPATH=/nowhere\n");
    CHECK_EQ(ending(child), 0);
}

FIBER_TEST(process_runs_in_its_directory_and_is_looked_for_there) {
    int output;
    xco_io_process_t *child = start(ARGUMENTS("bin/sh", "-c", "pwd -P"),
                                    OPTIONS(.directory = "/", .output = &output));
    hear_all(output, "/\n");
    CHECK_EQ(ending(child), 0);
}

FIBER_TEST(process_pipes_carry_more_than_they_hold) {
    static unsigned char bytes[MIB];
    int input, output;
    xco_io_process_t *child = start(ARGUMENTS("cat"), OPTIONS(.input = &input, .output = &output));
    CHECK(is_nonblocking(input) && closes_on_exec(input));
    CHECK(is_nonblocking(output) && closes_on_exec(output));
    xco_fiber_t *reader = blocked(read_pattern, output);
    make_pattern(bytes, sizeof bytes, 0);
    OK(xco_io_write_all(input, bytes, sizeof bytes, NULL, patiently()));
    OK(xco_io_close(input));
    CHECK_EQ(outcome(reader), sizeof bytes);
    CHECK_EQ(ending(child), 0);
}

FIBER_TEST(process_errors_get_their_own_pipe_or_share_that_of_the_output) {
    int output, errors;
    const char **arguments = SHELL("echo a; echo b >&2; echo c");
    CHECK_EQ(ending(start(arguments, OPTIONS(.output = &output, .errors = &errors))), 0);
    hear_all(output, "a\nc\n");
    hear_all(errors, "b\n");
    CHECK_EQ(ending(start(arguments, OPTIONS(.output = &output, .errors = &output))), 0);
    hear_all(output, "a\nb\nc\n");
}

FIBER_TEST(process_takes_the_pipe_of_another_as_a_blocking_input) {
    int input, middle, output;
    xco_io_process_t *first = start(ARGUMENTS("cat"), OPTIONS(.input = &input, .output = &middle));
    xco_io_process_t *second = start(ARGUMENTS("tr", "a-z", "A-Z"),
                                     OPTIONS(.stdio = (int[]){middle, -1, 2}, .output = &output));
    CHECK(!is_nonblocking(middle) && closes_on_exec(middle));
    /* The program's copy still works, and blocks only the fiber. */
    CHECK_EQ(xco_io_read(middle, &(char){0}, 1, after(MS)), -ETIMEDOUT);
    OK(xco_io_close(middle));
    say(input, "quiet");
    OK(xco_io_close(input));
    hear_all(output, "QUIET");
    CHECK_EQ(ending(first), 0);
    CHECK_EQ(ending(second), 0);
}

FIBER_TEST(process_leaves_the_flags_of_a_foreign_descriptor_alone) {
    int ends[2];
    OK(pipe(ends));
    OK(fcntl(ends[1], F_SETFL, O_NONBLOCK));
    CHECK_EQ(ending(start(SHELL("echo shared"), OPTIONS(.stdio = (int[]){-1, ends[1], -1}))), 0);
    CHECK(is_nonblocking(ends[1]));
    hear(ends[0], "shared\n");
}

FIBER_TEST(process_cannot_take_a_descriptor_that_a_fiber_is_reading) {
    pipe_t pipe = io_pipe();
    xco_fiber_t *reader = blocked(read_byte, pipe.in);
    xco_io_process_t *child;
    const int stdio[] = {pipe.in, 1, 2};
    CHECK_EQ(xco_io_process_start(&child, ARGUMENTS("cat"), OPTIONS(.stdio = stdio)), -EBUSY);
    say(pipe.out, "x");
    CHECK_EQ(outcome(reader), 'x');
}

FIBER_TEST(process_gets_dev_null_for_minus_one) {
    const char **arguments = SHELL("cat && echo lost && echo lost >&2 && [ -c /dev/fd/0 ]");
    CHECK_EQ(ending(start(arguments, OPTIONS(.stdio = (int[]){-1, -1, -1}))), 0);
}

FIBER_TEST(process_may_get_the_standard_descriptors_in_another_order) {
    int first[2], second[2];
    OK(pipe(first));
    OK(pipe(second));
    OK(dup2(first[1], 0));
    OK(dup2(second[1], 1));
    CHECK_EQ(ending(start(SHELL("echo a >&0; echo b"), OPTIONS(.stdio = (int[]){1, 0, 2}))), 0);
    hear(first[0], "b\n");
    hear(second[0], "a\n");
}

FIBER_TEST(process_pipes_work_when_they_get_the_numbers_of_standard_descriptors) {
    int output, errors;
    OK(close(0));
    OK(close(1));
    xco_io_process_t *child = start(SHELL("cat && echo a && echo b >&2"),
                                    OPTIONS(.output = &output, .errors = &errors));
    hear_all(output, "a\n");
    hear_all(errors, "b\n");
    CHECK_EQ(ending(child), 0);
}

FIBER_TEST(process_inherits_no_descriptor_of_the_library) {
    OK(close(0));
    CHECK_EQ(xco_io_open(".", O_RDONLY, 0, patiently()), 0);
    pipe_t pipe = io_pipe();
    int input;
    CHECK_EQ(ending(start(SHELL("[ -c /dev/fd/0 ]"), NULL)), 0);
    xco_io_process_t *child = start(ARGUMENTS("cat"), OPTIONS(.input = &input));
    OK(xco_io_close(pipe.out));
    hear_end(pipe.in);
    xco_io_process_free(child);
}

FIBER_TEST(process_starts_with_no_signal_blocked_or_ignored) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR1);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &blocked, NULL), 0);
    signal(SIGPIPE, SIG_IGN);
    const int signals[] = {SIGUSR1, SIGPIPE};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        xco_io_process_t *child = start(ARGUMENTS("sleep", "30"), NULL);
        OK(xco_io_process_signal(child, signals[i]));
        CHECK_EQ(ending(child), -signals[i]);
    }
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    CHECK(sigismember(&blocked, SIGUSR1) && signal(SIGPIPE, SIG_DFL) == SIG_IGN);
}

FIBER_TEST(process_wait_that_times_out_or_is_cancelled_leaves_the_child_running) {
    int input;
    xco_io_process_t *child = start(SHELL("read code; exit $code"), OPTIONS(.input = &input));
    CHECK_EQ(xco_io_process_wait(child, NULL, 0), -ETIMEDOUT);
    uint64_t deadline = after(5 * MS);
    CHECK_EQ(xco_io_process_wait(child, NULL, deadline), -ETIMEDOUT);
    CHECK(now() >= deadline);
    xco_fiber_t *waiter = blocked(wait_for_child, (uintptr_t)child);
    CHECK(!xco_fiber_wake(waiter));
    check_idle();
    xco_fiber_cancel(waiter);
    CHECK_EQ(outcome(waiter), -ECANCELED);
    say(input, "3\n");
    CHECK_EQ(ending(child), 3);
}

FIBER_TEST(process_status_goes_to_every_waiter_any_number_of_times) {
    xco_io_process_t *child = start(ARGUMENTS("sleep", "30"), NULL);
    xco_fiber_t *first = blocked(wait_for_child, (uintptr_t)child);
    xco_fiber_t *second = blocked(wait_for_child, (uintptr_t)child);
    CHECK_EQ(xco_io_process_signal(child, 1000), -EINVAL);
    OK(kill(xco_io_process_id(child), SIGTERM));
    CHECK_EQ(outcome(first), SIGTERM);
    CHECK_EQ(outcome(second), SIGTERM);
    check_no_child_is_left();
    CHECK_EQ(xco_io_process_signal(child, SIGTERM), -ESRCH);
    CHECK_EQ(ending(child), -SIGTERM);
}

FIBER_TEST(process_is_waited_for_with_no_descriptor_to_spare) {
    xco_io_process_t *child = start(ARGUMENTS("sleep", "30"), NULL);
    struct rlimit usual, none;
    OK(getrlimit(RLIMIT_NOFILE, &usual));
    none = (struct rlimit){(rlim_t)lowest_free_descriptor(), usual.rlim_max};
    OK(setrlimit(RLIMIT_NOFILE, &none));
    xco_fiber_t *waiter = blocked(wait_for_child, (uintptr_t)child);
    CHECK_EQ(xco_io_process_wait(child, NULL, after(MS)), -ETIMEDOUT);
    OK(xco_io_process_signal(child, SIGINT));
    CHECK_EQ(outcome(waiter), SIGINT);
    OK(setrlimit(RLIMIT_NOFILE, &usual));
    xco_io_process_free(child);
}

FIBER_TEST(process_free_kills_and_reaps_even_in_a_cancelled_fiber) {
    int before = open_descriptors();
    xco_io_process_t *child = start(ARGUMENTS("sleep", "300"), NULL);
    xco_fiber_cancel(xco_fiber_self());
    xco_io_process_free(child);
    check_no_child_is_left();
    CHECK_EQ(open_descriptors(), before);
}

FIBER_TEST(process_wait_ends_at_a_pushed_deadline_but_free_does_not) {
    xco_io_process_t *child = start(ARGUMENTS("sleep", "300"), NULL);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, after(5 * MS));
    errno = EDOM;
    CHECK_EQ(xco_io_process_wait(child, NULL, XCO_FOREVER), -ETIMEDOUT);
    xco_io_process_free(child);
    CHECK_EQ(errno, EDOM);
    xco_fiber_pop_deadline(&frame);
    check_no_child_is_left();
}

TEST(process_is_started_and_freed_outside_a_fiber_but_not_waited_for) {
    xco_io_process_t *child = start(ARGUMENTS("sleep", "300"), NULL);
    CHECK_EQ(xco_io_process_wait(child, NULL, XCO_FOREVER), -EPERM);
    xco_io_process_free(child);
    xco_io_process_free(NULL);
    check_no_child_is_left();
}

FIBER_TEST(process_group_takes_the_signal_to_the_childs_own_children) {
    for (int by_free = 0; by_free < 2; by_free++) {
        int output;
        xco_io_process_t *child = start(SHELL("sleep 100 & echo started; wait"),
                                        OPTIONS(.output = &output, .flags = XCO_IO_NEW_GROUP));
        hear(output, "started\n");
        CHECK_EQ(getpgid(xco_io_process_id(child)), xco_io_process_id(child));
        if (by_free) {
            xco_io_process_free(child);
        } else {
            OK(xco_io_process_signal(child, SIGTERM));
            CHECK_EQ(ending(child), -SIGTERM);
        }
        hear_end(output); /* `sleep` held the pipe too */
    }
}

FIBER_TEST(process_group_is_reached_after_its_leader_has_been_waited_for) {
    for (int by_free = 0; by_free < 2; by_free++) {
        int output, status;
        xco_io_process_t *child = start(SHELL("sleep 100 & exit 3"),
                                        OPTIONS(.output = &output, .flags = XCO_IO_NEW_GROUP));
        for (int i = 0; i < 2; i++) {
            OK(xco_io_process_wait(child, &status, patiently()));
            CHECK(WIFEXITED(status) && WEXITSTATUS(status) == 3);
        }
        if (!by_free) {
            OK(xco_io_process_signal(child, SIGTERM));
            hear_end(output);
        }
        xco_io_process_free(child);
        hear_end(output);
        check_no_child_is_left();
    }
}

FIBER_TEST(process_group_is_left_alone_once_the_program_has_reaped_its_leader) {
    xco_io_process_t *child = start(SHELL("exit 0"), OPTIONS(.flags = XCO_IO_NEW_GROUP));
    OK(xco_io_process_wait(child, NULL, patiently()));
    CHECK_EQ(waitpid(xco_io_process_id(child), NULL, 0), xco_io_process_id(child));
    CHECK_EQ(xco_io_process_signal(child, 0), -ESRCH);
    xco_io_process_free(child);
}

static volatile sig_atomic_t child_signals;

static void count_child_signal(int signal) {
    (void)signal;
    child_signals++;
}

FIBER_TEST(process_leaves_the_programs_own_children_and_handler_alone) {
    OK(sigaction(SIGCHLD, &(struct sigaction){.sa_handler = count_child_signal}, NULL));
    pid_t own = OK(fork());
    if (own == 0) {
        _exit(5);
    }
    while (child_signals == 0) {
        OK(xco_fiber_sleep(MS));
    }
    CHECK_EQ(ending(start(SHELL("exit 6"), NULL)), 6);
    while (child_signals == 1) {
        OK(xco_fiber_sleep(MS));
    }
    int status;
    CHECK_EQ(waitpid(own, &status, 0), own);
    CHECK_EQ(WEXITSTATUS(status), 5);
}

FIBER_TEST(process_that_was_reaped_elsewhere_is_reported_and_never_signalled) {
    signal(SIGCHLD, SIG_IGN);
    xco_io_process_t *child = start(ARGUMENTS("true"), NULL);
    CHECK_EQ(xco_io_process_wait(child, NULL, patiently()), -ECHILD);
    CHECK_EQ(xco_io_process_signal(child, SIGTERM), -ESRCH);
    xco_io_process_free(child);
}

static xco_io_process_t *parents_child;

static void free_parents_child(void) {
    xco_io_process_free(parents_child);
}

TEST(process_is_not_killed_by_a_forked_copy_of_its_parent) {
    parents_child = start(ARGUMENTS("sleep", "30"), NULL);
    CHECK_EQ(test_run_child(free_parents_child).exit_code, 0);
    OK(xco_io_process_signal(parents_child, SIGTERM));
    int status;
    OK(waitpid(xco_io_process_id(parents_child), &status, 0));
    CHECK_EQ(status, SIGTERM);
    xco_io_process_free(parents_child);
}

static int refusal(const char **arguments, xco_io_process_options_t *options) {
    int before = open_descriptors(), output = 99;
    xco_io_process_t *child = (xco_io_process_t *)&output;
    options->output = &output;
    int error = xco_io_process_start(&child, arguments, options);
    CHECK(child == NULL && output == 99);
    CHECK_EQ(open_descriptors(), before);
    check_no_child_is_left();
    return error;
}

TEST(process_that_cannot_be_executed_says_why_and_leaves_nothing) {
    CHECK_EQ(refusal(ARGUMENTS("no such program"), OPTIONS(.flags = 0)), -ENOENT);
    CHECK_EQ(refusal(ARGUMENTS("true"), OPTIONS(.directory = "/dev/null")), -ENOTDIR);
    int script = OK(open(scratch_path(), O_WRONLY | O_CREAT, 0600));
    CHECK_EQ(write(script, "exit 0\n", 7), 7);
    OK(close(script));
    CHECK_EQ(refusal(ARGUMENTS(scratch_path()), OPTIONS(.flags = 0)), -EACCES);
    OK(chmod(scratch_path(), 0700));
    CHECK_EQ(refusal(ARGUMENTS(scratch_path()), OPTIONS(.flags = 0)), -ENOEXEC);
}

TEST(process_refuses_bad_arguments_and_options) {
    const char **arguments = ARGUMENTS("true");
    CHECK_EQ(refusal(NULL, OPTIONS(.flags = 0)), -EINVAL);
    CHECK_EQ(refusal(arguments + 1, OPTIONS(.flags = 0)), -EINVAL);
    CHECK_EQ(refusal(arguments, OPTIONS(.flags = 1 << 20)), -EINVAL);
    CHECK_EQ(refusal(arguments, &(xco_io_process_options_t){.size = 8}), -EINVAL);
    CHECK_EQ(refusal(arguments, OPTIONS(.stdio = (int[]){-EMFILE, 1, 2})), -EBADF);
    /* A pipe must not get the number of the closed descriptor, and pass for it. */
    CHECK_EQ(refusal(arguments, OPTIONS(.stdio = (int[]){0, 1, lowest_free_descriptor()})), -EBADF);
    CHECK_EQ(xco_io_process_start(NULL, arguments, NULL), -EINVAL);
    int both;
    xco_io_process_t *child;
    CHECK_EQ(xco_io_process_start(&child, arguments, OPTIONS(.input = &both, .errors = &both)),
             -EINVAL);
}
