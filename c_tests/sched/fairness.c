/* Busy fibers starve nothing. A case that starves runs into the harness's time limit. */
#include "support.h"

static bool served;

FIBER(spin_on_yield) {
    while (!served) {
        CHECK_EQ(xco_fiber_yield(), 0);
    }
}

FIBER(spin_on_core_yield) {
    while (!served) {
        xco_yield(xco_sched_runtime(sched));
    }
}

FIBER(spin_on_sleep_zero) {
    while (!served) {
        CHECK_EQ(xco_fiber_sleep(0), 0);
    }
}

FIBER(spin_on_spawn) {
    if (!served) {
        spawn_detached(spin_on_spawn, 0);
    }
}

FIBER(spin_on_wake) {
    static xco_fiber_t *parked;
    while (!served) {
        xco_fiber_t *peer = parked;
        parked = xco_fiber_self();
        if (peer != NULL) {
            xco_fiber_wake(peer);
        }
        xco_fiber_park(xco_fiber_deadline(MS));
    }
    parked = NULL;
}

static void among_busy_fibers(xco_cotask_fn victim, uint64_t seed) {
    const xco_cotask_fn spinners[] = {
        spin_on_yield, spin_on_core_yield, spin_on_sleep_zero, spin_on_spawn, spin_on_wake,
    };
    for (size_t i = 0; i < COUNT_OF(spinners); i++) {
        for (int count = 1; count <= 3; count++) {
            served = false;
            start_with((xco_sched_options_t){.seed = seed});
            spawn(victim, 0);
            for (int n = 0; n < count; n++) {
                spawn(spinners[i], 0);
            }
            finish();
            CHECK(served);
        }
    }
}

FIBER(wait_for_timer) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    served = true;
}

TEST(busy_fibers_do_not_starve_timers) {
    among_busy_fibers(wait_for_timer, 0);
    among_busy_fibers(wait_for_timer, 1);
}

static void *write_late(void *fd) {
    block_thread(MS);
    put_byte(*(int *)fd);
    return NULL;
}

FIBER(wait_for_fd) {
    pipe_t wire = open_pipe();
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, write_late, &wire.out), 0);
    CHECK_EQ(xco_fiber_wait_fd(wire.in, XCO_READABLE, XCO_FOREVER), XCO_READABLE);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    served = true;
}

TEST(busy_fibers_do_not_starve_fds) {
    among_busy_fibers(wait_for_fd, 0);
    among_busy_fibers(wait_for_fd, 1);
}

static xco_latch_t arrived;

static void announce(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    xco_latch_set(&arrived, value);
}

static void *post_late(void *waiter) {
    block_thread(MS);
    xco_sched_post(sched, waiter);
    return NULL;
}

FIBER(wait_for_post) {
    xco_waiter_t waiter;
    pthread_t thread;
    xco_latch_init(&arrived);
    xco_waiter_init(&waiter, announce);
    xco_sched_hold(sched);
    CHECK_EQ(pthread_create(&thread, NULL, post_late, &waiter), 0);
    CHECK_EQ(xco_fiber_wait(&arrived.base, NULL, XCO_FOREVER), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    xco_sched_release(sched);
    served = true;
}

TEST(busy_fibers_do_not_starve_the_inbox) {
    among_busy_fibers(wait_for_post, 0);
    among_busy_fibers(wait_for_post, 1);
}
