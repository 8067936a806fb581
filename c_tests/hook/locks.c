/* Mutexes, read-write locks and initialisers that run once. */
#include "fixtures.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <threads.h>

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t checking = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t *mutex = &plain;
static int inside;

static void nap(void) {
    CHECK_EQ(usleep(1000), 0);
}

static void make_mutex(pthread_mutex_t *made, int type, int robustness, int sharing, int protocol) {
    pthread_mutexattr_t with;
    CHECK_EQ(pthread_mutexattr_init(&with) | pthread_mutexattr_settype(&with, type), 0);
    CHECK_EQ(pthread_mutexattr_setrobust(&with, robustness), 0);
    CHECK_EQ(pthread_mutexattr_setpshared(&with, sharing), 0);
    CHECK_EQ(pthread_mutexattr_setprotocol(&with, protocol), 0);
    CHECK_EQ(pthread_mutex_init(made, &with), 0);
}

FIBER(nap_under_the_mutex) {
    CHECK_EQ(pthread_mutex_lock(mutex), 0);
    CHECK_EQ(++inside, 1);
    note("%d", (int)arg);
    nap();
    inside--;
    CHECK_EQ(pthread_mutex_unlock(mutex), 0);
}

static void check_three_take_turns(void) {
    clear_notes();
    xco_fiber_t *fibers[3];
    for (int i = 0; i < 3; i++) {
        fibers[i] = spawn(nap_under_the_mutex, i);
    }
    for (int i = 0; i < 3; i++) {
        join(fibers[i]);
    }
    CHECK_EQ(strlen(notes()), strlen("0 1 2"));
}

HOOKED(a_mutex_of_any_kind_blocks_only_the_fiber) {
    static pthread_mutex_t made;
    mutex = &made;
    for (int kind = 0; kind < 4 * 8; kind++) {
        make_mutex(mutex, kind / 8, kind & 1, kind >> 1 & 1, kind >> 2 & 1);
        check_three_take_turns();
        CHECK_EQ(pthread_mutex_destroy(mutex), 0);
    }
    CHECK_EQ(xco_hook_blocked_calls(sched), 0);
}

HOOKED(waiters_get_a_mutex_in_order) {
    check_three_take_turns();
    CHECK_STR(notes(), "0 1 2");
}

FIBER(fail_to_take_either) {
    struct timespec soon = calendar_in(MS), bad = {.tv_nsec = -1};
    CHECK_EQ(pthread_mutex_trylock(&recursive), EBUSY);
    CHECK_EQ(pthread_mutex_timedlock(&recursive, &soon), ETIMEDOUT);
    CHECK_EQ(pthread_mutex_timedlock(&checking, &soon), ETIMEDOUT);
    CHECK_EQ(pthread_mutex_timedlock(&checking, &bad), EINVAL);
    CHECK_EQ(pthread_mutex_unlock(&recursive), EPERM);
    CHECK_EQ(pthread_mutex_unlock(&checking), EPERM);
}

FIBER(hold_both) {
    CHECK_EQ(pthread_mutex_lock(&recursive) | pthread_mutex_lock(&checking), 0);
    for (int depth = 0; depth < 2000; depth++) {
        CHECK_EQ(depth % 2 ? pthread_mutex_lock(&recursive) : pthread_mutex_trylock(&recursive), 0);
    }
    CHECK_EQ(pthread_mutex_lock(&checking), EDEADLK);
    for (int depth = 0; depth < 2000; depth++) {
        CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
    }
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), 0);
    CHECK_EQ(pthread_mutex_unlock(&recursive) | pthread_mutex_unlock(&checking), 0);
}

HOOKED(the_owner_is_the_fiber_so_a_misused_mutex_says_so) {
    xco_fiber_t *holder = spawn(hold_both, 0);
    join(spawn(fail_to_take_either, 0));
    fail_to_take_either(NULL, 0);
    CHECK(xco_fiber_wake(holder));
}

static void lock_again(void) {
    CHECK_EQ(pthread_mutex_lock(&recursive) | pthread_mutex_unlock(&recursive), 0);
    CHECK_EQ(pthread_mutex_lock(&checking), EDEADLK);
    join(spawn(fail_to_take_either, 0));
}

TEST(only_the_first_fiber_owns_what_its_thread_has_locked_so_others_see_a_misused_mutex) {
    CHECK_EQ(pthread_mutex_lock(&recursive) | pthread_mutex_lock(&checking), 0);
    run_hooked(lock_again);
    CHECK_EQ(pthread_mutex_unlock(&recursive) | pthread_mutex_unlock(&checking), 0);
}

HOOKED(a_wait_for_a_lock_outlasts_a_cancel_and_a_deadline) {
    spawn(nap_under_the_mutex, 0);
    CHECK_EQ(xco_fiber_yield(), 0);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 0);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(pthread_mutex_lock(mutex), 0);
    CHECK_EQ(inside, 0);
    CHECK_FAILS(usleep(999999), ECANCELED);
    CHECK_EQ(pthread_mutex_unlock(mutex), 0);
    xco_fiber_pop_deadline(&frame);
}

HOOKED(a_waiter_is_not_handed_the_mutex_before_it_runs) {
    CHECK_EQ(pthread_mutex_lock(mutex), 0);
    spawn(nap_under_the_mutex, 0);
    CHECK_EQ(xco_fiber_yield(), 0);
    CHECK_SWITCHES(false, CHECK_EQ(pthread_mutex_unlock(mutex) | pthread_mutex_lock(mutex), 0));
    CHECK_EQ(pthread_mutex_unlock(mutex), 0);
}

HOOKED(a_fiber_that_keeps_taking_a_mutex_starves_nobody) {
    xco_fiber_t *other = spawn(nap_under_the_mutex, 0);
    for (int round = 0; !has_ended(other); round++) {
        nap_under_the_mutex(NULL, 1);
        CHECK(round < 10);
    }
}

HOOKED(c11_mutexes_block_only_the_fiber) {
    static mtx_t standard;
    CHECK_EQ(mtx_init(&standard, mtx_timed), thrd_success);
    mutex = (pthread_mutex_t *)&standard;
    spawn(nap_under_the_mutex, 0);
    CHECK_EQ(xco_fiber_yield(), 0);
    CHECK_EQ(mtx_trylock(&standard), thrd_busy);
    CHECK_EQ(mtx_timedlock(&standard, &(struct timespec){0}), thrd_timedout);
    CHECK_EQ(mtx_lock(&standard), thrd_success);
    CHECK_EQ(mtx_unlock(&standard), thrd_success);
}

enum { ROUNDS = 2000 };
static long counter;

static void *count(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        CHECK_EQ(pthread_mutex_lock(mutex), 0);
        long before = counter;
        if (round % 64 == 0) {
            sched_yield();
        }
        counter = before + 1;
        CHECK_EQ(pthread_mutex_unlock(mutex), 0);
    }
    return unused;
}

FIBER(count_on_a_fiber) {
    count(NULL);
}

static int count_on_three_fibers(void *unused) {
    CHECK_EQ(xco_hook_enable(xco_sched_self()), 0);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(xco_sched_spawn(xco_sched_self(), count_on_a_fiber, 0, NULL), 0);
    }
    return count(unused) != NULL;
}

TEST(a_mutex_works_between_fibers_schedulers_and_plain_threads) {
    pthread_mutex_t *kinds[] = {&plain, &recursive};
    for (int kind = 0; kind < 2; kind++) {
        pthread_t thread;
        mutex = kinds[kind], counter = 0;
        CHECK_EQ(pthread_create(&thread, NULL, count, NULL), 0);
        CHECK_EQ(xco_sched_main(count_on_three_fibers, NULL, 2, NULL), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
        CHECK_EQ(counter, 7 * ROUNDS);
    }
}

HOOKED(a_mutex_of_another_process_is_waited_for_even_if_that_dies) {
    mutex = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int dies = 0; dies < 2; dies++) {
        make_mutex(mutex, PTHREAD_MUTEX_NORMAL, dies, PTHREAD_PROCESS_SHARED, PTHREAD_PRIO_NONE);
        pair_t locked = pipe_pair(), go_on = pipe_pair();
        char text[2];
        if (fork() == 0) {
            CHECK_EQ(pthread_mutex_lock(mutex), 0);
            CHECK_EQ(write(locked.out, "x", 1) + read(go_on.in, text, 2), 3);
            _exit(dies ? 0 : pthread_mutex_unlock(mutex));
        }
        CHECK_EQ(read(locked.in, text, 1), 1);
        soon_write(go_on.out);
        CHECK_EQ(pthread_mutex_lock(mutex), dies ? EOWNERDEAD : 0);
        CHECK_EQ(dies ? pthread_mutex_consistent(mutex) : 0, 0);
        CHECK_EQ(pthread_mutex_unlock(mutex) | pthread_mutex_destroy(mutex), 0);
        CHECK(wait(NULL) > 0);
    }
}

static int readers, most_readers;

FIBER(read_or_write) {
    CHECK_EQ(arg ? pthread_rwlock_wrlock(&rwlock) : pthread_rwlock_rdlock(&rwlock), 0);
    CHECK(inside == 0 && (!arg || readers == 0));
    note(arg ? "w" : "r");
    ++*(arg ? &inside : &readers);
    most_readers = readers > most_readers ? readers : most_readers;
    nap();
    --*(arg ? &inside : &readers);
    CHECK_EQ(pthread_rwlock_unlock(&rwlock), 0);
}

HOOKED_VIRTUAL(readers_share_a_lock_and_a_writer_has_it_alone) {
    CHECK_EQ(pthread_rwlock_wrlock(&rwlock), 0);
    xco_fiber_t *fibers[6];
    for (int i = 0; i < 6; i++) {
        fibers[i] = spawn(read_or_write, i % 2);
    }
    nap();
    CHECK_EQ(pthread_rwlock_unlock(&rwlock), 0);
    for (int i = 0; i < 6; i++) {
        join(fibers[i]);
    }
    CHECK_EQ(most_readers, 3);
}

static void order_a_reader_after_a_writer(void) {
    clear_notes();
    xco_fiber_t *first = spawn(read_or_write, 0), *second = spawn(read_or_write, 1);
    join(spawn(read_or_write, 0));
    join(first);
    join(second);
}

HOOKED_VIRTUAL(a_reader_passes_a_waiting_writer_unless_the_lock_prefers_writers) {
    order_a_reader_after_a_writer();
    CHECK_STR(notes(), "r r w");
    rwlock = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    order_a_reader_after_a_writer();
    CHECK_STR(notes(), "r w r");
}

HOOKED(a_writer_that_keeps_taking_a_lock_starves_no_reader) {
    xco_fiber_t *reader = spawn(read_or_write, 0);
    for (int round = 0; !has_ended(reader); round++) {
        read_or_write(NULL, 1);
        CHECK(round < 10);
    }
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

static void initialise_slowly(void) {
    CHECK_SWITCHES(true, nap());
    counter++;
}

FIBER(use_the_initialiser) {
    CHECK_EQ(pthread_once(&once, initialise_slowly), 0);
    CHECK_EQ(counter, 1);
}

HOOKED(a_one_time_initialiser_may_block_while_others_wait_for_it) {
    for (int i = 0; i < 3; i++) {
        spawn(use_the_initialiser, 0);
    }
}

static void call_many_times(void) {
    for (int i = 0; i < 200; i++) {
        CHECK_EQ(poll(NULL, 0, 0), 0);
        CHECK_FAILS(read(-1, NULL, 0), EBADF);
    }
}

HOOKED(a_fiber_never_yields_for_fairness_while_it_holds_a_lock) {
    CHECK_SWITCHES(false, pthread_mutex_lock(mutex); call_many_times(); pthread_mutex_unlock(mutex));
    CHECK_SWITCHES(false, pthread_rwlock_rdlock(&rwlock); call_many_times());
    CHECK_EQ(pthread_rwlock_unlock(&rwlock), 0);
    CHECK_SWITCHES(true, call_many_times());
}

static int way_to_want;

FIBER(hold_and_park) {
    CHECK_EQ(pthread_mutex_lock(&plain) | pthread_mutex_lock(&recursive), 0);
    CHECK_EQ(pthread_rwlock_rdlock(&rwlock), 0);
    xco_fiber_set_name(xco_fiber_self(), "holder");
    xco_fiber_park(XCO_FOREVER);
}

FIBER(want_while_paused) {
    xco_fiber_set_name(xco_fiber_self(), "wanter");
    xco_hook_pause();
    CHECK_EQ(pthread_mutex_trylock(&recursive), EBUSY);
    way_to_want == 1 ? pthread_mutex_lock(&plain) : pthread_rwlock_wrlock(&rwlock);
}

static void want_a_lock_without_parking(void) {
    start_real();
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn(hold_and_park, 0);
    spawn(way_to_want ? want_while_paused : return_arg, 0);
    xco_sched_run(sched);
    pthread_mutex_lock(&recursive);
}

TEST(code_that_cannot_be_parked_stops_if_a_parked_fiber_holds_its_lock) {
    for (way_to_want = 0; way_to_want < 3; way_to_want++) {
        test_child_t child = test_run_child(want_a_lock_without_parking);
        CHECK_EQ(child.signal, SIGABRT);
        CHECK_CONTAINS(child.errors, way_to_want ? "fiber 2 \"wanter\" cannot" : "outside a fiber");
        CHECK_CONTAINS(child.errors, "fiber 1 \"holder\" of the same thread holds it");
    }
}

HOOKED(a_dump_names_the_holder_of_a_lock) {
    xco_fiber_set_name(xco_fiber_self(), "holder");
    CHECK_EQ(pthread_mutex_lock(mutex), 0);
    spawn(nap_under_the_mutex, 0);
    CHECK_EQ(xco_fiber_yield(), 0);
    char line[128];
    snprintf(line, sizeof line, "waiting for mutex %p, held by fiber 1 \"holder\"", (void *)mutex);
    CHECK_CONTAINS(dump(), line);
    CHECK_EQ(pthread_mutex_unlock(mutex), 0);
}

TEST(freeing_a_scheduler_takes_its_fibers_out_of_line) {
    CHECK_EQ(pthread_mutex_lock(mutex), 0);
    start_real();
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn(return_arg, 0);
    spawn(nap_under_the_mutex, 0);
    one_pass();
    xco_sched_free(sched);
    CHECK_EQ(pthread_mutex_unlock(mutex), 0);
    run_hooked(check_three_take_turns);
}

TEST(a_timed_lock_that_cannot_be_parked_runs_out) {
    start_real();
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn_detached(hold_and_park, 0);
    one_pass();
    CHECK_EQ(pthread_mutex_timedlock(&plain, &(struct timespec){0}), ETIMEDOUT);
    CHECK_EQ(pthread_rwlock_timedwrlock(&rwlock, &(struct timespec){0}), ETIMEDOUT);
    xco_sched_free(sched);
}

static pthread_spinlock_t spin_lock;

FIBER(park_under_the_spin_lock) {
    CHECK_EQ(pthread_spin_lock(&spin_lock), 0);
    xco_fiber_park(XCO_FOREVER);
}

static void spin_behind_a_parked_fiber(void) {
    CHECK_EQ(pthread_spin_init(&spin_lock, 0), 0);
    start_real();
    spawn(park_under_the_spin_lock, 0);
    spawn(park_under_the_spin_lock, 0);
    xco_sched_run(sched);
}

TEST(spinning_for_the_lock_of_a_parked_fiber_stops_the_program) {
    test_child_t child = test_run_child(spin_behind_a_parked_fiber);
    CHECK_EQ(child.signal, SIGABRT);
    CHECK_CONTAINS(child.errors, "wants spin lock");
}

static atomic_bool is_served;

/* libc passes both kinds of lock straight from one of these threads to the other. */
static void *keep_busy(void *is_mutex) {
    while (!is_served) {
        CHECK_EQ(is_mutex ? pthread_mutex_lock(mutex) : pthread_rwlock_wrlock(&rwlock), 0);
        CHECK_EQ(usleep(2000), 0);
        CHECK_EQ(is_mutex ? pthread_mutex_unlock(mutex) : pthread_rwlock_unlock(&rwlock), 0);
    }
    return NULL;
}

HOOKED(plain_threads_do_not_starve_a_fiber) {
    make_mutex(mutex, PTHREAD_MUTEX_NORMAL, 0, 0, PTHREAD_PRIO_INHERIT);
    for (uintptr_t is_mutex = 0; is_mutex < 2; is_mutex++) {
        pthread_t threads[2];
        is_served = false;
        for (int i = 0; i < 2; i++) {
            CHECK_EQ(pthread_create(&threads[i], NULL, keep_busy, (void *)is_mutex), 0);
        }
        CHECK_EQ(usleep(5000), 0);
        CHECK_EQ(is_mutex ? pthread_mutex_lock(mutex) : pthread_rwlock_rdlock(&rwlock), 0);
        is_served = true;
        CHECK_EQ(is_mutex ? pthread_mutex_unlock(mutex) : pthread_rwlock_unlock(&rwlock), 0);
        CHECK_EQ(pthread_join(threads[0], NULL) | pthread_join(threads[1], NULL), 0);
    }
}

static void take_and_release(int way, sem_t *semaphore) {
    switch (way) {
    case 0:
        CHECK_EQ(pthread_rwlock_rdlock(&rwlock) || pthread_rwlock_unlock(&rwlock), 0);
        break;
    case 1:
        CHECK_EQ(pthread_mutex_trylock(mutex) || pthread_mutex_unlock(mutex), 0);
        break;
    case 2:
        CHECK_EQ(pthread_mutex_timedlock(mutex, &(struct timespec){0}), 0);
        CHECK_EQ(pthread_mutex_unlock(mutex), 0);
        break;
    default:
        CHECK_EQ(sem_wait(semaphore) || sem_post(semaphore), 0);
    }
}

HOOKED(a_loop_that_polls_under_any_lock_lets_other_fibers_run) {
    sem_t semaphore;
    CHECK_EQ(sem_init(&semaphore, 0, 1), 0);
    for (int way = 0; way < 4; way++) {
        CHECK_SWITCHES(true, for (int i = 0; i < 10000; i++) take_and_release(way, &semaphore));
    }
}

static void note_clean_up(void *name) {
    note("%s", (char *)name);
}

/* The first to push is the first to pop. */
FIBER(nap_under_clean_up_handlers) {
    static pthread_once_t onces[2] = {PTHREAD_ONCE_INIT, PTHREAD_ONCE_INIT};
    CHECK_EQ(pthread_once(&onces[arg], nap), 0);
    pthread_cleanup_push(note_clean_up, "fiber");
    nap();
    pthread_cleanup_pop(0);
}

static void *run_fibers_and_exit(void *unused) {
    pthread_cleanup_push(note_clean_up, "thread");
    start_real();
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn_detached(return_arg, 0);
    spawn_detached(nap_under_clean_up_handlers, 0);
    spawn_detached(nap_under_clean_up_handlers, 1);
    finish();
    pthread_exit(NULL);
    pthread_cleanup_pop(0);
    return unused;
}

TEST(fibers_leave_no_frame_among_the_clean_up_handlers_of_their_thread) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, run_fibers_and_exit, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_STR(notes(), "thread");
}
