#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include "test.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { DEFAULT_TIME_LIMIT = 60 };

/* Shared with the case's process, so that a stray exit(0) cannot pass for success. */
typedef struct {
    bool returned;
    char skip_reason[256];
} verdict_t;

/* How the process of a case ended. */
typedef struct {
    bool timed_out;
    const char *crash; /* what killed it, or NULL */
    int exit_code;
} ending_t;

static test_case_t *first_case;
static test_case_t **last_link = &first_case;
static verdict_t *verdict;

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

static unsigned time_limit(void) {
    const char *text = getenv("TEST_TIME_LIMIT");
    int seconds = text ? atoi(text) : 0;
    return seconds > 0 ? (unsigned)seconds : DEFAULT_TIME_LIMIT;
}

/* All that the process of a case does. */
static _Noreturn void run_and_exit(void (*body)(void)) {
    test_call(body);
    verdict->returned = true;
    /* Not _exit: leak checkers and coverage report from exit handlers. */
    exit(0);
}

/* Each defines test_run_child; start_harness, which sets `verdict`; and run_in_process. */
#ifdef _WIN32
#include "test_windows.h"
#else
#include "test_posix.h"
#endif

static bool in_ci(void) {
    const char *ci = getenv("CI");
    return ci && strcmp(ci, "true") == 0;
}

/* Prints the case's result line; false if it failed. */
static bool report(const char *name, ending_t ending) {
    if (ending.timed_out) {
        printf("not ok - %s: still running after %u s\n", name, time_limit());
    } else if (ending.crash) {
        printf("not ok - %s: %s\n", name, ending.crash);
    } else if (ending.exit_code != 0) {
        printf("not ok - %s: exit status %d\n", name, ending.exit_code);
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
    start_harness();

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
        } else if (!report(entry->name, run_in_process(entry->run))) {
            all_passed = false;
        }
    }
    if (!any_selected) {
        puts("not ok - no case was selected");
    }
    return any_selected && all_passed ? 0 : 1;
}
