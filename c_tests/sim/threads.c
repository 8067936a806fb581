/* pthreads and their locks, on fibers. */
#include "support.h"

#include <semaphore.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

static pthread_t start_thread(void *(*body)(void *)) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, NULL), 0);
    return thread;
}

static void *join_thread(pthread_t thread) {
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    return result;
}

static void *sleep_and_exit(void *unused) {
    CHECK(xco_fiber_self() != NULL);
    CHECK_STR(xco_sim_host_name(), "test");
    CHECK_EQ(sleep(1), 0);
    pthread_exit((void *)pthread_self());
    return unused;
}

SIM_TEST(pthread_is_a_fiber_that_cancel_all_leaves_alone) {
    pthread_t first = start_thread(sleep_and_exit), second = start_thread(sleep_and_exit);
    CHECK_EQ(pthread_tryjoin_np(first, NULL), EBUSY);
    xco_sched_cancel_all(xco_sched_self());
    CHECK_EQ(join_thread(first), first);
    CHECK_EQ(join_thread(second), second);
    CHECK_EQ(uptime(), SECOND);
    CHECK_EQ(pthread_detach(start_thread(sleep_and_exit)), 0);
}

FIBER(add_slowly) {
    CHECK_EQ(pthread_mutex_lock((pthread_mutex_t *)arg), 0);
    long before = seen.count;
    OK(usleep(1000));
    seen.count = before + 1;
    CHECK_EQ(pthread_mutex_unlock((pthread_mutex_t *)arg), 0);
}

SIM_TEST(holder_may_wait_and_a_contender_parks_even_at_a_recursive_mutex) {
    pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    CHECK_EQ(pthread_mutex_lock(&recursive) | pthread_mutex_lock(&recursive), 0);
    for (int i = 0; i < 5; i++) {
        go(add_slowly, (uintptr_t)&recursive);
    }
    CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
    nap(SECOND);
    CHECK_EQ(seen.count, 0);
    CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
    nap(US);
    CHECK_EQ(pthread_mutex_trylock(&recursive), EBUSY);
    nap(SECOND);
    CHECK_EQ(seen.count, 5);
}

PROGRAM(lock_twice) {
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    CHECK_EQ(pthread_mutex_lock(&checked), 0);
    CHECK_EQ(pthread_mutex_lock(&checked), EDEADLK);
    CHECK_EQ(pthread_mutex_unlock(&checked), 0);
    pthread_mutex_lock(&mutex);
    pthread_mutex_lock(&mutex);
}

TEST(fiber_that_waits_for_its_own_lock_is_a_deadlock_and_the_lock_comes_free) {
    CHECK_EQ(run_seed(lock_twice, (xco_sim_options_t){.flags = XCO_SIM_QUIET}, NULL), -EDEADLK);
    CHECK_EQ(pthread_mutex_trylock(&mutex), 0);
}

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

FIBER(read_for_a_second) {
    CHECK_EQ(pthread_rwlock_rdlock(&rwlock), 0);
    nap(SECOND);
    CHECK_EQ(pthread_rwlock_unlock(&rwlock), 0);
}

SIM_TEST(readers_share_a_lock_and_a_writer_waits_for_them) {
    go(read_for_a_second, 0);
    go(read_for_a_second, 0);
    nap(MS);
    struct timespec soon = {time(NULL), 500 * MS};
    CHECK_EQ(pthread_rwlock_timedwrlock(&rwlock, &soon), ETIMEDOUT);
    CHECK_EQ(uptime(), 500 * MS);
    CHECK_EQ(pthread_rwlock_wrlock(&rwlock), 0);
    CHECK_EQ(uptime(), SECOND);
    CHECK_EQ(pthread_rwlock_unlock(&rwlock), 0);
}

static void *wait_for_the_flag(void *unused) {
    pthread_mutex_lock(&mutex);
    while (!seen.flag) {
        CHECK_EQ(pthread_cond_wait(&condition, &mutex), 0);
    }
    seen.count++;
    pthread_mutex_unlock(&mutex);
    return unused;
}

SIM_TEST(condition_wakes_one_or_all_and_times_out_on_either_clock) {
    for (int i = 0; i < 3; i++) {
        start_thread(wait_for_the_flag);
    }
    pthread_mutex_lock(&mutex);
    struct timespec date = {time(NULL) + 5, 0}, reading = {7, 1000};
    CHECK_EQ(pthread_cond_timedwait(&condition, &mutex, &date), ETIMEDOUT);
    CHECK_EQ(uptime(), 5 * SECOND);
    CHECK_EQ(pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &reading), ETIMEDOUT);
    CHECK_EQ(uptime(), 7 * SECOND);
    seen.flag = true;
    pthread_mutex_unlock(&mutex);
    pthread_cond_signal(&condition);
    nap(MS);
    CHECK_EQ(seen.count, 1);
    pthread_cond_broadcast(&condition);
    nap(MS);
    CHECK_EQ(seen.count, 3);
}

static sem_t semaphore;
static pthread_barrier_t barrier;
static pthread_once_t once;

static void initialise_slowly(void) {
    sleep(1);
    seen.count++;
}

static void *initialise_meet_and_post(void *unused) {
    CHECK_EQ(pthread_once(&once, initialise_slowly), 0);
    CHECK_EQ(seen.count, 1);
    seen.other += pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD;
    OK(sem_post(&semaphore));
    return unused;
}

SIM_TEST(once_barriers_and_semaphores_park_their_fiber) {
    once = PTHREAD_ONCE_INIT;
    OK(sem_init(&semaphore, 0, 0));
    CHECK_EQ(pthread_barrier_init(&barrier, NULL, 3), 0);
    start_thread(initialise_meet_and_post);
    start_thread(initialise_meet_and_post);
    CHECK_ERRNO(sem_timedwait(&semaphore, &(struct timespec){time(NULL) + 9, 0}), ETIMEDOUT);
    start_thread(initialise_meet_and_post);
    for (int i = 0; i < 3; i++) {
        OK(sem_wait(&semaphore));
    }
    CHECK_EQ(seen.other, 1);
}

FIBER(bystander) {
    for (;; seen.other++) {
        nap(MS);
    }
}

PROGRAM(write_under_the_lock) {
    char byte;
    go(bystander, 0);
    int file = OK(creat("/tmp/file", 0600)), fd = OK(dial("test", 7));
    pthread_mutex_lock(&mutex);
    seen.flag = true;
    CHECK_ERRNO(read(fd, &byte, 1), EIO);
    CHECK_ERRNO(write(file, "x", 1), EIO);
    CHECK_ERRNO(socket(AF_INET, SOCK_STREAM, 0), EIO);
    CHECK_EQ(xco_sim_partition(NULL, NULL), -EIO);
    CHECK(xco_fiber_sleep(HOUR) < 0);
    seen.count++;
    pthread_mutex_unlock(&mutex);
    FAIL("it ran on after its last unlock");
}

static void boot_a_holder(xco_fiber_fn program) {
    OK(xco_io_listen(":7", 0, XCO_FOREVER));
    boot("a", program);
    nap(SECOND);
    CHECK(seen.flag);
}

SIM_TEST(killed_holder_runs_on_to_its_last_unlock_with_its_calls_failing) {
    boot_a_holder(write_under_the_lock);
    long ticks = seen.other;
    OK(xco_sim_random() % 2 ? xco_sim_kill("a") : xco_sim_crash("a"));
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK(seen.count == 1 && uptime() < SECOND + MS);
    pthread_mutex_unlock(&mutex);
    nap(5 * SECOND);
    CHECK_EQ(seen.other, ticks);
}

PROGRAM(leave_a_holder_behind) {
    boot_a_holder(write_under_the_lock);
}

TEST(holder_runs_on_at_the_end_of_the_run_too) {
    OK(run_seed(leave_a_holder_behind, (xco_sim_options_t){0}, NULL));
    CHECK(seen.count == 1 && pthread_mutex_trylock(&mutex) == 0);
}

PROGRAM(never_unlock) {
    pthread_mutex_lock(&mutex);
    for (seen.flag = true;;) {
        sleep(100);
    }
}

PROGRAM(kill_one_who_never_unlocks) {
    boot_a_holder(never_unlock);
    OK(xco_sim_kill("a"));
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
}

TEST(lock_is_taken_from_a_killed_holder_that_never_gives_it_up) {
    CHECK_EQ(run_seed(kill_one_who_never_unlocks, (xco_sim_options_t){0}, NULL), 0);
    CHECK_EQ(pthread_mutex_trylock(&mutex), 0);
}

FIBER(lock_and_end) {
    pthread_mutex_lock(&mutex);
}

FIBER(find_it_locked) {
    CHECK_EQ(pthread_mutex_trylock(&mutex), EBUSY);
    seen.count++;
}

/* The second fiber may get the memory of the first. */
SIM_TEST(lock_of_a_fiber_that_has_ended_is_nobody_elses) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&mutex, &attributes);
    xco_fiber_release(go(lock_and_end, 0));
    nap(MS);
    xco_fiber_release(go(find_it_locked, 0));
    nap(MS);
    CHECK_EQ(seen.count, 1);
}

static void *meet(void *unused) {
    seen.other += pthread_barrier_wait(&barrier) == PTHREAD_BARRIER_SERIAL_THREAD;
    return unused;
}

PROGRAM(meet_twice) {
    for (int round = 1; round <= 2; round++) {
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, meet, NULL), 0);
        struct timespec soon = {(time_t)(uptime() / SECOND) + 5, 0};
        CHECK_EQ(pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &soon), ETIMEDOUT);
        meet(NULL);
        CHECK_EQ(pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, NULL), 0);
        CHECK_EQ(seen.other, round);
    }
}

TEST(barrier_may_be_initialised_before_the_run_and_destroyed_after_it) {
    CHECK_EQ(pthread_barrier_init(&barrier, NULL, 2), 0);
    pass_seeds(meet_twice, (xco_sim_options_t){0}, 5);
    CHECK_EQ(pthread_barrier_destroy(&barrier), 0);
}

PROGRAM(retry_under_the_lock) {
    int file = OK(creat("/tmp/file", 0600));
    pthread_mutex_lock(&mutex);
    seen.flag = true;
    sleep(100);
    while (write(file, "x", 1) < 0) {
    }
}

PROGRAM(kill_one_who_retries) {
    boot_a_holder(retry_under_the_lock);
    OK(xco_sim_kill("a"));
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
}

TEST(lock_is_taken_from_a_killed_holder_that_retries_a_call_for_ever) {
    CHECK_EQ(run_seed(kill_one_who_retries, (xco_sim_options_t){0}, NULL), 0);
}
