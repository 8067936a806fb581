/* A fiber may block on a stack that is an array in its own frame, with live frames below that. */
#include "../support.h"

#include <sys/mman.h>
#include <ucontext.h>

#define OWN_FRAME __attribute__((noinline)) static

static void (*give_pages_back)(void);
static char *deep_page;
static int survivors;

static void park(void) {
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), -ECANCELED);
}

static void through_a_context(char *stack, size_t size) {
    static ucontext_t inner, outer;
    CHECK_EQ(getcontext(&inner), 0);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    inner.uc_link = &outer;
    makecontext(&inner, park, 0);
    CHECK_EQ(swapcontext(&outer, &inner), 0);
}

static void park_in_handler(int signal) {
    (void)signal;
    park();
}

static void through_a_signal(char *stack, size_t size) {
    stack_t before;
    struct sigaction action = {.sa_handler = park_in_handler, .sa_flags = SA_ONSTACK};
    CHECK_EQ(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, &before), 0);
    CHECK_EQ(sigaction(SIGUSR1, &action, NULL), 0);
    raise(SIGUSR1);
    CHECK_EQ(sigaltstack(&before, NULL), 0);
}

static ucontext_t resumer;

/* Some coroutine libraries start a stack with a return address that is garbage. */
OWN_FRAME void park_with_no_caller(void) {
#ifdef __x86_64__
    ((volatile uintptr_t *)__builtin_frame_address(0))[1] = 0xdeaddeaddeaddead;
#endif
    park();
    setcontext(&resumer);
}

static void through_a_context_that_ends_in_garbage(char *stack, size_t size) {
    static ucontext_t inner;
    CHECK_EQ(getcontext(&inner), 0);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(&inner, park_with_no_caller, 0);
    CHECK_EQ(swapcontext(&resumer, &inner), 0);
}

typedef void switch_fn(char *stack, size_t size);

OWN_FRAME void keep_data_below(switch_fn *through, char *stack, size_t size) {
    volatile char live[30 * KIB];
    for (size_t i = 0; i < sizeof live; i++) live[i] = 1;
    through(stack, size);
    for (size_t i = 0; i < sizeof live; i++) CHECK_EQ(live[i], 1);
    survivors++;
}

FIBER(block_on_an_array) {
    char stack[64 * KIB];
    keep_data_below((switch_fn *)arg, stack, sizeof stack);
}

/* The array has a length that is known only at run time, so the frame needs a frame pointer. */
FIBER(dive_and_park) {
    volatile char frame[arg];
    frame[0] = 1;
    use_stack(128 * KIB);
    deep_page = (char *)(((uintptr_t)frame - 96 * KIB) & -(uintptr_t)sysconf(_SC_PAGESIZE));
    park();
    CHECK_EQ(frame[0], 1);
}

static bool has_deep_page(void) {
    unsigned char flags;
    CHECK_EQ(mincore(deep_page, 1, &flags), 0);
    return flags & 1;
}

/* The fibers are visited in order, so when the last has lost its pages all have had their turn. */
static void check_only_dead_pages_go(void) {
    start_real();
    spawn(block_on_an_array, (uintptr_t)through_a_context);
    spawn(block_on_an_array, (uintptr_t)through_a_context_that_ends_in_garbage);
    spawn(block_on_an_array, (uintptr_t)through_a_signal);
    spawn(dive_and_park, 100);
    xco_sched_hold(sched);
    one_pass();
    CHECK(has_deep_page());
    give_pages_back();
    CHECK(!has_deep_page());
    xco_sched_release(sched);
    xco_sched_cancel_all(sched);
    finish();
    CHECK_EQ(survivors, 3);
}

static void wait_for_tidying(void) {
    while (has_deep_page()) {
        CHECK_EQ(xco_sched_run_until(sched, now() + 50 * MS), -ETIMEDOUT);
    }
}

TEST(tidying_keeps_the_frames_below_an_inner_stack) {
    give_pages_back = wait_for_tidying;
    check_only_dead_pages_go();
}

static void begin_measuring(void) {
    xco_sched_observe_options_t options = {.size = sizeof options, .flags = XCO_SCHED_OBSERVE_STACKS};
    CHECK_EQ(xco_sched_observe(sched, &options), 0);
}

TEST(measuring_stacks_keeps_the_frames_below_an_inner_stack) {
    give_pages_back = begin_measuring;
    check_only_dead_pages_go();
}
