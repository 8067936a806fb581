/* XCO_MT's routing and inbox, step by step on one OS thread. threads.c has the real ones. */
#include "support.h"

#ifdef XCO_MT

#include <stdatomic.h>

static void count_wakeup(xco_thread_t *thread) {
    ++*(int *)thread->wakeup_ud;
}

static int wakeups(const xco_thread_t *thread) {
    return *(int *)thread->wakeup_ud;
}

static xco_thread_t *thread_new(void) {
    xco_thread_t *thread = NEW(xco_thread_t);
    int *count = NEW(int);
    *count = 0;
    xco_thread_init(thread, count_wakeup, count);
    return thread;
}

static xco_runtime_t *runtime_on(xco_thread_t *thread) {
    xco_runtime_t *rt = runtime_new();
    xco_rt_attach_thread(rt, thread);
    return rt;
}

static probe_t *post(xco_thread_t *thread, char name, void (*then)(probe_t *), void *context) {
    probe_t *probe = probe_new(name);
    probe->then = then;
    probe->context = context;
    xco_thread_post(thread, &probe->waiter);
    return probe;
}

TEST(attach_thread_links_both_ways_and_gives_wakers_a_home) {
    xco_thread_t *thread = thread_new();
    CHECK_EQ(thread->rt, NULL);
    CHECK_EQ(runtime_new()->thread, NULL);
    xco_runtime_t *rt = runtime_on(thread);
    CHECK_EQ(thread->rt, rt);
    CHECK_EQ(machine_new(rt, 'a')->waker.base.home, thread);
    xco_rt_attach_thread(rt, NULL);
    CHECK_EQ(machine_new(rt, 'b')->waker.base.home, NULL);
    CHECK_EQ(machine_new(NULL, 'c')->waker.base.home, NULL);
    xco_thread_drain(rt->thread);
}

TEST(drain_fires_each_post_once_in_order_with_its_stashed_value) {
    xco_thread_t *thread = thread_new();
    probe_t *stashed = probe_new('a');
    stashed->waiter.value = 5;
    xco_thread_post(thread, &stashed->waiter);
    post(thread, 'b', free_self, NULL);
    post(thread, 'c', free_self, NULL);
    CHECK_STR(trace(), "");
    xco_thread_drain(thread);
    xco_thread_drain(thread);
    CHECK_EQ(stashed->value, 5);
    post(thread, 'd', free_self, NULL);
    xco_thread_drain(thread);
    CHECK_STR(trace(), "abcd");
}

static void post_self_once(probe_t *self) {
    self->then = NULL;
    xco_thread_post(self->context, &self->waiter);
}

static void drain_context(probe_t *self) {
    xco_thread_drain(self->context);
}

TEST(drain_callback_may_post_and_drain) {
    xco_thread_t *thread = thread_new();
    post(thread, 'a', post_self_once, thread);
    post(thread, 'b', drain_context, thread);
    post(thread, 'c', post_self_once, thread);
    xco_thread_drain(thread);
    CHECK_STR(trace(), "abcac");
}

TEST(post_needs_no_wakeup_hook) {
    xco_thread_t thread;
    xco_thread_init(&thread, NULL, NULL);
    post(&thread, 'a', NULL, NULL);
    xco_thread_drain(&thread);
    CHECK_STR(trace(), "a");
}

TEST(wakeup_is_called_once_per_drain) {
    xco_thread_t *thread = thread_new();
    post(thread, 'a', NULL, NULL);
    post(thread, 'b', post_self_once, thread);
    CHECK_EQ(wakeups(thread), 1);
    CHECK(thread->wakeup_pending);
    xco_thread_drain(thread);
    CHECK(!thread->wakeup_pending);
    int before = wakeups(thread);
    post(thread, 'c', NULL, NULL);
    CHECK_EQ(wakeups(thread), before + 1);
}

TEST(try_park_clears_the_flag_and_reports_an_empty_inbox) {
    xco_thread_t *thread = thread_new();
    CHECK(xco_thread_try_park(thread));
    post(thread, 'a', NULL, NULL);
    CHECK(!xco_thread_try_park(thread));
    CHECK(!thread->wakeup_pending);
    CHECK(!xco_thread_try_park(thread));
    CHECK_STR(trace(), "");
    xco_thread_drain(thread);
    CHECK(xco_thread_try_park(thread));
}

static void expect_more_in_the_inbox(probe_t *self) {
    CHECK(!xco_thread_try_park(self->context));
}

TEST(try_park_sees_the_last_waiter_of_a_partly_drained_inbox) {
    xco_thread_t *thread = thread_new();
    post(thread, 'a', expect_more_in_the_inbox, thread);
    post(thread, 'b', NULL, NULL);
    xco_thread_drain(thread);
    CHECK_STR(trace(), "ab");
}

/* Plays a producer that is preempted between taking the tail and linking to it. */
static void check_half_finished_post(xco_thread_t *thread) {
    xco_waiter_t *slow = &probe_new('s')->waiter;
    xco_waiter_t *previous = atomic_exchange(&thread->inbox_tail, slow);
    post(thread, 'z', NULL, NULL);
    xco_thread_drain(thread);
    xco_rt_run(runtime_on(thread), 0);
    CHECK(!thread->wakeup_pending);
    CHECK(xco_thread_try_park(thread));

    previous->next = slow;
    CHECK(!xco_thread_try_park(thread));
    xco_thread_drain(thread);
    CHECK(xco_thread_try_park(thread));
}

TEST(half_finished_post_to_an_empty_inbox_has_not_arrived) {
    check_half_finished_post(thread_new());
    CHECK_STR(trace(), "sz");
}

TEST(half_finished_post_behind_another_has_not_arrived) {
    xco_thread_t *thread = thread_new();
    post(thread, 'a', NULL, NULL);
    check_half_finished_post(thread);
    CHECK_STR(trace(), "asz");
}

static void drain_at_once(xco_thread_t *thread) {
    xco_thread_drain(thread);
    note('w');
}

TEST(post_links_before_wakeup_and_then_leaves_the_waiter_alone) {
    xco_thread_t thread;
    xco_thread_init(&thread, drain_at_once, NULL);
    post(&thread, 'a', free_self, NULL);
    CHECK_STR(trace(), "aw");
}

TEST(fire_away_from_home_goes_through_the_inbox_where_unpark_leaves_it) {
    xco_thread_t *home = thread_new();
    xco_latch_t *latch = latch_new();
    probe_t *first = park(&latch->base, 'a');
    probe_t *second = park(&latch->base, 'b');
    park(&latch->base, 'n');
    first->waiter.home = home;
    second->waiter.home = home;
    xco_latch_set(latch, 5);
    CHECK_STR(trace(), "n");
    xco_event_unpark(&latch->base, &first->waiter);
    xco_event_unpark(&latch->base, &second->waiter);
    xco_thread_drain(home);
    CHECK_STR(trace(), "nab");
    CHECK_EQ(second->value, 5);
}

static void fire_context(probe_t *self) {
    xco_waiter_fire(self->context, 0);
    note('.');
}

TEST(fire_at_home_is_inline) {
    xco_thread_t *thread = thread_new();
    probe_t *resident = probe_new('r');
    resident->waiter.home = thread;
    post(thread, 'a', fire_context, resident);
    xco_thread_drain(thread);
    CHECK_STR(trace(), "ar.");
}

TEST(drain_sends_on_a_waiter_whose_home_is_elsewhere) {
    xco_thread_t *old_home = thread_new();
    xco_thread_t *new_home = thread_new();
    probe_t *probe = probe_new('a');
    probe->waiter.home = old_home;
    xco_waiter_fire(&probe->waiter, 5);
    probe->waiter.home = new_home;
    xco_thread_drain(old_home);
    CHECK_EQ(probe->fired, 0);
    CHECK_EQ(wakeups(new_home), 1);
    xco_thread_drain(new_home);
    CHECK_EQ(probe->value, 5);
}

static void expect_current_in_callback(probe_t *self) {
    CHECK_EQ(xco__thread_current, self->context);
}

static void expect_current_in_step(machine_t *self) {
    CHECK_EQ(xco__thread_current, self->context);
}

static void run_one_step(xco_runtime_t *rt, xco_thread_t *expected) {
    machine_t *machine = machine_new(rt, 'm');
    machine->then = expect_current_in_step;
    machine->context = expected;
    xco_rt_enqueue(rt, &machine->waker.base);
    xco_rt_run(rt, 0);
}

static void nest_other_threads(probe_t *self) {
    xco_thread_t *outer = self->context;
    xco_thread_t *inner = thread_new();
    CHECK_EQ(xco__thread_current, outer);
    post(inner, 'i', expect_current_in_callback, inner);
    xco_thread_drain(inner);
    CHECK_EQ(xco__thread_current, outer);
    run_one_step(runtime_on(inner), inner);
    CHECK_EQ(xco__thread_current, outer);
    run_one_step(runtime_new(), outer);
    xco_thread_drain(NULL);
    CHECK_EQ(xco__thread_current, outer);
}

TEST(current_thread_is_set_and_restored) {
    xco_thread_t *outer = thread_new();
    post(outer, 'o', nest_other_threads, outer);
    CHECK_EQ(xco__thread_current, NULL);
    xco_thread_drain(outer);
    CHECK_EQ(xco__thread_current, NULL);
    CHECK_STR(trace(), "oimm");
}

static void post_and_wake_self_once(machine_t *self) {
    post(self->waker.rt->thread, 'P', NULL, NULL);
    if (self->steps == 1) {
        xco_waiter_fire(&self->waker.base, 0);
    }
}

static void post_to_context(probe_t *self) {
    post(self->context, 'q', NULL, NULL);
}

TEST(rt_run_pass_is_inbox_then_timers_then_wakers) {
    xco_thread_t *thread = thread_new();
    xco_runtime_t *rt = runtime_on(thread);
    xco_rt_attach_timers(rt, heap_new());
    machine_t *machine = machine_new(rt, 'm');
    machine->then = post_and_wake_self_once;
    xco_waiter_fire(&machine->waker.base, 0);
    CHECK_EQ(rt->head, NULL);
    park(xco_timer_event(timer_new(rt->timers, 1)), 't');
    post(thread, 'p', NULL, NULL);
    xco_rt_run(rt, 1);
    CHECK_STR(trace(), "ptmPmP");
    CHECK(!thread->wakeup_pending);
}

TEST(rt_run_drains_what_a_timer_callback_posts) {
    xco_runtime_t *rt = runtime_on(thread_new());
    xco_rt_attach_timers(rt, heap_new());
    park_then(xco_timer_event(timer_new(rt->timers, 1)), 't', post_to_context, rt->thread);
    xco_rt_run(rt, 1);
    CHECK_STR(trace(), "tq");
}

typedef struct {
    xco_select_event_t select;
    xco_select_input_t input;
    xco_timeout_t timeout;
    xco_ticker_t ticker;
    xco_task_t task;
    xco_task_group_t group;
    xco_group_attach_t slot;
    xco_queue_send_op_t send;
} bridged_t;

static void init_bridges(probe_t *self) {
    bridged_t *all = self->context;
    xco_event_t *source = &latch_new()->base;
    xco_select_event_init(&all->select, &all->input, 1, &source);
    xco_timeout_init(&all->timeout, heap_new(), 1);
    xco_ticker_init(&all->ticker, heap_new(), 1, 1);
    xco_task_init(&all->task, NULL);
    xco_task_group_init(&all->group);
    xco_task_group_attach(&all->group, &all->task, &all->slot);
    xco_queue_send_op_init(&all->send, queue_new(0, XCO_QUEUE_BLOCK), 1);
}

TEST(bridges_have_no_home_even_when_made_on_a_thread) {
    xco_thread_t *thread = thread_new();
    bridged_t *all = NEW(bridged_t);
    post(thread, 'a', init_bridges, all);
    xco_thread_drain(thread);
    CHECK_EQ(all->input.w.home, NULL);
    CHECK_EQ(all->timeout.bridge.home, NULL);
    CHECK_EQ(all->ticker.bridge.home, NULL);
    CHECK_EQ(all->slot.bridge.home, NULL);
    CHECK_EQ(all->send.qsw.sw.base.home, NULL);
}

#endif
