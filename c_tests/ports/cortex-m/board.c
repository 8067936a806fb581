/* test.c's counterpart on a Cortex-M with no libc. It prints and exits by semihosting, gives each
 * case freshly initialised memory, and stops at the first failure. */

#include "board.h"

#include <stdarg.h>
#include <string.h>

#include "test.h"

enum { SYS_WRITE0 = 0x04, SYS_EXIT = 0x18, EXIT_PASSED = 0x20026, EXIT_FAILED = 0x20023 };

extern char data_start[], data_end[], data_image[], bss_end[];
extern void (*const constructors_start[])(void), (*const constructors_end[])(void);

bool board_expects_fault;

static const test_case_t *current;
static void (*const *current_constructor)(void);

static void semihost(uintptr_t operation, uintptr_t argument) {
    register uintptr_t r0 __asm__("r0") = operation;
    register uintptr_t r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(const char *text) {
    semihost(SYS_WRITE0, (uintptr_t)text);
}

static void print_number(unsigned number) {
    if (number >= 10) {
        print_number(number / 10);
    }
    print((char[]){(char)('0' + number % 10), '\0'});
}

static void report(const char *verdict) {
    print(verdict);
    print(current->name);
    print("\n");
}

_Noreturn static void stop(uintptr_t reason) {
    for (;;) {
        semihost(SYS_EXIT, reason);
    }
}

void test_register(test_case_t *entry) {
    current = entry;
}

/* Of the format, only a first conversion that is %s is filled in. */
void test_fail(const char *file, int line, const char *format, ...) {
    print(file);
    print(":");
    print_number((unsigned)line);
    print(": ");
    for (; *format && *format != '%'; format++) {
        print((char[]){*format, '\0'});
    }
    va_list arguments;
    va_start(arguments, format);
    print(*format && format[1] == 's' ? va_arg(arguments, const char *) : format);
    va_end(arguments);
    report("\nnot ok - ");
    stop(EXIT_FAILED);
}

void test_check_eq(const char *file, int line, const char *what, intmax_t actual,
                   intmax_t expected) {
    if (actual != expected) {
        test_fail(file, line, "wrong %s", what);
    }
}

void test_check_str(const char *file, int line, const char *what, const char *actual,
                    const char *expected) {
    test_check_eq(file, line, what, strcmp(actual, expected), 0);
}

/* Each constructor registers one case. A million of anything is more than the board can hold. */
static void run_cases(void) {
    for (void (*const *next)(void) = constructors_start; next < constructors_end; next++) {
        memcpy(data_start, data_image, (size_t)(data_end - data_start));
        memset(data_end, 0, (size_t)(bss_end - data_end));
        current_constructor = next;
        (*next)();
        if (!strstr(current->name, "million")) {
            current->run();
            report("ok - ");
        }
    }
}

static void reset(void) {
#ifdef __ARM_FP
    *(volatile uint32_t *)0xe000ed88 = 0xf << 20; /* CPACR: turn the FPU on */
    __asm__ volatile("dsb\n isb" ::: "memory");
#endif
    run_cases();
    stop(EXIT_PASSED);
}

__attribute__((weak)) void board_tick(void) {
}

static void fault(void) {
    CHECK(board_expects_fault);
    CHECK(current_constructor + 1 == constructors_end);
    CHECK_EQ(*(volatile uint32_t *)0xe000ed28, 1 << 16); /* CFSR: an undefined instruction */
    report("ok - ");
    stop(EXIT_PASSED);
}

__attribute__((used, section(".vectors"))) static void (*const vectors[])(void) = {
    reset, fault, fault, [14] = board_tick,
};
