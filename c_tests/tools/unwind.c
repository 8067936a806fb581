/*
 * Backtraces from every instruction of a switch, as a sampling profiler would take them. The trap
 * flag of x86-64 raises a signal after each instruction, and the handler walks the stack.
 */
#include "support.h"

#include <execinfo.h>
#include <signal.h>
#include <ucontext.h>

#ifdef TEST_SCHED
#include "xco_sched.h"
#endif

enum { MAX_FRAMES = 64, TRAP_FLAG = 0x100, ENTRY_LENGTH = 32 };

static uintptr_t thread_root;    /* the last address of a backtrace on the thread's stack */
static uintptr_t coroutine_root; /* and on a coroutine's */
static uintptr_t *tracer_frame;
static volatile sig_atomic_t tracing;
static bool has_frame_pointers = true;
static int samples[2]; /* on a coroutine's stack, on the thread's */

static uintptr_t outermost_address(uintptr_t unused) {
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES);
    CHECK(count > 0 && count < MAX_FRAMES);
    return (uintptr_t)frames[count - 1] + unused;
}

static bool near(uintptr_t first, uintptr_t second, uintptr_t distance) {
    return (first > second ? first - second : second - first) < distance;
}

/* A chain rises through one stack, and ends in the tracer or in a coroutine's null. */
static void check_frame_pointers(uintptr_t *frame, void *pc) {
    while (frame && frame != tracer_frame) {
        uintptr_t *caller = (uintptr_t *)frame[0];
        if (caller && (caller <= frame || !near((uintptr_t)caller, (uintptr_t)frame, STACK_SIZE))) {
            FAIL("the frame pointers are broken at %p", pc);
        }
        frame = caller;
    }
}

static void sample(int number, siginfo_t *info, void *context) {
    (void)number;
    (void)info;
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (!tracing) {
        registers[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    if (registers[REG_EFL] & TRAP_FLAG) {
        void *pc = (void *)registers[REG_RIP];
        bool on_thread = near((uintptr_t)registers[REG_RSP], (uintptr_t)tracer_frame, STACK_SIZE);
        if (!near(outermost_address(0), on_thread ? thread_root : coroutine_root, ENTRY_LENGTH)) {
            FAIL("the backtrace from %p ends in the wrong place", pc);
        }
        if (has_frame_pointers) {
            check_frame_pointers((uintptr_t *)registers[REG_RBP], pc);
        }
        samples[on_thread]++;
    }
    registers[REG_EFL] |= TRAP_FLAG;
}

static char stack[STACK_SIZE];

FRAME void trace(void (*scenario)(void)) {
    xco_coro_t probe;
    coroutine_root = xco_spawn(&probe, outermost_address, stack, STACK_SIZE, 0).value;
    thread_root = outermost_address(0);
    CHECK(!near(thread_root, coroutine_root, ENTRY_LENGTH));
    tracer_frame = __builtin_frame_address(0);

    struct sigaction action = {.sa_sigaction = sample, .sa_flags = SA_SIGINFO};
    CHECK_EQ(sigaction(SIGTRAP, &action, NULL), 0);
    tracing = true;
    __asm__ volatile("int3" : : : "memory");
    scenario();
    tracing = false;
}

static xco_runtime_t runtime;
static xco_latch_t latch;

static uintptr_t suspend_once(uintptr_t value) {
    return xco_suspend(value);
}

static uintptr_t leave_in_every_way(uintptr_t value) {
    static char inner_stack[STACK_SIZE];
    xco_coro_t inner;
    xco_spawn(&inner, suspend_once, inner_stack, STACK_SIZE, value);
    xco_suspend(value);
    xco_step(&inner.base, value);
    xco_yield(&runtime);
    return xco_await(&runtime, &latch.base);
}

FRAME void switch_in_every_way(void) {
    xco_coro_t coro;
    xco_rt_init(&runtime);
    xco_latch_init(&latch);
    xco_spawn(&coro, leave_in_every_way, stack, STACK_SIZE, 0);
    xco_step(&coro.base, 0);
    xco_rt_run(&runtime, 0);
    xco_latch_set(&latch, 0);
    xco_rt_run(&runtime, 0);
    CHECK(coro.base.status == XCO_STEP_DEAD);
}

TEST(backtraces_are_whole_from_every_instruction) {
    trace(switch_in_every_way);
    CHECK(samples[0] > 100 && samples[1] > 100);
}

/* For gdb, which does its own stepping. */
TEST(coroutines_switch_in_every_way) {
    switch_in_every_way();
}

#ifdef TEST_SCHED

static xco_sched_t *sched;

static uintptr_t yield_twice(xco_task_t *task, uintptr_t unused) {
    use(task);
    xco_fiber_yield();
    xco_fiber_yield();
    return unused;
}

static void run_fibers(void) {
    CHECK_EQ(xco_sched_run(sched), 0);
}

TEST(backtraces_are_whole_from_every_instruction_between_fibers) {
    CHECK_EQ(xco_sched_new(&sched, NULL), 0);
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(xco_sched_spawn(sched, yield_twice, 0, NULL), 0);
    }
    has_frame_pointers = false; /* the scheduler and libc use the register for other things */
    trace(run_fibers);
    CHECK(samples[0] > 100 && samples[1] > 100);
}

#endif
