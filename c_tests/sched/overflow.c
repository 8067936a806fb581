/* What the overflow report must not blame, and how little room it may count on. */
#include "support.h"

#include <sys/mman.h>

static uintptr_t target;
static size_t stack_size;

FIBER(store_at_target) {
    *(volatile char *)target = 1;
}

static void store_wildly(void) {
    start_virtual();
    spawn_with(store_at_target, 0, (xco_fiber_options_t){.stack_size = stack_size});
    run();
}

static void check_dies_unreported(void (*program)(void)) {
    test_child_t child = test_run_child(program);
    CHECK(child.signal == SIGSEGV || child.signal == SIGBUS);
    CHECK_EQ(strstr(child.errors, "overflow"), NULL);
}

/* For the second address x86-64 reports none, as for a signal's frame that did not fit. */
TEST(stack_overflow_is_not_blamed_for_a_wild_pointer_however_small_the_stack) {
    const uintptr_t targets[] = {16, (uintptr_t)0xabababababababab};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        target = targets[i];
        for (stack_size = 4 * KIB; stack_size <= 16 * KIB; stack_size *= 2) {
            check_dies_unreported(store_wildly);
        }
    }
}

FIBER(aim_at_own_guard) {
    target = (uintptr_t)__builtin_frame_address(0) - 96 * KIB;
    xco_fiber_park(XCO_FOREVER);
}

static void store_in_another_fibers_guard(void) {
    start_with((xco_sched_options_t){.stack_size = 64 * KIB});
    spawn(aim_at_own_guard, 0);
    spawn(store_at_target, 0);
    run();
}

TEST(stack_overflow_is_not_blamed_on_a_parked_fiber_whose_guard_another_touches) {
    check_dies_unreported(store_in_another_fibers_guard);
}

__attribute__((noinline)) static int descend(volatile int depth, bool yields) {
    if (depth < 0 || (yields && xco_fiber_yield() != 0)) {
        return 0;
    }
    int deeper = descend(depth + 1, yields);
    return deeper + depth;
}

FIBER(descend_for_ever) {
    note("%d", descend(0, arg));
}

FIBER(yield_for_ever) {
    while (xco_fiber_yield() == 0) {
    }
}

static void overflow_beside(bool yields) {
    start_with((xco_sched_options_t){.stack_size = 64 * KIB});
    spawn_with(descend_for_ever, yields, (xco_fiber_options_t){.name = "diver"});
    spawn(yield_for_ever, 0);
    run();
}

static void overflow_in_a_switch(void) {
    overflow_beside(true);
}

TEST(stack_overflow_in_the_middle_of_a_switch_names_the_fiber_that_was_leaving) {
    test_child_t child = test_run_child(overflow_in_a_switch);
    CHECK_CONTAINS(child.errors, "stack overflow in fiber 1 \"diver\"");
    CHECK_EQ(child.signal, SIGSEGV);
}

/* The signal stack has forbidden memory below it, so that overrunning it ends the report. */
static void overflow_with_a_small_signal_stack(void) {
    const size_t below = 256 * KIB;
#ifdef __x86_64__
    const size_t size = 8 * KIB;
#else
    const size_t size = 16 * KIB;
#endif
    const int access = PROT_READ | PROT_WRITE;
    char *area = mmap(NULL, below + 64 * KIB, access, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK(area != MAP_FAILED);
    CHECK_EQ(mprotect(area, below, PROT_NONE), 0);
    stack_t stack = {.ss_sp = area + below, .ss_size = size};
    while (sigaltstack(&stack, NULL) != 0) {
        CHECK(stack.ss_size < 64 * KIB);
        stack.ss_size *= 2;
    }
    overflow_beside(false);
}

TEST(stack_overflow_is_reported_in_full_from_the_programs_own_small_signal_stack) {
    test_child_t child = test_run_child(overflow_with_a_small_signal_stack);
    CHECK_CONTAINS(child.errors, "stack overflow in fiber 1 \"diver\"");
    CHECK_CONTAINS(child.errors, "more calls from that line");
    CHECK_CONTAINS(child.errors, "spawned as descend_for_ever");
    CHECK_EQ(child.signal, SIGSEGV);
}
