/* Simulated pthreads are threads: what each has of its own, how it ends, and when another runs. */
#include "support.h"

#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <threads.h>

static void *sleep_and_exit(void *unused) {
    CHECK(xco_fiber_self() != NULL);
    CHECK_STR(xco_sim_host_name(), "test");
    CHECK_EQ(sleep(1), 0);
    pthread_exit((void *)pthread_self());
    return unused;
}

SIM_TEST(pthread_is_a_fiber_that_cancel_all_leaves_alone) {
    pthread_t first = start_thread(sleep_and_exit, NULL);
    pthread_t second = start_thread(sleep_and_exit, NULL);
    CHECK_EQ(pthread_tryjoin_np(first, NULL), EBUSY);
    xco_sched_cancel_all(xco_sched_self());
    CHECK_EQ(join_thread(first), first);
    CHECK_EQ(join_thread(second), second);
    CHECK_EQ(uptime(), SECOND);
    CHECK_EQ(pthread_detach(start_thread(sleep_and_exit, NULL)), 0);
}

static _Thread_local long own = 7;
static pthread_key_t key;
static _Atomic long destroyed;

static void destroy(void *value) {
    CHECK_EQ(own, value);
    usleep(100);
    destroyed += (long)value;
}

static void *keep_own_state(void *number) {
    CHECK(own == 7 && pthread_getspecific(key) == NULL);
    own = (long)number;
    pthread_setspecific(key, number);
    errno = (int)own;
    usleep(1000);
    CHECK(own == (long)number && pthread_getspecific(key) == number && errno == own);
    CHECK_EQ(syscall(SYS_gettid), gettid());
    return (void *)(long)gettid();
}

BOTH_TEST(pthread_has_its_own_variables_keys_and_id_and_its_destructors_run) {
    CHECK_EQ(pthread_key_create(&key, destroy), 0);
    own = 1, destroyed = 0;
    pthread_t first = start_thread(keep_own_state, (void *)10);
    pthread_t second = start_thread(keep_own_state, (void *)20);
    long ids[] = {(long)join_thread(first), (long)join_thread(second)};
    CHECK(ids[0] != ids[1] && ids[0] != getpid() && gettid() == getpid());
    CHECK(destroyed == 30 && own == 1);
    CHECK_EQ(pthread_key_delete(key), 0);
}

static void *set_a_value_and_stay(void *unused) {
    pthread_setspecific(key, (void *)7);
    stay();
    return unused;
}

PROGRAM(leave_a_value) {
    join_thread(start_thread(set_a_value_and_stay, NULL));
}

SIM_TEST(killed_pthread_runs_no_destructor) {
    CHECK_EQ(pthread_key_create(&key, destroy), 0);
    boot("a", leave_a_value);
    OK(xco_sim_kill("a"));
    CHECK_EQ(destroyed, 0);
}

static void clean_up(void *letter) {
    usleep(100);
    note("%s", (char *)letter);
}

static void *exit_through_handlers(void *result) {
    pthread_cleanup_push(clean_up, "c");
    pthread_cleanup_push(clean_up, "x");
    pthread_cleanup_pop(0);
    pthread_cleanup_push(clean_up, "a");
    pthread_cleanup_pop(1);
    pthread_cleanup_push(clean_up, "b");
    pthread_exit(result);
    pthread_cleanup_pop(0);
    pthread_cleanup_pop(0);
}

BOTH_TEST(pthread_exit_runs_the_clean_up_handlers) {
    CHECK_EQ(join_thread(start_thread(exit_through_handlers, (void *)5)), 5);
    CHECK_STR(notes(), "a b c");
}

static void *join_the_first(void *first) {
    seen.count = (long)join_thread((pthread_t)first);
    sleep(1);
    seen.flag = true;
    return NULL;
}

PROGRAM(exit_before_the_other_thread) {
    start_thread(join_the_first, (void *)pthread_self());
    exit_through_handlers((void *)5);
}

SIM_TEST(host_outlives_a_pthread_exit_in_boot_and_stops_with_its_last_thread) {
    boot("a", exit_before_the_other_thread);
    nap(500 * MS);
    CHECK_EQ(xco_sim_restart("a"), -EBUSY);
    nap(SECOND);
    CHECK(seen.flag && seen.count == 5);
    CHECK_STR(notes(), "a b c");
    OK(xco_sim_restart("a"));
}

TEST(run_outlives_a_pthread_exit_in_the_test) {
    pass_seeds(exit_before_the_other_thread, (xco_sim_options_t){0}, 5);
    CHECK(seen.flag && seen.count == 5);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;

static void unlock(void *which) {
    CHECK_EQ(pthread_mutex_trylock(which), EBUSY);
    pthread_mutex_unlock(which);
}

static void *wait_until_cancelled(void *way) {
    int ends[2];
    OK(pipe(ends));
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, &mutex);
    for (;;) {
        switch ((intptr_t)way) {
        case 0: sleep(1000); break;
        case 1: pthread_cond_wait(&condition, &mutex); break;
        case 2: sem_wait(&semaphore); break;
        case 3: CHECK(read(ends[0], ends, 1) == 99); break;
        default: pthread_testcancel();
        }
    }
    pthread_cleanup_pop(0);
}

static void *put_off_the_cancel(void *unused) {
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    pthread_cancel(pthread_self());
    CHECK_EQ(usleep(100), 0);
    seen.flag = true;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    usleep(100);
    return unused;
}

BOTH_TEST(pthread_cancel_ends_a_thread_at_a_cancellation_point) {
    OK(sem_init(&semaphore, 0, 0));
    for (intptr_t way = 0; way < 5; way++) {
        pthread_t thread = start_thread(wait_until_cancelled, (void *)way);
        usleep(200);
        CHECK_EQ(pthread_cancel(thread), 0);
        CHECK_EQ(join_thread(thread), PTHREAD_CANCELED);
    }
    CHECK_EQ(join_thread(start_thread(put_off_the_cancel, NULL)), PTHREAD_CANCELED);
    CHECK(seen.flag);
}

static void *use_the_stack(void *size) {
    pthread_attr_t attributes;
    char *start;
    size_t length;
    CHECK_EQ(pthread_getattr_np(pthread_self(), &attributes), 0);
    CHECK_EQ(pthread_attr_getstack(&attributes, (void **)&start, &length), 0);
    pthread_attr_destroy(&attributes);
    volatile char frame[(size_t)size - 256 * KIB];
    for (size_t i = sizeof frame; i > 0; i -= 4 * KIB) {
        frame[i - 1] = 1;
    }
    CHECK(start <= frame && frame < start + length && length >= (size_t)size - 64 * KIB);
    return NULL;
}

static size_t default_stack(void) {
    pthread_attr_t attributes;
    size_t size;
    pthread_attr_init(&attributes);
    pthread_attr_getstacksize(&attributes, &size);
    return size;
}

PROGRAM(use_the_default_stack) {
    use_the_stack((void *)default_stack());
    seen.count++;
}

SIM_TEST(pthread_and_boot_have_the_stack_that_glibc_would_give) {
    pthread_attr_t attributes;
    pthread_t thread;
    boot("a", use_the_default_stack);
    CHECK_EQ(seen.count, 1);
    join_thread(start_thread(use_the_stack, (void *)default_stack()));
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, default_stack() + 1024 * KIB);
    void *size = (void *)(default_stack() + 1024 * KIB);
    CHECK_EQ(pthread_create(&thread, &attributes, use_the_stack, size), 0);
    join_thread(thread);
}

static void *ask_about_itself(void *unused) {
    char name[16];
    int policy;
    cpu_set_t cpus;
    clockid_t clock;
    struct sched_param parameters = {1};
    CHECK_EQ(pthread_getschedparam(pthread_self(), &policy, &parameters), 0);
    CHECK(policy == SCHED_OTHER && parameters.sched_priority == 0);
    CHECK_EQ(pthread_setschedparam(pthread_self(), SCHED_BATCH, &parameters), 0);
    CHECK_EQ(sched_getscheduler(0), SCHED_BATCH);
    CHECK_EQ(pthread_setschedparam(pthread_self(), SCHED_FIFO, &parameters), EINVAL);
    OK(setpriority(PRIO_PROCESS, 0, 19));
    CHECK_EQ(getpriority(PRIO_PROCESS, gettid()), 19);
    CHECK_EQ(pthread_setname_np(pthread_self(), "sixteen letters!"), ERANGE);
    CHECK_EQ(pthread_setname_np(pthread_self(), "worker"), 0);
    CHECK_EQ(pthread_getname_np(pthread_self(), name, sizeof name), 0);
    CHECK_STR(name, "worker");
    CHECK_EQ(pthread_getaffinity_np(pthread_self(), sizeof cpus, &cpus), 0);
    CHECK_EQ(pthread_setaffinity_np(pthread_self(), sizeof cpus, &cpus), 0);
    CPU_ZERO(&cpus);
    CHECK_EQ(pthread_setaffinity_np(pthread_self(), sizeof cpus, &cpus), EINVAL);
    CHECK_EQ(pthread_getcpuclockid(pthread_self(), &clock), 0);
    OK(clock_gettime(clock, &(struct timespec){0}));
    return unused;
}

BOTH_TEST(harmless_questions_about_a_thread_get_answers) {
    join_thread(start_thread(ask_about_itself, NULL));
    CHECK_EQ(sched_getscheduler(0), SCHED_OTHER);
}

static int exit_with_seven(void *unused) {
    (void)unused;
    thrd_exit(7);
}

SIM_TEST(c11_threads_are_simulated) {
    thrd_t thread;
    int result;
    CHECK_EQ(thrd_create(&thread, exit_with_seven, NULL), thrd_success);
    CHECK_EQ(thrd_join(thread, &result), thrd_success);
    CHECK_EQ(result, 7);
}

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int call;

static void do_nothing(void) {
}

enum { CALLS = 10 };

/* Makes the chosen call, which never waits. */
static void synchronise(void) {
    static pthread_mutex_t taken = PTHREAD_MUTEX_INITIALIZER;
    uint32_t word = 0;
    switch (call) {
    case 0: pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex); break;
    case 1: pthread_mutex_trylock(&taken); break;
    case 2: pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock); break;
    case 3: pthread_cond_signal(&condition); break;
    case 4: sem_trywait(&semaphore); break;
    case 5: sem_getvalue(&semaphore, &(int){0}); break;
    case 6: pthread_once(&once, do_nothing); break;
    case 7: syscall(SYS_futex, &word, FUTEX_WAKE, 1); break;
    case 8: flockfile(stdout), funlockfile(stdout); break;
    default: poll(NULL, 0, 0);
    }
}

static void *add_carelessly(void *unused) {
    long before = seen.count;
    synchronise();
    seen.count = before + 1;
    return unused;
}

PROGRAM(race_with_a_pthread) {
    pthread_t thread = start_thread(add_carelessly, NULL);
    add_carelessly(NULL);
    join_thread(thread);
}

TEST(another_thread_may_run_at_every_call_that_synchronises) {
    OK(sem_init(&semaphore, 0, 0));
    for (call = 0; call < CALLS; call++) {
        int lost = 0;
        for (uint64_t seed = 0; seed < 60; seed++) {
            OK(run_seed(race_with_a_pthread, (xco_sim_options_t){.seed = seed}, NULL));
            lost += seen.count == 1;
        }
        CHECK(lost > 0 && lost < 60);
    }
}

PROGRAM(set_the_flag_later) {
    usleep(100);
    seen.flag = true;
}

FIBER(set_it_in_a_fiber) {
    set_the_flag_later(NULL);
}

static void *set_it_on_a_thread(void *unused) {
    set_the_flag_later(NULL);
    return unused;
}

PROGRAM(poll_the_flag) {
    switch (xco_sim_random() % 3) {
    case 0: go(set_it_in_a_fiber, 0); break;
    case 1: start_thread(set_it_on_a_thread, NULL); break;
    default: OK(xco_sim_host("a", set_the_flag_later, NULL));
    }
    while (!seen.flag) {
        synchronise();
    }
}

TEST(no_loop_of_calls_that_synchronise_hangs) {
    OK(sem_init(&semaphore, 0, 0));
    for (call = 0; call < CALLS; call++) {
        pass_seeds(poll_the_flag, (xco_sim_options_t){0}, 8);
        pass_seeds(poll_the_flag, (xco_sim_options_t){.flags = XCO_SIM_IN_ORDER}, 8);
    }
}

static pthread_t pool;

PROGRAM(start_the_pool) {
    pool = start_thread(wait_until_cancelled, (void *)1);
    nap(SECOND);
}

TEST(thread_of_a_run_that_is_over_counts_as_ended) {
    OK(run_seed(start_the_pool, (xco_sim_options_t){0}, NULL));
    CHECK_EQ(pthread_kill(pool, 0), ESRCH);
    CHECK_EQ(pthread_mutex_lock(&mutex) | pthread_cond_broadcast(&condition), 0);
    CHECK_EQ(pthread_mutex_unlock(&mutex) | pthread_mutex_destroy(&mutex), 0);
    CHECK_EQ(join_thread(pool), NULL);
}

FIBER(compare_identity) {
    seen.count += pthread_equal(pthread_self(), (pthread_t)arg) != 0;
    seen.other += pthread_getspecific(key) != NULL;
}

SIM_TEST(fibers_have_their_own_identity_and_keys_once_the_hooks_are_enabled) {
    CHECK_EQ(pthread_key_create(&key, NULL) | pthread_setspecific(key, &key), 0);
    wait_for(go(compare_identity, pthread_self()));
    CHECK(seen.count == 1 && seen.other == 1);
    OK(xco_hook_enable(xco_sched_self()));
    wait_for(go(compare_identity, pthread_self()));
    CHECK(seen.count == 1 && seen.other == 1);
}
