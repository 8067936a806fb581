/* The mutex, the condition variable and the semaphore for any thread. */
#include "members.h"

#include <stdatomic.h>

#include "stops.h"

static xco_sched_mutex_t mutex;
static xco_sched_cond_t cond;
static xco_sched_semaphore_t semaphore;

static void lock(void) {
    CHECK_EQ(xco_sched_mutex_lock(&mutex, XCO_FOREVER), 0);
}

static void unlock(void) {
    xco_sched_mutex_unlock(&mutex);
}

static bool is_locked(void) {
    int result = xco_sched_mutex_lock(&mutex, 0);
    if (result == 0) {
        unlock();
    }
    return result != 0;
}

/* Takes every permit, and returns how many there were. */
static int take_permits(void) {
    int count = 0;
    while (xco_sched_semaphore_acquire(&semaphore, 0) == 0) {
        count++;
    }
    return count;
}

/* On the virtual clock, this returns once every other fiber has blocked. */
static void let_others_block(void) {
    CHECK_EQ(xco_fiber_sleep(US), 0);
}

/* The argument of the next three fibers. Each notes its name, or else the error of its wait. */
typedef struct {
    const char *name;
    uint64_t deadline;
} request_t;

static void note_outcome(uintptr_t request, int result) {
    if (result == 0) {
        note("%s", ((request_t *)request)->name);
    } else {
        note_result(result);
    }
}

static uint64_t deadline_of(uintptr_t request) {
    return ((request_t *)request)->deadline;
}

FIBER(use_mutex) {
    int result = xco_sched_mutex_lock(&mutex, deadline_of(arg));
    note_outcome(arg, result);
    if (result == 0) {
        unlock();
    }
}

FIBER(await_signal) {
    lock();
    note_outcome(arg, xco_sched_cond_wait(&cond, &mutex, deadline_of(arg)));
    CHECK(is_locked());
    unlock();
}

FIBER(take_permit) {
    note_outcome(arg, xco_sched_semaphore_acquire(&semaphore, deadline_of(arg)));
}

static xco_fiber_t *start_waiter(const char *name, xco_cotask_fn fn, uint64_t deadline) {
    static request_t requests[8];
    static size_t count;
    CHECK(count < COUNT_OF(requests));
    requests[count] = (request_t){name, deadline};
    return spawn_with(fn, (uintptr_t)&requests[count++], (xco_fiber_options_t){.name = name});
}

static xco_fiber_t *line_up(const char *name, xco_cotask_fn fn, uint64_t deadline) {
    xco_fiber_t *fiber = start_waiter(name, fn, deadline);
    let_others_block();
    return fiber;
}

static void line_up_three(xco_cotask_fn fn) {
    line_up("a", fn, XCO_FOREVER);
    line_up("b", fn, XCO_FOREVER);
    line_up("c", fn, XCO_FOREVER);
}

static void expect_notes(const char *expected) {
    let_others_block();
    CHECK_STR(notes(), expected);
}

VIRTUAL_TEST(mutex_serves_its_waiters_in_order) {
    lock();
    line_up_three(use_mutex);
    expect_notes("");
    unlock();
    expect_notes("a b c");
}

VIRTUAL_TEST(mutex_waiter_that_is_passed_over_keeps_its_place) {
    lock();
    line_up_three(use_mutex);
    unlock();
    CHECK_EQ(xco_sched_mutex_lock(&mutex, 0), 0);
    expect_notes("");
    unlock();
    expect_notes("a b c");
}

VIRTUAL_TEST(cond_signal_wakes_the_oldest_waiter_and_broadcast_the_rest) {
    line_up_three(await_signal);
    xco_sched_cond_signal(&cond);
    expect_notes("a");
    xco_sched_cond_broadcast(&cond);
    expect_notes("a b c");
}

VIRTUAL_TEST(cond_does_not_remember_a_signal) {
    xco_sched_cond_signal(&cond);
    xco_sched_cond_broadcast(&cond);
    lock();
    CHECK_EQ(xco_sched_cond_wait(&cond, &mutex, SECOND), -ETIMEDOUT);
    CHECK_EQ(now(), SECOND);
    unlock();
}

VIRTUAL_TEST(semaphore_serves_one_waiter_for_each_permit_in_order) {
    line_up_three(take_permit);
    xco_sched_semaphore_release(&semaphore, 0);
    expect_notes("");
    xco_sched_semaphore_release(&semaphore, 2);
    expect_notes("a b");
    xco_sched_semaphore_release(&semaphore, 3);
    expect_notes("a b c");
    CHECK_EQ(take_permits(), 2);
}

VIRTUAL_TEST(semaphore_count_does_not_wrap) {
    xco_sched_semaphore_release(&semaphore, SIZE_MAX);
    xco_sched_semaphore_release(&semaphore, 1);
    CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, 0), 0);
}

/* Leaves "c" alone in line, after one waiter ahead of it has timed out and one is cancelled. */
static void line_up_behind_two_that_fail(xco_cotask_fn fn) {
    line_up("a", fn, SECOND);
    xco_fiber_t *cancelled = line_up("b", fn, XCO_FOREVER);
    line_up("c", fn, XCO_FOREVER);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    xco_fiber_cancel(cancelled);
    expect_notes("ETIMEDOUT ECANCELED");
    clear_notes();
}

VIRTUAL_TEST(mutex_wait_that_fails_takes_nothing) {
    lock();
    line_up_behind_two_that_fail(use_mutex);
    unlock();
    expect_notes("c");
    CHECK(!is_locked());
}

VIRTUAL_TEST(cond_wait_that_fails_uses_up_no_signal) {
    line_up_behind_two_that_fail(await_signal);
    xco_sched_cond_signal(&cond);
    expect_notes("c");
}

VIRTUAL_TEST(semaphore_wait_that_fails_takes_no_permit) {
    line_up_behind_two_that_fail(take_permit);
    xco_sched_semaphore_release(&semaphore, 3);
    expect_notes("c");
    CHECK_EQ(take_permits(), 2);
}

VIRTUAL_TEST(lock_that_comes_free_before_a_cancelled_waiter_runs_is_not_lost) {
    lock();
    xco_fiber_cancel(line_up("mutex", use_mutex, XCO_FOREVER));
    unlock();
    xco_fiber_cancel(line_up("cond", await_signal, XCO_FOREVER));
    xco_sched_cond_signal(&cond);
    xco_fiber_cancel(line_up("semaphore", take_permit, XCO_FOREVER));
    xco_sched_semaphore_release(&semaphore, 1);
    expect_notes("mutex cond semaphore");
    CHECK_EQ(take_permits(), 0);
}

VIRTUAL_TEST(pushed_deadline_ends_the_wait_for_each_lock) {
    xco_fiber_deadline_t frame;
    lock();
    xco_fiber_push_deadline(&frame, SECOND);
    CHECK_EQ(xco_sched_mutex_lock(&mutex, XCO_FOREVER), -ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));
    xco_fiber_push_deadline(&frame, 2 * SECOND);
    CHECK_EQ(xco_sched_cond_wait(&cond, &mutex, XCO_FOREVER), -ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));
    xco_fiber_push_deadline(&frame, 3 * SECOND);
    CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, XCO_FOREVER), -ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));
    CHECK_EQ(now(), 3 * SECOND);
    unlock();
}

/* The loop is long enough for a yield for fairness to fall due. */
static void expect_only_a_free_mutex_to_be_taken(int error) {
    for (int i = 0; i < 1000; i++) {
        lock();
        CHECK_EQ(xco_sched_mutex_lock(&mutex, XCO_FOREVER), error);
        CHECK_EQ(xco_sched_cond_wait(&cond, &mutex, XCO_FOREVER), error);
        unlock();
    }
    xco_sched_semaphore_release(&semaphore, 1);
    CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, XCO_FOREVER), error);
    xco_fiber_shield();
    CHECK_EQ(take_permits(), 1);
    xco_fiber_unshield();
}

VIRTUAL_TEST(cancelled_fiber_takes_a_free_mutex_but_no_permit) {
    xco_fiber_cancel(xco_fiber_self());
    expect_only_a_free_mutex_to_be_taken(-ECANCELED);
}

VIRTUAL_TEST(fiber_past_its_deadline_takes_a_free_mutex_but_no_permit) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 0);
    expect_only_a_free_mutex_to_be_taken(-ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
}

VIRTUAL_TEST(cond_wait_that_fails_returns_only_with_the_mutex_held) {
    xco_fiber_t *cancelled = line_up("a", await_signal, XCO_FOREVER);
    line_up("b", await_signal, SECOND);
    lock();
    xco_fiber_cancel(cancelled);
    CHECK_EQ(xco_fiber_sleep(HOUR), 0);
    expect_notes("");
    unlock();
    expect_notes("ECANCELED ETIMEDOUT");
}

FIBER(time_out_in_a_wait_for_a_signal) {
    xco_fiber_deadline_t frame;
    lock();
    xco_fiber_push_deadline(&frame, xco_fiber_deadline(MS));
    CHECK_EQ(xco_sched_cond_wait(&cond, &mutex, XCO_FOREVER), -ETIMEDOUT);
    CHECK(xco_fiber_pop_deadline(&frame));
    unlock();
}

VIRTUAL_TEST(pop_knows_of_a_time_out_although_a_cancel_came_before_the_mutex) {
    xco_fiber_t *waiter = spawn(time_out_in_a_wait_for_a_signal, 0);
    let_others_block();
    lock();
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    xco_fiber_cancel(waiter);
    unlock();
    CHECK_EQ(xco_fiber_join(waiter, NULL, XCO_FOREVER), 0);
    xco_fiber_release(waiter);
}

VIRTUAL_TEST(cond_wait_that_was_signalled_succeeds_however_late_it_gets_the_mutex) {
    xco_fiber_t *waiter = line_up("a", await_signal, SECOND);
    lock();
    xco_sched_cond_signal(&cond);
    CHECK_EQ(xco_fiber_sleep(HOUR), 0);
    xco_fiber_cancel(waiter);
    expect_notes("");
    unlock();
    expect_notes("a");
}

VIRTUAL_TEST(unlock_signal_and_release_never_switch_even_in_a_cancelled_fiber) {
    line_up("signalled", await_signal, XCO_FOREVER);
    line_up("broadcast", await_signal, XCO_FOREVER);
    line_up("permit", take_permit, XCO_FOREVER);
    lock();
    line_up("mutex", use_mutex, XCO_FOREVER);
    xco_fiber_cancel(xco_fiber_self());
    unlock();
    xco_sched_cond_signal(&cond);
    for (int i = 0; i < 1000; i++) {
        xco_sched_cond_broadcast(&cond);
        xco_sched_semaphore_release(&semaphore, 1);
    }
    CHECK_STR(notes(), "");
    xco_fiber_shield();
    expect_notes("mutex signalled broadcast permit");
}

VIRTUAL_TEST(fiber_yields_for_fairness_only_while_it_holds_no_mutex) {
    xco_sched_semaphore_release(&semaphore, 1000);
    lock();
    spawn_detached(note_arg, 1);
    for (int i = 0; i < 1000; i++) {
        CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, XCO_FOREVER), 0);
    }
    unlock();
    CHECK_STR(notes(), "");
    for (int i = 0; i < 1000; i++) {
        lock();
        unlock();
    }
    CHECK_STR(notes(), "1");
}

/* The caller holds a lock across each pause, and takes it again before the waiter can run. */
static void expect_waiter_to_get_a_turn(void (*retake)(void), uint64_t pause, int most_rounds) {
    clear_notes();
    for (int round = 0; *notes() == '\0'; round++) {
        CHECK(round < most_rounds);
        CHECK_EQ(xco_fiber_sleep(pause), 0);
        retake();
    }
}

static void retake_mutex(void) {
    unlock();
    lock();
}

VIRTUAL_TEST(mutex_waiter_does_not_starve_even_if_the_clock_stands_still) {
    lock();
    line_up("a", use_mutex, XCO_FOREVER);
    expect_waiter_to_get_a_turn(retake_mutex, MS, 3);
    line_up("b", use_mutex, XCO_FOREVER);
    expect_waiter_to_get_a_turn(retake_mutex, 0, 200);
    unlock();
}

FIBER(borrow_permit) {
    take_permit(task, arg);
    xco_sched_semaphore_release(&semaphore, 1);
}

static void retake_permit(void) {
    xco_sched_semaphore_release(&semaphore, 1);
    CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, XCO_FOREVER), 0);
}

VIRTUAL_TEST(semaphore_waiter_does_not_starve_even_if_the_clock_stands_still) {
    line_up("a", borrow_permit, XCO_FOREVER);
    expect_waiter_to_get_a_turn(retake_permit, MS, 3);
    line_up("b", borrow_permit, XCO_FOREVER);
    expect_waiter_to_get_a_turn(retake_permit, 0, 200);
}

static void retake_mutex_by_trying(void) {
    unlock();
    if (xco_sched_mutex_lock(&mutex, 0) != 0) {
        lock();
    }
}

static void retake_permit_by_trying(void) {
    xco_sched_semaphore_release(&semaphore, 1);
    if (xco_sched_semaphore_acquire(&semaphore, 0) != 0) {
        CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, XCO_FOREVER), 0);
    }
}

VIRTUAL_TEST(tries_with_deadline_0_starve_no_waiter) {
    lock();
    line_up("a", use_mutex, XCO_FOREVER);
    expect_waiter_to_get_a_turn(retake_mutex_by_trying, MS, 70);
    unlock();
    line_up("b", borrow_permit, XCO_FOREVER);
    expect_waiter_to_get_a_turn(retake_permit_by_trying, MS, 70);
}

VIRTUAL_TEST(many_mutexes_may_be_unlocked_in_any_order) {
    static xco_sched_mutex_t shards[2000];
    static const size_t strides[] = {1, 1999, 7};
    for (size_t round = 0; round < COUNT_OF(strides); round++) {
        for (size_t i = 0; i < COUNT_OF(shards); i++) {
            CHECK_EQ(xco_sched_mutex_lock(&shards[i], 0), 0);
        }
        for (size_t i = 0; i < COUNT_OF(shards); i++) {
            xco_sched_mutex_unlock(&shards[i * strides[round] % COUNT_OF(shards)]);
        }
    }
    /* A fiber yields for fairness only if it is known to hold none. */
    start_waiter("ran", use_mutex, XCO_FOREVER);
    for (int calls = 0; *notes() == '\0'; calls++) {
        CHECK(calls < 40);
        lock();
        unlock();
    }
}

VIRTUAL_TEST(cancelled_fiber_takes_a_free_mutex_ahead_of_a_starving_waiter) {
    lock();
    line_up("a", use_mutex, XCO_FOREVER);
    CHECK_EQ(xco_fiber_sleep(SECOND), 0);
    retake_mutex();
    expect_notes("");
    unlock();
    xco_fiber_cancel(xco_fiber_self());
    lock();
    unlock();
    xco_fiber_shield();
    expect_notes("a");
}

FIBER(acquire_arg) {
    CHECK_EQ(xco_sched_semaphore_acquire((xco_sched_semaphore_t *)arg, XCO_FOREVER), 0);
}

VIRTUAL_TEST(waiters_for_many_semaphores_are_each_woken_by_their_own) {
    enum { COUNT = 600 }; /* more than the table of waiters has buckets */
    static xco_sched_semaphore_t semaphores[COUNT];
    xco_fiber_t *waiters[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        waiters[i] = spawn(acquire_arg, (uintptr_t)&semaphores[i]);
    }
    let_others_block();
    for (size_t step = 0; step < COUNT; step++) {
        size_t i = step * 7 % COUNT;
        CHECK_EQ(xco_fiber_join(waiters[i], NULL, 0), -ETIMEDOUT);
        xco_sched_semaphore_release(&semaphores[i], 1);
        CHECK_EQ(xco_fiber_join(waiters[i], NULL, xco_fiber_deadline(SECOND)), 0);
    }
}

static pthread_t start_thread(void *(*function)(void *)) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, function, NULL), 0);
    return thread;
}

static void *release_late(void *unused) {
    block_thread(10 * MS);
    xco_sched_semaphore_release(&semaphore, 1);
    return unused;
}

TEST(fiber_that_waits_for_a_lock_needs_no_hold_and_is_not_deadlocked) {
    void (*const clocks[])(void) = {start_virtual, start_real};
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        clocks[i]();
        start_waiter("served", take_permit, XCO_FOREVER);
        one_pass();
        pthread_t thread = start_thread(release_late);
        finish();
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
    CHECK_STR(notes(), "served served");
}

/* In these two, the first in line belongs to a scheduler that nobody is running. */
TEST(plain_thread_gets_past_a_waiter_whose_scheduler_has_stopped) {
    start_real();
    start_waiter("late", take_permit, XCO_FOREVER);
    one_pass();
    pthread_t thread = start_thread(release_late);
    CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, XCO_FOREVER), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    xco_sched_semaphore_release(&semaphore, 1);
    finish();
    CHECK_STR(notes(), "late");
}

FIBER(unlock_after_a_pause) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    unlock();
}

TEST(fibers_get_past_waiters_whose_scheduler_has_stopped) {
    lock();
    start_real();
    start_waiter("c", use_mutex, XCO_FOREVER);
    start_waiter("d", use_mutex, XCO_FOREVER);
    one_pass();
    xco_sched_t *stopped = sched;
    start_real();
    start_waiter("a", use_mutex, XCO_FOREVER);
    start_waiter("b", use_mutex, XCO_FOREVER);
    spawn_detached(unlock_after_a_pause, 0);
    finish();
    sched = stopped;
    finish();
    CHECK_STR(notes(), "a b c d");
}

static void acquire_in_a_callback(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter, (void)value;
    note_result(xco_sched_semaphore_acquire(&semaphore, xco_sched_now(sched) + MS));
}

TEST(deadline_of_a_blocked_thread_passes_on_the_virtual_clock_too) {
    start_virtual();
    xco_waiter_t waiter = {.fire = acquire_in_a_callback};
    xco_sched_post(sched, &waiter);
    finish();
    CHECK_STR(notes(), "ETIMEDOUT");
}

TEST(plain_thread_waits_for_each_lock_until_its_deadline) {
    uint64_t start = monotonic();
    lock();
    CHECK_EQ(xco_sched_mutex_lock(&mutex, start + 2 * MS), -ETIMEDOUT);
    CHECK(monotonic() >= start + 2 * MS);
    CHECK_EQ(xco_sched_cond_wait(&cond, &mutex, start + 4 * MS), -ETIMEDOUT);
    CHECK(monotonic() >= start + 4 * MS);
    CHECK_EQ(xco_sched_semaphore_acquire(&semaphore, start + 6 * MS), -ETIMEDOUT);
    CHECK(monotonic() >= start + 6 * MS);
    CHECK(is_locked());
    unlock();
}

TEST(freeing_a_scheduler_takes_its_waiters_out_of_line) {
    lock();
    start_virtual();
    start_waiter("a", use_mutex, XCO_FOREVER);
    start_waiter("a", take_permit, XCO_FOREVER);
    one_pass();
    unlock();
    xco_sched_free(sched);

    start_virtual();
    lock();
    start_waiter("mutex", use_mutex, SECOND);
    start_waiter("permit", take_permit, SECOND);
    one_pass();
    unlock();
    xco_sched_semaphore_release(&semaphore, 1);
    CHECK_EQ(xco_sched_run_until(sched, MS), 0);
    finish();
    CHECK_STR(notes(), "mutex permit");
}

/* A crowd is three fibers on each of two schedulers, and two plain threads. All call `job`. */
enum { CROWD = 8, ROUNDS = 500 };
static void (*job)(int index);
static atomic_int next_index;
/* The locks alone guard this, so ThreadSanitizer checks that they order their users. */
static int total;

MEMBER(work_in_fiber) {
    job(next_index++);
    return 0;
}

MEMBER(work_in_three_fibers) {
    xco_fiber_scope_t *scope = open_scope(0, 0);
    for (int i = 0; i < 3; i++) {
        add_member(scope, work_in_fiber, 0);
    }
    return xco_fiber_scope_close(scope);
}

static void *work_in_thread(void *unused) {
    job(next_index++);
    return unused;
}

static void run_crowd(void (*function)(int index)) {
    job = function;
    pthread_t first = start_thread(work_in_thread), second = start_thread(work_in_thread);
    CHECK_EQ(xco_sched_main(work_in_three_fibers, NULL, 2, NULL), 0);
    CHECK_EQ(pthread_join(first, NULL), 0);
    CHECK_EQ(pthread_join(second, NULL), 0);
}

/* Loses an update unless the caller has `total` to itself. */
static void add_one_slowly(void) {
    int before = total;
    if (xco_fiber_self() != NULL) {
        CHECK_EQ(xco_fiber_yield(), 0);
    }
    total = before + 1;
}

/* Half of the crowd keeps giving up, so that time-outs race with wake-ups. */
static uint64_t patience_of(int index) {
    return index % 2 == 0 ? XCO_FOREVER : monotonic() + 50 * US;
}

static void add_under_mutex(int index) {
    for (int i = 0; i < ROUNDS; i++) {
        for (int result; (result = xco_sched_mutex_lock(&mutex, patience_of(index))) != 0;) {
            CHECK_EQ(result, -ETIMEDOUT);
        }
        add_one_slowly();
        unlock();
    }
}

TEST(mutex_excludes_fibers_of_two_schedulers_and_plain_threads) {
    run_crowd(add_under_mutex);
    CHECK_EQ(total, CROWD * ROUNDS);
}

static void add_with_permit(int index) {
    for (int i = 0; i < ROUNDS; i++) {
        for (int result; (result = xco_sched_semaphore_acquire(&semaphore, patience_of(index)));) {
            CHECK_EQ(result, -ETIMEDOUT);
        }
        add_one_slowly();
        xco_sched_semaphore_release(&semaphore, 1);
    }
}

TEST(one_permit_excludes_fibers_of_two_schedulers_and_plain_threads) {
    xco_sched_semaphore_release(&semaphore, 1);
    run_crowd(add_with_permit);
    CHECK_EQ(total, CROWD * ROUNDS);
    CHECK_EQ(take_permits(), 1);
}

static void add_in_turn(int index) {
    for (int i = 0; i < ROUNDS / 10; i++) {
        lock();
        while (total % CROWD != index) {
            int result = xco_sched_cond_wait(&cond, &mutex, patience_of(index));
            CHECK(result == 0 || result == -ETIMEDOUT);
        }
        add_one_slowly();
        unlock();
        xco_sched_cond_broadcast(&cond);
    }
}

TEST(cond_passes_a_turn_among_fibers_of_two_schedulers_and_plain_threads) {
    run_crowd(add_in_turn);
    CHECK_EQ(total, CROWD * (ROUNDS / 10));
}

static void expect_in_dump(const char *format, const void *object) {
    char expected[128];
    snprintf(expected, sizeof expected, format, object);
    CHECK_CONTAINS(dump(), expected);
}

VIRTUAL_TEST(dump_names_each_lock_and_the_fiber_that_holds_a_mutex) {
    xco_fiber_set_name(xco_fiber_self(), "holder");
    line_up("a", await_signal, SECOND);
    line_up("b", take_permit, SECOND);
    lock();
    line_up("c", use_mutex, SECOND);
    expect_in_dump("\"a\": waiting for condition %p", &cond);
    expect_in_dump("\"b\": waiting for semaphore %p", &semaphore);
    expect_in_dump("\"c\": waiting for mutex %p, held by fiber 1 \"holder\"", &mutex);
    unlock();
}

TEST(dump_names_the_thread_that_holds_a_mutex) {
    lock();
    start_virtual();
    start_waiter("a", use_mutex, XCO_FOREVER);
    one_pass();
    expect_in_dump("waiting for mutex %p, held by thread ", &mutex);
    unlock();
    finish();
}

TEST_STOPS(unlocking_a_free_mutex, "xco_sched_mutex_unlock", "not locked") {
    unlock();
}

TEST_STOPS(cond_wait_with_a_free_mutex, "xco_sched_cond_wait", "not locked") {
    xco_sched_cond_wait(&cond, &mutex, 0);
}

FIBER(hold_for_an_hour) {
    lock();
    xco_fiber_sleep(HOUR);
    unlock();
}

static void lock_what_a_parked_fiber_holds(void) {
    start_virtual();
    spawn_with(hold_for_an_hour, 0, (xco_fiber_options_t){.name = "sleeper"});
    one_pass();
    lock();
}

TEST(blocking_the_thread_for_a_mutex_of_its_own_parked_fiber_stops_the_program) {
    test_child_t child = test_run_child(lock_what_a_parked_fiber_holds);
    CHECK_EQ(child.signal, SIGABRT);
    CHECK_CONTAINS(child.errors, "code outside a fiber cannot be parked, and wants mutex 0x");
    CHECK_CONTAINS(child.errors, "\"sleeper\" of the same thread holds it");
}
