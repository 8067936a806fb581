/* A crash on a pool thread reaches the program's handler, as it would on any other thread. */
#include "support.h"

static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};

static uintptr_t check_mask(uintptr_t unused) {
    sigset_t blocked;
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    for (size_t i = 0; i < COUNT_OF(faults); i++) {
        CHECK_EQ(sigismember(&blocked, faults[i]), 0);
    }
    CHECK_EQ(sigismember(&blocked, SIGTERM), 1);
    return unused;
}

FIBER_TEST(pool_threads_block_no_signal_that_their_own_instructions_raise) {
    sigset_t all;
    sigfillset(&all);
    sigdelset(&all, SIGALRM);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &all, NULL), 0);
    OK(xco_io_offload(check_mask, 0, NULL, patiently()));
}

static uintptr_t load_from(uintptr_t address) {
    return *(volatile unsigned char *)address;
}

static void exit_with_number(int number) {
    _exit(number);
}

static void offload_a_bad_load(void) {
    xco_io_offload(load_from, 16, NULL, patiently());
}

static void crash_on_the_pool(void) {
    signal(SIGSEGV, exit_with_number);
    start_real();
    run_in_fiber(offload_a_bad_load);
}

TEST(a_crash_in_an_offloaded_function_reaches_the_programs_handler) {
    CHECK_EQ(test_run_child(crash_on_the_pool).exit_code, SIGSEGV);
}
