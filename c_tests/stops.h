/* TEST_STOPS(name, call, word) { ... }: the body must end in one line about that call and cause. */
#ifndef STOPS_H
#define STOPS_H

#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "test.h"

static void check_stops(void (*misuse)(void), const char *call, const char *word_of_cause) {
    test_child_t child = test_run_child(misuse);
    CHECK_EQ(child.signal, SIGABRT);
    char prefix[64];
    snprintf(prefix, sizeof prefix, "xco: %s: ", call);
    CHECK_CONTAINS(child.errors, prefix);
    char *cause = strstr(child.errors, prefix) + strlen(prefix);
    CHECK(!strstr(cause, "xco: "));
    CHECK_CONTAINS(cause, "\n");
    *strchr(cause, '\n') = '\0';
    CHECK_CONTAINS(cause, word_of_cause);
}

#define TEST_STOPS(misuse, call, word_of_cause)                                                    \
    static void misuse(void);                                                                      \
    TEST(misuse##_stops_the_program) {                                                             \
        check_stops(misuse, call, word_of_cause);                                                  \
    }                                                                                              \
    static void misuse(void)

#endif
