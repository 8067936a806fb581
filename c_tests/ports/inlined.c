/* The inlined switch, against itself and against the library's. Link with x86_64.S. */

#include <string.h>

#include "test.h"
#include "xco.h"

typedef void (*function_t)(void);

/* As in registers.c. */
void call_with_registers(uint64_t *values, function_t function, const uintptr_t arguments[3]);

enum { SAVED_REGISTERS = 6, RED_ZONE = 128, ROUNDS = 3 };

static xco_coro_t coro;
static _Alignas(XCO_STACK_ALIGN) char stack[64 * 1024];

static uintptr_t step_inlined(xco_mach_t *mach) {
    return xco_step(mach, 0).value;
}

static uintptr_t suspend_inlined(uintptr_t value) {
    return xco_suspend(value);
}

static void call_and_check_registers(function_t function, uintptr_t argument) {
    static uint64_t state = 1;
    uint64_t before[SAVED_REGISTERS];
    uint64_t after[SAVED_REGISTERS];
    for (size_t i = 0; i < SAVED_REGISTERS; i++) {
        before[i] = after[i] = state = state * 6364136223846793005u + 1;
    }
    call_with_registers(after, function, (uintptr_t[3]){argument});
    CHECK(memcmp(before, after, sizeof before) == 0);
}

static function_t suspender;

static uintptr_t suspend_each_round(uintptr_t value) {
    for (int round = 0; round < ROUNDS; round++) {
        call_and_check_registers(suspender, value);
    }
    return 0;
}

/* The address of xco_step or xco_suspend is that of the library's function. */
TEST(callee_saved_registers_survive_every_pairing_of_switches) {
    for (int pairing = 0; pairing < 4; pairing++) {
        function_t stepper = pairing & 1 ? (function_t)step_inlined : (function_t)xco_step;
        suspender = pairing & 2 ? (function_t)suspend_inlined : (function_t)xco_suspend;
        xco_init(&coro, suspend_each_round, stack, sizeof stack);
        for (int round = 0; round <= ROUNDS; round++) {
            call_and_check_registers(stepper, (uintptr_t)&coro.base);
        }
        CHECK_EQ(xco_mach_status(&coro.base), XCO_STEP_DEAD);
    }
}

/* Each side keeps values of every kind of register across its switch. */
#define WITH_LIVE_VALUES(seed, statement)                                                          \
    do {                                                                                           \
        volatile double source = (seed);                                                           \
        double vector = source + 0.5;                                                              \
        long double x87 = source + 0.25L;                                                          \
        long integer = (long)source + 1;                                                           \
        __asm__ volatile("" : "+x"(vector), "+t"(x87), "+r"(integer));                             \
        statement;                                                                                 \
        __asm__ volatile("" : "+x"(vector), "+t"(x87), "+r"(integer));                             \
        CHECK(vector == (seed) + 0.5 && x87 == (seed) + 0.25L && integer == (seed) + 1);           \
    } while (0)

static uintptr_t suspend_with_live_values(uintptr_t value) {
    WITH_LIVE_VALUES(100, value = xco_suspend(value + 1));
    WITH_LIVE_VALUES(200, value = xco_suspend(value + 1));
    return value + 1;
}

TEST(live_values_survive_on_both_sides) {
    uintptr_t value = 0;
    xco_init(&coro, suspend_with_live_values, stack, sizeof stack);
    WITH_LIVE_VALUES(10, value = xco_step(&coro.base, value).value);
    WITH_LIVE_VALUES(20, value = xco_step(&coro.base, value).value);
    WITH_LIVE_VALUES(30, value = xco_step(&coro.base, value).value);
    CHECK_EQ(value, 3);
    CHECK_EQ(xco_mach_status(&coro.base), XCO_STEP_DEAD);
}

/* With both an over-aligned variable and an array of variable length, clang reaches its locals
 * through rbx, even if an asm statement says that it overwrites that register. */
static uintptr_t suspend_in_a_realigned_frame(uintptr_t length) {
    _Alignas(64) volatile uintptr_t aligned = length;
    volatile uintptr_t array[length];
    array[0] = length;
    __asm__ volatile("" : : "r"(&aligned), "r"(array) : "memory");
    xco_suspend(0);
    CHECK_EQ(aligned + array[0], 42);
    return 0;
}

TEST(a_realigned_frame_survives) {
    xco_spawn(&coro, suspend_in_a_realigned_frame, stack, sizeof stack, 21);
    call_and_check_registers((function_t)step_inlined, (uintptr_t)&coro.base);
    CHECK_EQ(xco_mach_status(&coro.base), XCO_STEP_DEAD);
}

/* A function that calls nothing may keep its variables below the stack pointer. This one calls, so
 * the compiler keeps nothing there, and the test can. */
static uintptr_t count_red_zone_changes(uintptr_t changes) {
    volatile char *top;
    __asm__ volatile("{mov %%rsp, %0|mov %0, rsp}" : "=r"(top) : : "memory");
    for (int i = 1; i <= RED_ZONE; i++) {
        top[-i] = (char)i;
    }
    xco_suspend(0);
    for (int i = 1; i <= RED_ZONE; i++) {
        changes += top[-i] != (char)i;
    }
    return changes;
}

TEST(the_red_zone_survives) {
    CHECK_EQ(xco_spawn(&coro, count_red_zone_changes, stack, sizeof stack, 0).status,
             XCO_STEP_SUSPENDED);
    CHECK_EQ(xco_step(&coro.base, 0).value, 0);
}

#ifdef TEST_SCHED
#include "xco_sched.h"

static xco_sched_t *sched;
static xco_latch_t latch;
static uintptr_t total;

static uintptr_t await_the_latch(xco_task_t *task, uintptr_t unused) {
    (void)task;
    xco_fiber_yield();
    uintptr_t payload = xco_await(xco_sched_runtime(sched), &latch.base);
    total += payload;
    return unused;
}

static uintptr_t set_the_latch(xco_task_t *task, uintptr_t value) {
    (void)task;
    for (int round = 0; round < ROUNDS; round++) {
        xco_yield(xco_sched_runtime(sched));
        xco_fiber_yield();
    }
    xco_latch_set(&latch, value);
    return 0;
}

TEST(fibers_may_wait_through_it) {
    CHECK_EQ(xco_sched_new(&sched, NULL), 0);
    xco_latch_init(&latch);
    CHECK_EQ(xco_sched_spawn(sched, await_the_latch, 0, NULL), 0);
    CHECK_EQ(xco_sched_spawn(sched, await_the_latch, 0, NULL), 0);
    CHECK_EQ(xco_sched_spawn(sched, set_the_latch, 21, NULL), 0);
    CHECK_EQ(xco_sched_run(sched), 0);
    CHECK_EQ(total, 42);
}
#endif
