#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include "test.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_TIME_LIMIT = 60 };

/* Shared with the case's process, so that a stray exit(0) cannot pass for success. */
typedef struct {
    bool returned;
    char skip_reason[256];
} verdict_t;

static test_case_t *first_case;
static test_case_t **last_link = &first_case;
static verdict_t *verdict;
static volatile sig_atomic_t running_group;
static volatile sig_atomic_t stop_signal;

void test_register(test_case_t *entry) {
    *last_link = entry;
    last_link = &entry->next;
}

__attribute__((weak)) void test_call(void (*body)(void)) {
    body();
}

void test_fail(const char *file, int line, const char *format, ...) {
    fflush(stdout);
    fprintf(stderr, "%s:%d: check failed: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(1);
}

void test_check_eq(const char *file, int line, const char *what, intmax_t actual,
                   intmax_t expected) {
    if (actual != expected) {
        test_fail(file, line, "%s is %jd (%#jx), expected %jd (%#jx)", what, actual,
                  (uintmax_t)actual, expected, (uintmax_t)expected);
    }
}

void test_check_str(const char *file, int line, const char *what, const char *actual,
                    const char *expected) {
    if (strcmp(actual, expected) != 0) {
        test_fail(file, line, "%s is \"%s\", expected \"%s\"", what, actual, expected);
    }
}

void test_check_contains(const char *file, int line, const char *what, const char *text,
                         const char *part) {
    if (!strstr(text, part)) {
        test_fail(file, line, "%s is \"%s\", which lacks \"%s\"", what, text, part);
    }
}

void test_skip(const char *reason) {
    snprintf(verdict->skip_reason, sizeof verdict->skip_reason, "%s", reason);
    fflush(NULL);
    _exit(0);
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

static unsigned time_limit(void) {
    const char *text = getenv("TEST_TIME_LIMIT");
    int seconds = text ? atoi(text) : 0;
    return seconds > 0 ? (unsigned)seconds : DEFAULT_TIME_LIMIT;
}

/* The case gets a process group, so that the time limit also ends whatever it started. */
static int run_forked(const test_case_t *entry) {
    pid_t child = fork_flushed();
    if (child == 0) {
        setpgid(0, 0);
        test_call(entry->run);
        verdict->returned = true;
        /* Not _exit: leak checkers and coverage report from exit handlers. */
        exit(0);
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
    return status;
}

static bool in_ci(void) {
    const char *ci = getenv("CI");
    return ci && strcmp(ci, "true") == 0;
}

/* Prints the case's result line; false if it failed. */
static bool report(const char *name, int status) {
    if (stop_signal == SIGALRM) {
        printf("not ok - %s: still running after %u s\n", name, time_limit());
    } else if (WIFSIGNALED(status)) {
        printf("not ok - %s: %s\n", name, strsignal(WTERMSIG(status)));
    } else if (WEXITSTATUS(status) != 0) {
        printf("not ok - %s: exit status %d\n", name, WEXITSTATUS(status));
    } else if (verdict->skip_reason[0]) {
        printf("%s - %s: %s\n", in_ci() ? "not ok" : "skip", name, verdict->skip_reason);
        return !in_ci();
    } else if (!verdict->returned) {
        printf("not ok - %s: exited before its end\n", name);
    } else {
        printf("ok - %s\n", name);
        return true;
    }
    return false;
}

static bool has_option(char **arguments, const char *option) {
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, option) == 0) {
            return true;
        }
    }
    return false;
}

static bool is_selected(char **arguments, const char *name) {
    bool filtered = false;
    bool matched = false;
    for (; *arguments; arguments++) {
        const char *word = *arguments;
        if (word[0] != '-') {
            filtered = true;
            matched = matched || strstr(name, word);
        } else if (strstr(name, word + 1)) {
            return false;
        }
    }
    return matched || !filtered;
}

int main(int argc, char **argv) {
    (void)argc;
    char **arguments = argv + 1;
    verdict = mmap(NULL, sizeof *verdict, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(verdict != MAP_FAILED);

    bool any_selected = false;
    bool all_passed = true;
    for (const test_case_t *entry = first_case; entry; entry = entry->next) {
        if (!is_selected(arguments, entry->name)) {
            continue;
        }
        any_selected = true;
        *verdict = (verdict_t){0};
        if (has_option(arguments, "--list")) {
            puts(entry->name);
        } else if (has_option(arguments, "--no-fork")) {
            test_call(entry->run);
            printf("ok - %s\n", entry->name);
        } else if (!report(entry->name, run_forked(entry))) {
            all_passed = false;
        }
    }
    if (!any_selected) {
        puts("not ok - no case was selected");
    }
    return any_selected && all_passed ? 0 : 1;
}
