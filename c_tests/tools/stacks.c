/* Correct uses of stacks, and bugs planted among them. */
#include "support.h"

#include <setjmp.h>
#include <stdio.h>

/* Suspends below `depth` frames that have red zones, and checks them afterwards. */
FRAME uintptr_t descend(uintptr_t depth) {
    char local[40];
    memset(local, (int)depth, sizeof local);
    use(local);
    uintptr_t result = depth ? descend(depth - 1) : xco_suspend(0);
    use(local);
    CHECK_EQ(local[sizeof local - 1], depth);
    return result;
}

/* Writes where the frames of `descend` were. ASan never moves an alloca to its fake stack. */
FRAME uintptr_t fill_one_large_frame(uintptr_t size) {
    char *area = __builtin_alloca(size);
    memset(area, 1, size);
    use(area);
    return (uintptr_t)area[size - 1];
}

/* Leaves red zones on the real stack, whether or not there is a fake one. */
FRAME uintptr_t descend_with_alloca(uintptr_t depth) {
    use(__builtin_alloca(depth + 1));
    return depth ? descend_with_alloca(depth - 1) : descend(3);
}

static uintptr_t nest(uintptr_t levels) {
    if (levels == 0) {
        return descend(3);
    }
    xco_coro_t inner;
    void *stack = malloc(STACK_SIZE);
    xco_spawn(&inner, nest, stack, STACK_SIZE, levels - 1);
    uintptr_t result = xco_step(&inner.base, descend(3)).value;
    free(stack);
    return result + 1;
}

TEST(nested_resumes_keep_their_frames) {
    xco_coro_t outer;
    xco_spawn(&outer, nest, map_stack(), STACK_SIZE, 4);
    CHECK_EQ(xco_step(&outer.base, 10).value, 14);
}

TEST(neighbouring_stacks_take_turns) {
    static char stacks[3][STACK_SIZE];
    xco_coro_t coros[3];
    for (size_t i = 0; i < 3; i++) {
        xco_spawn(&coros[i], descend, stacks[i], STACK_SIZE, 5 + i);
    }
    for (size_t i = 0; i < 3; i++) {
        CHECK_EQ(xco_step(&coros[i].base, i).value, i);
    }
}

TEST(a_stack_is_reused_after_an_abandoned_coroutine) {
    char *stack = map_stack();
    xco_coro_t coro;
    for (size_t shorter = 0; shorter <= 8192; shorter += 4096) {
        xco_spawn(&coro, descend_with_alloca, stack, STACK_SIZE, 30);
        xco_init(&coro, fill_one_large_frame, stack, STACK_SIZE - shorter);
        CHECK_EQ(xco_step(&coro.base, 16384).value, 1);
    }
}

TEST(a_finished_coroutines_stack_is_ordinary_memory) {
    char *stack = malloc(STACK_SIZE);
    xco_coro_t coro;
    xco_spawn(&coro, descend_with_alloca, stack, STACK_SIZE, 30);
    CHECK_EQ(xco_step(&coro.base, 0).status, XCO_STEP_DEAD);
    memset(stack, 0, STACK_SIZE);
    use(stack);
    free(stack);
}

static uintptr_t nothing(uintptr_t value) {
    return value;
}

TEST(an_empty_coroutine_retires_an_abandoned_ones_stack) {
    static char stack[STACK_SIZE];
    xco_coro_t coro;
    xco_spawn(&coro, descend_with_alloca, stack, sizeof stack, 30);
    xco_spawn(&coro, nothing, stack, sizeof stack, 0);
    use(memset(stack, 0, sizeof stack));
}

static long mapped_pages(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fscanf(file, "%ld", &pages) == 1);
    fclose(file);
    return pages;
}

/* A fake stack or a fiber is hundreds of pages. */
TEST(finished_and_replaced_coroutines_leave_nothing_in_the_tool) {
    enum { ROUNDS = 200 };
    void *stack = map_stack();
    xco_coro_t coro;
    long before = 0;
    for (int round = -ROUNDS; round < ROUNDS; round++) {
        if (round == 0) {
            before = mapped_pages();
        }
        xco_spawn(&coro, descend, stack, STACK_SIZE, 2);
        if (round % 2) {
            xco_step(&coro.base, 0);
        }
    }
    CHECK(mapped_pages() - before < ROUNDS * 32);
}

FRAME void jump_from_below(jmp_buf *target, uintptr_t depth) {
    use(__builtin_alloca(depth + 1));
    if (depth > 0) {
        jump_from_below(target, depth - 1);
    } else if (xco_suspend(0)) {
        longjmp(*target, 1);
    }
}

static uintptr_t jump_over_a_suspend(uintptr_t depth) {
    jmp_buf target;
    if (setjmp(target) == 0) {
        jump_from_below(&target, depth);
        return 0;
    }
    return fill_one_large_frame(8192);
}

TEST(longjmp_works_within_a_coroutine) {
    xco_coro_t coro;
    xco_spawn(&coro, jump_over_a_suspend, map_stack(), STACK_SIZE, 20);
    CHECK_EQ(xco_step(&coro.base, 1).value, 1);
}

/* Valgrind blames the caller for a function's very first instruction, so the write comes later. */
FRAME void write_at(char *bytes, size_t index) {
    use(bytes);
    bytes[index] = 1;
}

FRAME uintptr_t overflow_a_local(uintptr_t size) {
    char local[16];
    xco_suspend(0);
    write_at(local, size);
    return 0;
}

FRAME uintptr_t overflow_a_block(uintptr_t size) {
    char *block = malloc(size);
    xco_suspend(0);
    write_at(block, size);
    free(block);
    return 0;
}

FRAME void release_block(char *block) {
    free(block);
}

FRAME uintptr_t use_a_freed_block(uintptr_t size) {
    char *block = malloc(size);
    release_block(block);
    xco_suspend(0);
    write_at(block, 0);
    return 0;
}

FRAME void leave_a_local_behind(uintptr_t *address) {
    char local[16];
    *address = (uintptr_t)local;
    xco_suspend(0);
    use(local);
}

FRAME uintptr_t use_a_returned_frame(uintptr_t address) {
    leave_a_local_behind(&address);
    write_at((char *)address, 0);
    return 0;
}

FRAME void branch_on(const char *byte) {
    if (*byte == 42) {
        puts("");
    }
}

FRAME uintptr_t read_an_unset_local(uintptr_t size) {
    char *local = __builtin_alloca(size);
    use(local);
    xco_suspend(0);
    branch_on(local);
    return 0;
}

FRAME void run_to_end(xco_fn body) {
    xco_coro_t coro;
    xco_spawn(&coro, body, map_stack(), STACK_SIZE, 16);
    xco_step(&coro.base, 0);
}

TEST(planted_local_overflow) {
    run_to_end(overflow_a_local);
}

TEST(planted_block_overflow) {
    run_to_end(overflow_a_block);
}

TEST(planted_use_after_free) {
    run_to_end(use_a_freed_block);
}

TEST(planted_use_after_return) {
    run_to_end(use_a_returned_frame);
}

TEST(planted_unset_local) {
    run_to_end(read_an_unset_local);
}
