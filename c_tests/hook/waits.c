/* Waiting for readiness, time, locks on files, processes and threads. */
#include "fixtures.h"

#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/select.h>
#include <sys/wait.h>
#include <threads.h>
#include <time.h>

static char text[16];
/* Not a constant, so that a fortified build calls the checking functions. */
static volatile nfds_t three = 3;

HOOKED(poll_waits_for_another_fiber_and_fills_in_every_entry) {
    pair_t quiet = pipe_pair(), loud = tcp_pair();
    struct pollfd fds[] = {{quiet.in, POLLIN, -1}, {-1, POLLIN, -1}, {loud.in, POLLIN, -1}};
    CHECK_SWITCHES(false, CHECK_EQ(poll(fds, three, 0), 0));
    CHECK_SWITCHES(true, CHECK_EQ(poll(fds, three, 20), 0));
    soon_write(loud.out);
    CHECK_EQ(poll(fds, three, -1), 1);
    CHECK_EQ(fds[0].revents | fds[1].revents, 0);
    CHECK_EQ(fds[2].revents, POLLIN);

    fds[2].events = 0;
    soon_close(quiet.out);
    CHECK_EQ(ppoll(fds, three, NULL, NULL), 1);
    CHECK_EQ(fds[0].revents, POLLHUP);
}

HOOKED(select_waits_for_another_fiber_and_updates_its_arguments) {
    pair_t quiet = pipe_pair(), loud = pipe_pair();
    fd_set reads;
    FD_ZERO(&reads);
    FD_SET(quiet.in, &reads);
    FD_SET(loud.in, &reads);
    struct timeval time = {.tv_sec = 1000};
    soon_write(loud.out);
    CHECK_EQ(select(FD_SETSIZE, &reads, NULL, NULL, &time), 1);
    CHECK(FD_ISSET(loud.in, &reads) && !FD_ISSET(quiet.in, &reads));
    CHECK(900 < time.tv_sec && time.tv_sec < 1000);

    CHECK_EQ(read(loud.in, text, 2), 2);
    time = (struct timeval){.tv_usec = 20000};
    CHECK_SWITCHES(true, CHECK_EQ(select(FD_SETSIZE, &reads, NULL, NULL, &time), 0));
    CHECK(!FD_ISSET(loud.in, &reads) && time.tv_usec == 0);

    FD_SET(loud.in, &reads);
    soon_write(loud.out);
    CHECK_EQ(pselect(loud.in + 1, &reads, NULL, NULL, NULL, NULL), 1);
}

HOOKED(select_accepts_a_count_beyond_its_sets) {
    pair_t pair = pipe_pair();
    fd_set reads;
    FD_ZERO(&reads);
    FD_SET(pair.in, &reads);
    soon_write(pair.out);
    CHECK_EQ(select(1 << 20, &reads, NULL, NULL, NULL), 1);
}

HOOKED(a_hang_up_is_not_urgent_data_for_select) {
    pair_t pair = pipe_pair();
    CHECK_EQ(close(pair.out), 0);
    fd_set urgent;
    FD_ZERO(&urgent);
    FD_SET(pair.in, &urgent);
    uint64_t start = monotonic();
    CHECK_EQ(select(pair.in + 1, NULL, NULL, &urgent, &(struct timeval){.tv_usec = 10000}), 0);
    CHECK(monotonic() - start >= 10 * MS);
}

HOOKED(epoll_wait_waits_for_another_fiber) {
    pair_t pair = pipe_pair();
    int epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN, .data.u64 = 42};
    CHECK_EQ(epoll_ctl(epoll, EPOLL_CTL_ADD, pair.in, &event), 0);
    event.data.u64 = 0;
    CHECK_SWITCHES(true, CHECK_EQ(epoll_wait(epoll, &event, 1, 20), 0));
    soon_write(pair.out);
    CHECK_EQ(epoll_pwait(epoll, &event, 1, -1, NULL), 1);
    CHECK_EQ(event.data.u64, 42);
}

HOOKED(a_wait_with_a_signal_mask_blocks_the_thread) {
    sigset_t mask;
    sigemptyset(&mask);
    struct timespec time = {.tv_nsec = MS};
    CHECK_SWITCHES(false, CHECK_EQ(ppoll(NULL, 0, &time, &mask), 0));
    CHECK_SWITCHES(false, CHECK_EQ(pselect(0, NULL, NULL, NULL, &time, &mask), 0));
}

FIBER(sleep_in_every_way) {
    struct timespec hour = {.tv_sec = 3600};
    CHECK_EQ(sleep(3600), 0);
    CHECK_EQ(usleep(3600000000u), 0);
    CHECK_EQ(nanosleep(&hour, NULL), 0);
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, 0, &hour, NULL), 0);
    CHECK_EQ(poll(NULL, 0, 3600000), 0);
    CHECK_EQ(select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = 3600}), 0);
    CHECK_EQ(thrd_sleep(&hour, NULL), 0);
    CHECK_EQ(now(), 7 * HOUR);

    struct timespec later = {.tv_sec = time(NULL) + 7200};
    CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &later, NULL), 0);
    CHECK(8 * HOUR < now() && now() <= 9 * HOUR);
}

TEST(sleeps_follow_the_schedulers_clock) {
    start_virtual();
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn(sleep_in_every_way, 0);
    finish();
}

HOOKED(a_time_that_is_not_valid_is_refused) {
    struct timespec bad = {.tv_nsec = SECOND};
    CHECK_FAILS(nanosleep(&bad, NULL), EINVAL);
    CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC, 0, &bad, NULL), EINVAL);
    CHECK_EQ(thrd_sleep(&bad, NULL), -2);
    CHECK_FAILS(ppoll(NULL, 0, &bad, NULL), EINVAL);
}

HOOKED(sched_yield_lets_other_fibers_run) {
    CHECK_SWITCHES(true, CHECK_EQ(sched_yield(), 0));
    CHECK_SWITCHES(true, thrd_yield());
}

static int open_lock_file(void) {
    return open(scratch_path("lock"), O_RDWR | O_CREAT, 0600);
}

HOOKED(a_lock_on_a_file_waits_for_another_fiber) {
    int holder = open_lock_file(), waiter = open_lock_file();
    CHECK_EQ(flock(holder, LOCK_EX), 0);
    CHECK_FAILS(flock(waiter, LOCK_EX | LOCK_NB), EWOULDBLOCK);
    soon_close(holder);
    CHECK_EQ(flock(waiter, LOCK_EX), 0);

    holder = open_lock_file();
    struct flock all = {.l_type = F_WRLCK};
    CHECK_EQ(fcntl(holder, F_OFD_SETLKW, &all), 0);
    CHECK_FAILS(fcntl(waiter, F_SETLK, &all), EAGAIN);
    soon_close(holder);
    CHECK_EQ(fcntl(waiter, F_SETLKW, &all), 0);
}

static uint64_t last_unlock;
static int lock_files[200];

FIBER(hold_a_file_lock_briefly) {
    int fd = lock_files[arg];
    CHECK_EQ(flock(fd, arg % 2 ? LOCK_EX : LOCK_SH), 0);
    CHECK_EQ(usleep(100), 0);
    CHECK_EQ(arg % 3 ? close(fd) : flock(fd, LOCK_UN), 0);
    last_unlock = now();
}

FIBER(hold_a_record_briefly) {
    struct flock byte = {.l_type = F_WRLCK, .l_start = arg % 2, .l_len = 1};
    CHECK_EQ(fcntl(lock_files[arg], F_OFD_SETLKW, &byte), 0);
    CHECK_EQ(usleep(100), 0);
    byte.l_type = F_UNLCK;
    CHECK_EQ(fcntl(lock_files[arg], F_OFD_SETLK, &byte), 0);
    last_unlock = now();
}

TEST(an_unlock_of_a_file_wakes_the_next_waiter_at_once) {
    xco_cotask_fn bodies[] = {hold_a_file_lock_briefly, hold_a_record_briefly};
    for (int kind = 0; kind < 2; kind++) {
        start_virtual();
        CHECK_EQ(xco_hook_enable(sched), 0);
        for (size_t i = 0; i < COUNT_OF(lock_files); i++) {
            lock_files[i] = open_lock_file();
            spawn(bodies[kind], i);
        }
        finish();
        CHECK(last_unlock >= 100 * 100 * US && last_unlock <= (kind ? 100 : 200) * 100 * US);
    }
}

FIBER(finish_a_command) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_EQ(write(arg, "5\n", 2), 2);
}

HOOKED(system_and_pclose_let_other_fibers_run_and_outlast_a_cancel) {
    char command[64];
    pair_t pair = pipe_pair();
    snprintf(command, sizeof command, "read status </dev/fd/%d; exit $status", pair.in);
    xco_fiber_cancel(xco_fiber_self());
    spawn(finish_a_command, pair.out);
    int status = system(command);
    CHECK_EQ(WEXITSTATUS(status), 5);
    FILE *stream = popen(command, "r");
    spawn(finish_a_command, pair.out);
    status = pclose(stream);
    CHECK_EQ(WEXITSTATUS(status), 5);
}

/* A child that ends with status 7 once another fiber has written to it. */
static pid_t start_child(void) {
    pair_t pair = pipe_pair();
    pid_t child = fork();
    if (child == 0) {
        _exit(read(pair.in, text, 2) + 5);
    }
    soon_write(pair.out);
    return child;
}

HOOKED(waiting_for_a_child_lets_other_fibers_run) {
    int status;
    pid_t child = start_child();
    CHECK_EQ(waitpid(child, &status, WNOHANG), 0);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(WEXITSTATUS(status), 7);

    siginfo_t info;
    CHECK_EQ(waitid(P_PID, start_child(), &info, WEXITED), 0);
    CHECK_EQ(info.si_status, 7);

    child = start_child();
    CHECK_EQ(wait3(&status, 0, NULL), child);
    CHECK_FAILS(wait(&status), ECHILD);
}

static void *read_on_a_thread(void *fd) {
    char bytes[2];
    return (void *)read((intptr_t)fd, bytes, 2);
}

HOOKED(pthread_join_lets_other_fibers_run_and_outlasts_a_cancel) {
    pair_t pair = pipe_pair();
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, read_on_a_thread, (void *)(intptr_t)pair.in), 0);
    soon_write(pair.out);
    xco_fiber_cancel(xco_fiber_self());
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    CHECK_EQ(result, 2);
}

HOOKED(a_timed_join_lets_other_fibers_run) {
    pair_t pair = pipe_pair();
    pthread_t thread;
    struct timespec soon = calendar_in(2 * MS), late = calendar_in(HOUR);
    CHECK_EQ(pthread_create(&thread, NULL, read_on_a_thread, (void *)(intptr_t)pair.in), 0);
    CHECK_EQ(pthread_timedjoin_np(thread, NULL, &soon), ETIMEDOUT);
    soon_write(pair.out);
    CHECK_EQ(pthread_timedjoin_np(thread, NULL, &late), 0);
}
