/* Memory that only a stack refers to when the program ends. */
#include "support.h"

static xco_coro_t coro;

FRAME void allocate_into(void **slot) {
    *slot = malloc(1234);
}

/* One pointer is in a register or on the real stack, the other in a small or large fake frame. */
#define HOLD_BLOCKS(slots, action)                                                                 \
    do {                                                                                           \
        void *in_frame[slots];                                                                     \
        allocate_into(&in_frame[(slots) - 1]);                                                     \
        void *in_register = malloc(4321);                                                          \
        use(in_register);                                                                          \
        scrub_stack();                                                                             \
        action;                                                                                    \
        free(in_frame[(slots) - 1]);                                                               \
        free(in_register);                                                                         \
    } while (0)

FRAME void hold_and_suspend(void) {
    HOLD_BLOCKS(1, xco_suspend(0));
}

static uintptr_t hold_in_frames_of_both_sizes(uintptr_t unused) {
    HOLD_BLOCKS(5000, hold_and_suspend());
    return unused;
}

TEST(memory_held_by_a_suspended_coroutine_is_no_leak) {
    xco_spawn(&coro, hold_in_frames_of_both_sizes, map_stack(), STACK_SIZE, 0);
    scrub_stack();
}

static uintptr_t exit_below(uintptr_t levels) {
    if (levels == 0) {
        exit(0);
    }
    xco_coro_t inner;
    HOLD_BLOCKS(1, xco_spawn(&inner, exit_below, map_stack(), STACK_SIZE, levels - 1));
    return 0;
}

static void exit_two_coroutines_down(void) {
    exit_below(2);
}

TEST(memory_held_by_resumers_is_no_leak_when_a_coroutine_exits) {
    test_child_t child = test_run_child(exit_two_coroutines_down);
    CHECK_STR(child.errors, "");
    CHECK_EQ(child.exit_code, 0);
}

FRAME uintptr_t lose_a_block(uintptr_t unused) {
    void *block;
    allocate_into(&block);
    xco_suspend(0);
    return unused;
}

TEST(planted_leak) {
    xco_spawn(&coro, lose_a_block, map_stack(), STACK_SIZE, 0);
    xco_step(&coro.base, 0);
    scrub_stack();
}
