/* libc's locks, and what becomes of them when their holder's host is stopped. */
#include "support.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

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
        start_thread(wait_for_the_flag, NULL);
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
    start_thread(initialise_meet_and_post, NULL);
    start_thread(initialise_meet_and_post, NULL);
    CHECK_ERRNO(sem_timedwait(&semaphore, &(struct timespec){time(NULL) + 9, 0}), ETIMEDOUT);
    start_thread(initialise_meet_and_post, NULL);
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
    int fd = OK(dial("test", 7));
    pthread_mutex_lock(&mutex);
    seen.flag = true;
    seen.count += read(fd, &byte, 1) + 2;
    FAIL("it ran after it was stopped");
}

static void boot_a_holder(xco_fiber_fn program) {
    OK(xco_io_listen(":7", 0, XCO_FOREVER));
    boot("a", program);
    nap(SECOND);
    CHECK(seen.flag);
}

SIM_TEST(killed_holder_stops_at_once_and_its_lock_comes_free) {
    boot_a_holder(write_under_the_lock);
    long ticks = seen.other;
    OK(xco_sim_random() % 2 ? xco_sim_kill("a") : xco_sim_crash("a"));
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK(seen.count == 0 && uptime() < SECOND + MS);
    pthread_mutex_unlock(&mutex);
    nap(5 * SECOND);
    CHECK_EQ(seen.other, ticks);
}

PROGRAM(leave_a_holder_behind) {
    boot_a_holder(write_under_the_lock);
}

TEST(locks_come_free_at_the_end_of_the_run_too) {
    OK(run_seed(leave_a_holder_behind, (xco_sim_options_t){0}, NULL));
    CHECK(seen.count == 0 && pthread_mutex_trylock(&mutex) == 0);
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

static pthread_spinlock_t spin;
static pthread_mutex_t robust, recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

static void make_robust(void) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK_EQ(pthread_mutex_init(&robust, &attributes), 0);
}

static void *take_every_kind_of_lock(void *unused) {
    pthread_mutex_lock(&recursive);
    pthread_mutex_lock(&recursive);
    pthread_mutex_lock(&robust);
    pthread_rwlock_wrlock(&rwlock);
    pthread_spin_lock(&spin);
    flockfile(stdout);
    seen.flag = true;
    pthread_once(&once, stay);
    return unused;
}

PROGRAM(take_them_on_a_thread) {
    join_thread(start_thread(take_every_kind_of_lock, NULL));
    FAIL("the join ended although its thread did not");
}

SIM_TEST(every_kind_of_lock_comes_free_and_a_robust_mutex_tells_of_it) {
    once = PTHREAD_ONCE_INIT;
    make_robust();
    pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE);
    boot_a_holder(take_them_on_a_thread);
    OK(xco_sim_kill("a"));
    CHECK_EQ(pthread_mutex_trylock(&recursive), 0);
    CHECK_EQ(pthread_mutex_trylock(&robust), EOWNERDEAD);
    CHECK_EQ(pthread_rwlock_trywrlock(&rwlock), 0);
    CHECK_EQ(pthread_spin_trylock(&spin), 0);
    CHECK_EQ(ftrylockfile(stdout), 0);
    CHECK_EQ(pthread_once(&once, initialise_slowly), 0);
    CHECK_EQ(seen.count, 1);
}

PROGRAM(lock_and_count) {
    pthread_mutex_lock(&mutex);
    seen.count++;
    pthread_mutex_unlock(&mutex);
}

SIM_TEST(turn_of_a_killed_waiter_goes_to_the_next) {
    pthread_mutex_lock(&mutex);
    boot("a", lock_and_count);
    boot("b", lock_and_count);
    OK(xco_sim_pause("a", HOUR));
    pthread_mutex_unlock(&mutex);
    OK(xco_sim_kill("a"));
    nap(SECOND);
    CHECK_EQ(seen.count, 1);
}

PROGRAM(unmap_a_lock_that_it_holds) {
    pthread_mutex_t *own = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK_EQ(pthread_mutex_lock(own), 0);
    OK(munmap(own, 4096));
    seen.flag = true;
    stay();
}

SIM_TEST(lock_whose_memory_has_gone_is_left_alone) {
    boot_a_holder(unmap_a_lock_that_it_holds);
    OK(xco_sim_kill("a"));
}

static void *unlock(void *which) {
    return (void *)(long)pthread_mutex_unlock(which);
}

static void *lock(void *which) {
    return (void *)(long)pthread_mutex_lock(which);
}

BOTH_TEST(only_its_owner_unlocks_a_checked_mutex_and_a_robust_one_outlives_it) {
    pthread_mutex_t checked = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    CHECK_EQ(pthread_mutex_lock(&checked), 0);
    CHECK_EQ(join_thread(start_thread(unlock, &checked)), EPERM);
    CHECK_EQ(pthread_mutex_unlock(&checked), 0);
    CHECK_EQ(pthread_cond_wait(&condition, &checked), EPERM);
    make_robust();
    CHECK_EQ(join_thread(start_thread(lock, &robust)), 0);
    CHECK_EQ(pthread_mutex_lock(&robust), EOWNERDEAD);
    CHECK_EQ(pthread_mutex_unlock(&robust), 0);
    CHECK_EQ(pthread_mutex_lock(&robust), ENOTRECOVERABLE);
}

static uint64_t ends[5];

static void *wait_for_a_date(void *which) {
    static pthread_mutex_t own = PTHREAD_MUTEX_INITIALIZER;
    const struct timespec date = {time(NULL) + 10, 0};
    uint32_t word = 0;
    switch ((intptr_t)which) {
    case 0: CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &date, NULL), 0); break;
    case 1: CHECK_EQ(pthread_mutex_timedlock(&mutex, &date), ETIMEDOUT); break;
    case 2: CHECK_ERRNO(sem_timedwait(&semaphore, &date), ETIMEDOUT); break;
    case 3:
        pthread_mutex_lock(&own);
        CHECK_EQ(pthread_cond_timedwait(&condition, &own, &date), ETIMEDOUT);
        pthread_mutex_unlock(&own);
        break;
    default:
        CHECK_ERRNO(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, &date,
                            NULL, FUTEX_BITSET_MATCH_ANY),
                    ETIMEDOUT);
    }
    ends[(intptr_t)which] = uptime();
    return NULL;
}

SIM_TEST(wait_for_a_date_follows_a_jump_of_the_calendar) {
    const int64_t jump = xco_sim_random() % 2 ? -100 : 5;
    pthread_t threads[COUNT_OF(ends)];
    OK(sem_init(&semaphore, 0, 0));
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        threads[i] = start_thread(wait_for_a_date, (void *)i);
    }
    nap(SECOND);
    OK(xco_sim_set_clock("test", jump * (int64_t)SECOND, 0));
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        join_thread(threads[i]);
        CHECK_EQ(ends[i], (10 - jump) * SECOND);
    }
}

SIM_TEST(condition_has_the_clock_of_its_attribute) {
    pthread_condattr_t attributes;
    pthread_cond_t monotonic;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&monotonic, &attributes);
    pthread_mutex_lock(&mutex);
    /* Five seconds after 1970 have long passed. */
    CHECK_EQ(pthread_cond_timedwait(&condition, &mutex, &(struct timespec){5, 0}), ETIMEDOUT);
    CHECK_EQ(uptime(), 0);
    CHECK_EQ(pthread_cond_timedwait(&monotonic, &mutex, &(struct timespec){5, US}), ETIMEDOUT);
    CHECK_EQ(uptime(), 5 * SECOND);
}

static void *wait_on_the_word(void *word) {
    while (syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, 0, NULL, NULL, 2) != 0) {
    }
    return NULL;
}

BOTH_TEST(futex_compares_times_out_and_wakes_by_mask) {
    uint32_t word = 0;
    CHECK_ERRNO(syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL), EAGAIN);
    CHECK_ERRNO(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec){0, MS}), ETIMEDOUT);
    CHECK_ERRNO(syscall(SYS_futex, (char *)&word + 1, FUTEX_WAKE, 1), EINVAL);
    pthread_t thread = start_thread(wait_on_the_word, &word);
    do {
        CHECK_EQ(syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, 1, NULL, NULL, 1), 0);
    } while (syscall(SYS_futex, &word, FUTEX_WAKE_BITSET_PRIVATE, 1, NULL, NULL, 6) == 0);
    join_thread(thread);
    const int add = FUTEX_OP(FUTEX_OP_ADD, 5, FUTEX_OP_CMP_EQ, 0);
    CHECK_EQ(syscall(SYS_futex, &word, FUTEX_WAKE_OP, 1, 1L, &word, add), 0);
    CHECK_EQ(word, 5);
}

PROGRAM(start_a_pool) {
    join_thread(start_thread(wait_for_the_flag, NULL));
}

PROGRAM(use_the_pool_of_another_host) {
    boot("a", start_a_pool);
    seen.flag = true;
    pthread_cond_signal(&condition);
    nap(MS);
}

static void share_a_pool_twice(void) {
    pass_seeds(use_the_pool_of_another_host, (xco_sim_options_t){0}, 2);
}

TEST(waking_the_pthread_of_another_host_is_said_once) {
    test_child_t child = test_run_child(share_a_pool_twice);
    CHECK_CONTAINS(child.errors, "host test has woken a pthread of host a");
    CHECK(strchr(child.errors, '\n') == strrchr(child.errors, '\n'));
}
