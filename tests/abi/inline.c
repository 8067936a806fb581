/* The functions that include/templates/inline.h gives a second body. The suite runs this on each body. */

#include <string.h>

#include "test.h"
#include "xco.h"

/* An initialiser must not rely on what was there before. */
#define DIRTY(type, name)                                                                          \
    type name;                                                                                     \
    memset(&name, 0xA5, sizeof name)

static void ignore(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    (void)value;
}

static uintptr_t suspend_with_double(uintptr_t arg) {
    return xco_suspend(2 * arg) + 1;
}

static void check_detached(const xco_waiter_t *waiter, void (*fire)(xco_waiter_t *, uintptr_t)) {
    CHECK(waiter->next == NULL && waiter->prev == NULL);
    CHECK(waiter->fire == fire);
#ifdef XCO_MT
    CHECK(waiter->home == NULL && waiter->value == 0);
#endif
}

static void check_new_latch(const xco_latch_t *latch) {
    CHECK_EQ(latch->base.vt, &xco__latch_vt);
    CHECK(!latch->set && latch->value == 0 && latch->waiters == NULL);
}

static void check_new_sender(const xco_queue_send_waiter_t *sender, const xco_runtime_t *runtime,
                             const xco_mach_t *mach) {
    check_detached(&sender->sw.base, xco__waker_fire);
    CHECK(sender->sw.rt == runtime && sender->sw.mach == mach && sender->sw.resume_value == 0);
    CHECK(sender->value == 0 && !sender->delivered);
}

TEST(step_records_the_status) {
    static char stack[64 * 1024];
    xco_coro_t coro;
    CHECK_EQ(xco_spawn(&coro, suspend_with_double, stack, sizeof stack, 4).value, 8);
    CHECK_EQ(xco_mach_status(&coro.base), XCO_STEP_SUSPENDED);
    CHECK_EQ(xco_step(&coro.base, 6).value, 7);
    CHECK_EQ(xco_mach_status(&coro.base), XCO_STEP_DEAD);
}

TEST(poll_parks_and_unpark_undoes_it) {
    DIRTY(xco_latch_t, latch);
    DIRTY(xco_waiter_t, waiter);
    xco_latch_init(&latch);
    xco_waiter_init(&waiter, ignore);
    check_detached(&waiter, ignore);
    CHECK(!xco_event_poll(&latch.base, NULL, &waiter));
    CHECK_EQ(latch.waiters, &waiter);
    xco_event_unpark(&latch.base, &waiter);
    check_new_latch(&latch);
}

TEST(waker_starts_clean) {
    xco_mach_t mach = {NULL, XCO_STEP_INIT};
    DIRTY(xco_waker_t, waker);
    xco_waker_init(&waker, NULL, &mach);
    check_detached(&waker.base, xco__waker_fire);
    CHECK(waker.rt == NULL && waker.mach == &mach && waker.resume_value == 0);
}

TEST(senders_start_clean_with_or_without_a_runtime) {
    xco_runtime_t runtime;
    xco_mach_t mach = {NULL, XCO_STEP_INIT};
    DIRTY(xco_queue_send_waiter_t, with);
    DIRTY(xco_chan_send_waiter_t, without);
    xco_rt_init(&runtime);
    xco_queue_send_waiter_init(&with, &runtime, &mach);
    xco_chan_send_waiter_init(&without, NULL, NULL);
    check_new_sender(&with, &runtime, &mach);
    check_new_sender(&without, NULL, NULL);
}

#ifdef XCO_MT
TEST(waker_is_at_home_on_its_runtimes_thread) {
    xco_runtime_t runtime;
    xco_thread_t thread;
    DIRTY(xco_waker_t, waker);
    xco_rt_init(&runtime);
    xco_thread_init(&thread, NULL, NULL);
    xco_rt_attach_thread(&runtime, &thread);
    xco_waker_init(&waker, &runtime, NULL);
    CHECK_EQ(waker.base.home, &thread);
}
#endif

TEST(channel_hands_a_value_over) {
    xco_runtime_t runtime;
    xco_chan_t chan;
    xco_chan_send_waiter_t sender;
    uintptr_t value = 0;
    xco_rt_init(&runtime);
    xco_chan_init(&chan);
    xco_chan_send_waiter_init(&sender, &runtime, NULL);
    CHECK_EQ(xco_chan_send_poll(&chan, 9, &sender), XCO_SEND_BLOCKED);
    CHECK_EQ(xco_chan_recv(&chan, &value), XCO_RECV_GOT);
    CHECK_EQ(value, 9);
}

TEST(timer_is_armed_until_deinit) {
    xco_pairing_heap_t heap;
    DIRTY(xco_timer_t, timer);
    xco_pairing_heap_init(&heap);
    xco_timer_init(&timer, &heap.base, 5);
    CHECK(timer.in_heap && timer.src == &heap.base && !timer.done.set);
    CHECK_EQ(xco_timers_peek(&heap.base), 5);
    xco_timer_deinit(&timer);
    xco_timer_deinit(&timer);
    CHECK_EQ(xco_timers_peek(&heap.base), UINT64_MAX);
}

TEST(advance_never_turns_time_back) {
    xco_pairing_heap_t heap;
    xco_timer_t timer;
    xco_pairing_heap_init(&heap);
    xco_timers_advance(&heap.base, 10);
    xco_timer_init(&timer, &heap.base, 7);
    xco_timers_advance(&heap.base, 3);
    CHECK_EQ(heap.base.now, 10);
    CHECK(timer.done.set);
}

static xco_runtime_t runtime;
static uintptr_t turns;

static uintptr_t take_two_turns(uintptr_t digit) {
    for (int i = 0; i < 2; i++) {
        turns = turns * 10 + digit;
        xco_yield(&runtime);
    }
    return 0;
}

TEST(enqueue_and_yield_go_to_the_tail) {
    static char stacks[2][32768];
    xco_coro_t coros[2];
    xco_waker_t wakers[2];
    xco_rt_init(&runtime);
    for (int i = 0; i < 2; i++) {
        xco_init(&coros[i], take_two_turns, stacks[i], sizeof stacks[i]);
        xco_waker_init(&wakers[i], &runtime, &coros[i].base);
        wakers[i].resume_value = (uintptr_t)i + 1;
        xco_rt_enqueue(&runtime, &wakers[i].base);
    }
    xco_rt_run(&runtime, 0);
    CHECK_EQ(turns, 1212);
}

static xco_mutex_t mutex;
static xco_chan_t chan;
static xco_cancel_t stop;

static uintptr_t add_up_until_cancelled(uintptr_t sum) {
    sum += xco_await(&runtime, xco_mutex_event(&mutex));
    sum += xco_await(&runtime, xco_chan_recv_event(&chan));
    uintptr_t value;
    while (xco_await_or_cancel(&runtime, xco_chan_recv_event(&chan), &stop, &value)) {
        sum += value;
    }
    xco_mutex_release(&mutex);
    turns = sum;
    return 0;
}

TEST(waits_return_what_was_delivered) {
    static char stack[32768];
    xco_coro_t coro;
    xco_rt_init(&runtime);
    xco_mutex_init(&mutex);
    xco_chan_init(&chan);
    xco_cancel_init(&stop);
    xco_spawn(&coro, add_up_until_cancelled, stack, sizeof stack, 1);
    for (uintptr_t value = 20; value <= 300; value *= 15) {
        CHECK_EQ(xco_chan_send_poll(&chan, value, NULL), XCO_SEND_DELIVERED);
        xco_rt_run(&runtime, 0);
    }
    CHECK_EQ(mutex.permits, 0);
    xco_cancel_set(&stop);
    xco_rt_run(&runtime, 0);
    CHECK_EQ(turns, 321);
    CHECK_EQ(mutex.permits, 1);
}

TEST(accessors_find_the_event) {
    static xco_notify_t notify;
    static xco_semaphore_t semaphore;
    static xco_broadcast_t broadcast;
    static xco_cancel_t cancel;
    static xco_queue_t queue;
    static xco_timer_t timer;
    static xco_ticker_t ticker;
    CHECK_EQ(xco_notify_event(&notify), &notify.base);
    CHECK_EQ(xco_semaphore_event(&semaphore), &semaphore.acquire);
    CHECK_EQ(xco_mutex_event(&semaphore), &semaphore.acquire);
    CHECK_EQ(xco_broadcast_event(&broadcast), &broadcast.base);
    CHECK_EQ(xco_cancel_event(&cancel), &cancel.base);
    CHECK_EQ(xco_queue_recv_event(&queue), &queue.recv);
    CHECK_EQ(xco_chan_recv_event(&queue), &queue.recv);
    CHECK_EQ(xco_timer_event(&timer), &timer.done.base);
    CHECK_EQ(xco_ticker_event(&ticker), &ticker.base);
}
