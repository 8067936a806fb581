/* Where a call goes straight to libc. */
#include "fixtures.h"

#include <sched.h>
#include <sys/syscall.h>
#include <sys/wait.h>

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

HOOKED(a_vforked_child_shares_the_memory_of_its_parent) {
    static volatile int written;
    if (vfork() == 0) {
        written = usleep(1000) + 7;
        _exit(0);
    }
    CHECK_EQ(written, 7);
    CHECK(wait(NULL) > 0);
    CHECK_SWITCHES(true, nap());
}

static pid_t fork_by_system_call(void) {
    return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static int open_in_a_child(void *unused) {
    (void)unused;
    _exit(open("/dev/null", O_RDONLY) < 0 ? 1 : 7);
}

static pid_t fork_by_clone(void) {
    _Alignas(16) char stack[64 * KIB];
    return clone(open_in_a_child, stack + sizeof stack, SIGCHLD, NULL);
}

HOOKED(a_child_that_skips_the_fork_handlers_has_no_hooks) {
    pid_t (*ways[])(void) = {_Fork, fork_by_system_call, fork_by_clone};
    CHECK_EQ(close(open("/dev/null", O_RDONLY)), 0);
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        pid_t child = ways[i]();
        if (child == 0) {
            open_in_a_child(NULL);
        }
        int status;
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(WEXITSTATUS(status), 7);
    }
}

#define CHECK_BLOCKS_BETWEEN(take, release)                                                        \
    do {                                                                                           \
        uint64_t before = xco_hook_blocked_calls(sched);                                           \
        CHECK_SWITCHES(false, take; nap(); release);                                               \
        CHECK_EQ(xco_hook_blocked_calls(sched), before + 1);                                       \
        CHECK_SWITCHES(true, nap());                                                               \
    } while (0)

HOOKED(calls_under_a_spin_lock_or_flockfile_block_the_thread_and_are_counted) {
    pthread_spinlock_t spin;
    CHECK_EQ(pthread_spin_init(&spin, PTHREAD_PROCESS_PRIVATE), 0);
    CHECK_BLOCKS_BETWEEN(pthread_spin_lock(&spin), pthread_spin_unlock(&spin));
    CHECK_BLOCKS_BETWEEN(pthread_spin_trylock(&spin), pthread_spin_unlock(&spin));
    CHECK_BLOCKS_BETWEEN(flockfile(stdout), funlockfile(stdout));
}

__attribute__((noinline)) static void sleep_under_a_lock(void) {
    flockfile(stdout);
    nap();
    funlockfile(stdout);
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
