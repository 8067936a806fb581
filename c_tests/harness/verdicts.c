/* Every way in which a case can end. Most fail on purpose: see tests/quick/harness.sh. */
#define _POSIX_C_SOURCE 200809L

#include "test.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void complain_and_abort(void) {
    fputs("last words\n", stderr);
    abort();
}

static void exit_with_3(void) {
    _exit(3);
}

TEST(good_checks_evaluate_once) {
    int calls = 0;
    CHECK(++calls == 1);
    CHECK_EQ(++calls, 2);
    CHECK_EQ(calls, 2);
    CHECK_EQ(&calls, &calls);
    CHECK_STR("a", "a");
    CHECK_CONTAINS("abc", "b");
}

TEST(good_child_reports_its_signal_and_stderr) {
    test_child_t child = test_run_child(complain_and_abort);
    CHECK_EQ(child.signal, SIGABRT);
    CHECK_CONTAINS(child.errors, "last words\n");
}

TEST(good_child_reports_its_exit_code) {
    test_child_t child = test_run_child(exit_with_3);
    CHECK_EQ(child.signal, 0);
    CHECK_EQ(child.exit_code, 3);
}

TEST(false_condition) {
    CHECK(1 > 2);
}

TEST(unequal_high_bits) {
    CHECK_EQ(UINT64_C(1) << 32, 0);
}

TEST(unequal_strings) {
    CHECK_STR("ab", "a");
}

TEST(missing_text) {
    CHECK_CONTAINS("abc", "x");
}

TEST(killed) {
#ifdef _WIN32
    __builtin_trap();
#else
    raise(SIGKILL);
#endif
}

TEST(early_exit) {
    exit(0);
}

TEST(endless) {
    for (;;) {
        sleep(1);
    }
}

TEST(cannot_run) {
    test_skip("no such device");
}
