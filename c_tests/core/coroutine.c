#include "support.h"

#include <fenv.h>
#include <unwind.h>

static uintptr_t complement_twice(uintptr_t value) {
    note('c');
    return ~xco_suspend(~value);
}

static void run_complement_twice(xco_coro_t *coroutine) {
    CHECK_EQ(xco_mach_status(&coroutine->base), XCO_STEP_INIT);
    CHECK_STEP(xco_step(&coroutine->base, 0), XCO_STEP_SUSPENDED, UINTPTR_MAX);
    CHECK_EQ(xco_mach_status(&coroutine->base), XCO_STEP_SUSPENDED);
    CHECK_STEP(xco_step(&coroutine->base, UINTPTR_MAX - 5), XCO_STEP_DEAD, 5);
    CHECK_EQ(xco_mach_status(&coroutine->base), XCO_STEP_DEAD);
}

TEST(coroutine_passes_whole_words_both_ways) {
    xco_coro_t *coroutine = coroutine_new(complement_twice);
    CHECK_STR(trace(), "");
    run_complement_twice(coroutine);
    CHECK_STR(trace(), "c");
}

TEST(coroutine_can_be_initialised_again_when_dead_or_abandoned) {
    xco_coro_t coroutine;
    void *stack = pages_new(STACK_SIZE);
    CHECK_STEP(xco_spawn(&coroutine, complement_twice, stack, STACK_SIZE, UINTPTR_MAX),
               XCO_STEP_SUSPENDED, 0);
    for (int i = 0; i < 2; i++) {
        xco_init(&coroutine, complement_twice, stack, STACK_SIZE);
        run_complement_twice(&coroutine);
    }
    CHECK_STR(trace(), "ccc");
}

static xco_coro_t *chain[4];

static void check_chain_runs_up_to(uintptr_t level) {
    CHECK_EQ(xco_self(), chain[level]);
    for (uintptr_t i = 0; i <= level; i++) {
        CHECK_EQ(xco_mach_status(&chain[i]->base), XCO_STEP_RUNNING);
    }
}

static uintptr_t resume_the_next_level(uintptr_t level) {
    bool innermost = level + 1 == COUNT_OF(chain);
    check_chain_runs_up_to(level);
    if (!innermost) {
        CHECK_STEP(xco_step(&chain[level + 1]->base, level + 1), XCO_STEP_SUSPENDED, level + 1);
    }
    check_chain_runs_up_to(level);
    xco_suspend(level);
    check_chain_runs_up_to(level);
    if (!innermost) {
        CHECK_STEP(xco_step(&chain[level + 1]->base, 0), XCO_STEP_DEAD, level + 1);
    }
    check_chain_runs_up_to(level);
    return level;
}

TEST(self_and_status_follow_nested_resumes) {
    for (size_t i = 0; i < COUNT_OF(chain); i++) {
        chain[i] = coroutine_new(resume_the_next_level);
    }
    CHECK_EQ(xco_self(), NULL);
    CHECK_STEP(xco_step(&chain[0]->base, 0), XCO_STEP_SUSPENDED, 0);
    CHECK_EQ(xco_self(), NULL);
    CHECK_STEP(xco_step(&chain[0]->base, 0), XCO_STEP_DEAD, 0);
    CHECK_EQ(xco_self(), NULL);
}

static uintptr_t count_to_3(uintptr_t unused) {
    (void)unused;
    xco_suspend(1);
    xco_suspend(2);
    return 3;
}

static uintptr_t step_once(uintptr_t machine) {
    return 10 * xco_step((xco_mach_t *)machine, 0).value;
}

TEST(suspend_returns_to_the_most_recent_resumer) {
    xco_mach_t *counter = &coroutine_new(count_to_3)->base;
    CHECK_STEP(xco_step(counter, 0), XCO_STEP_SUSPENDED, 1);
    CHECK_STEP(xco_step(&coroutine_new(step_once)->base, (uintptr_t)counter), XCO_STEP_DEAD, 20);
    CHECK_STEP(xco_step(counter, 0), XCO_STEP_DEAD, 3);
    CHECK_EQ(xco_self(), NULL);
}

static void suspend_the_enclosing_coroutine(machine_t *self) {
    CHECK_EQ(xco_self(), self->context);
    xco_suspend(7);
}

TEST(state_machine_runs_as_part_of_the_coroutine_that_steps_it) {
    xco_coro_t *coroutine = coroutine_new(step_once);
    machine_t *machine = machine_new(NULL, 'm');
    machine->then = suspend_the_enclosing_coroutine;
    machine->context = coroutine;
    CHECK_STEP(xco_step(&coroutine->base, (uintptr_t)machine), XCO_STEP_SUSPENDED, 7);
    CHECK_STEP(xco_step(&coroutine->base, 0), XCO_STEP_DEAD, 0);
}

/* The address is hidden from the compiler, which takes the alignment for granted. */
static uintptr_t misalignment_of_a_local(uintptr_t unused) {
    _Alignas(XCO_STACK_ALIGN) char local = (char)unused;
    volatile uintptr_t address = (uintptr_t)&local;
    xco_suspend(0);
    return address % XCO_STACK_ALIGN;
}

TEST(stack_may_have_any_base_and_length) {
    enum { MARGIN = 256, LENGTH = 32 * 1024 };
    for (size_t offset = 0; offset < XCO_STACK_ALIGN; offset++) {
        char *memory = pages_new(LENGTH + 3 * MARGIN);
        char *base = memory + MARGIN + offset;
        size_t length = LENGTH + 2 * offset;
        xco_coro_t coroutine;
        xco_spawn(&coroutine, misalignment_of_a_local, base, length, 0);
        CHECK_STEP(xco_step(&coroutine.base, 0), XCO_STEP_DEAD, 0);
        CHECK(is_junk(base - MARGIN, MARGIN));
        CHECK(!is_junk(base + length - MARGIN, MARGIN));
        CHECK(is_junk(base + length, MARGIN));
    }
}

TEST(small_stack_of_the_stated_minimum_is_enough_for_the_library) {
    /* The first call through the dynamic linker needs far more, so it is made beforehand. */
    xco_step(&coroutine_new(count_to_3)->base, 0);

    xco_coro_t coroutine;
    xco_init(&coroutine, count_to_3, pages_new(XCO_STACK_MIN), XCO_STACK_MIN);
    CHECK_STEP(xco_step(&coroutine.base, 0), XCO_STEP_SUSPENDED, 1);
    CHECK_STEP(xco_step(&coroutine.base, 0), XCO_STEP_SUSPENDED, 2);
    CHECK_STEP(xco_step(&coroutine.base, 0), XCO_STEP_DEAD, 3);
}

/* musl-gcc comes with glibc's unwinder, which it cannot link, and bare metal has none. */
#if defined(__GLIBC__) || defined(__APPLE__) || defined(_WIN32)

static _Unwind_Reason_Code count_frame(struct _Unwind_Context *context, void *count) {
    (void)context;
    return ++*(int *)count < 100 ? _URC_NO_REASON : _URC_NORMAL_STOP;
}

static uintptr_t count_frames(uintptr_t unused) {
    (void)unused;
    int count = 0;
    CHECK_EQ(_Unwind_Backtrace(count_frame, &count), _URC_END_OF_STACK);
    return (uintptr_t)count;
}

static uintptr_t count_frames_of_an_inner_coroutine(uintptr_t unused) {
    return xco_step(&coroutine_new(count_frames)->base, unused).value;
}

TEST(backtrace_ends_at_the_coroutines_entry) {
    uintptr_t frames = xco_step(&coroutine_new(count_frames)->base, 0).value;
    CHECK(frames >= 2 && frames <= 6);
    CHECK_EQ(xco_step(&coroutine_new(count_frames_of_an_inner_coroutine)->base, 0).value, frames);
}

#endif

/* Keeps more integers and doubles live across `pause` than any ABI has callee-saved registers. */
static uintptr_t churn(uintptr_t seed, void (*pause)(void)) {
    uintptr_t a = seed, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8, i = 9, j = 10, k = 11;
    double p = (double)seed, q = 2, r = 3, s = 4, t = 5, u = 6, v = 7, w = 8, x = 9;
    for (volatile int round = 0; round < 8; round++) {
        pause();
        a += k, b ^= a, c += b, d ^= c, e += d, f ^= e, g += f, h ^= g, i += h, j ^= i, k += j;
        p += x, q += p, r += q, s += r, t += s, u += t, v += u, w += v, x -= w / 1024;
    }
    return k + (uintptr_t)(int64_t)(x * 1024);
}

static xco_coro_t *churner;

static void stay(void) {
}

static void switch_out(void) {
    xco_suspend(0);
}

static void switch_in(void) {
    xco_step(&churner->base, 0);
}

static uintptr_t (*volatile opaque_churn)(uintptr_t, void (*)(void)) = churn;

static uintptr_t churn_body(uintptr_t seed) {
    CHECK_EQ(opaque_churn(seed, switch_out), opaque_churn(seed, stay));
    return 0;
}

TEST(live_integers_and_doubles_survive_switches) {
    churner = coroutine_new(churn_body);
    xco_step(&churner->base, 1000);
    CHECK_EQ(opaque_churn(77, switch_in), opaque_churn(77, stay));
    CHECK_EQ(churner->base.status, XCO_STEP_DEAD);
}

#ifdef FE_UPWARD

static uintptr_t round_upward(uintptr_t unused) {
    (void)unused;
    CHECK_EQ(fegetround(), FE_TOWARDZERO);
    CHECK_EQ(fesetround(FE_UPWARD), 0);
    xco_suspend(0);
    return (uintptr_t)fegetround();
}

TEST(rounding_mode_belongs_to_the_thread) {
    xco_coro_t *coroutine = coroutine_new(round_upward);
    CHECK_EQ(fesetround(FE_TOWARDZERO), 0);
    xco_step(&coroutine->base, 0);
    CHECK_EQ(fegetround(), FE_UPWARD);
    CHECK_EQ(fesetround(FE_DOWNWARD), 0);
    CHECK_STEP(xco_step(&coroutine->base, 0), XCO_STEP_DEAD, FE_DOWNWARD);
}

#endif
