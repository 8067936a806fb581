/* What Windows does with a stack, done on a coroutine's. Link it with the core's support.c. */
#include "core/support.h"

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define FRAME static __attribute__((noinline))

enum { LARGE = 512 * 1024 };

typedef struct {
    void *exception_list;
    char *top;
    char *limit;
    char *start;
} bounds_t;

static bounds_t bounds(void) {
    char *teb;
    __asm__ volatile("mov %%gs:0x30, %0" : "=r"(teb) : : "memory");
    const NT_TIB *tib = (NT_TIB *)teb;
    ULONG_PTR start, top;
    GetCurrentThreadStackLimits(&start, &top);
    CHECK_EQ(top, tib->StackBase);
    return (bounds_t){tib->ExceptionList, tib->StackBase, tib->StackLimit, (char *)start};
}

static void check_bounds(bounds_t expected) {
    bounds_t actual = bounds();
    CHECK_EQ(actual.exception_list, expected.exception_list);
    CHECK_EQ(actual.top, expected.top);
    CHECK_EQ(actual.limit, expected.limit);
    CHECK_EQ(actual.start, expected.start);
}

static char *stacks[2];

static uintptr_t check_own_bounds(uintptr_t level) {
    char *stack = stacks[level];
    const bounds_t own = {(void *)-1, stack + STACK_SIZE, stack, stack};
    check_bounds(own);
    if (level == 0) {
        xco_coro_t inner;
        xco_spawn(&inner, check_own_bounds, stacks[1], STACK_SIZE, 1);
        check_bounds(own);
        CHECK_STEP(xco_step(&inner.base, 0), XCO_STEP_DEAD, 1);
    }
    xco_suspend(0);
    check_bounds(own);
    return level;
}

TEST(stack_bounds_follow_every_switch) {
    stacks[0] = pages_new(STACK_SIZE);
    stacks[1] = pages_new(STACK_SIZE);
    const bounds_t thread = bounds();
    xco_coro_t outer;
    xco_spawn(&outer, check_own_bounds, stacks[0], STACK_SIZE, 0);
    check_bounds(thread);
    CHECK_STEP(xco_step(&outer.base, 0), XCO_STEP_DEAD, 0);
    check_bounds(thread);
}

static uintptr_t report_top(uintptr_t unused) {
    (void)unused;
    xco_suspend(0);
    return (uintptr_t)bounds().top;
}

static DWORD WINAPI finish_elsewhere(void *coroutine) {
    const bounds_t thread = bounds();
    CHECK_STEP(xco_step(coroutine, 0), XCO_STEP_DEAD, stacks[0] + STACK_SIZE);
    check_bounds(thread);
    return 0;
}

TEST(stack_bounds_move_with_a_coroutine_to_another_thread) {
    stacks[0] = pages_new(STACK_SIZE);
    xco_coro_t coroutine;
    xco_spawn(&coroutine, report_top, stacks[0], STACK_SIZE, 0);
    HANDLE thread = CreateThread(NULL, 0, finish_elsewhere, &coroutine, 0, NULL);
    CHECK_EQ(WaitForSingleObject(thread, INFINITE), WAIT_OBJECT_0);
    CHECK_EQ(coroutine.base.status, XCO_STEP_DEAD);
}

/* The compiler probes this frame. MinGW's probe touches each page of it. Microsoft's first touches
 * each page from the limit down to it, so the frame must not lie below the limit. */
FRAME uintptr_t fill_large_frame(uintptr_t value) {
    volatile char frame[LARGE];
    CHECK((char *)frame >= bounds().limit);
    for (size_t i = 0; i < sizeof frame; i += 512) {
        frame[i] = (char)value;
    }
    if (xco_self()) {
        xco_suspend(0);
    }
    return (uintptr_t)(frame[0] + frame[sizeof frame - 512]);
}

TEST(large_frames_work_on_both_sides_of_a_switch) {
    xco_coro_t coroutine;
    xco_spawn(&coroutine, fill_large_frame, pages_new(2 * LARGE), 2 * LARGE, 3);
    CHECK_EQ(fill_large_frame(4), 8);
    CHECK_STEP(xco_step(&coroutine.base, 0), XCO_STEP_DEAD, 6);
}

FRAME void suspend_then_jump(jmp_buf target, int value) {
    xco_suspend(0);
    longjmp(target, value);
}

static uintptr_t jump_back(uintptr_t value) {
    jmp_buf target;
    if (setjmp(target) == 0) {
        suspend_then_jump(target, 1);
    }
    return value;
}

/* Here longjmp unwinds, as an exception does. */
TEST(longjmp_works_across_a_suspend) {
    xco_coro_t *first = coroutine_new(jump_back);
    xco_coro_t *second = coroutine_new(jump_back);
    xco_step(&first->base, 1);
    xco_step(&second->base, 2);
    CHECK_STEP(xco_step(&first->base, 0), XCO_STEP_DEAD, 1);
    CHECK_STEP(xco_step(&second->base, 0), XCO_STEP_DEAD, 2);
}

static DWORD64 function_at(const void *address) {
    DWORD64 module;
    const RUNTIME_FUNCTION *function = RtlLookupFunctionEntry((DWORD64)address, &module, NULL);
    CHECK(function);
    return module + function->BeginAddress;
}

FRAME uintptr_t take_backtrace(uintptr_t body) {
    void *frames[16];
    WORD count = RtlCaptureStackBackTrace(0, COUNT_OF(frames), frames, NULL);
    /* Wine also reports the null return address that ends it. */
    count -= count > 0 && !frames[count - 1];
    CHECK_EQ(count, 4); /* this, the body, and two of the library's */
    CHECK_EQ(function_at(frames[0]), (uintptr_t)take_backtrace);
    CHECK_EQ(function_at(frames[1]), body);
    return 0;
}

static uintptr_t call_take_backtrace(uintptr_t body) {
    xco_suspend(0);
    return take_backtrace(body) + 1;
}

TEST(windows_backtrace_ends_at_the_coroutines_entry) {
    xco_coro_t *coroutine = coroutine_new(call_take_backtrace);
    xco_step(&coroutine->base, (uintptr_t)call_take_backtrace);
    CHECK_STEP(xco_step(&coroutine->base, 0), XCO_STEP_DEAD, 1);
}

static uintptr_t probe_memory(uintptr_t address) {
    return (uintptr_t)IsBadReadPtr((void *)address, 1);
}

TEST(system_call_may_catch_its_own_exception) {
    int *gone = NEW(int);
    FREE(gone);
    CHECK_STEP(xco_step(&coroutine_new(probe_memory)->base, (uintptr_t)gone), XCO_STEP_DEAD, TRUE);
}

static int *forbidden;

static uintptr_t touch_forbidden(uintptr_t value) {
    *(volatile int *)forbidden = 1;
    return value;
}

static void fault_in_a_coroutine(void) {
    forbidden = NEW(int);
    FREE(forbidden);
    CHECK_STEP(xco_step(&coroutine_new(touch_forbidden)->base, 7), XCO_STEP_DEAD, 7);
}

TEST(fault_ends_the_process_with_its_code) {
    CHECK_EQ((DWORD)test_run_child(fault_in_a_coroutine).exit_code, EXCEPTION_ACCESS_VIOLATION);
}

static LONG WINAPI report_crash(EXCEPTION_POINTERS *exception) {
    fprintf(stderr, "reported %lx", exception->ExceptionRecord->ExceptionCode);
    fflush(stderr);
    return EXCEPTION_EXECUTE_HANDLER;
}

static void fault_with_a_crash_reporter(void) {
    SetUnhandledExceptionFilter(report_crash);
    fault_in_a_coroutine();
}

TEST(fault_reaches_the_crash_reporter) {
    test_child_t child = test_run_child(fault_with_a_crash_reporter);
    CHECK_STR(child.errors, "reported c0000005");
    CHECK_EQ((DWORD)child.exit_code, EXCEPTION_ACCESS_VIOLATION);
}

FRAME uintptr_t recurse(uintptr_t depth) {
    volatile char frame[256] = {0};
    return depth ? recurse(depth - 1) + (uintptr_t)frame[0] : 0;
}

/* The guard lies where docs/windows.md says. */
static void overflow_with_a_crash_reporter(void) {
    SetUnhandledExceptionFilter(report_crash);
    char *stack = pages_new(LARGE);
    DWORD before;
    CHECK(VirtualProtect(stack + 64 * 1024, page_size(), PAGE_READWRITE | PAGE_GUARD, &before));
    xco_coro_t coroutine;
    xco_spawn(&coroutine, recurse, stack, LARGE, LARGE);
}

TEST(overflow_into_a_guard_page_reaches_the_crash_reporter) {
    CHECK_STR(test_run_child(overflow_with_a_crash_reporter).errors, "reported c00000fd");
}

static void allow_forbidden(int number) {
    (void)number;
    pages_restore(forbidden, sizeof *forbidden);
}

TEST(fault_reaches_a_signal_handler_and_may_go_on) {
    signal(SIGSEGV, allow_forbidden);
    fault_in_a_coroutine();
    CHECK_EQ(*forbidden, 1);
}
