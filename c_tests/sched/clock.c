#include "support.h"

#include <sys/resource.h>
#include <sys/time.h>

FIBER(compare_with_monotonic) {
    block_thread(2 * MS);
    uint64_t before = monotonic();
    uint64_t reading = now();
    CHECK(before <= reading && reading <= monotonic());

    block_thread(2 * MS);
    before = monotonic();
    reading = xco_fiber_deadline(SECOND) - SECOND;
    CHECK(before <= reading && reading <= monotonic());

    block_thread(2 * MS);
    before = monotonic();
    CHECK_EQ(xco_fiber_sleep(2 * MS), 0);
    CHECK(monotonic() >= before + 2 * MS);
}

TEST(now_deadline_and_sleep_read_the_monotonic_clock_afresh) {
    start_real();
    spawn(compare_with_monotonic, 0);
    finish();
}

static volatile sig_atomic_t signals;

static void count_signal(int number) {
    (void)number;
    signals++;
}

static atomic_bool slept;

static void *pester(void *victim) {
    while (!slept) {
        CHECK_EQ(pthread_kill(*(pthread_t *)victim, SIGUSR1), 0);
        block_thread(MS);
    }
    return NULL;
}

FIBER(sleep_through_signals) {
    while (signals < 20) {
        uint64_t before = monotonic();
        CHECK_EQ(xco_fiber_sleep(50 * MS), 0);
        CHECK(monotonic() >= before + 50 * MS);
    }
    slept = true;
}

/* A wait that began anew after each signal would never end. */
TEST(signals_neither_shorten_nor_lengthen_a_wait) {
    struct sigaction action = {.sa_handler = count_signal};
    pthread_t self = pthread_self();
    pthread_t thread;
    CHECK_EQ(sigaction(SIGUSR1, &action, NULL), 0);
    start_real();
    spawn(sleep_through_signals, 0);
    CHECK_EQ(pthread_create(&thread, NULL, pester, &self), 0);
    finish();
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static long times_blocked(void) {
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_nvcsw;
}

/* Load can delay any one nap, so this asks only for one that both blocked in the kernel and took
 * under a millisecond. Spinning or rounding up would never produce one. */
FIBER(nap_until_one_is_short) {
    for (int attempt = 0; attempt < 2000; attempt++) {
        long blocked = times_blocked();
        uint64_t before = monotonic();
        CHECK_EQ(xco_fiber_sleep(200 * US), 0);
        if (monotonic() - before < MS && times_blocked() > blocked) {
            return;
        }
    }
    FAIL("every nap spun or took a whole millisecond");
}

TEST(a_wait_under_a_millisecond_neither_spins_nor_rounds) {
    start_real();
    spawn(nap_until_one_is_short, 0);
    finish();
}

FIBER(dawdle) {
    for (int i = 0; i < 1000; i++) {
        CHECK_EQ(xco_fiber_yield(), 0);
    }
    block_thread(2 * MS);
    CHECK_EQ(xco_fiber_yield(), 0);
    note("@%d", (int)now());
}

TEST(the_virtual_clock_starts_at_zero_and_waits_for_ready_fibers) {
    start_virtual();
    CHECK_EQ(now(), 0);
    spawn(sleep_for, 1);
    spawn(dawdle, 0);
    finish();
    CHECK_STR(notes(), "@0 0");
}

FIBER(wait_a_nanosecond_for_fd) {
    note_result(xco_fiber_wait_fd((int)arg, XCO_READABLE, 1));
    note("@%d", (int)now());
}

FIBER(write_byte) {
    put_byte((int)arg);
}

TEST(the_virtual_clock_waits_for_a_ready_fd_but_not_for_a_quiet_one) {
    pipe_t loud = open_pipe();
    pipe_t quiet = open_pipe();
    start_virtual();
    spawn(wait_a_nanosecond_for_fd, (uintptr_t)quiet.in);
    spawn(wait_a_nanosecond_for_fd, (uintptr_t)loud.in);
    spawn(write_byte, (uintptr_t)loud.out);
    finish();
    CHECK_STR(notes(), "1 @0 ETIMEDOUT @1");
}

FIBER(sleep_in_two_parts) {
    CHECK_EQ(xco_fiber_sleep(arg), 0);
    CHECK_EQ(xco_fiber_sleep_until(100), 0);
    note("%d", (int)arg);
}

TEST(tied_timers_fire_in_arming_order_not_spawning_order) {
    const uintptr_t first_parts[] = {5, 2, 7, 1, 6, 3, 4};
    start_virtual();
    for (size_t i = 0; i < COUNT_OF(first_parts); i++) {
        spawn(sleep_in_two_parts, first_parts[i]);
    }
    finish();
    CHECK_STR(notes(), "1 2 3 4 5 6 7");
}

TEST(the_virtual_clock_reaches_the_last_deadline_there_is) {
    start_virtual();
    spawn(sleep_for, XCO_FOREVER - 1);
    run();
    CHECK_EQ(now(), XCO_FOREVER - 1);
    finish();
}
