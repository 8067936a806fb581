/* Timers on the pairing heap. */
#include "support.h"

static xco_timer_t *named_timer(xco_timers_t *timers, uint64_t deadline, char name) {
    xco_timer_t *timer = timer_new(timers, deadline);
    park(xco_timer_event(timer), name);
    return timer;
}

TEST(cancelled_timer_gets_its_latch_back_as_the_user_left_it) {
    xco_timers_t *timers = heap_new();
    timer_new(timers, 1);
    xco_timer_t *unset = timer_new(timers, 2);
    xco_timer_t *set_early = timer_new(timers, 3);
    xco_latch_set(&set_early->done, 42);
    xco_timer_deinit(unset);
    xco_timer_deinit(set_early);
    CHECK_EQ(unset->done.value, 0);
    CHECK_EQ(ready_value(xco_timer_event(set_early)), 42);
}

TEST(timer_fires_once_at_its_deadline) {
    xco_timers_t *timers = heap_new();
    CHECK_EQ(xco_timers_now(timers), 0);
    CHECK_EQ(xco_timers_peek(timers), UINT64_MAX);
    xco_timer_t *timer = named_timer(timers, 10, 'a');
    CHECK(timer->in_heap);
    CHECK_EQ(timer->src, timers);
    CHECK_EQ(((xco_pairing_heap_t *)timers)->root, timer);
    xco_timers_advance(timers, 9);
    CHECK(!xco_timer_fired(timer));
    CHECK_EQ(xco_timers_peek(timers), 10);
    xco_timers_advance(timers, 10);
    CHECK(xco_timer_fired(timer));
    xco_timers_advance(timers, 11);
    CHECK_STR(trace(), "a");
    CHECK_EQ(xco_timers_now(timers), 11);
    CHECK_EQ(xco_timers_peek(timers), UINT64_MAX);
}

TEST(timer_payload_is_the_deadline_cut_to_a_word) {
    xco_timers_t *timers = heap_new();
    const uint64_t deadline = UINT64_C(0x123456789);
    xco_timer_t *timer = timer_new(timers, deadline);
    xco_timer_t *last = timer_new(timers, UINT64_MAX);
    xco_timers_advance(timers, deadline - 1);
    CHECK(!xco_timer_fired(timer));
    xco_timers_advance(timers, UINT64_MAX);
    CHECK_EQ(ready_value(xco_timer_event(timer)), (uintptr_t)deadline);
    CHECK_EQ(ready_value(xco_timer_event(last)), UINTPTR_MAX);
}

TEST(timer_that_is_already_due_waits_for_the_next_advance) {
    xco_timers_t *timers = heap_new();
    xco_timers_advance(timers, 100);
    xco_timer_t *timer = timer_new(timers, 5);
    CHECK(!xco_timer_fired(timer));
    xco_timers_advance(timers, 100);
    CHECK_EQ(ready_value(xco_timer_event(timer)), 5);
}

TEST(timer_deinit_is_safe_before_and_after_firing) {
    xco_timers_t *timers = heap_new();
    xco_timer_t *cancelled = named_timer(timers, 1, 'a');
    xco_timer_t *fired = named_timer(timers, 2, 'b');
    named_timer(timers, 3, 'c');
    xco_timer_deinit(cancelled);
    CHECK(!cancelled->in_heap);
    xco_timer_deinit(cancelled);
    xco_timers_cancel(timers, cancelled);
    CHECK_EQ(xco_timers_peek(timers), 2);
    xco_timers_advance(timers, 2);
    xco_timer_deinit(fired);
    xco_timers_cancel(timers, fired);
    xco_timers_advance(timers, 3);
    CHECK_STR(trace(), "bc");
    CHECK(!xco_timer_fired(cancelled));
}

TEST(timer_inserted_again_goes_behind_its_equals) {
    xco_timers_t *timers = heap_new();
    xco_timer_t *first = named_timer(timers, 5, 'a');
    named_timer(timers, 5, 'b');
    named_timer(timers, 5, 'c');
    xco_timers_cancel(timers, first);
    xco_timers_insert(timers, first);
    named_timer(timers, 5, 'd');
    xco_timers_advance(timers, 5);
    CHECK_STR(trace(), "bcad");
}

static void expect_out_of_heap_and_free(probe_t *self) {
    xco_timer_t *timer = self->context;
    CHECK(!timer->in_heap);
    xco_timer_deinit(timer);
    FREE(timer);
}

TEST(timer_has_left_the_heap_when_it_fires) {
    xco_timers_t *timers = heap_new();
    for (int i = 0; i < 3; i++) {
        xco_timer_t *timer = timer_new(timers, 3 - i);
        park_then(xco_timer_event(timer), (char)('a' + i), expect_out_of_heap_and_free, timer);
    }
    xco_timers_advance(timers, 3);
    CHECK_STR(trace(), "cba");
}

static void cancel_context_and_insert_more(probe_t *self) {
    xco_timer_t *doomed = self->context;
    named_timer(doomed->src, 0, 'e');
    named_timer(doomed->src, 3, 'f');
    named_timer(doomed->src, 4, 'g');
    xco_timer_deinit(doomed);
    FREE(doomed);
}

TEST(timer_callback_changes_what_the_same_advance_fires) {
    xco_timers_t *timers = heap_new();
    xco_timer_t *doomed = named_timer(timers, 2, 'b');
    named_timer(timers, 3, 'c');
    park_then(xco_timer_event(timer_new(timers, 1)), 'a', cancel_context_and_insert_more, doomed);
    xco_timers_advance(timers, 3);
    CHECK_STR(trace(), "aecf");
}

static void advance_to_3(probe_t *self) {
    xco_timers_advance(self->context, 3);
}

TEST(timer_callback_may_advance_the_source) {
    xco_timers_t *timers = heap_new();
    park_then(xco_timer_event(timer_new(timers, 1)), 'a', advance_to_3, timers);
    named_timer(timers, 2, 'b');
    named_timer(timers, 3, 'c');
    xco_timers_advance(timers, 2);
    CHECK_STR(trace(), "abc");
    CHECK_EQ(xco_timers_now(timers), 3);
}

/* A timer that checks, as it fires, that it comes after the one before. */
typedef struct {
    xco_waiter_t waiter;
    xco_timer_t timer;
    size_t ticket;
} ordered_t;

static size_t pending;
static uint64_t fired_deadline;
static size_t fired_ticket;

static void ordered_fire(xco_waiter_t *waiter, uintptr_t deadline) {
    ordered_t *self = (ordered_t *)waiter;
    CHECK_EQ(deadline, self->timer.deadline);
    CHECK(deadline > fired_deadline || (deadline == fired_deadline && self->ticket > fired_ticket));
    fired_deadline = deadline;
    fired_ticket = self->ticket;
    pending--;
}

static void ordered_insert(ordered_t *self, xco_timers_t *timers, uint64_t deadline) {
    static size_t last_ticket;
    self->ticket = ++last_ticket;
    xco_waiter_init(&self->waiter, ordered_fire);
    xco_timer_init(&self->timer, timers, deadline);
    xco_event_poll(xco_timer_event(&self->timer), NULL, &self->waiter);
    pending++;
}

static void ordered_cancel(ordered_t *self) {
    pending -= self->timer.in_heap;
    xco_timer_deinit(&self->timer);
}

static uint64_t earliest_deadline(const ordered_t *pool, size_t count) {
    uint64_t earliest = UINT64_MAX;
    for (size_t i = 0; i < count; i++) {
        if (pool[i].timer.in_heap && pool[i].timer.deadline < earliest) {
            earliest = pool[i].timer.deadline;
        }
    }
    return earliest;
}

TEST(timers_with_equal_deadlines_keep_insertion_order_across_random_cancels) {
    static ordered_t pool[100];
    xco_timers_t *timers = heap_new();
    for (int i = 0; i < 20000; i++) {
        ordered_t *chosen = &pool[random_below(COUNT_OF(pool))];
        if (random_below(60) == 0) {
            xco_timers_advance(timers, timers->now + 1);
            CHECK(xco_timers_peek(timers) > timers->now);
        } else if (chosen->timer.in_heap) {
            ordered_cancel(chosen);
        } else {
            ordered_insert(chosen, timers, timers->now + 1 + random_below(5));
        }
        CHECK_EQ(xco_timers_peek(timers), earliest_deadline(pool, COUNT_OF(pool)));
    }
    xco_timers_advance(timers, UINT64_MAX);
    CHECK_EQ(pending, 0);
}

enum { MILLION = 1000000, SMALL_STACK = 16 * 1024 };
enum { RISING, FALLING, EQUAL, SHUFFLED };

static uint64_t deadline_of(uintptr_t order, uint32_t index) {
    switch (order) {
    case RISING:
        return index;
    case FALLING:
        return MILLION - index;
    case EQUAL:
        return 1;
    default:
        return random_below(MILLION / 4);
    }
}

static uintptr_t insert_cancel_and_fire_a_million(uintptr_t order) {
    xco_timers_t *timers = heap_new();
    ordered_t *pool = pages_new(MILLION * sizeof *pool);
    for (uint32_t i = 0; i < MILLION; i++) {
        ordered_insert(&pool[i], timers, deadline_of(order, i));
    }
    for (uint32_t i = 0; i < MILLION; i += 7) {
        ordered_cancel(&pool[i]);
    }
    xco_timers_advance(timers, MILLION);
    return pending;
}

static void run_a_million(uintptr_t order) {
    xco_coro_t coroutine;
    void *stack = pages_new(SMALL_STACK);
    CHECK_STEP(xco_spawn(&coroutine, insert_cancel_and_fire_a_million, stack, SMALL_STACK, order),
               XCO_STEP_DEAD, 0);
}

TEST(million_rising_timers_fit_a_small_stack) {
    run_a_million(RISING);
}

TEST(million_falling_timers_fit_a_small_stack) {
    run_a_million(FALLING);
}

TEST(million_equal_timers_fit_a_small_stack) {
    run_a_million(EQUAL);
}

TEST(million_shuffled_timers_fit_a_small_stack) {
    run_a_million(SHUFFLED);
}
