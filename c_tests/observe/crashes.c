/* A crash writes the timeline. A fiber's name is in the file only if one of its steps is. */
#include "observe.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

static FILE *file;
static void (*crash)(void);

static bool trace_has(const char *text) {
    static char bytes[32 * MIB];
    ssize_t length = pread(fileno(file), bytes, sizeof bytes, 0);
    return length > 0 && memmem(bytes, (size_t)length, text, strlen(text));
}

static test_child_t run_traced(void (*program)(void), void (*how)(void)) {
    char path[] = "/tmp/xco-crash-XXXXXX";
    file = fdopen(mkstemp(path), "r");
    setenv("XCO_TRACE", path, 1);
    CHECK_EQ(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), 0);
    crash = how;
    test_child_t child = test_run_child(program);
    unlink(path);
    return child;
}

FIBER(crashing) {
    crash();
}

static void one_thread(void) {
    start_real();
    spawn_named("bystander", park_until, XCO_FOREVER);
    spawn_named("culprit", crashing, 0);
    run();
}

static void touch_a_bad_page(void) {
    *(volatile char *)mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0) = 1;
}

static void overflow(void) {
    use_stack(MIB);
}

static int raised;

static void raise_it(void) {
    raise(raised);
}

static void check_crash(void (*program)(void), void (*how)(void), int signal) {
    CHECK_EQ(run_traced(program, how).signal, signal);
    CHECK(trace_has("bystander") && trace_has("culprit"));
}

TEST(each_kind_of_crash_leaves_a_trace_and_keeps_its_signal) {
    check_crash(one_thread, touch_a_bad_page, SIGSEGV);
    check_crash(one_thread, overflow, SIGSEGV);
    check_crash(one_thread, abort, SIGABRT);
    const int signals[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        check_crash(one_thread, raise_it, raised = signals[i]);
    }
}

static void *do_nothing(void *arg) {
    return arg;
}

/* With a second thread, glibc holds the heap's lock when it notices this. */
static void free_twice(void) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, do_nothing, NULL), 0);
    void *volatile blocks[] = {malloc(20 * KIB), malloc(20 * KIB)};
    free(blocks[0]);
    free(blocks[0]);
}

TEST(a_crash_inside_the_allocator_leaves_a_trace) {
    check_crash(one_thread, free_twice, SIGABRT);
}

static void exit_with_7(int signal) {
    (void)signal;
    _exit(7);
}

static void with_a_handler(void) {
    signal(SIGABRT, exit_with_7);
    one_thread();
}

TEST(the_programs_own_handler_runs_after_the_trace_is_written) {
    CHECK_EQ(run_traced(with_a_handler, abort).exit_code, 7);
    CHECK(trace_has("culprit"));
}

static uintptr_t abort_job(uintptr_t arg) {
    (void)arg;
    abort();
}

static void abort_on_the_pool(void) {
    xco_io_offload(abort_job, 0, NULL, XCO_FOREVER);
}

TEST(a_crash_on_a_thread_with_no_scheduler_leaves_a_trace) {
    check_crash(one_thread, abort_on_the_pool, SIGABRT);
}

static int yield_or_crash(void *arg) {
    static atomic_int yields;
    xco_fiber_set_name(xco_fiber_self(), xco_sched_index() == 0 ? "culprit" : "bystander");
    while (xco_sched_index() != 0) yields += xco_fiber_yield() == 0;
    while (yields < 1000) block_thread(MS);
    crash();
    return arg != NULL;
}

static void two_threads(void) {
    xco_sched_main(yield_or_crash, NULL, 2, NULL);
}

TEST(a_crash_writes_the_timeline_of_another_thread_that_is_busy) {
    for (int i = 0; i < 10; i++) {
        check_crash(two_threads, touch_a_bad_page, SIGSEGV);
    }
}
