#include "support.h"

static void wake(machine_t *machine) {
    xco_waiter_fire(&machine->waker.base, 0);
}

static xco_runtime_t *runtime_with_timers(void) {
    xco_runtime_t *rt = runtime_new();
    xco_rt_attach_timers(rt, heap_new());
    return rt;
}

TEST(waker_defers_the_step_and_carries_the_value) {
    xco_runtime_t *rt = runtime_new();
    machine_t *machine = machine_new(rt, 'a');
    CHECK(machine->waker.base.fire == xco__waker_fire);
    xco_waiter_fire(&machine->waker.base, 5);
    CHECK_EQ(rt->head, &machine->waker.base);
    CHECK_EQ(machine->waker.resume_value, 5);
    CHECK_EQ(machine->steps, 0);
    xco_rt_run(rt, 0);
    xco_rt_run(rt, 0);
    CHECK_EQ(machine->steps, 1);
    CHECK_EQ(machine->value, 5);
    CHECK_EQ(xco_mach_status(&machine->base), XCO_STEP_SUSPENDED);
    CHECK_EQ(rt->head, NULL);
    CHECK_EQ(rt->tail, NULL);
}

static void wake_self_twice(machine_t *self) {
    CHECK_EQ(self->waker.base.next, NULL);
    CHECK_EQ(self->waker.base.prev, NULL);
    if (self->steps < 3) {
        wake(self);
    }
}

TEST(rt_run_steps_in_order_until_nothing_is_ready) {
    xco_runtime_t *rt = runtime_new();
    for (int i = 0; i < 3; i++) {
        machine_t *machine = machine_new(rt, (char)('a' + i));
        machine->then = i == 1 ? NULL : wake_self_twice;
        /* On the ready queue, prev may hold anything. */
        machine->waker.base.prev = &machine->waker.base;
        xco_rt_enqueue(rt, &machine->waker.base);
    }
    xco_rt_run(rt, 0);
    CHECK_STR(trace(), "abcacac");
}

static void park_on_context(machine_t *self) {
    CHECK(!xco_event_poll(self->context, NULL, &self->waker.base));
}

TEST(waker_parks_again_without_another_init) {
    xco_runtime_t *rt = runtime_new();
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    machine_t *machine = machine_new(rt, 'a');
    machine->then = park_on_context;
    machine->context = &chan->recv;
    xco_step(&machine->base, 0);
    for (uintptr_t value = 1; value <= 3; value++) {
        CHECK_EQ(xco_queue_send_poll(chan, value, NULL), XCO_QSEND_ACCEPTED);
        xco_rt_run(rt, 0);
        CHECK_EQ(machine->value, value);
    }
}

static void free_waker(machine_t *self) {
    pages_revoke(self->context, sizeof(xco_waker_t));
}

TEST(rt_run_lets_a_step_free_its_waker) {
    xco_runtime_t *rt = runtime_new();
    for (int i = 0; i < 2; i++) {
        machine_t *machine = machine_new(rt, (char)('a' + i));
        xco_waker_t *waker = NEW(xco_waker_t);
        xco_waker_init(waker, rt, &machine->base);
        machine->then = free_waker;
        machine->context = waker;
        xco_waiter_fire(&waker->base, 0);
    }
    xco_rt_run(rt, 0);
    CHECK_STR(trace(), "ab");
}

static void arm_a_due_timer(machine_t *self) {
    park(xco_timer_event(timer_new(self->waker.rt->timers, 0)), 'T');
    if (self->context) {
        wake(self->context);
    }
}

TEST(rt_run_advances_timers_between_passes_only) {
    xco_runtime_t *rt = runtime_with_timers();
    machine_t *first = machine_new(rt, 'a');
    first->then = arm_a_due_timer;
    first->context = machine_new(rt, 'c');
    wake(first);
    wake(machine_new(rt, 'b'));
    park(xco_timer_event(timer_new(rt->timers, 5)), 't');
    xco_rt_run(rt, 5);
    CHECK_STR(trace(), "tabTc");
}

TEST(rt_run_fires_a_timer_made_due_by_the_last_step) {
    const uint64_t times[] = {0, 5, UINT64_MAX};
    xco_runtime_t *rt = runtime_with_timers();
    machine_t *machine = machine_new(rt, 'a');
    machine->then = arm_a_due_timer;
    for (size_t i = 0; i < COUNT_OF(times); i++) {
        wake(machine);
        xco_rt_run(rt, times[i]);
        CHECK_EQ(xco_timers_now(rt->timers), times[i]);
        CHECK_EQ(xco_timers_peek(rt->timers), UINT64_MAX);
    }
    CHECK_STR(trace(), "aTaTaT");
}

static void arm_the_last_deadline(machine_t *self) {
    park(xco_timer_event(timer_new(self->waker.rt->timers, UINT64_MAX)), 'T');
}

TEST(rt_run_tells_the_last_deadline_from_no_timer) {
    xco_runtime_t *rt = runtime_with_timers();
    machine_t *machine = machine_new(rt, 'a');
    machine->then = arm_the_last_deadline;
    wake(machine);
    xco_rt_run(rt, UINT64_MAX);
    CHECK_STR(trace(), "aT");
}

TEST(rt_run_never_turns_time_back) {
    xco_runtime_t *rt = runtime_with_timers();
    xco_rt_run(rt, 100);
    xco_timer_t *due = timer_new(rt->timers, 100);
    xco_timer_t *later = timer_new(rt->timers, 101);
    xco_rt_run(rt, 50);
    CHECK_EQ(xco_timers_now(rt->timers), 100);
    CHECK(xco_timer_fired(due));
    CHECK(!xco_timer_fired(later));
}

static void detach_and_free_timers(machine_t *self) {
    xco_timers_t *timers = self->waker.rt->timers;
    xco_rt_attach_timers(self->waker.rt, NULL);
    FREE(timers);
    wake(self->context);
}

TEST(rt_run_leaves_detached_timers_alone) {
    xco_runtime_t *rt = runtime_with_timers();
    machine_t *machine = machine_new(rt, 'a');
    machine->then = detach_and_free_timers;
    machine->context = machine_new(rt, 'b');
    wake(machine);
    xco_rt_run(rt, 1);
    CHECK_STR(trace(), "ab");
}

static uintptr_t yield_until_a_timer_fires(uintptr_t argument) {
    xco_runtime_t *rt = (xco_runtime_t *)argument;
    xco_yield(rt);
    xco_timer_t *timer = timer_new(rt->timers, 0);
    xco_yield(rt);
    CHECK(xco_timer_fired(timer));
    return 0;
}

TEST(yield_does_not_starve_timers) {
    xco_runtime_t *rt = runtime_with_timers();
    xco_coro_t *coroutine = coroutine_new(yield_until_a_timer_fires);
    xco_step(&coroutine->base, (uintptr_t)rt);
    xco_rt_run(rt, 0);
    CHECK_EQ(coroutine->base.status, XCO_STEP_DEAD);
}

static xco_runtime_t *yielders_runtime;

static uintptr_t note_and_yield_twice(uintptr_t name) {
    for (int i = 0; i < 2; i++) {
        note((char)name);
        xco_yield(yielders_runtime);
    }
    return 0;
}

TEST(yield_goes_to_the_back_of_the_queue) {
    yielders_runtime = runtime_new();
    CHECK_STEP(xco_step(&coroutine_new(note_and_yield_twice)->base, 'a'), XCO_STEP_SUSPENDED, 0);
    wake(machine_new(yielders_runtime, 'm'));
    xco_step(&coroutine_new(note_and_yield_twice)->base, 'b');
    xco_rt_run(yielders_runtime, 0);
    CHECK_STR(trace(), "abamb");
}

static uintptr_t run_an_inner_runtime(uintptr_t outer) {
    xco_coro_t *self = xco_self();
    xco_yield((xco_runtime_t *)outer);
    yielders_runtime = runtime_new();
    xco_step(&coroutine_new(note_and_yield_twice)->base, 'i');
    xco_rt_run(yielders_runtime, 0);
    CHECK_EQ(xco_self(), self);
    note('o');
    return 0;
}

TEST(rt_run_works_inside_a_coroutine_of_another_runtime) {
    xco_runtime_t *outer = runtime_new();
    xco_step(&coroutine_new(run_an_inner_runtime)->base, (uintptr_t)outer);
    wake(machine_new(outer, 'm'));
    xco_rt_run(outer, 0);
    CHECK_STR(trace(), "iiom");
}
