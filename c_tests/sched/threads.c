/* Holds, posts and schedulers on several threads. */
#include "support.h"

static pthread_t start_thread(void *(*function)(void *), void *arg) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, function, arg), 0);
    return thread;
}

static void note_value(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    CHECK_EQ(xco_sched_self(), sched);
    note("%d", (int)value);
}

TEST(a_posted_waiter_fires_inside_run_with_its_value) {
    xco_waiter_t waiter;
    xco_waiter_init(&waiter, note_value);
    waiter.value = 7;
    start_virtual();
    xco_sched_post(sched, &waiter);
    CHECK_STR(notes(), "");
    finish();
    CHECK_STR(notes(), "7");
}

TEST(holds_are_counted_and_keep_run_going) {
    start_real();
    xco_sched_hold(sched);
    xco_sched_hold(sched);
    xco_sched_release(sched);
    CHECK_EQ(xco_sched_run_until(sched, now() + MS), -ETIMEDOUT);
    xco_sched_release(sched);
    finish();
}

static xco_fiber_t *parked;

static void wake_parked(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    (void)value;
    CHECK(xco_fiber_wake(parked));
}

static void *post_late(void *waiter) {
    block_thread(10 * MS);
    xco_sched_post(sched, waiter);
    xco_sched_release(sched);
    return NULL;
}

TEST(a_hold_stands_in_for_work_that_another_thread_will_post) {
    void (*const clocks[])(void) = {start_virtual, start_real};
    for (size_t i = 0; i < COUNT_OF(clocks); i++) {
        xco_waiter_t waiter;
        xco_waiter_init(&waiter, wake_parked);
        clocks[i]();
        parked = spawn(park_until, XCO_FOREVER);
        one_pass();
        xco_sched_hold(sched);
        pthread_t thread = start_thread(post_late, &waiter);
        finish();
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
    CHECK_STR(notes(), "0 0");
}

TEST(the_virtual_clock_stands_still_under_a_hold) {
    xco_waiter_t waiter;
    xco_waiter_init(&waiter, wake_parked);
    start_virtual();
    parked = spawn(park_until, 1);
    one_pass();
    xco_sched_hold(sched);
    pthread_t thread = start_thread(post_late, &waiter);
    run();
    CHECK_EQ(now(), 0);
    CHECK_STR(notes(), "0");
    finish();
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

static void *release_late(void *unused) {
    block_thread(10 * MS);
    xco_sched_release(sched);
    return unused;
}

TEST(releasing_the_last_hold_uncovers_a_deadlock) {
    start_real();
    spawn(park_until, XCO_FOREVER);
    xco_sched_hold(sched);
    pthread_t thread = start_thread(release_late, NULL);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    xco_sched_free(sched);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

/* More threads than the seven that a scheduler gives a call counter of their own. */
enum { POSTERS = 10, POSTS = 2000 };

static xco_waiter_t letters[POSTERS][POSTS];
static uintptr_t received[POSTERS];
static pthread_t home;

static void receive_letter(xco_waiter_t *waiter, uintptr_t poster) {
    CHECK(pthread_equal(pthread_self(), home));
    CHECK_EQ(waiter, &letters[poster][received[poster]]);
    received[poster]++;
}

static void *post_letters(void *arg) {
    uintptr_t poster = (uintptr_t)arg;
    for (int i = 0; i < POSTS; i++) {
        xco_waiter_init(&letters[poster][i], receive_letter);
        letters[poster][i].value = poster;
        xco_sched_post(sched, &letters[poster][i]);
    }
    xco_sched_release(sched);
    return NULL;
}

TEST(posts_from_many_threads_fire_once_each_in_order_on_the_schedulers_thread) {
    pthread_t threads[POSTERS];
    home = pthread_self();
    start_real();
    for (uintptr_t i = 0; i < POSTERS; i++) {
        xco_sched_hold(sched);
        threads[i] = start_thread(post_letters, (void *)i);
    }
    finish();
    for (int i = 0; i < POSTERS; i++) {
        CHECK_EQ(received[i], POSTS);
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
}

static void release_hold(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    (void)value;
    xco_sched_release(sched);
}

static void *post_or_release(void *waiter) {
    if (waiter != NULL) {
        xco_sched_post(sched, waiter);
    } else {
        xco_sched_release(sched);
    }
    return NULL;
}

/* A call that outlived the scheduler would signal a descriptor whose number a pipe now has. */
TEST(free_waits_for_a_post_or_release_that_is_still_returning) {
    for (int round = 0; round < 300; round++) {
        xco_waiter_t waiter;
        xco_waiter_init(&waiter, release_hold);
        start_real();
        xco_sched_hold(sched);
        pthread_t thread = start_thread(post_or_release, round % 2 ? &waiter : NULL);
        run();
        xco_sched_free(sched);
        pipe_t wire = open_pipe();
        CHECK_EQ(pthread_join(thread, NULL), 0);
        CHECK_EQ(read(wire.in, &(char){0}, 1), -1);
        close(wire.in);
        close(wire.out);
    }
}

FIBER(check_own_scheduler) {
    for (int i = 0; i < 1000; i++) {
        CHECK_EQ(xco_sched_self(), arg);
        CHECK_EQ(xco_fiber_task(xco_fiber_self()), task);
        CHECK_EQ(xco_fiber_sleep(MS), 0);
    }
}

static void *run_own_scheduler(void *unused) {
    xco_sched_options_t options = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL};
    xco_sched_t *own;
    CHECK_EQ(xco_sched_new(&own, &options), 0);
    for (int i = 0; i < 10; i++) {
        CHECK_EQ(xco_sched_spawn(own, check_own_scheduler, (uintptr_t)own, NULL), 0);
    }
    CHECK_EQ(xco_sched_run(own), 0);
    CHECK_EQ(xco_sched_now(own), SECOND);
    xco_sched_free(own);
    return unused;
}

TEST(each_thread_may_have_a_scheduler_of_its_own) {
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        threads[i] = start_thread(run_own_scheduler, NULL);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
}
