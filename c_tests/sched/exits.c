/* A fiber that ends its process or its thread leaves a scheduler that can still be freed. */
#include "support.h"

enum { STATUS = 23 };

static void free_scheduler(void) {
    xco_sched_free(sched);
    fputs("freed", stderr);
}

static void shut_down(void) {
    xco_sched_cancel_all(sched);
    CHECK_EQ(xco_sched_run(sched), -EBUSY);
    free_scheduler();
}

static void check_ends_with(void (*program)(void), int status) {
    test_child_t child = test_run_child(program);
    CHECK_CONTAINS(child.errors, "freed");
    CHECK_EQ(child.exit_code, status);
}

static void (*handler)(void);

FIBER(leave_process) {
    CHECK_EQ(xco_fiber_yield(), 0);
    CHECK_EQ(atexit(handler), 0);
    exit(STATUS);
}

static void exit_in_a_fiber(void) {
    start_real();
    spawn(sleep_for, HOUR);
    spawn(leave_process, 0);
    run();
}

TEST(exit_in_a_fiber_keeps_its_status_when_a_handler_frees_the_scheduler) {
    handler = free_scheduler;
    check_ends_with(exit_in_a_fiber, STATUS);
    handler = shut_down;
    check_ends_with(exit_in_a_fiber, STATUS);
}

static void exit_when_fired(xco_waiter_t *waiter, uintptr_t status) {
    (void)waiter;
    exit((int)status);
}

static void exit_in_a_callback(void) {
    xco_waiter_t waiter;
    CHECK_EQ(atexit(free_scheduler), 0);
    start_real();
    xco_waiter_init(&waiter, exit_when_fired);
    waiter.value = STATUS;
    xco_sched_post(sched, &waiter);
    run();
}

TEST(exit_in_a_callback_may_free_the_scheduler_too) {
    check_ends_with(exit_in_a_callback, STATUS);
}

static uintptr_t exit_with(uintptr_t status) {
    exit((int)status);
}

FIBER(offload_exit) {
    xco_io_offload(exit_with, STATUS, NULL, XCO_FOREVER);
}

static void exit_on_the_pool(void) {
    CHECK_EQ(atexit(free_scheduler), 0);
    start_real();
    spawn(offload_exit, 0);
    run();
}

TEST(exit_on_another_thread_may_free_the_running_scheduler) {
    check_ends_with(exit_on_the_pool, STATUS);
}

static xco_latch_t never;

FIBER(leave_thread) {
    spawn_with(note_arg, 1, (xco_fiber_options_t){.discard = note_discard});
    pthread_exit(NULL);
}

static void *run_until_the_thread_exits(void *unused) {
    xco_latch_init(&never);
    start_real();
    spawn(wait_on, (uintptr_t)&never.base);
    spawn(leave_thread, 0);
    run();
    FAIL("run returned");
    return unused;
}

static void on_a_thread(void *(*body)(void *)) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

/* The latch would reach into freed memory if the waiter were still on it. */
static void check_free_did_its_work(void) {
    CHECK_STR(notes(), "discard:1");
    xco_latch_set(&never, 0);
}

TEST(pthread_exit_in_a_fiber_lets_another_thread_free_the_scheduler) {
    on_a_thread(run_until_the_thread_exits);
    xco_sched_free(sched);
    check_free_did_its_work();
}

static void free_on_the_way_out(void *unused) {
    (void)unused;
    xco_sched_free(sched);
#ifdef __GLIBC__
    CHECK_EQ(xco_sched_self(), NULL);
    CHECK_EQ(xco_self(), NULL);
#endif
}

static void *run_with_a_cleanup_handler(void *unused) {
    pthread_cleanup_push(free_on_the_way_out, NULL);
    run_until_the_thread_exits(NULL);
    pthread_cleanup_pop(0);
    return unused;
}

/* macOS calls these handlers on the fiber's stack, so there the free does nothing. */
TEST(pthread_exit_in_a_fiber_lets_a_cleanup_handler_free_the_scheduler) {
    on_a_thread(run_with_a_cleanup_handler);
#ifdef __GLIBC__
    check_free_did_its_work();
#endif
}

/* This key is older than the library's, so its destructor runs first. */
static void *run_with_a_destructor(void *unused) {
    pthread_key_t key;
    CHECK_EQ(pthread_key_create(&key, free_on_the_way_out), 0);
    CHECK_EQ(pthread_setspecific(key, &never), 0);
    return run_until_the_thread_exits(unused);
}

TEST(pthread_exit_in_a_fiber_lets_a_key_destructor_free_the_scheduler) {
    on_a_thread(run_with_a_destructor);
#ifdef __GLIBC__
    check_free_did_its_work();
#endif
}

static xco_sched_t *outer;

FIBER(run_another_scheduler) {
    outer = sched;
    run_until_the_thread_exits(NULL);
}

static void *run_two_levels(void *unused) {
    start_real();
    spawn(run_another_scheduler, 0);
    run();
    return unused;
}

TEST(pthread_exit_in_a_nested_scheduler_lets_both_be_freed) {
    on_a_thread(run_two_levels);
    xco_sched_free(sched);
    xco_sched_free(outer);
    check_free_did_its_work();
}
