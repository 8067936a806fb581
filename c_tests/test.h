/*
 * The C test harness. Link test.c, which has main().
 *
 *     TEST(latch_keeps_its_first_value) { ... CHECK_EQ(latch.value, 1); }
 *
 * Each case runs in a process of its own and passes by returning. On the command line, WORD
 * selects the cases whose name contains it, -WORD leaves those out, --list prints the names and
 * --no-fork runs the cases in place, for a debugger. TEST_TIME_LIMIT is in seconds per case.
 */
#ifndef TEST_H
#define TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TEST(name)                                                                                 \
    static void test_case_##name(void);                                                            \
    __attribute__((constructor)) static void test_register_##name(void) {                          \
        static test_case_t entry = {#name, test_case_##name, NULL};                                \
        test_register(&entry);                                                                     \
    }                                                                                              \
    static void test_case_##name(void)

/* A failed check ends the case, from any thread or coroutine. Arguments are evaluated once. */
#define CHECK(condition) ((condition) ? (void)0 : test_fail(__FILE__, __LINE__, "%s", #condition))

/* For integers and pointers. */
#define CHECK_EQ(actual, expected)                                                                 \
    test_check_eq(__FILE__, __LINE__, #actual, TEST_INTEGER(actual), TEST_INTEGER(expected))

#define CHECK_STR(actual, expected) test_check_str(__FILE__, __LINE__, #actual, actual, expected)
#define CHECK_CONTAINS(text, part) test_check_contains(__FILE__, __LINE__, #text, text, part)
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#ifdef __linux__
#define TEST_ERRORS_SIZE 32768 /* a dump that shows inlined calls is long */
#else
#define TEST_ERRORS_SIZE 4096
#endif

typedef struct {
    int signal;    /* what killed the child, or 0 */
    int exit_code; /* -1 if it was killed; 0 if the function returned */
    /* The start of its stderr, to which an emulator may have added lines. */
    char errors[TEST_ERRORS_SIZE];
} test_child_t;

/* Runs a function that is expected to end its process. Windows has no fork, so there it sees none
 * of the caller's state, and an exception that nothing handled counts as an exit with its code. */
test_child_t test_run_child(void (*function)(void));

/* Ends a case that cannot run here. With CI=true that is a failure. */
_Noreturn void test_skip(const char *reason);

/* Calls the body of each case. A program may define its own, to run them all in some setting. */
void test_call(void (*body)(void));

/* The rest serves the macros. */

typedef struct test_case {
    const char *name;
    void (*run)(void);
    struct test_case *next;
} test_case_t;

/* The `| 0` rejects floating point, which would be compared after truncation. */
#define TEST_IS_POINTER(x) (__builtin_classify_type(x) == __builtin_classify_type((void *)0))
#define TEST_INTEGER(x)                                                                            \
    ((intmax_t)(__builtin_choose_expr(TEST_IS_POINTER(x), (uintptr_t)(x), (x)) | 0))

/* To MinGW's gcc, plain `printf` means Microsoft's formats, which lack those of C99. */
#if defined(__MINGW32__) && !defined(__clang__)
#define TEST_PRINTF gnu_printf
#else
#define TEST_PRINTF printf
#endif

void test_register(test_case_t *entry);
__attribute__((format(TEST_PRINTF, 3, 4))) _Noreturn void test_fail(const char *file, int line,
                                                                    const char *format, ...);
void test_check_eq(const char *file, int line, const char *what, intmax_t actual,
                   intmax_t expected);
void test_check_str(const char *file, int line, const char *what, const char *actual,
                    const char *expected);
void test_check_contains(const char *file, int line, const char *what, const char *text,
                         const char *part);

#endif
