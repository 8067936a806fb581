/* Condition variables, semaphores, barriers and futexes. */
#include "fixtures.h"

#include <linux/futex.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <threads.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

FIBER(wait_once) {
    CHECK_EQ(pthread_mutex_lock(&mutex) | pthread_cond_wait(&condition, &mutex), 0);
    note("%d", (int)arg);
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
}

HOOKED_VIRTUAL(a_signal_wakes_the_oldest_waiter_and_a_broadcast_all_but_a_cancel_none) {
    for (int i = 0; i < 3; i++) {
        xco_fiber_t *waiter = spawn(wait_once, i);
        CHECK_EQ(xco_fiber_yield(), 0);
        xco_fiber_cancel(waiter);
    }
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_STR(notes(), "");
    CHECK_EQ(pthread_cond_signal(&condition) | xco_fiber_sleep(MS), 0);
    CHECK_STR(notes(), "0");
    CHECK_EQ(cnd_broadcast((cnd_t *)&condition) | xco_fiber_sleep(MS), 0);
    CHECK_STR(notes(), "0 1 2");
}

HOOKED_VIRTUAL(a_timed_wait_follows_the_clock_of_its_condition) {
    pthread_condattr_t attributes;
    pthread_cond_t steady;
    CHECK_EQ(pthread_condattr_init(&attributes), 0);
    CHECK_EQ(pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC), 0);
    CHECK_EQ(pthread_cond_init(&steady, &attributes) | pthread_mutex_lock(&mutex), 0);
    struct timespec date = calendar_in(HOUR), uptime = {.tv_sec = (monotonic() + HOUR) / SECOND};
    CHECK_EQ(pthread_cond_timedwait(&condition, &mutex, &date), ETIMEDOUT);
    CHECK_EQ(pthread_cond_timedwait(&steady, &mutex, &uptime), ETIMEDOUT);
    CHECK_EQ(pthread_cond_clockwait(&steady, &mutex, CLOCK_REALTIME, &date), ETIMEDOUT);
    CHECK(3 * HOUR - 100 * SECOND < now() && now() <= 3 * HOUR);
    CHECK_EQ(pthread_cond_timedwait(&condition, &mutex, &(struct timespec){0, -1}), EINVAL);
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
}

enum { TURNS = 500 };
static int turn;

/* The three players take turns. One is a plain thread, for which libc releases the mutex. */
static void *play(void *player) {
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    for (int round = 0; round < TURNS; round++) {
        while (turn % 3 != (intptr_t)player) {
            CHECK_EQ(pthread_cond_wait(&condition, &mutex), 0);
        }
        turn++;
        CHECK_EQ(pthread_cond_broadcast(&condition), 0);
        sched_yield();
    }
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
    return NULL;
}

FIBER(play_on_a_fiber) {
    play((void *)arg);
}

HOOKED(a_condition_works_between_fibers_and_a_plain_thread) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, play, (void *)0), 0);
    xco_fiber_t *other = spawn(play_on_a_fiber, 1);
    play((void *)2);
    join(other);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_EQ(turn, 3 * TURNS);
}

static sem_t semaphore;

FIBER(take_a_permit) {
    CHECK_EQ(sem_wait(&semaphore), 0);
    note("%d", (int)arg);
}

static void *post_twice(void *unused) {
    CHECK_EQ(sem_post(&semaphore) | sem_post(&semaphore), 0);
    return unused;
}

HOOKED(a_semaphore_serves_fibers_in_order_and_outlasts_a_cancel) {
    CHECK_EQ(sem_init(&semaphore, 0, 0), 0);
    xco_fiber_t *fibers[3];
    for (int i = 0; i < 3; i++) {
        fibers[i] = spawn(take_a_permit, i);
    }
    struct timespec soon = calendar_in(20 * MS);
    CHECK_EQ(xco_fiber_yield(), 0);
    xco_fiber_cancel(fibers[0]);
    CHECK_FAILS(sem_timedwait(&semaphore, &soon), ETIMEDOUT);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, post_twice, NULL) | pthread_join(thread, NULL), 0);
    join(fibers[1]);
    CHECK_STR(notes(), "0 1");
    CHECK_EQ(sem_post(&semaphore), 0);
}

static pthread_barrier_t barrier;
static _Atomic int arrivals, serials;

static void *meet_often(void *unused) {
    for (int round = 1; round <= 100; round++) {
        arrivals++;
        int result = pthread_barrier_wait(&barrier);
        serials += result == PTHREAD_BARRIER_SERIAL_THREAD;
        CHECK(4 * round <= arrivals && arrivals < 4 * (round + 1));
    }
    return unused;
}

FIBER(meet_on_a_fiber) {
    meet_often(NULL);
}

HOOKED(fibers_and_threads_meet_at_a_barrier) {
    for (int is_shared = 0; is_shared < 2; is_shared++) {
        pthread_barrierattr_t attributes;
        CHECK_EQ(pthread_barrierattr_init(&attributes), 0);
        CHECK_EQ(pthread_barrierattr_setpshared(&attributes, is_shared), 0);
        CHECK_EQ(pthread_barrier_init(&barrier, &attributes, 4), 0);
        arrivals = serials = 0;
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, meet_often, NULL), 0);
        xco_fiber_t *first = spawn(meet_on_a_fiber, 0), *second = spawn(meet_on_a_fiber, 0);
        meet_often(NULL);
        join(first);
        join(second);
        CHECK_EQ(pthread_join(thread, NULL) | pthread_barrier_destroy(&barrier), 0);
        CHECK_EQ(serials, 100);
    }
}

static long futex(void *word, int operation, int value, const void *time, unsigned bits) {
    return syscall(SYS_futex, word, operation, value, time, NULL, bits);
}

static int word;

FIBER(wait_on_the_word) {
    CHECK_EQ(futex(&word, FUTEX_WAIT_BITSET, 0, NULL, arg), 0);
    note("%d", (int)arg);
}

HOOKED(a_futex_wait_refuses_a_bad_time_before_it_looks_at_a_bad_address) {
    CHECK_FAILS(futex(NULL, FUTEX_WAIT_PRIVATE, 1, &(struct timespec){0, -1}, 0), EINVAL);
}

HOOKED_VIRTUAL(a_futex_wait_blocks_only_the_fiber) {
    CHECK_FAILS(futex(&word, FUTEX_WAIT_PRIVATE, 1, NULL, 0), EAGAIN);
    for (int bits = 1; bits <= 4; bits++) {
        spawn(wait_on_the_word, bits);
    }
    CHECK_FAILS(futex(&word, FUTEX_WAIT, 0, &(struct timespec){0, 5 * MS}, 0), ETIMEDOUT);
    CHECK_EQ(futex(&word, FUTEX_WAKE_BITSET, 9, NULL, 2), 2);
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_EQ(futex(&word, FUTEX_WAKE, 1, NULL, 0), 1);
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_STR(notes(), "2 3 1");
    CHECK_EQ(syscall(SYS_futex, &word, FUTEX_CMP_REQUEUE, 0, 9, &(int){0}, 0), 1);
}

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    sem_t semaphore;
    _Atomic int word;
    bool is_set;
} shared_t;

/* Ends each of the parent's three waits, once another fiber of the parent has said so. */
static void serve_the_parent(shared_t *shared, int fd) {
    char text[2];
    CHECK_EQ(read(fd, text, 2), 2);
    CHECK_EQ(sem_post(&shared->semaphore), 0);
    CHECK_EQ(read(fd, text, 2), 2);
    CHECK_EQ(pthread_mutex_lock(&shared->mutex), 0);
    shared->is_set = true;
    CHECK_EQ(pthread_cond_signal(&shared->condition) | pthread_mutex_unlock(&shared->mutex), 0);
    CHECK_EQ(read(fd, text, 2) + usleep(10000), 2);
    shared->word = 1;
    _exit(futex(&shared->word, FUTEX_WAKE, 1, NULL, 0) < 0);
}

HOOKED(another_process_can_end_each_kind_of_wait) {
    shared_t *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pthread_mutexattr_t for_mutex;
    pthread_condattr_t for_condition;
    CHECK_EQ(pthread_mutexattr_init(&for_mutex) | pthread_condattr_init(&for_condition), 0);
    CHECK_EQ(pthread_mutexattr_setpshared(&for_mutex, PTHREAD_PROCESS_SHARED), 0);
    CHECK_EQ(pthread_condattr_setpshared(&for_condition, PTHREAD_PROCESS_SHARED), 0);
    CHECK_EQ(pthread_mutex_init(&shared->mutex, &for_mutex), 0);
    CHECK_EQ(pthread_cond_init(&shared->condition, &for_condition), 0);
    CHECK_EQ(sem_init(&shared->semaphore, 1, 0), 0);
    pair_t pair = pipe_pair();
    if (fork() == 0) {
        serve_the_parent(shared, pair.in);
    }

    soon_write(pair.out);
    CHECK_EQ(sem_wait(&shared->semaphore) | pthread_mutex_lock(&shared->mutex), 0);
    soon_write(pair.out);
    while (!shared->is_set) {
        CHECK_EQ(pthread_cond_wait(&shared->condition, &shared->mutex), 0);
    }
    CHECK_EQ(pthread_mutex_unlock(&shared->mutex), 0);
    soon_write(pair.out);
    CHECK_EQ(futex(&shared->word, FUTEX_WAIT, 0, NULL, 0), 0);
    CHECK_EQ(shared->word, 1);
    CHECK(wait(NULL) > 0);
}
