/* Link with the assembly file that is named after the platform. */

#include <string.h>

#include "test.h"
#include "xco.h"

typedef void (*function_t)(void);

/* The callee-saved registers, each ending in a NUL, then an empty name. */
extern const char register_names[];

/* Loads each of them from `values`, calls `function` with `arguments`, and stores them back. */
void call_with_registers(uint64_t *values, function_t function, const uintptr_t arguments[3]);

enum { MAX_REGISTERS = 32, ROUNDS = 3 };

static xco_coro_t coro;
static _Alignas(XCO_STACK_ALIGN) char stack[64 * 1024];

/* The library is called directly: a C frame in between could save a register in its place. */
static void call_and_check(function_t function, const uintptr_t arguments[3]) {
    static uint64_t state = 1;
    uint64_t before[MAX_REGISTERS];
    uint64_t after[MAX_REGISTERS];
    for (size_t i = 0; i < MAX_REGISTERS; i++) {
        state = state * 6364136223846793005u + 1;
        before[i] = state;
        after[i] = state;
    }
    call_with_registers(after, function, arguments);

    size_t i = 0;
    for (const char *name = register_names; *name; name += strlen(name) + 1, i++) {
        if (after[i] != before[i]) {
            FAIL("lost %s", name);
        }
    }
    CHECK(i >= 6);
}

static uintptr_t suspend_each_round(uintptr_t value) {
    for (int round = 0; round < ROUNDS; round++) {
        call_and_check((function_t)xco_suspend, (uintptr_t[3]){value});
    }
    return 0;
}

TEST(callee_saved_registers_survive_both_directions) {
#if defined(__arm__) || defined(_WIN32)
    xco_step_result_t result; /* returned through a hidden first argument */
    const uintptr_t arguments[3] = {(uintptr_t)&result, (uintptr_t)&coro.base};
#else
    const uintptr_t arguments[3] = {(uintptr_t)&coro.base};
#endif
    xco_init(&coro, suspend_each_round, stack, sizeof stack);
    for (int round = 0; round <= ROUNDS; round++) {
        call_and_check((function_t)coro.base.step, arguments);
    }
    CHECK_EQ(xco_mach_status(&coro.base), XCO_STEP_DEAD);
}
