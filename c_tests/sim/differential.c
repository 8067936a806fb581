/* Random calls on locks, signals, timers and clocks give the same results on Linux and in a
 * simulation. Several threads make them, one at a time, and none of them waits. */
#include "support.h"

#include <semaphore.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

enum { THREADS = 3, STEPS = 400, KINDS = 6, TIMERS = 2 };

typedef struct {
    int choice;
    long result;
} step_t;

static step_t steps[STEPS];
static int step;
static uint64_t state;
static sem_t turns[THREADS], done, permits;
static pthread_t threads[THREADS];
static pthread_mutex_t mutexes[KINDS];
static pthread_rwlock_t rwlock;
static pthread_key_t key;
static timer_t timers[TIMERS];
static int timer_fd, signal_fd;
static bool is_over;
static const int signals[] = {SIGUSR1, SIGUSR2, 40, 41};

/* What the calling thread may do without undefined behaviour. */
static _Thread_local int reads, writes, plain_holds;
static _Thread_local long handled;

static int pick(int count) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int)(state >> 33) % count;
}

#define PICK(...) ((const long[]){__VA_ARGS__})[pick(COUNT_OF(((const long[]){__VA_ARGS__})))]

static long outcome(long result) {
    return result < 0 ? -errno : result;
}

/* A time that has passed on every clock, or one that is invalid. */
static struct timespec no_time(void) {
    const long seconds = PICK(0, 0, 0, -1);
    return (struct timespec){seconds, PICK(0, 0, 1, -1, SECOND)};
}

static clockid_t any_clock(void) {
    return (clockid_t)PICK(CLOCK_REALTIME, CLOCK_MONOTONIC, CLOCK_MONOTONIC, CLOCK_BOOTTIME,
                           CLOCK_MONOTONIC_RAW, CLOCK_REALTIME_COARSE, 10, 99);
}

static long use_a_mutex(void) {
    const int kind = pick(KINDS), way = pick(5);
    const struct timespec past = {0};
    pthread_mutex_t *mutex = &mutexes[kind];
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    if (way < 2) {
        int code = way ? pthread_mutex_trylock(mutex) : pthread_mutex_timedlock(mutex, &past);
        plain_holds += kind == 0 && code == 0;
        return code == EOWNERDEAD ? code + pthread_mutex_consistent(mutex) : code;
    }
    if (kind == 0 && plain_holds == 0) {
        return 0;
    }
    if (way == 2) {
        const struct timespec time = no_time();
        const clockid_t clock = any_clock();
        return pthread_cond_clockwait(&condition, mutex, clock, &time);
    }
    plain_holds -= kind == 0;
    return pthread_mutex_unlock(mutex);
}

static long use_the_rwlock(void) {
    const struct timespec past = {0};
    const int way = pick(7);
    if (way >= 4) {
        int *held = writes ? &writes : &reads;
        return *held ? (--*held, pthread_rwlock_unlock(&rwlock)) : 0;
    }
    int code = way == 0   ? pthread_rwlock_tryrdlock(&rwlock)
               : way == 1 ? pthread_rwlock_timedrdlock(&rwlock, &past)
               : way == 2 ? pthread_rwlock_trywrlock(&rwlock)
                          : pthread_rwlock_timedwrlock(&rwlock, &past);
    *(way < 2 ? &reads : &writes) += code == 0;
    return code;
}

static long use_the_semaphore(void) {
    const struct timespec time = no_time();
    int value;
    switch (pick(4)) {
    case 0: return outcome(sem_post(&permits));
    case 1: return outcome(sem_trywait(&permits));
    case 2: return outcome(sem_timedwait(&permits, &time));
    default: return sem_getvalue(&permits, &value) + value;
    }
}

static void note_signal(int number, siginfo_t *info, void *context) {
    (void)context;
    handled += number * 100 + info->si_code;
}

static sigset_t some_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        pick(2) ? sigaddset(&set, signals[i]) : 0;
    }
    return set;
}

static long summary(const sigset_t *set) {
    long bits = 0;
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        bits = bits * 2 + sigismember(set, signals[i]);
    }
    return bits;
}

static long use_signals(void) {
    sigset_t set = some_signals(), old = {0};
    const int number = signals[pick(COUNT_OF(signals))];
    const union sigval value = {.sival_int = pick(1000)};
    struct signalfd_siginfo record;
    siginfo_t info;
    switch (pick(7)) {
    case 0: return outcome(raise(number));
    case 1: return pthread_sigqueue(pthread_self(), number, value);
    case 2: return pthread_sigmask(pick(4), &set, &old) * 100 + summary(&old);
    case 3: return sigpending(&old) + summary(&old);
    case 4:
        if (sigtimedwait(&set, &info, &(struct timespec){0}) < 0) {
            return -errno;
        }
        return info.si_signo + 100L * (info.si_code == SI_QUEUE ? info.si_int : info.si_code);
    case 5:
        OK(signalfd(signal_fd, &set, 0));
        return read(signal_fd, &record, sizeof record) < 0 ? -errno : (long)record.ssi_signo;
    default: return handled;
    }
}

static long hours(struct itimerspec setting) {
    const long value = (setting.it_value.tv_sec + 1800) / 3600;
    return value * 100 + setting.it_interval.tv_sec / 3600;
}

static long use_a_timer(void) {
    struct itimerspec new = {0}, old = {0};
    new.it_value.tv_sec = PICK(0, 3600, 7200, -1);
    new.it_value.tv_nsec = PICK(0, 0, 0, 0, SECOND);
    new.it_interval.tv_sec = PICK(0, 3600);
    const timer_t timer = timers[pick(TIMERS)];
    long result;
    switch (pick(5)) {
    case 0: result = outcome(timer_settime(timer, 0, &new, &old)); break;
    case 1: result = outcome(timer_gettime(timer, &old)); break;
    case 2: result = outcome(timerfd_settime(timer_fd, (int)PICK(0, 0, 8), &new, &old)); break;
    case 3: result = outcome(timerfd_gettime(timer_fd, &old)); break;
    default: result = outcome(read(timer_fd, &(uint64_t){0}, PICK(8, 4)));
    }
    return result * 1000 + hours(old);
}

static long use_a_clock(void) {
    struct timespec time = no_time();
    const clockid_t clock = any_clock();
    switch (pick(5)) {
    case 0: return outcome(clock_gettime(clock, &time));
    case 1: return outcome(clock_getres(clock, &time));
    case 2: return clock_nanosleep(clock, pick(2) * TIMER_ABSTIME, &time, NULL);
    case 3: return outcome(nanosleep(&time, NULL));
    default: {
        int fd = timerfd_create(clock, 0);
        return fd < 0 ? -errno : close(fd);
    }
    }
}

static long use_the_key(void) {
    void *value = (void *)(long)pick(9);
    return pick(2) ? (long)pthread_getspecific(key) : pthread_setspecific(key, value);
}

/* It ends now and then with mutexes held, and another takes its place. */
static void *take_turns(void *index) {
    static long (*const uses[])(void) = {use_a_mutex, use_a_mutex, use_the_rwlock,    use_signals,
                                         use_signals, use_a_timer, use_the_semaphore, use_a_clock,
                                         use_the_key};
    for (;;) {
        OK(sem_wait(&turns[(intptr_t)index]));
        if (is_over) {
            while (reads + writes > 0) {
                reads ? reads-- : writes--, pthread_rwlock_unlock(&rwlock);
            }
            OK(sem_post(&done));
            return NULL;
        }
        steps[step].choice = pick(COUNT_OF(uses));
        steps[step].result = uses[steps[step].choice]();
        OK(sem_post(&done));
    }
}

static void give_turn(intptr_t index, bool is_last) {
    is_over = is_last;
    OK(sem_post(&turns[index]) | sem_wait(&done));
    is_last ? (void)join_thread(threads[index]) : (void)0;
}

static void make_objects(void) {
    const int types[] = {PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK};
    for (int kind = 0; kind < KINDS; kind++) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_settype(&attributes, types[kind % 3]);
        pthread_mutexattr_setrobust(&attributes, kind >= 3);
        pthread_mutex_init(&mutexes[kind], &attributes);
    }
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        const struct sigaction action = {.sa_sigaction = note_signal, .sa_flags = SA_SIGINFO};
        OK(sigaction(signals[i], &action, NULL));
    }
    const sigset_t set = some_signals();
    OK(timer_create(CLOCK_REALTIME, NULL, &timers[0]));
    OK(timer_create(CLOCK_MONOTONIC, NULL, &timers[1]));
    timer_fd = OK(timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK));
    signal_fd = OK(signalfd(-1, &set, SFD_NONBLOCK));
    OK(sem_init(&done, 0, 0) | sem_init(&permits, 0, 0));
    CHECK_EQ(pthread_rwlock_init(&rwlock, NULL) | pthread_key_create(&key, NULL), 0);
}

PROGRAM(make_random_calls) {
    make_objects();
    for (intptr_t i = 0; i < THREADS; i++) {
        OK(sem_init(&turns[i], 0, 0));
        threads[i] = start_thread(take_turns, (void *)i);
    }
    for (step = 0; step < STEPS; step++) {
        const intptr_t index = pick(THREADS);
        if (pick(60) == 0) {
            give_turn(index, true);
            threads[index] = start_thread(take_turns, (void *)index);
        }
        give_turn(index, false);
    }
    for (intptr_t i = 0; i < THREADS; i++) {
        give_turn(i, true);
    }
    OK(timer_delete(timers[0]) | timer_delete(timers[1]) | close(timer_fd) | close(signal_fd));
    CHECK_EQ(pthread_key_delete(key), 0);
}

TEST(random_calls_on_threads_signals_and_clocks_give_the_results_of_linux) {
    const char *wanted = getenv("DIFFERENTIAL_SEEDS");
    for (uint64_t seed = 0; seed < (wanted ? strtoull(wanted, NULL, 10) : 10); seed++) {
        static step_t on_linux[STEPS];
        state = seed;
        make_random_calls(NULL);
        memcpy(on_linux, steps, sizeof steps);
        state = seed;
        OK(run_seed(make_random_calls, (xco_sim_options_t){.seed = seed}, NULL));
        for (int i = 0; i < STEPS; i++) {
            if (steps[i].result != on_linux[i].result) {
                FAIL("seed %d, step %d, of kind %d: Linux gives %ld and the simulator %ld", (int)seed,
                     i, steps[i].choice, on_linux[i].result, steps[i].result);
            }
        }
    }
}
