/* Stack sizes and guards. The suite runs every case named stack_ with both kinds of guard. */
#include "support.h"

#include <sys/mman.h>

FIBER(use_this_much) {
    use_stack(arg);
    note("fits");
}

TEST(stack_size_comes_from_the_fiber_then_the_scheduler_then_the_default) {
    start_virtual();
    spawn(use_this_much, 240 * KIB);
    finish();
    start_with((xco_sched_options_t){.stack_size = MIB});
    spawn(use_this_much, 1000 * KIB);
    spawn_with(use_this_much, 1000 * KIB, (xco_fiber_options_t){.stack_size = 0});
    spawn_with(use_this_much, 4000 * KIB, (xco_fiber_options_t){.stack_size = 4 * MIB});
    finish();
    CHECK_STR(notes(), "fits fits fits fits");
}

TEST(stack_and_guard_sizes_are_rounded_up_to_pages) {
    start_with((xco_sched_options_t){.stack_size = 32 * KIB + 1, .guard_size = 1});
    spawn(use_this_much, 16 * KIB);
    xco_fiber_t *tiny = spawn_with(return_arg, 7, (xco_fiber_options_t){.stack_size = 1});
    run();
    CHECK_EQ(xco_fiber_task(tiny)->done.value, 7);
    finish();
    CHECK_STR(notes(), "fits");
}

TEST(stack_too_large_to_map_is_enomem_and_the_scheduler_carries_on) {
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 64 * KIB, SIZE_MAX / 2, SIZE_MAX / 16};
    start_virtual();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        xco_fiber_options_t options = {.size = sizeof options, .stack_size = sizes[i]};
        CHECK_EQ(xco_sched_spawn_with(sched, note_arg, 1, &options, NULL), -ENOMEM);
    }
    spawn(note_arg, 2);
    finish();
    CHECK_STR(notes(), "2");
}

FIBER(keep_a_pattern) {
    volatile unsigned char area[arg * KIB];
    for (size_t i = 0; i < sizeof area; i += 64) {
        area[i] = (unsigned char)arg;
    }
    CHECK_EQ(xco_fiber_sleep(arg % 7), 0);
    for (size_t i = 0; i < sizeof area; i += 64) {
        CHECK_EQ(area[i], (unsigned char)arg);
    }
}

TEST(stack_reuse_never_mixes_sizes_or_overlaps) {
    uint64_t random = 1;
    start_virtual();
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < 100; i++) {
            size_t kib = 1 + random_below(&random, 200);
            xco_fiber_options_t options = {.stack_size = (kib + 16) * KIB};
            xco_fiber_release(spawn_with(keep_a_pattern, kib, options));
        }
        run();
    }
    finish();
}

FIBER(publish_stack_address) {
    *(void **)arg = __builtin_frame_address(0);
}

TEST(stack_goes_back_to_the_pool_while_the_handle_lives) {
    void *first = NULL;
    void *second = NULL;
    start_virtual();
    spawn(publish_stack_address, (uintptr_t)&first);
    run();
    spawn(publish_stack_address, (uintptr_t)&second);
    finish();
    CHECK(first != NULL);
    CHECK_EQ(second, first);
}

/* Not tail recursion, and no compiler can tell that it never ends. */
enum { LINE_OF_RECURSION = __LINE__ + 5 };
__attribute__((noinline)) static int recurse(volatile int depth) {
    if (depth < 0) {
        return 0;
    }
    int deeper = recurse(depth + 1);
    return deeper + depth;
}

FIBER(recurse_for_ever) {
    note("%d", recurse(0));
}

static void spawn_victim(xco_cotask_fn fn, uintptr_t arg) {
    spawn_with(fn, arg, (xco_fiber_options_t){.name = "victim", .stack_size = 64 * KIB});
}

static void overflow(void) {
    start_virtual();
    spawn(sleep_for, HOUR);
    spawn_victim(recurse_for_ever, 0);
    run();
}

static test_child_t check_overflows(void (*function)(void)) {
    test_child_t child = test_run_child(function);
    CHECK_CONTAINS(child.errors, "xco: stack overflow in fiber ");
    CHECK_CONTAINS(child.errors, "\"victim\"");
    CHECK_EQ(child.signal, SIGSEGV);
    return child;
}

TEST(stack_overflow_names_the_fiber_its_size_and_the_line) {
    char place[32];
    snprintf(place, sizeof place, "stack.c:%d", LINE_OF_RECURSION);
    test_child_t child = check_overflows(overflow);
    CHECK_EQ(strstr(child.errors, "xco: stack overflow in fiber 2 \"victim\""), &child.errors[0]);
    CHECK_CONTAINS(child.errors, "64 KiB");
    CHECK_CONTAINS(child.errors, "recurse");
    CHECK_CONTAINS(child.errors, place);
}

static void ignore(int number) {
    (void)number;
}

__attribute__((noinline)) static int recurse_under_signals(volatile int depth) {
    if (depth < 0) {
        return 0;
    }
    kill(getpid(), SIGUSR1);
    int deeper = recurse_under_signals(depth + 1);
    return deeper + depth;
}

FIBER(signal_at_every_depth) {
    note("%d", recurse_under_signals(0));
}

/* Here it is the kernel that runs into the guard, as it pushes the handler's frame. */
static void overflow_by_signal(void) {
    struct sigaction action = {.sa_handler = ignore};
    CHECK_EQ(sigaction(SIGUSR1, &action, NULL), 0);
    start_virtual();
    spawn_victim(signal_at_every_depth, 0);
    run();
}

TEST(stack_overflow_by_a_signal_frame_is_reported) {
    check_overflows(overflow_by_signal);
}

static void *overflow_in_thread(void *unused) {
    overflow();
    return unused;
}

static void overflow_on_another_thread(void) {
    pthread_t thread;
    start_virtual();
    spawn(return_arg, 0);
    run();
    CHECK_EQ(pthread_create(&thread, NULL, overflow_in_thread, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

TEST(stack_overflow_is_reported_on_any_thread) {
    check_overflows(overflow_on_another_thread);
}

static void overflow_after_another_scheduler_is_freed(void) {
    start_virtual();
    xco_sched_t *first = sched;
    spawn(return_arg, 0);
    run();
    start_virtual();
    spawn(return_arg, 0);
    run();
    xco_sched_free(first);
    spawn_victim(recurse_for_ever, 0);
    run();
}

TEST(stack_overflow_is_reported_after_another_scheduler_is_freed) {
    check_overflows(overflow_after_another_scheduler_is_freed);
}

FIBER(dirty_stack) {
    use_stack(48 * KIB);
    xco_fiber_yield();
}

static int stacks_to_skip;

/* The first crowd is larger than the pool, so some stacks lose their pages before reuse. */
static void overflow_a_reused_stack(void) {
    start_with((xco_sched_options_t){.stack_size = 64 * KIB});
    for (int i = 0; i < 600; i++) {
        spawn_detached(dirty_stack, 0);
    }
    run();
    for (int i = 0; i < stacks_to_skip; i++) {
        spawn_detached(return_arg, 0);
    }
    spawn_victim(use_this_much, 80 * KIB);
    run();
}

TEST(stack_keeps_its_guard_when_it_is_reused) {
    for (stacks_to_skip = 0; stacks_to_skip < 600; stacks_to_skip += 275) {
        check_overflows(overflow_a_reused_stack);
    }
}

/* What the first store of a large frame does, without a compiler's stack probes in the way. */
FIBER(write_below_the_stack) {
    uintptr_t top = (uintptr_t)__builtin_frame_address(0);
    *(volatile char *)(top - 64 * KIB - arg) = 1;
}

static void leap_within_the_default_guard(void) {
    start_virtual();
    spawn_victim(write_below_the_stack, 60 * KIB);
    run();
}

static void leap_within_a_larger_guard(void) {
    start_with((xco_sched_options_t){.guard_size = MIB});
    spawn_victim(write_below_the_stack, 1000 * KIB);
    run();
}

TEST(stack_guard_catches_a_large_frame) {
    check_overflows(leap_within_the_default_guard);
    check_overflows(leap_within_a_larger_guard);
}

static char *forbidden;

FIBER(touch_forbidden) {
    *(volatile char *)forbidden = 1;
    note("survived");
}

static void fault_in_a_fiber(void) {
    forbidden = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(forbidden != MAP_FAILED);
    start_virtual();
    spawn(touch_forbidden, 0);
    finish();
}

static void raise_after_a_run(void) {
    start_virtual();
    spawn(return_arg, 0);
    run();
    raise(SIGSEGV);
}

TEST(stack_handler_lets_other_faults_kill_without_a_report) {
    void (*const faults[])(void) = {fault_in_a_fiber, raise_after_a_run};
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        test_child_t child = test_run_child(faults[i]);
        CHECK(child.signal == SIGSEGV || child.signal == SIGBUS);
        CHECK_EQ(strstr(child.errors, "overflow"), NULL);
    }
}

static void permit(int number, siginfo_t *info, void *context) {
    (void)number;
    CHECK(context != NULL);
    CHECK_EQ(info->si_addr, forbidden);
    CHECK_EQ(mprotect(forbidden, 1, PROT_READ | PROT_WRITE), 0);
}

static void handle_faults(struct sigaction action) {
    CHECK_EQ(sigaction(SIGSEGV, &action, NULL), 0);
    CHECK_EQ(sigaction(SIGBUS, &action, NULL), 0);
}

static void recover_twice_then_overflow(void) {
    handle_faults((struct sigaction){.sa_sigaction = permit, .sa_flags = SA_SIGINFO});
    fault_in_a_fiber();
    fault_in_a_fiber();
    CHECK_STR(notes(), "survived survived");
    overflow();
}

TEST(stack_handler_passes_other_faults_to_the_earlier_handler_and_stays_installed) {
    check_overflows(recover_twice_then_overflow);
}

static void exit_with_42(int number) {
    (void)number;
    _exit(42);
}

static void fault_with_a_plain_handler(void) {
    handle_faults((struct sigaction){.sa_handler = exit_with_42});
    fault_in_a_fiber();
}

TEST(stack_handler_passes_other_faults_to_a_handler_without_siginfo) {
    CHECK_EQ(test_run_child(fault_with_a_plain_handler).exit_code, 42);
}
