/* Signals and timers, on simulated time. */
#include "support.h"

#include <semaphore.h>
#include <setjmp.h>
#include <sys/signalfd.h>
#include <sys/time.h>
#include <sys/timerfd.h>

static volatile sig_atomic_t handled;
static volatile pid_t handled_on;
static siginfo_t last;

static void count(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    last = *info;
    handled_on = gettid();
    handled++;
}

static void catch(int number, int flags) {
    const struct sigaction action = {.sa_sigaction = count, .sa_flags = SA_SIGINFO | flags};
    OK(sigaction(number, &action, NULL));
    handled = 0;
}

static sigset_t *set_of(int number) {
    static _Thread_local sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    return &set;
}

static void ring_every(long microseconds) {
    const struct timeval time = {0, microseconds};
    OK(setitimer(ITIMER_REAL, &(struct itimerval){time, time}, NULL));
}

SIM_TEST(alarm_rings_on_simulated_time_and_ends_a_sleep) {
    catch(SIGALRM, SA_RESTART);
    CHECK_EQ(alarm(100), 0);
    CHECK_EQ(sleep(30), 0);
    CHECK_EQ(alarm(10), 70);
    CHECK_EQ(sleep(30), 20);
    CHECK(handled == 1 && uptime() == 40 * SECOND && last.si_code == SI_KERNEL);
    alarm(1);
    nap(2 * SECOND);
    CHECK_EQ(handled, 2);
}

BOTH_TEST(handler_without_sa_restart_ends_each_kind_of_wait) {
    int ends[2];
    sem_t never;
    OK(pipe(ends) | sem_init(&never, 0, 0));
    catch(SIGALRM, 0);
    ring_every(1000);
    CHECK_ERRNO(read(ends[0], ends, 1), EINTR);
    CHECK_ERRNO(poll(NULL, 0, -1), EINTR);
    CHECK_ERRNO(pause(), EINTR);
    CHECK_ERRNO(sem_wait(&never), EINTR);
    ring_every(0);
    CHECK(handled >= 4);
}

static void *write_after_three_signals(void *fd) {
    pthread_sigmask(SIG_BLOCK, set_of(SIGALRM), NULL);
    for (int goal = handled + 3; handled < goal;) {
        usleep(500);
    }
    CHECK_EQ(write(*(int *)fd, "x", 1), 1);
    return NULL;
}

BOTH_TEST(read_restarts_and_a_join_goes_on_while_handlers_run) {
    int ends[2];
    OK(pipe(ends));
    catch(SIGALRM, SA_RESTART);
    ring_every(1000);
    pthread_t thread = start_thread(write_after_three_signals, &ends[1]);
    CHECK_EQ(read(ends[0], &(char){0}, 1), 1);
    join_thread(thread);
    join_thread(start_thread(write_after_three_signals, &ends[1]));
    ring_every(0);
}

static sigjmp_buf way_out;

static void jump_out(int number) {
    siglongjmp(way_out, number);
}

BOTH_TEST(handler_may_jump_out_of_a_read_again_and_again) {
    int ends[2];
    OK(pipe(ends));
    signal(SIGALRM, jump_out);
    for (volatile int round = 0; round < 3; round++) {
        if (sigsetjmp(way_out, 1) == 0) {
            ualarm(500, 0);
            CHECK(read(ends[0], &(char){0}, 1) == 99);
        }
    }
    OK(close(ends[0]));
    signal(SIGPIPE, SIG_IGN);
    CHECK_ERRNO(write(ends[1], "x", 1), EPIPE);
}

static void *take_one_signal(void *unused) {
    sigset_t none;
    sigemptyset(&none);
    CHECK_ERRNO(sigsuspend(&none), EINTR);
    CHECK_EQ(handled_on, gettid());
    pthread_sigmask(SIG_BLOCK, NULL, &none);
    CHECK(sigismember(&none, SIGUSR1));
    return unused;
}

BOTH_TEST(each_thread_has_its_mask_and_a_signal_goes_to_one_that_takes_it) {
    sigset_t pending;
    catch(SIGUSR1, 0);
    OK(sigprocmask(SIG_BLOCK, set_of(SIGUSR1), NULL));
    OK(sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 42}));
    OK(sigpending(&pending));
    CHECK(sigismember(&pending, SIGUSR1) && handled == 0);
    join_thread(start_thread(take_one_signal, NULL));
    CHECK(last.si_value.sival_int == 42 && last.si_pid == getpid() && last.si_code == SI_QUEUE);
    pthread_t thread = start_thread(take_one_signal, NULL);
    CHECK_EQ(pthread_kill(thread, SIGUSR1), 0);
    join_thread(thread);
    OK(raise(SIGUSR1) | raise(SIGUSR1));
    OK(sigprocmask(SIG_UNBLOCK, set_of(SIGUSR1), NULL));
    CHECK_EQ(handled, 3);
}

BOTH_TEST(blocked_signal_can_be_waited_for_or_read) {
    struct signalfd_siginfo records[2];
    int number;
    OK(sigprocmask(SIG_BLOCK, set_of(SIGALRM), NULL));
    ualarm(500, 0);
    CHECK_EQ(sigwait(set_of(SIGALRM), &number), 0);
    CHECK_EQ(number, SIGALRM);
    CHECK_ERRNO(sigtimedwait(set_of(SIGALRM), NULL, &(struct timespec){0, MS}), EAGAIN);
    int fd = OK(signalfd(-1, set_of(SIGALRM), 0));
    ualarm(500, 0);
    CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1), 1);
    CHECK_EQ(read(fd, records, sizeof records), sizeof records[0]);
    CHECK_EQ(records[0].ssi_signo, SIGALRM);
    OK(sigprocmask(SIG_UNBLOCK, set_of(SIGALRM), NULL));
}

BOTH_TEST(ppoll_takes_a_signal_that_only_its_mask_lets_in) {
    sigset_t none;
    sigemptyset(&none);
    catch(SIGUSR1, 0);
    OK(sigprocmask(SIG_BLOCK, set_of(SIGUSR1), NULL) | raise(SIGUSR1));
    CHECK_ERRNO(ppoll(NULL, 0, NULL, &none), EINTR);
    OK(raise(SIGUSR1));
    CHECK_EQ(handled, 1);
    OK(sigprocmask(SIG_UNBLOCK, set_of(SIGUSR1), NULL));
}

PROGRAM(let_the_alarm_ring) {
    alarm(5);
    stay();
}

PROGRAM(cancel_the_alarm_and_stay) {
    alarm(7200);
    alarm(0);
    stay();
}

TEST(alarm_without_a_handler_fails_the_run_and_one_that_is_cancelled_is_not_pending) {
    const xco_sim_options_t quiet = {.flags = XCO_SIM_QUIET};
    signal(SIGALRM, SIG_DFL);
    CHECK_EQ(run_seed(let_the_alarm_ring, quiet, NULL), -EIO);
    CHECK_EQ(run_seed(cancel_the_alarm_and_stay, quiet, NULL), -EDEADLK);
}

static uint64_t expiries(int fd) {
    uint64_t count;
    CHECK_EQ(read(fd, &count, sizeof count), sizeof count);
    return count;
}

SIM_TEST(timer_descriptor_counts_expiries_and_costs_nothing_unread) {
    struct itimerspec now;
    int fd = OK(timerfd_create(CLOCK_MONOTONIC, 0));
    OK(timerfd_settime(fd, 0, &(struct itimerspec){{0, 10}, {1, 0}}, NULL));
    CHECK(expiries(fd) == 1 && uptime() == SECOND);
    nap(1000 * SECOND + 3);
    OK(timerfd_gettime(fd, &now));
    CHECK(now.it_value.tv_nsec == 7 && now.it_interval.tv_nsec == 10);
    CHECK_EQ(expiries(fd), 100 * SECOND);
    CHECK_EQ(xco_io_read(fd, &(uint64_t){0}, 8, XCO_FOREVER), 8);
}

SIM_TEST(timer_on_a_date_follows_the_calendar_or_tells_of_the_jump) {
    const struct itimerspec date = {.it_value = {time(NULL) + 100, 0}};
    int plain = OK(timerfd_create(CLOCK_REALTIME, 0)), told = OK(timerfd_create(CLOCK_REALTIME, 0));
    OK(timerfd_settime(plain, TFD_TIMER_ABSTIME, &date, NULL));
    OK(timerfd_settime(told, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &date, NULL));
    OK(xco_sim_set_clock("test", 90 * SECOND, 0));
    CHECK_ERRNO(read(told, &(uint64_t){0}, 8), ECANCELED);
    CHECK(expiries(plain) == 1 && uptime() == 10 * SECOND);
}

static void count_on_a_thread(union sigval value) {
    CHECK(gettid() != getpid());
    seen.count += value.sival_int;
}

SIM_TEST(posix_timer_counts_overruns_or_starts_a_thread) {
    const struct itimerspec each_second = {{1, 0}, {1, 0}};
    struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 3};
    siginfo_t info;
    timer_t timer;
    OK(sigprocmask(SIG_BLOCK, set_of(SIGRTMIN), NULL));
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &each_second, NULL));
    sleep(5);
    CHECK_EQ(sigwaitinfo(set_of(SIGRTMIN), &info), SIGRTMIN);
    CHECK(info.si_value.sival_int == 3 && info.si_overrun == 4 && timer_getoverrun(timer) == 4);
    OK(timer_delete(timer));
    CHECK_ERRNO(timer_delete(timer), EINVAL);
    event.sigev_notify = SIGEV_THREAD;
    event.sigev_notify_function = count_on_a_thread;
    OK(timer_create(CLOCK_REALTIME, &event, &timer));
    OK(timer_settime(timer, 0, &each_second, NULL));
    usleep(2500 * 1000);
    CHECK_EQ(seen.count, 6);
}

BOTH_TEST(loop_that_asks_about_a_timer_sees_it_expire) {
    const int timer = OK(timerfd_create(CLOCK_MONOTONIC, 0));
    struct itimerspec left = {.it_value.tv_nsec = 100000};
    sigset_t pending;
    OK(timerfd_settime(timer, 0, &left, NULL));
    while (left.it_value.tv_nsec > 0) {
        OK(timerfd_gettime(timer, &left));
    }
    OK(close(timer) | sigprocmask(SIG_BLOCK, set_of(SIGALRM), NULL));
    OK(setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 100}, NULL));
    do {
        OK(sigpending(&pending));
    } while (!sigismember(&pending, SIGALRM));
    CHECK_EQ(sigwaitinfo(set_of(SIGALRM), NULL), SIGALRM);
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

BOTH_TEST(calls_of_system_v_change_the_same_mask) {
    catch(SIGUSR1, 0);
    OK(sighold(SIGUSR1) | raise(SIGUSR1));
    CHECK_EQ(handled, 0);
    CHECK_ERRNO(sigpause(SIGUSR1), EINTR);
    OK(raise(SIGUSR1));
    CHECK_EQ(handled, 1);
    OK(sigrelse(SIGUSR1));
    CHECK_EQ(handled, 2);
}
