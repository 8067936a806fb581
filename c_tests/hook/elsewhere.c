/* Where a call goes straight to libc. */
#include "fixtures.h"

#include <setjmp.h>
#include <sys/wait.h>
#include <threads.h>

static void nap(void) {
    CHECK_EQ(usleep(1000), 0);
}

static int result_before_main = -1;

__attribute__((constructor(101))) static void call_before_main(void) {
    result_before_main = poll(NULL, 0, 1);
}

TEST(calls_work_before_main_and_outside_a_fiber) {
    CHECK_EQ(result_before_main, 0);
    xco_hook_pause();
    xco_hook_resume();
    nap();
    CHECK_EQ(xco_hook_enable(NULL), -EINVAL);
}

FIBER(enable_midway) {
    CHECK_SWITCHES(false, nap());
    CHECK_EQ(xco_hook_enable(xco_sched_self()), 0);
    CHECK_SWITCHES(true, nap());
    CHECK_SWITCHES(false, CHECK_EQ(xco_hook_enable(xco_sched_self()), 0));
}

TEST(calls_block_the_thread_until_the_hooks_are_enabled) {
    start_real();
    spawn(enable_midway, 0);
    finish();
}

FIBER(nap_cooperatively) {
    CHECK_SWITCHES(true, nap());
}

HOOKED(pauses_nest_and_belong_to_one_fiber) {
    xco_hook_resume();
    xco_hook_pause();
    xco_hook_pause();
    xco_hook_resume();
    CHECK_SWITCHES(false, nap());
    join(spawn(nap_cooperatively, 0));
    xco_hook_resume();
    CHECK_SWITCHES(true, nap());
    CHECK_EQ(xco_hook_blocked_calls(sched), 0);
}

static uintptr_t nap_in_a_coroutine(uintptr_t value) {
    nap();
    return value;
}

HOOKED(a_coroutine_inside_a_fiber_blocks_the_thread) {
    static _Alignas(16) char stack[256 * KIB];
    xco_coro_t coroutine;
    xco_init(&coroutine, nap_in_a_coroutine, stack, sizeof stack);
    CHECK_SWITCHES(false, CHECK_EQ(xco_step(&coroutine.base, 7).value, 7));
}

HOOKED(a_forked_child_runs_no_other_fiber) {
    xco_fiber_t *witness = start_witness();
    pid_t child = fork();
    if (child == 0) {
        nap();
        _exit(has_ended(witness));
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

FIBER(read_two_bytes) {
    char text[2];
    CHECK_EQ(read(arg, text, 2), 2);
}

HOOKED(a_close_in_a_vforked_child_ends_no_wait_of_the_parent) {
    static pair_t pair;
    pair = pipe_pair();
    spawn(read_two_bytes, pair.in);
    nap();
    if (vfork() == 0) {
        _exit(close(pair.in));
    }
    CHECK(wait(NULL) > 0);
    soon_write(pair.out);
}

static sigjmp_buf escape;
static volatile sig_atomic_t handled;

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

#define CHECK_BLOCKS_BETWEEN(take, release)                                                        \
    do {                                                                                           \
        uint64_t before = xco_hook_blocked_calls(sched);                                           \
        CHECK_SWITCHES(false, take; nap(); release);                                               \
        CHECK_EQ(xco_hook_blocked_calls(sched), before + 1);                                       \
        CHECK_SWITCHES(true, nap());                                                               \
    } while (0)

HOOKED(calls_under_a_lock_block_the_thread_and_are_counted) {
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    pthread_spinlock_t spin;
    CHECK_EQ(pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE), 0);
    mtx_t standard;
    CHECK_EQ(mtx_init(&standard, mtx_plain), thrd_success);
    struct timespec soon = {.tv_sec = time(NULL) + 100};

    CHECK_BLOCKS_BETWEEN(pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex));
    CHECK_BLOCKS_BETWEEN(pthread_mutex_trylock(&mutex), pthread_mutex_unlock(&mutex));
    CHECK_BLOCKS_BETWEEN(pthread_mutex_timedlock(&mutex, &soon), pthread_mutex_unlock(&mutex));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_rdlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_rwlock_wrlock(&rwlock), pthread_rwlock_unlock(&rwlock));
    CHECK_BLOCKS_BETWEEN(pthread_spin_lock(&spin), pthread_spin_unlock(&spin));
    CHECK_BLOCKS_BETWEEN(mtx_lock(&standard), mtx_unlock(&standard));
    CHECK_BLOCKS_BETWEEN(flockfile(stdout), funlockfile(stdout));
}

static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static int inside;

FIBER(nap_in_the_critical_section) {
    CHECK_EQ(pthread_mutex_lock(&recursive) | pthread_mutex_lock(&recursive), 0);
    CHECK_EQ(++inside, 1);
    CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
    nap();
    inside--;
    CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
}

HOOKED(no_second_fiber_walks_into_a_recursive_mutex) {
    spawn(nap_in_the_critical_section, 0);
    spawn(nap_in_the_critical_section, 0);
}

HOOKED(a_misused_mutex_does_not_count) {
    pthread_mutex_t held = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP, idle = held;
    CHECK_EQ(pthread_mutex_lock(&held), 0);
    CHECK_EQ(pthread_mutex_lock(&held), EDEADLK);
    CHECK_EQ(pthread_mutex_unlock(&idle), EPERM);
    CHECK_SWITCHES(false, nap());
    CHECK_EQ(pthread_mutex_unlock(&held), 0);
    CHECK_SWITCHES(true, nap());
}

static pthread_mutex_t held_outside = PTHREAD_MUTEX_INITIALIZER;

static void fail_to_lock(void) {
    CHECK_EQ(pthread_mutex_trylock(&held_outside), EBUSY);
    CHECK_SWITCHES(true, nap());
}

TEST(a_lock_that_the_fiber_does_not_hold_does_not_count) {
    CHECK_EQ(pthread_mutex_lock(&held_outside), 0);
    run_hooked(fail_to_lock);
    CHECK_EQ(pthread_mutex_unlock(&held_outside), 0);
}

HOOKED(calls_in_a_one_time_initialiser_block_the_thread) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static once_flag flag = ONCE_FLAG_INIT;
    CHECK_BLOCKS_BETWEEN(pthread_once(&once, nap); xco_hook_pause(), xco_hook_resume());
    CHECK_BLOCKS_BETWEEN(call_once(&flag, nap); xco_hook_pause(), xco_hook_resume());
}

__attribute__((noinline)) static void sleep_under_a_lock(void) {
    CHECK_EQ(pthread_mutex_lock(&recursive), 0);
    nap();
    CHECK_EQ(pthread_mutex_unlock(&recursive), 0);
}

static void sleep_under_a_lock_often(void) {
    xco_fiber_set_name(xco_fiber_self(), "sleeper");
    for (volatile int round = 0; round < 3; round++) {
        sleep_under_a_lock();
    }
}

static void run_with_the_switch_on(void) {
    CHECK_EQ(setenv("XCO_HOOK_DEBUG", "1", 1), 0);
    run_hooked(sleep_under_a_lock_often);
}

TEST(the_debugging_switch_names_each_place_once) {
    test_child_t child = test_run_child(run_with_the_switch_on);
    const char *line = "\"sleeper\" holds a lock, so its usleep blocks the thread";
    CHECK_EQ(child.exit_code, 0);
    CHECK_CONTAINS(child.errors, line);
    CHECK_CONTAINS(child.errors, "in sleep_under_a_lock");
    CHECK(strstr(strstr(child.errors, line) + 1, line) == NULL);
}
