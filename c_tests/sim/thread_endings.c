/* How a simulated thread ends, and what it leaves behind. */
#include "support.h"

#include <sys/mman.h>

FIBER(exit_the_thread) {
    pthread_exit((void *)arg);
}

static void *exit_in_a_scheduler(void *unused) {
    xco_sched_t *inner;
    OK(xco_sched_new(&inner, NULL));
    OK(xco_sched_spawn(inner, exit_the_thread, 5, NULL));
    xco_sched_run(inner);
    seen.flag = true;
    return unused;
}

PROGRAM(outlive_a_thread) {
    CHECK_EQ(join_thread(start_thread(exit_in_a_scheduler, NULL)), 5);
    nap(SECOND);
    seen.count = 1;
}

TEST(exit_inside_a_scheduler_ends_its_thread_once) {
    OK(run_seed(outlive_a_thread, (xco_sim_options_t){0}, NULL));
    CHECK(seen.count == 1 && !seen.flag);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

static void unlock(void *unused) {
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

static void *meet_a_cancellation_point(void *which) {
    char byte = 0;
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(unlock, NULL);
    pthread_cancel(pthread_self());
    switch ((long)which) {
    case 0: seen.other = pread(seen.fd, &byte, 1, 0); break;
    case 1: seen.other = write(seen.fd, &byte, 1); break;
    case 2: fsync(seen.fd); break;
    case 3: open("/dev/null", O_RDONLY); break;
    case 4: close(-1); break;
    case 5: seen.other = read(-1, &byte, 1); break;
    default: pthread_cond_timedwait(&condition, &mutex, &(struct timespec){1, 0});
    }
    pthread_cleanup_pop(true);
    return NULL;
}

SIM_TEST(call_that_need_not_wait_is_still_a_cancellation_point) {
    seen.fd = OK(open("/file", O_CREAT | O_RDWR, 0600));
    for (long which = 0; which < 7; which++) {
        CHECK(join_thread(start_thread(meet_a_cancellation_point, (void *)which)) ==
              PTHREAD_CANCELED);
    }
}

static void *get_signals_and_end(void *unused) {
    sigset_t all;
    int ends[2];
    sigfillset(&all);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &all, NULL), 0);
    OK(pipe(ends) | close(ends[0]));
    CHECK_ERRNO(write(ends[1], "x", 1), EPIPE);
    CHECK_EQ(pthread_sigqueue(pthread_self(), SIGUSR1, (union sigval){0}), 0);
    OK(raise(SIGABRT));
    return unused;
}

BOTH_TEST(signals_for_a_thread_end_with_it) {
    join_thread(start_thread(get_signals_and_end, NULL));
    sigset_t pending;
    OK(sigpending(&pending));
    CHECK(!sigismember(&pending, SIGPIPE) && !sigismember(&pending, SIGUSR1));
}

static void *stay_on_a_thread(void *unused) {
    stay();
    return unused;
}

static void leave(int number) {
    (void)number;
    seen.count++;
    _exit(0);
}

PROGRAM(signal_a_new_thread) {
    CHECK_EQ(pthread_kill(start_thread(stay_on_a_thread, NULL), SIGUSR2), 0);
    stay();
}

SIM_TEST(handler_may_exit_on_a_thread_that_has_not_yet_run) {
    signal(SIGUSR2, leave);
    boot("server", signal_a_new_thread);
    nap(SECOND);
    CHECK_EQ(seen.count, 1);
}

static pthread_t worker;

PROGRAM(start_a_worker) {
    worker = start_thread(stay_on_a_thread, NULL);
    stay();
}

PROGRAM(join_the_worker) {
    CHECK_EQ(pthread_join(worker, NULL), ESRCH);
}

SIM_TEST(thread_of_another_host_can_be_joined_only_when_that_has_stopped) {
    boot("first", start_a_worker);
    nap(SECOND);
    boot("second", join_the_worker);
    nap(SECOND);
    OK(xco_sim_kill("first"));
    CHECK_EQ(pthread_join(worker, NULL), 0);
}

static pthread_key_t key;

FIBER(find_the_value) {
    CHECK_EQ(pthread_getspecific(key), 3);
}

PROGRAM(keep_a_value) {
    CHECK(pthread_getspecific(key) == NULL);
    CHECK_EQ(pthread_setspecific(key, (void *)3), 0);
    wait_for(go(find_the_value, 0));
    seen.count++;
    stay();
}

SIM_TEST(each_boot_has_its_own_keys) {
    CHECK_EQ(pthread_key_create(&key, NULL) | pthread_setspecific(key, (void *)100), 0);
    boot("first", keep_a_value);
    boot("second", keep_a_value);
    nap(SECOND);
    OK(xco_sim_crash("first") | xco_sim_restart("first"));
    nap(SECOND);
    CHECK(seen.count == 3 && pthread_getspecific(key) == (void *)100);
    CHECK_EQ(pthread_key_delete(key), 0);
}

PROGRAM(lock_in_a_file) {
    const int fd = OK(open("/lock", O_CREAT | O_RDWR, 0600));
    OK(ftruncate(fd, 4096));
    pthread_mutex_t *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (seen.count++ == 0) {
        pthread_mutexattr_t robust;
        pthread_mutexattr_init(&robust);
        pthread_mutexattr_setpshared(&robust, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
        CHECK_EQ(pthread_mutex_init(shared, &robust), 0);
    }
    seen.other = pthread_mutex_lock(shared);
    stay();
}

SIM_TEST(kill_frees_a_robust_mutex_in_a_shared_mapping) {
    boot("server", lock_in_a_file);
    nap(SECOND);
    OK(xco_sim_kill("server") | xco_sim_restart("server"));
    nap(SECOND);
    CHECK_EQ(seen.other, EOWNERDEAD);
}
