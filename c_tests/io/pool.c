#include "support.h"

static pthread_t job_thread;
static atomic_int jobs_run;

static uintptr_t double_it(uintptr_t arg) {
    job_thread = pthread_self();
    return 2 * arg;
}

static uintptr_t count_job(uintptr_t arg) {
    jobs_run++;
    return arg;
}

FIBER_TEST(offload_runs_the_function_on_another_thread) {
    uintptr_t result = 0;
    CHECK_EQ(xco_io_offload(double_it, 21, &result, patiently()), 0);
    CHECK_EQ(result, 42);
    CHECK(!pthread_equal(job_thread, pthread_self()));
    CHECK_EQ(xco_io_offload(double_it, 1, NULL, patiently()), 0);
}

FIBER_TEST(offloaded_result_is_never_taken_for_an_error) {
    uintptr_t result = 0;
    CHECK_EQ(xco_io_offload(count_job, (uintptr_t)-ECANCELED, &result, patiently()), 0);
    CHECK_EQ(result, (uintptr_t)-ECANCELED);
}

static void check_pool_bound(int threads) {
    xco_fiber_t *fibers[20];
    for (size_t i = 0; i < COUNT_OF(fibers); i++) {
        fibers[i] = spawn(offload_gate, i);
    }
    await_arrivals(threads);
    OK(xco_fiber_sleep(20 * MS));
    CHECK_EQ(gate_arrivals, threads);
    open_gate();
    for (size_t i = 0; i < COUNT_OF(fibers); i++) {
        CHECK_EQ(outcome(fibers[i]), i);
    }
}

FIBER_TEST(pool_has_eight_threads_by_default) {
    check_pool_bound(8);
}

FIBER_TEST(pool_size_can_be_set_but_not_to_zero) {
    CHECK_EQ(xco_sched_set_pool_size(sched, 3), 0);
    CHECK_EQ(xco_sched_set_pool_size(sched, 0), -EINVAL);
    check_pool_bound(3);
}

FIBER_TEST(pool_grows_past_its_idle_threads) {
    OK(xco_io_offload(count_job, 0, NULL, patiently()));
    settle();
    check_pool_bound(8);
}

CALLER(offload_briefly) {
    uintptr_t result = 0;
    int status = xco_io_offload(wait_at_gate, 7, &result, after(arg));
    return status < 0 ? status : (ssize_t)result;
}

FIBER_TEST(started_job_is_reported_past_its_deadline) {
    /* A loaded machine may start no thread in time: then try again with longer. */
    xco_fiber_t *fiber = NULL;
    uint64_t time_allowed = 5 * MS;
    for (; gate_arrivals == 0; time_allowed *= 2) {
        CHECK(time_allowed < 20 * SECOND);
        fiber = spawn(offload_briefly, time_allowed);
        OK(xco_fiber_sleep(2 * time_allowed));
    }
    check_idle();
    CHECK(!has_ended(fiber));
    open_gate();
    CHECK_EQ(outcome(fiber), 7);
}

FIBER_TEST(started_job_is_reported_past_a_cancel) {
    xco_fiber_t *fiber = spawn(offload_gate, 7);
    await_arrivals(1);
    xco_fiber_cancel(fiber);
    settle();
    CHECK(!has_ended(fiber));
    open_gate();
    CHECK_EQ(outcome(fiber), 7);
}

FIBER_TEST(queued_job_is_withdrawn_and_never_runs) {
    occupy_pool();
    CHECK_EQ(xco_io_offload(wait_at_gate, 0, NULL, after(MS)), -ETIMEDOUT);
    xco_fiber_t *cancelled = blocked(offload_gate, 0);
    xco_fiber_t *kept = blocked(offload_gate, 5);
    xco_fiber_cancel(cancelled);
    CHECK_EQ(outcome(cancelled), -ECANCELED);
    open_gate();
    CHECK_EQ(outcome(kept), 5);
    CHECK_EQ(gate_arrivals, 2);
}

FIBER_TEST(offload_with_a_past_deadline_does_nothing) {
    OK(xco_sched_set_pool_size(sched, 1));
    CHECK_EQ(xco_io_offload(count_job, 0, NULL, 0), -ETIMEDOUT);
    OK(xco_io_offload(count_job, 0, NULL, patiently()));
    CHECK_EQ(jobs_run, 1);
}

CALLER(offload_impatiently) {
    uint64_t state = arg;
    ssize_t reported = 0;
    for (int i = 0; i < 200; i++) {
        int status = xco_io_offload(count_job, 0, NULL, after(random_below(&state, 80) * US));
        CHECK(status == 0 || status == -ETIMEDOUT);
        reported += status == 0;
    }
    return reported;
}

FIBER_TEST(job_that_meets_its_deadline_ran_exactly_if_it_is_reported) {
    xco_fiber_t *fibers[16];
    OK(xco_sched_set_pool_size(sched, 2));
    for (size_t i = 0; i < COUNT_OF(fibers); i++) {
        fibers[i] = spawn(offload_impatiently, i);
    }
    ssize_t reported = 0;
    for (size_t i = 0; i < COUNT_OF(fibers); i++) {
        reported += outcome(fibers[i]);
    }
    CHECK_EQ(jobs_run, reported);
}

static uintptr_t look_around(uintptr_t arg) {
    sigset_t mask;
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &mask), 0);
    CHECK(sigismember(&mask, SIGTERM));
    CHECK(xco_sched_self() == NULL);
    CHECK_EQ(xco_io_offload(count_job, 0, NULL, XCO_FOREVER), -EPERM);
    use_stack(512 * KIB);
    return arg;
}

FIBER_TEST(job_runs_outside_the_scheduler_with_signals_blocked_and_a_large_stack) {
    OK(xco_io_offload(look_around, 0, NULL, patiently()));
}
