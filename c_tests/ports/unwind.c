/* A profiler or a crash handler may take a backtrace at any instruction of the switch. */

#define _GNU_SOURCE

#include <signal.h>
#include <sys/time.h>
#include <unwind.h>

#include "test.h"
#include "xco.h"

/* The switch is about half of the loop below, and has at most 60 instructions each way. */
enum { SAMPLES = 3000, MAX_DEPTH = 32 };

static xco_coro_t coro;
static _Alignas(XCO_STACK_ALIGN) char stack[256 * 1024];
static volatile sig_atomic_t samples;
static volatile sig_atomic_t stepping;

/* On RISC-V, libc itself may have no unwind rules. */
static volatile sig_atomic_t in_libc;

/* The return addresses of the two loops. Every backtrace leads to one of them. */
static void *volatile outside;
static void *volatile inside;

typedef struct {
    int depth;
    bool arrived;
} walk_t;

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument) {
    walk_t *walk = argument;
    void *address = (void *)_Unwind_GetIP(context);
    walk->arrived = address == outside || address == inside;
    return walk->arrived || ++walk->depth == MAX_DEPTH ? _URC_END_OF_STACK : _URC_NO_REASON;
}

/* Some x86-64 processors never take an interrupt at certain instructions, so there the first signal
 * sets the trap flag, and another follows each instruction until there are enough samples. */
static void trap_after_next_instruction(ucontext_t *context, bool trap) {
#ifdef __x86_64__
    enum { TRAP_FLAG = 0x100 };
    greg_t *flags = &context->uc_mcontext.gregs[REG_EFL];
    stepping = trap;
    *flags = trap ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
#else
    (void)context;
    (void)trap;
#endif
}

static void sample(int number, siginfo_t *information, void *context) {
    (void)number;
    (void)information;
    if (!in_libc) {
        walk_t walk = {0};
        _Unwind_Backtrace(visit, &walk);
        CHECK(walk.arrived);
    }
    samples++;
    trap_after_next_instruction(context, !in_libc && samples < SAMPLES);
}

__attribute__((noinline)) static uintptr_t suspend_forever(uintptr_t value) {
    inside = __builtin_return_address(0);
    while (inside) {
        xco_suspend(value);
    }
    return 0;
}

__attribute__((noinline)) static void step_until_sampled(void) {
    outside = __builtin_return_address(0);
    for (int taken = 0; taken < SAMPLES; taken = samples) {
        struct itimerval once = {.it_value.tv_usec = 200};
        in_libc = true;
        CHECK_EQ(setitimer(ITIMER_REAL, &once, NULL), 0);
        in_libc = false;
        while (samples == taken || stepping) {
            xco_step(&coro.base, 0);
        }
    }
}

TEST(backtrace_is_right_wherever_a_signal_lands) {
    struct sigaction action = {.sa_sigaction = sample, .sa_flags = SA_SIGINFO};
    CHECK_EQ(sigaction(SIGTRAP, &action, NULL), 0);
    CHECK_EQ(sigaction(SIGALRM, &action, NULL), 0);
    xco_spawn(&coro, suspend_forever, stack, sizeof stack, 0);
    step_until_sampled();
    CHECK(outside);
}
