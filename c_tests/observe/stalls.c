/* Each stall lasts until its report has been seen, so no case depends on the machine's speed. */
#include "observe.h"

#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define LIMIT (20 * MS)
#define OWN_FRAME __attribute__((noinline)) static

static int errors;
static char text[1 << 16];
static atomic_bool is_reported;
static int release[2];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void capture_errors(void) {
    errors = fileno(tmpfile());
    CHECK_EQ(dup2(errors, 2), 2);
}

static const char *report(void) {
    ssize_t length = pread(errors, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = 0;
    return text;
}

/* Ends the stall some time after `awaited` has appeared, in which a second report could come. */
static void *await_report(void *awaited) {
    for (int i = 0; i < 5000 && !strstr(report(), awaited); i++) block_thread(MS);
    block_thread(4 * LIMIT);
    is_reported = true;
    put_byte(release[1]);
    return NULL;
}

static const char *stall_in(xco_cotask_fn fn, const char *awaited) {
    pthread_t thread;
    int own_errors = dup(2);
    CHECK_EQ(pipe(release), 0);
    is_reported = false;
    capture_errors();
    CHECK_EQ(pthread_create(&thread, NULL, await_report, (void *)awaited), 0);
    spawn_named("culprit", fn, 0);
    run();
    pthread_join(thread, NULL);
    dup2(own_errors, 2);
    CHECK_CONTAINS(report(), awaited);
    return text;
}

static void start_watched(void) {
    start_real();
    CHECK_EQ(OBSERVE(.stall_limit = LIMIT), 0);
}

OWN_FRAME void spin(void) {
    while (!is_reported) continue;
}

FIBER(spinning) {
    xco_fiber_set_name(xco_fiber_self(), "renamed");
    spin();
    note("done");
}

TEST(a_busy_loop_is_reported_once_with_its_present_name) {
    start_watched();
    const char *found = stall_in(spinning, "in spinning");
    CHECK_EQ(count_of(found, "xco: stall: fiber 1 \"renamed\" has held thread"), 1);
    CHECK_CONTAINS(found, "for 20 ms, and is busy\n");
    CHECK_CONTAINS(found, "in spin (");
    CHECK_CONTAINS(stall_in(spinning, "in spinning"), "fiber 2");
}

TEST(a_busy_loop_has_a_backtrace_on_a_small_signal_stack) {
    static char memory[64 * KIB];
    start_watched();
    stack_t stack = {.ss_sp = memory + 48 * KIB, .ss_size = 16 * KIB};
    CHECK_EQ(sigaltstack(&stack, NULL), 0);
    CHECK_CONTAINS(stall_in(spinning, "in spinning"), "and is busy\n");
    for (size_t i = 0; i < 48 * KIB; i++) CHECK_EQ(memory[i], 0);
}

TEST(a_busy_loop_has_a_backtrace_on_the_smallest_signal_stack) {
    static char memory[64 * KIB];
    stack_t stack = {.ss_sp = memory, .ss_size = KIB};
    while (sigaltstack(&stack, NULL) != 0) stack.ss_size += KIB;
    start_watched();
    CHECK_CONTAINS(stall_in(spinning, "in spinning"), "and is busy\n");
}

/* Elsewhere the report of a blocked thread has only the innermost function. */
#ifdef __x86_64__
#define BLOCKED_IN(function) "in " function
#else
#define BLOCKED_IN(function) "is blocked"
#endif

FIBER(polling) {
    note("%d", poll(&(struct pollfd){release[0], POLLIN, 0}, 1, 60000));
}

FIBER(epolling) {
    int poller = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    CHECK_EQ(epoll_ctl(poller, EPOLL_CTL_ADD, release[0], &event), 0);
    note("%d", epoll_wait(poller, &event, 1, -1));
}

TEST(a_blocked_call_is_reported_and_not_interrupted) {
    start_watched();
    CHECK_EQ(count_of(stall_in(polling, BLOCKED_IN("polling")), "and is blocked\n"), 1);
    CHECK_EQ(count_of(stall_in(epolling, BLOCKED_IN("epolling")), "and is blocked\n"), 1);
    CHECK_STR(notes(), "1 1");
}

/* Either way, the files under /proc/self then belong to root, and we are not root. */
static void give_up_rights(void) {
    CHECK_EQ(getuid() == 0 ? setuid(65534) : prctl(PR_SET_DUMPABLE, 0), 0);
}

TEST(a_blocked_call_has_a_backtrace_after_the_program_has_dropped_root) {
    start_watched();
    give_up_rights();
    CHECK_CONTAINS(stall_in(polling, BLOCKED_IN("polling")), "and is blocked\n");
}

FIBER(napping) {
    while (!is_reported) {
        for (uint64_t end = monotonic() + 200 * US; monotonic() < end;) continue;
        if (usleep(100) != 0) note("interrupted");
    }
}

TEST(a_fiber_that_sleeps_and_works_by_turns_is_never_interrupted) {
    start_watched();
    for (int i = 0; i < 3; i++) stall_in(napping, "    in ");
    CHECK_STR(notes(), "");
}

FIBER(locking) {
    pthread_mutex_lock(&mutex);
    xco_fiber_yield();
    pthread_mutex_unlock(&mutex);
}

static void *exit_after_report(void *own_errors) {
    await_report(BLOCKED_IN("locking"));
    dup2(*(int *)own_errors, 2);
    fputs(report(), stderr);
    _exit(0);
}

static void deadlock_on_a_mutex(void) {
    pthread_t thread;
    int own_errors = dup(2);
    CHECK_EQ(pipe(release), 0);
    capture_errors();
    CHECK_EQ(pthread_create(&thread, NULL, exit_after_report, &own_errors), 0);
    setenv("XCO_STALL_MS", "20", 1);
    start_real();
    spawn_named("first", locking, 0);
    spawn_named("second", locking, 0);
    run();
}

TEST(a_mutex_held_across_a_wait_is_reported_by_the_environment_alone) {
    test_child_t child = test_run_child(deadlock_on_a_mutex);
    CHECK_EQ(count_of(child.errors, "xco: stall: fiber 2 \"second\""), 1);
    CHECK_CONTAINS(child.errors, BLOCKED_IN("locking"));
}

static int wait_for_both_reports(void *arg) {
    (void)arg;
    if (xco_sched_index() == 0) give_up_rights();
    while (!is_reported) poll(&(struct pollfd){release[0], POLLIN, 0}, 1, 60000);
    return 0;
}

static void *await_two_backtraces(void *arg) {
    const char *end = BLOCKED_IN("wait_for_both_reports");
    for (int i = 0; i < 10000 && count_of(report(), end) < 2; i++) block_thread(MS);
    is_reported = true;
    put_byte(release[1]);
    return arg;
}

TEST(the_reports_of_two_threads_are_not_mixed_and_survive_dropping_root) {
    pthread_t thread;
    int own_errors = dup(2);
    CHECK_EQ(pipe(release), 0);
    capture_errors();
    setenv("XCO_STALL_MS", "20", 1);
    CHECK_EQ(pthread_create(&thread, NULL, await_two_backtraces, NULL), 0);
    CHECK_EQ(xco_sched_main(wait_for_both_reports, NULL, 2, NULL), 0);
    pthread_join(thread, NULL);
    dup2(own_errors, 2);
    CHECK_EQ(count_of(report(), "is blocked\n    in "), 2);
}

static void spin_in_callback(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter, (void)value;
    spin();
    note("done");
}

FIBER(posting) {
    static xco_waiter_t waiter = {.fire = spin_in_callback};
    xco_sched_post(sched, &waiter);
}

TEST(a_callback_can_stall_too) {
    start_watched();
    CHECK_CONTAINS(stall_in(posting, "in spin_in_callback"), "stall: a callback or");
}

FIBER(stopping) {
    raise(SIGSTOP);
    block_thread(10 * MS);
}

TEST(a_stopped_process_and_an_idle_scheduler_are_no_stall) {
    capture_errors();
    pid_t child = fork();
    if (child == 0) {
        start_real();
        CHECK_EQ(OBSERVE(.stall_limit = 400 * MS), 0);
        spawn(stopping, 0);
        spawn(sleep_for, 600 * MS);
        finish();
        _exit(0);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
    block_thread(600 * MS);
    kill(child, SIGCONT);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    CHECK_STR(report(), "");
}

TEST(a_forked_child_frees_the_watchdog_and_starts_its_own) {
    start_watched();
    pid_t child = fork();
    if (child == 0) {
        xco_sched_free(sched);
        start_watched();
        stall_in(spinning, "in spinning");
        _exit(0);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

static volatile sig_atomic_t urgent_signals;

static void on_urgent(int number) {
    urgent_signals += number == SIGURG;
}

TEST(the_programs_sigurg_handler_gets_only_the_programs_signals) {
    CHECK_EQ(sigaction(SIGURG, &(struct sigaction){.sa_handler = on_urgent}, NULL), 0);
    start_watched();
    stall_in(spinning, "in spinning");
    raise(SIGURG);
    CHECK_EQ(urgent_signals, 1);
}
