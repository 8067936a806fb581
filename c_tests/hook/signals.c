/* Signal handlers: their own calls, leaving them, and the waits that they end. */
#include "fixtures.h"

#include <semaphore.h>
#include <setjmp.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <ucontext.h>

static sigjmp_buf escape;
static ucontext_t outside, inside;
static volatile sig_atomic_t handled;

static void nap(void) {
    CHECK_EQ(usleep(1000), 0);
}

static void nap_in_a_handler(int number) {
    nap();
    handled = number;
}

static void nap_with_info(int number, siginfo_t *info, void *context) {
    CHECK(context != NULL && info->si_signo == number);
    nap_in_a_handler(number);
}

static void jump_out(int number) {
    siglongjmp(escape, number);
}

HOOKED(a_signal_handler_blocks_the_thread) {
    signal(SIGUSR1, nap_in_a_handler);
    CHECK_SWITCHES(false, raise(SIGUSR1));
    CHECK_EQ(handled, SIGUSR1);
    struct sigaction action = {.sa_sigaction = nap_with_info, .sa_flags = SA_SIGINFO};
    CHECK_EQ(sigaction(SIGUSR2, &action, NULL), 0);
    CHECK_SWITCHES(false, raise(SIGUSR2));
    CHECK_EQ(handled, SIGUSR2);
    CHECK_SWITCHES(true, nap());
}

HOOKED(a_jump_out_of_a_signal_handler_ends_it) {
    signal(SIGUSR1, jump_out);
    if (sigsetjmp(escape, 1) == 0) {
        raise(SIGUSR1);
        FAIL("the handler returned");
    }
    CHECK_SWITCHES(true, nap());
}

static void set_context(int number) {
    handled = number;
    setcontext(&outside);
}

static void swap_context(int number) {
    handled = number;
    swapcontext(&inside, &outside);
}

HOOKED(a_change_of_context_ends_a_signal_handler) {
    static void (*const handlers[])(int) = {set_context, swap_context};
    for (volatile int i = 0; i < 2; i++) {
        signal(SIGUSR1, handlers[i]);
        handled = 0;
        getcontext(&outside);
        if (!handled) {
            raise(SIGUSR1);
            FAIL("the handler returned");
        }
        CHECK_SWITCHES(true, nap());
    }
}

TEST(the_program_gets_its_own_signal_handlers_back) {
    CHECK(signal(SIGUSR1, nap_in_a_handler) == SIG_DFL);
    CHECK(signal(SIGUSR1, jump_out) == nap_in_a_handler);
    struct sigaction old, action = {.sa_sigaction = nap_with_info, .sa_flags = SA_SIGINFO};
    CHECK_EQ(sigaction(SIGUSR1, &action, &old), 0);
    CHECK(old.sa_handler == jump_out && !(old.sa_flags & SA_SIGINFO));
    CHECK_EQ(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = SIG_IGN}, &old), 0);
    CHECK(old.sa_sigaction == nap_with_info);
    CHECK_FAILS(sigaction(SIGKILL, &action, NULL), EINVAL);
    CHECK_FAILS(sigaction(1000, &action, NULL), EINVAL);
}

static pair_t disturbed;
static sem_t semaphore;
static char byte;

static void note_signal(int number) {
    handled = number;
}

static void handle_with(int flags) {
    struct sigaction action = {.sa_handler = note_signal, .sa_flags = flags};
    CHECK_EQ(sigaction(SIGUSR1, &action, NULL), 0);
}

FIBER(raise_later) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_EQ(raise(SIGUSR1), 0);
}

#define CHECK_INTERRUPTED(call) CHECK_FAILS((spawn(raise_later, 0), call), EINTR)

static void check_calls_that_never_restart(void) {
    struct timespec left, late = calendar_in(HOUR);
    pair_t timed = unix_pair(SOCK_STREAM);
    set_timeout(timed.in, SO_RCVTIMEO, 3600000);
    CHECK_INTERRUPTED(read(timed.in, &byte, 1));
    CHECK_INTERRUPTED(poll(&(struct pollfd){timed.in, POLLIN, 0}, 1, -1));
    CHECK_INTERRUPTED(select(0, NULL, NULL, NULL, NULL));
    CHECK_INTERRUPTED(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1));
    CHECK_INTERRUPTED(sem_timedwait(&semaphore, &late));
    CHECK_INTERRUPTED(nanosleep(&(struct timespec){.tv_sec = 3600}, &left));
    CHECK(3000 < left.tv_sec && left.tv_sec < 3600);
}

HOOKED(a_handler_ends_the_wait_of_the_first_fiber) {
    struct sockaddr_in address;
    CHECK_EQ(sem_init(&semaphore, 0, 0), 0);
    handle_with(0);
    CHECK_INTERRUPTED(read(pipe_pair().in, &byte, 1));
    CHECK_INTERRUPTED(accept(listen_on_loopback(1, &address), NULL, NULL));
    CHECK_INTERRUPTED(sem_wait(&semaphore));
    check_calls_that_never_restart();
    raise(SIGUSR1);
    nap();
}

FIBER(disturb) {
    for (int round = 0; round < 3; round++) {
        CHECK(!xco_fiber_wake((xco_fiber_t *)arg));
        CHECK_EQ(raise(SIGUSR1), 0);
        CHECK_EQ(xco_fiber_sleep(MS), 0);
    }
    CHECK_EQ(write(disturbed.out, "x", 1), 1);
}

HOOKED(a_handler_with_sa_restart_ends_only_the_calls_that_linux_does_not_restart) {
    CHECK_EQ(sem_init(&semaphore, 0, 0), 0);
    handle_with(SA_RESTART);
    disturbed = pipe_pair();
    spawn(disturb, (uintptr_t)xco_fiber_self());
    CHECK_EQ(read(disturbed.in, &byte, 1), 1);
    check_calls_that_never_restart();
}

FIBER(wait_undisturbed) {
    spawn(disturb, (uintptr_t)xco_fiber_self());
    CHECK_EQ(read(disturbed.in, &byte, 1), 1);
    spawn(disturb, (uintptr_t)xco_fiber_self());
    CHECK_EQ(poll(&(struct pollfd){disturbed.in, POLLIN, 0}, 1, -1), 1);
}

HOOKED(neither_a_signal_nor_a_wake_ends_the_wait_of_another_fiber) {
    handle_with(0);
    disturbed = pipe_pair();
    join(spawn(wait_undisturbed, 0));
}

HOOKED(a_signal_that_is_read_as_input_ends_no_wait) {
    CHECK(xco_io_catch_signals((int[]){SIGUSR1}, 1) >= 0);
    spawn(raise_later, 0);
    CHECK_EQ(usleep(20000), 0);
}

static void post(int number) {
    (void)number;
    sem_post(&semaphore);
}

static int received;
static sem_t ping, pong;

FIBER(echo_until_done) {
    while (received < 300) {
        CHECK_EQ(sem_post(arg ? &ping : &pong) | sem_wait(arg ? &pong : &ping), 0);
    }
    CHECK_EQ(sem_post(&ping) | sem_post(&pong), 0);
}

FIBER(count_posts) {
    for (; received < 300; received++) {
        CHECK_EQ(sem_wait(&semaphore), 0);
    }
}

/* The two other fibers keep the thread inside the table of waiters for much of the time. */
HOOKED(a_handler_may_post_a_semaphore_at_any_moment) {
    CHECK_EQ(sem_init(&semaphore, 0, 0) | sem_init(&ping, 0, 0) | sem_init(&pong, 0, 0), 0);
    CHECK_EQ(sigaction(SIGPROF, &(struct sigaction){.sa_handler = post}, NULL), 0);
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF};
    CHECK_EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    CHECK_EQ(timer_settime(timer, 0, &(struct itimerspec){{0, 200 * US}, {0, 200 * US}}, NULL), 0);
    spawn(echo_until_done, 0);
    spawn(echo_until_done, 1);
    join(spawn(count_posts, 0));
    CHECK_EQ(timer_delete(timer), 0);
}
