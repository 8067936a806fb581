/* xco_sched_main. */
#include "members.h"

#include <sched.h>
#include <stdatomic.h>

static const xco_sched_options_t quiet = {.size = sizeof quiet, .flags = XCO_SCHED_QUIET};
static atomic_uint seen, cancelled;
static pthread_t first_thread;

MEMBER(check_in) {
    CHECK_EQ(xco_sched_count(), arg);
    CHECK_EQ(xco_sched_index() == 0, pthread_equal(pthread_self(), first_thread) != 0);
    seen |= 1u << xco_sched_index();
    return 5;
}

TEST(main_runs_the_body_once_on_each_of_its_threads) {
    first_thread = pthread_self();
    CHECK_EQ(xco_sched_main(check_in, (void *)3, 3, NULL), 0);
    CHECK_EQ(seen, 7);
}

#ifdef __linux__
TEST(main_with_0_threads_counts_the_cpus_that_it_may_use) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    first_thread = pthread_self();
    CHECK_EQ(xco_sched_main(check_in, (void *)1, 0, NULL), 0);
    CHECK_EQ(seen, 1);
}
#endif

MEMBER(leave_a_sleeper) {
    return xco_sched_spawn(xco_sched_self(), sleep_for, HOUR, NULL);
}

TEST(main_waits_for_detached_fibers_and_uses_its_options) {
    xco_sched_options_t options = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL};
    CHECK_EQ(xco_sched_main(leave_a_sleeper, NULL, 1, &options), 0);
    CHECK_STR(notes(), "0");
}

MEMBER(fail_on_one_thread) {
    if (xco_sched_index() == (size_t)arg) {
        return -EIO;
    }
    cancelled += xco_fiber_sleep(HOUR) == -ECANCELED;
    return xco_sched_index() == 1 ? -EPIPE : -ECANCELED;
}

TEST(main_gives_the_first_failure_and_cancels_all_threads) {
    CHECK_EQ(xco_sched_main(fail_on_one_thread, (void *)0, 4, NULL), -EIO);
    CHECK_EQ(xco_sched_main(fail_on_one_thread, (void *)3, 4, NULL), -EIO);
    CHECK_EQ(cancelled, 6);
}

FIBER(sleep_until_cancelled) {
    CHECK_EQ(xco_fiber_sleep(20 * SECOND), -ECANCELED);
}

MEMBER(fail_or_leave_a_fiber) {
    if (xco_sched_index() == 0) {
        return -EIO;
    }
    return xco_sched_spawn(xco_sched_self(), sleep_until_cancelled, 0, NULL);
}

TEST(main_cancels_what_a_body_spawns_first_although_its_threads_start_late) {
    for (int round = 0; round < 20; round++) {
        CHECK_EQ(xco_sched_main(fail_or_leave_a_fiber, NULL, 3, NULL), -EIO);
    }
}

MEMBER(cancel_and_return) {
    xco_sched_cancel_all(xco_sched_self());
    return xco_fiber_yield();
}

TEST(main_does_not_count_a_cancelled_body_as_failed) {
    CHECK_EQ(xco_sched_main(cancel_and_return, NULL, 1, NULL), 0);
}

MEMBER(deadlock_on_the_last_thread) {
    bool is_last = xco_sched_index() == xco_sched_count() - 1;
    cancelled += xco_fiber_park(is_last ? XCO_FOREVER : xco_fiber_deadline(HOUR)) == -ECANCELED;
    return 0;
}

TEST(main_lets_the_fibers_of_all_threads_clean_up_after_a_deadlock) {
    CHECK_EQ(xco_sched_main(deadlock_on_the_last_thread, NULL, 2, &quiet), -EDEADLK);
    CHECK_EQ(cancelled, 2);
}

FIBER(check_alone) {
    CHECK_EQ(xco_sched_index(), 0);
    CHECK_EQ(xco_sched_count(), 1);
    seen++;
}

MEMBER(run_another_scheduler) {
    xco_sched_t *inner;
    CHECK_EQ(xco_sched_new(&inner, NULL), 0);
    CHECK_EQ(xco_sched_spawn(inner, check_alone, 0, NULL), 0);
    CHECK_EQ(xco_sched_run(inner), 0);
    xco_sched_free(inner);
    return 0;
}

TEST(other_schedulers_are_number_0_of_1_on_any_threads) {
    check_alone(NULL, 0);
    CHECK_EQ(xco_sched_main(run_another_scheduler, NULL, 2, NULL), 0);
    CHECK_EQ(seen, 3);
}

TEST(main_runs_nothing_with_bad_arguments) {
    xco_sched_options_t options = {.size = sizeof options, .flags = UINT64_C(1) << 40};
    CHECK_EQ(xco_sched_main(NULL, NULL, 1, NULL), -EINVAL);
    CHECK_EQ(xco_sched_main(check_in, NULL, 2, &options), -EINVAL);
    CHECK_EQ(xco_sched_main(check_in, NULL, SIZE_MAX, NULL), -ENOMEM);
    CHECK_EQ(seen, 0);
}
