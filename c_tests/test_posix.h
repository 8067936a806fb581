/* The part of test.c that starts processes, with fork. */

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

static volatile sig_atomic_t running_group;
static volatile sig_atomic_t stop_signal;

static void start_harness(void) {
    verdict = mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(verdict != MAP_FAILED);
}

static pid_t fork_flushed(void) {
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    return child;
}

static int wait_for(pid_t child) {
    int status;
    while (waitpid(child, &status, 0) < 0) {
        CHECK_EQ(errno, EINTR);
    }
    return status;
}

test_child_t test_run_child(void (*function)(void)) {
    FILE *errors = tmpfile();
    CHECK(errors);
    pid_t child = fork_flushed();
    if (child == 0) {
        const struct rlimit no_core_file = {0, 0};
        setrlimit(RLIMIT_CORE, &no_core_file);
        dup2(fileno(errors), STDERR_FILENO);
        function();
        fflush(NULL);
        _exit(0);
    }
    int status = wait_for(child);
    test_child_t result = {
        .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0,
        .exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
    };
    rewind(errors);
    size_t length = fread(result.errors, 1, sizeof result.errors - 1, errors);
    result.errors[length] = '\0';
    fclose(errors);
    return result;
}

static void stop_running_case(int number) {
    stop_signal = number;
    if (running_group) {
        kill(-running_group, SIGKILL);
    }
}

static void handle_stop_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler};
    sigemptyset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

/* The case gets a process group, so that the time limit also ends whatever it started. */
static ending_t run_in_process(void (*body)(void)) {
    pid_t child = fork_flushed();
    if (child == 0) {
        setpgid(0, 0);
        run_and_exit(body);
    }
    setpgid(child, child);
    running_group = child;
    stop_signal = 0;
    handle_stop_signals(stop_running_case);
    alarm(time_limit());
    int status = wait_for(child);
    alarm(0);
    handle_stop_signals(SIG_DFL);
    running_group = 0;
    if (stop_signal && stop_signal != SIGALRM) {
        raise(stop_signal);
    }
    return (ending_t){
        .timed_out = stop_signal == SIGALRM,
        .crash = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : NULL,
        .exit_code = WEXITSTATUS(status),
    };
}
