/* Timeout and ticker, each on the pairing heap and on a timer source written by a user. */
#include "support.h"

typedef struct {
    xco_timers_t base;
    xco_timer_t *first;
} sorted_list_t;

static void list_insert(xco_timers_t *timers, xco_timer_t *timer) {
    CHECK(!timer->in_heap);
    CHECK(!timer->done.set);
    xco_timer_t **link = &((sorted_list_t *)timers)->first;
    while (*link && (*link)->deadline <= timer->deadline) {
        link = &(*link)->next;
    }
    timer->next = *link;
    timer->in_heap = true;
    *link = timer;
}

static void list_cancel(xco_timers_t *timers, xco_timer_t *timer) {
    for (xco_timer_t **link = &((sorted_list_t *)timers)->first; *link; link = &(*link)->next) {
        if (*link == timer) {
            *link = timer->next;
            timer->in_heap = false;
            return;
        }
    }
}

static void list_advance(xco_timers_t *timers, uint64_t now) {
    sorted_list_t *list = (sorted_list_t *)timers;
    while (list->first && list->first->deadline <= now) {
        xco_timer_t *timer = list->first;
        list_cancel(timers, timer);
        xco_latch_set(&timer->done, (uintptr_t)timer->deadline);
    }
}

static uint64_t list_peek(const xco_timers_t *timers) {
    const xco_timer_t *first = ((const sorted_list_t *)timers)->first;
    return first ? first->deadline : UINT64_MAX;
}

static const xco_timers_vtable_t list_vtable = {list_insert, list_cancel, list_advance, list_peek};

#define TEST_ON_BOTH_SOURCES(rule)                                                                 \
    static void rule(xco_timers_t *timers);                                                        \
    TEST(rule##_on_the_heap) {                                                                     \
        rule(heap_new());                                                                          \
    }                                                                                              \
    TEST(rule##_on_a_custom_source) {                                                              \
        sorted_list_t list = {{&list_vtable, 0}, NULL};                                            \
        rule(&list.base);                                                                          \
    }                                                                                              \
    static void rule(xco_timers_t *timers)

static xco_timeout_t *timeout_new(xco_timers_t *timers, uint64_t deadline) {
    xco_timeout_t *timeout = NEW(xco_timeout_t);
    xco_timeout_init(timeout, timers, deadline);
    return timeout;
}

static xco_ticker_t *ticker_new(xco_timers_t *timers, uint64_t period, uint64_t first_deadline) {
    xco_ticker_t *ticker = NEW(xco_ticker_t);
    xco_ticker_init(ticker, timers, period, first_deadline);
    return ticker;
}

TEST_ON_BOTH_SOURCES(timeout_cancels_at_its_deadline) {
    xco_timeout_t *timeout = timeout_new(timers, 10);
    probe_t *probe = park(xco_cancel_event(&timeout->cancel), 'a');
    xco_timers_advance(timers, 9);
    CHECK_EQ(probe->fired, 0);
    xco_timers_advance(timers, 10);
    CHECK_EQ(probe->value, 0);
    xco_timeout_deinit(timeout);
    CHECK(xco_cancel_is_set(&timeout->cancel));
}

TEST_ON_BOTH_SOURCES(timeout_deinit_disarms_it) {
    xco_timeout_t *timeout = timeout_new(timers, 10);
    park(xco_cancel_event(&timeout->cancel), 'a');
    xco_timeout_deinit(timeout);
    xco_timeout_deinit(timeout);
    CHECK_EQ(timeout->timer.done.waiters, NULL);
    FREE(timeout);
    xco_timers_advance(timers, 10);
    CHECK_STR(trace(), "");
}

TEST_ON_BOTH_SOURCES(timeout_cancelled_by_hand_fires_once) {
    xco_timeout_t *timeout = timeout_new(timers, 10);
    park(xco_cancel_event(&timeout->cancel), 'a');
    xco_cancel_set(&timeout->cancel);
    xco_timers_advance(timers, 10);
    CHECK_STR(trace(), "a");
}

static void free_timeout(probe_t *self) {
    xco_timeout_deinit(self->context);
    free_context(self);
}

TEST_ON_BOTH_SOURCES(timeout_may_be_freed_by_its_callback) {
    xco_timeout_t *timeout = timeout_new(timers, 10);
    park_then(xco_cancel_event(&timeout->cancel), 'a', free_timeout, timeout);
    xco_timers_advance(timers, 10);
    CHECK_STR(trace(), "a");
}

TEST_ON_BOTH_SOURCES(ticker_delivers_each_deadline_to_those_parked) {
    xco_ticker_t *ticker = ticker_new(timers, 10, 5);
    probe_t *first = park(xco_ticker_event(ticker), 'a');
    xco_timers_advance(timers, 4);
    CHECK_EQ(first->fired, 0);
    xco_timers_advance(timers, 5);
    CHECK_EQ(first->value, 5);
    xco_timers_advance(timers, 15);
    probe_t *second = park(xco_ticker_event(ticker), 'b');
    xco_timers_advance(timers, 25);
    CHECK_EQ(second->value, 25);
    CHECK_STR(trace(), "ab");
}

TEST_ON_BOTH_SOURCES(ticker_fires_once_after_a_late_advance) {
    xco_ticker_t *ticker = ticker_new(timers, 10, 5);
    probe_t *probe = park_then(&ticker->base, 'a', park_again_once, &ticker->base);
    xco_timers_advance(timers, 48);
    CHECK_EQ(probe->fired, 1);
    CHECK_EQ(probe->value, 5);
    CHECK_EQ(xco_timers_peek(timers), 55);
    xco_timers_advance(timers, 75);
    CHECK_EQ(probe->value, 55);
    CHECK_EQ(xco_timers_peek(timers), 85);
}

TEST_ON_BOTH_SOURCES(ticker_skips_any_gap_in_one_step) {
    ticker_new(timers, 1, 0);
    xco_timers_advance(timers, UINT64_C(1) << 62);
    CHECK_EQ(xco_timers_peek(timers), (UINT64_C(1) << 62) + 1);
}

TEST_ON_BOTH_SOURCES(ticker_stops_when_the_next_deadline_overflows) {
    xco_ticker_t *tickers[] = {
        ticker_new(timers, 1, 0),
        ticker_new(timers, UINT64_MAX, 1),
        ticker_new(timers, UINT64_C(1) << 63, 2),
        ticker_new(timers, 10, UINT64_MAX - 5),
    };
    for (size_t i = 0; i < COUNT_OF(tickers); i++) {
        park_then(&tickers[i]->base, (char)('a' + i), park_again_once, &tickers[i]->base);
    }
    xco_timers_advance(timers, UINT64_MAX);
    xco_timers_advance(timers, UINT64_MAX);
    CHECK_STR(trace(), "abcd");
    for (size_t i = 0; i < COUNT_OF(tickers); i++) {
        CHECK(!tickers[i]->timer.in_heap);
        xco_ticker_deinit(tickers[i]);
    }
}

TEST_ON_BOTH_SOURCES(ticker_reaches_the_last_deadline) {
    xco_ticker_t *ticker = ticker_new(timers, 10, UINT64_MAX - 10);
    probe_t *probe = park_then(&ticker->base, 'a', park_again_once, &ticker->base);
    xco_timers_advance(timers, UINT64_MAX - 1);
    xco_timers_advance(timers, UINT64_MAX);
    CHECK_EQ(probe->fired, 2);
    CHECK_EQ(probe->value, UINTPTR_MAX);
}

TEST_ON_BOTH_SOURCES(ticker_deinit_fires_nobody) {
    xco_ticker_t *ticker = ticker_new(timers, 10, 10);
    park(&ticker->base, 'a');
    xco_ticker_deinit(ticker);
    xco_ticker_deinit(ticker);
    CHECK_EQ(xco_timers_peek(timers), UINT64_MAX);
    xco_timers_advance(timers, 100);
    CHECK_STR(trace(), "");
}

static void free_ticker(probe_t *self) {
    xco_ticker_t *ticker = self->context;
    CHECK_EQ(xco_timers_peek(ticker->src), 20);
    xco_ticker_deinit(ticker);
    FREE(ticker);
}

TEST_ON_BOTH_SOURCES(ticker_may_be_freed_by_a_subscriber) {
    xco_ticker_t *ticker = ticker_new(timers, 10, 10);
    park_then(&ticker->base, 'a', free_ticker, ticker);
    probe_t *second = park(&ticker->base, 'b');
    xco_timers_advance(timers, 10);
    CHECK_EQ(second->value, 10);
    CHECK_EQ(xco_timers_peek(timers), UINT64_MAX);
}

TEST_ON_BOTH_SOURCES(ticker_wakes_a_machine_through_the_runtime) {
    xco_runtime_t *rt = runtime_new();
    machine_t *machine = machine_new(rt, 'm');
    xco_rt_attach_timers(rt, timers);
    CHECK(!xco_event_poll(&ticker_new(timers, 10, 5)->base, NULL, &machine->waker.base));
    xco_rt_run(rt, 48);
    CHECK_EQ(machine->value, 5);
    CHECK_EQ(xco_timers_peek(timers), 55);
}
