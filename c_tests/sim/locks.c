/* The locks of xco_sched.h, in a simulation. */
#include "support.h"

static xco_sched_mutex_t mutex;
static xco_sched_cond_t cond;
static xco_sched_semaphore_t permits, finished;

static void lock(void) {
    CHECK_EQ(xco_sched_mutex_lock(&mutex, XCO_FOREVER), 0);
}

static void unlock(void) {
    xco_sched_mutex_unlock(&mutex);
}

PROGRAM(count_three_times) {
    for (int i = 0; i < 3; i++) {
        OK(xco_sched_semaphore_acquire(&permits, XCO_FOREVER));
        CHECK(++seen.other <= 2);
        lock();
        long before = seen.count;
        note("%s", xco_sim_host_name());
        nap(xco_sim_random() % (2 * MS));
        seen.count = before + 1;
        xco_sched_cond_signal(&cond);
        unlock();
        seen.other--;
        xco_sched_semaphore_release(&permits, 1);
        nap(xco_sim_random() % MS);
    }
    xco_sched_semaphore_release(&finished, 1);
}

PROGRAM(count_on_four_hosts) {
    static const char *const hosts[] = {"a", "b", "c", "d"};
    permits = (xco_sched_semaphore_t){0};
    xco_sched_semaphore_release(&permits, 2);
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        OK(xco_sim_host(hosts[i], count_three_times, NULL));
    }
    lock();
    while (seen.count < 12) {
        OK(xco_sched_cond_wait(&cond, &mutex, XCO_FOREVER));
    }
    unlock();
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        OK(xco_sched_semaphore_acquire(&finished, XCO_FOREVER));
    }
}

TEST(sched_locks_work_between_hosts_and_a_seed_replays_their_order) {
    char order[64] = "";
    int changes = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        uint64_t digest, again;
        OK(run_seed(count_on_four_hosts, (xco_sim_options_t){.seed = seed}, &digest));
        changes += strcmp(order, notes()) != 0;
        snprintf(order, sizeof order, "%s", notes());
        OK(run_seed(count_on_four_hosts, (xco_sim_options_t){.seed = seed}, &again));
        CHECK_STR(notes(), order);
        CHECK_EQ(again, digest);
    }
    CHECK(changes > 25);
}

SIM_TEST(sched_locks_time_out_on_the_simulated_clock) {
    lock();
    CHECK_EQ(xco_sched_mutex_lock(&mutex, in(600 * SECOND)), -ETIMEDOUT);
    CHECK_EQ(xco_sched_cond_wait(&cond, &mutex, in(600 * SECOND)), -ETIMEDOUT);
    CHECK_EQ(xco_sched_semaphore_acquire(&permits, in(600 * SECOND)), -ETIMEDOUT);
    CHECK_EQ(uptime(), 1800 * SECOND);
    unlock();
}

PROGRAM(lock_and_count) {
    lock();
    seen.count++;
    unlock();
}

SIM_TEST(waiter_for_a_sched_mutex_leaves_the_line_when_its_host_is_killed) {
    lock();
    boot("first", lock_and_count);
    boot("second", lock_and_count);
    unlock();
    OK(xco_sim_kill("first"));
    nap(SECOND);
    CHECK_EQ(seen.count, 1);
}

PROGRAM(lock_and_stay) {
    lock();
    stay();
}

SIM_TEST(sched_mutex_stays_held_when_the_host_of_its_holder_is_killed) {
    mutex = (xco_sched_mutex_t){0};
    boot("holder", lock_and_stay);
    OK(xco_sim_kill("holder"));
    CHECK_EQ(xco_sched_mutex_lock(&mutex, in(60 * SECOND)), -ETIMEDOUT);
}

PROGRAM(wait_for_a_permit_that_never_comes) {
    xco_sched_semaphore_acquire(&permits, XCO_FOREVER);
}

TEST(wait_for_a_sched_lock_with_nothing_pending_is_edeadlk) {
    const xco_sim_options_t quiet = {.flags = XCO_SIM_QUIET};
    CHECK_EQ(run_seed(wait_for_a_permit_that_never_comes, quiet, NULL), -EDEADLK);
}
