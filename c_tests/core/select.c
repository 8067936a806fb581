#include "support.h"

typedef struct {
    xco_select_event_t event;
    xco_select_input_t inputs[3];
} combined_t;

typedef void combine_fn(xco_select_event_t *, xco_select_input_t *, size_t, xco_event_t *const *);

/* The array of sources is freed at once, since it may only be read during init. */
static combined_t *combine(combine_fn *init, xco_event_t *a, xco_event_t *b, xco_event_t *c) {
    combined_t *combined = NEW(combined_t);
    xco_event_t **sources = pages_new(3 * sizeof *sources);
    sources[0] = a;
    sources[1] = b;
    sources[2] = c;
    init(&combined->event, combined->inputs, c ? 3 : 2, sources);
    FREE(sources);
    return combined;
}

static combined_t *any_of(xco_event_t *a, xco_event_t *b, xco_event_t *c) {
    return combine(xco_select_event_init, a, b, c);
}

static combined_t *all_of(xco_event_t *a, xco_event_t *b, xco_event_t *c) {
    return combine(xco_allof_event_init, a, b, c);
}

static xco_event_t *done(combined_t *combined) {
    return &combined->event.done.base;
}

/* An event written by a user: it has room for one waiter, and leaves its links alone. */
typedef struct {
    xco_event_t base;
    bool ready;
    int parks;
    xco_waiter_t *waiter;
} custom_t;

static bool custom_poll(xco_event_t *event, uintptr_t *out, xco_waiter_t *waiter) {
    custom_t *self = (custom_t *)event;
    if (self->ready && out) {
        *out = 42;
    } else if (!self->ready && waiter) {
        self->waiter = waiter;
        self->parks++;
    }
    return self->ready;
}

static void custom_unpark(xco_event_t *event, xco_waiter_t *waiter) {
    custom_t *self = (custom_t *)event;
    if (self->waiter == waiter) {
        self->waiter = NULL;
    }
}

static const xco_event_vtable_t custom_vtable = {custom_poll, custom_unpark};

TEST(select_reports_the_winner_and_its_value) {
    xco_latch_t *latch = latch_new();
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    combined_t *select = any_of(&latch->base, &notify_new()->base, &chan->recv);
    CHECK_EQ(select->event.remaining, 1);
    probe_t *probe = park(done(select), 's');
    xco_queue_send_poll(chan, 9, NULL);
    xco_latch_set(latch, 1);
    CHECK_EQ(probe->fired, 1);
    CHECK_EQ(probe->value, 2);
    CHECK_EQ(select->inputs[2].value, 9);
    CHECK_EQ(select->event.remaining, 0);
}

TEST(select_takes_only_from_the_first_ready_input) {
    xco_queue_t *queue = queue_new(2, XCO_QUEUE_BLOCK);
    xco_semaphore_t *semaphore = semaphore_new(1);
    xco_queue_send_poll(queue, 5, NULL);
    xco_queue_send_poll(queue, 6, NULL);
    combined_t *select = any_of(&latch_new()->base, &queue->recv, &semaphore->acquire);
    CHECK_EQ(ready_value(done(select)), 1);
    CHECK_EQ(select->inputs[1].value, 5);
    xco_select_event_deinit(&select->event);
    CHECK_EQ(queue->len, 1);
    CHECK_EQ(semaphore->permits, 1);
}

TEST(select_with_a_ready_input_parks_nothing) {
    custom_t before = {.base = {&custom_vtable}};
    custom_t ready = {.base = {&custom_vtable}, .ready = true};
    custom_t after = {.base = {&custom_vtable}};
    combined_t *select = any_of(&before.base, &ready.base, &after.base);
    CHECK_EQ(ready_value(done(select)), 1);
    CHECK_EQ(select->inputs[1].value, 42);
    CHECK_EQ(before.waiter, NULL);
    CHECK_EQ(after.parks, 0);
}

TEST(select_arms_and_disarms_custom_events) {
    custom_t loser = {.base = {&custom_vtable}};
    custom_t winner = {.base = {&custom_vtable}};
    combined_t *select = any_of(&loser.base, &winner.base, NULL);
    CHECK_EQ(loser.parks, 1);
    xco_waiter_fire(winner.waiter, 6);
    CHECK_EQ(ready_value(done(select)), 1);
    CHECK_EQ(select->inputs[1].value, 6);
    CHECK_EQ(loser.waiter, NULL);
}

static void release_context(probe_t *self) {
    xco_semaphore_release(self->context, 1);
}

TEST(select_disarms_losers_before_done_fires) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    xco_queue_t *queue = queue_new(1, XCO_QUEUE_BLOCK);
    xco_latch_t *latch = latch_new();
    combined_t *select = any_of(&semaphore->acquire, &latch->base, &queue->recv);
    park_then(done(select), 's', release_context, semaphore);
    xco_latch_set(latch, 0);
    xco_queue_send_poll(queue, 5, NULL);
    CHECK_EQ(semaphore->permits, 1);
    CHECK_EQ(ready_value(&queue->recv), 5);
}

TEST(select_may_be_freed_by_its_callback) {
    xco_latch_t *latch = latch_new();
    combined_t *select = any_of(&latch->base, &latch->base, &latch_new()->base);
    probe_t *probe = park_then(done(select), 's', free_context, select);
    park(&latch->base, 'a');
    xco_latch_set(latch, 0);
    CHECK_STR(trace(), "sa");
    CHECK_EQ(probe->value, 0);
}

TEST(select_on_one_semaphore_twice_takes_one_permit) {
    xco_semaphore_t *semaphore = semaphore_new(0);
    combined_t *select = any_of(&semaphore->acquire, &semaphore->acquire, NULL);
    xco_semaphore_release(semaphore, 2);
    CHECK_EQ(ready_value(done(select)), 0);
    CHECK_EQ(semaphore->permits, 1);
}

TEST(select_without_inputs_never_fires) {
    xco_select_event_t *select = NEW(xco_select_event_t);
    xco_select_event_init(select, NULL, 0, NULL);
    xco_select_event_deinit(select);
    CHECK(!is_ready(&select->done.base));
}

TEST(select_deinit_disarms_every_input) {
    xco_latch_t *latch = latch_new();
    xco_notify_t *notify = notify_new();
    combined_t *select = any_of(&latch->base, &notify->base, NULL);
    xco_select_event_deinit(&select->event);
    xco_select_event_deinit(&select->event);
    CHECK_EQ(latch->waiters, NULL);
    CHECK_EQ(notify->head, NULL);
    CHECK(!is_ready(done(select)));
}

TEST(select_deinit_after_firing_touches_no_source) {
    xco_latch_t *winner = latch_new();
    xco_latch_t *loser = latch_new();
    combined_t *waited = any_of(&loser->base, &winner->base, NULL);
    xco_latch_set(winner, 0);
    combined_t *immediate = any_of(&loser->base, &winner->base, &loser->base);
    FREE(winner);
    FREE(loser);
    xco_select_event_deinit(&waited->event);
    xco_select_event_deinit(&immediate->event);
    CHECK_EQ(ready_value(done(waited)), 1);
}

TEST(select_leaves_a_losing_send_op_live) {
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    xco_latch_t *latch = latch_new();
    xco_queue_send_op_t op;
    xco_queue_send_op_init(&op, chan, 5);
    combined_t *select = any_of(&op.done.base, &latch->base, NULL);
    xco_latch_set(latch, 0);
    xco_select_event_deinit(&select->event);
    CHECK_EQ(ready_value(&chan->recv), 5);
    CHECK(op.done.set);
    CHECK_EQ(ready_value(done(select)), 1);
}

TEST(select_nests_and_leaves_a_losing_inner_select_live) {
    xco_latch_t *latch = latch_new();
    xco_semaphore_t *semaphore = semaphore_new(0);
    combined_t *loser = any_of(&latch_new()->base, &semaphore->acquire, NULL);
    combined_t *winner = any_of(&latch_new()->base, &latch_new()->base, &latch->base);
    combined_t *outer = any_of(done(loser), done(winner), NULL);
    xco_latch_set(latch, 0);
    CHECK_EQ(ready_value(done(outer)), 1);
    CHECK_EQ(outer->inputs[1].value, 2);
    xco_semaphore_release(semaphore, 1);
    CHECK_EQ(ready_value(done(loser)), 1);
}

TEST(select_keeps_a_value_whose_taking_makes_an_earlier_input_ready) {
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    xco_queue_send_op_t op;
    xco_queue_send_op_init(&op, chan, 5);
    combined_t *select = any_of(&op.done.base, &chan->recv, NULL);
    CHECK_EQ(ready_value(done(select)), 1);
    CHECK_EQ(select->inputs[1].value, 5);
}

TEST(allof_fires_with_the_index_of_the_last_input) {
    xco_latch_t *latch = latch_new();
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    xco_semaphore_t *semaphore = semaphore_new(2);
    combined_t *all = all_of(&chan->recv, &latch->base, &semaphore->acquire);
    CHECK_EQ(semaphore->permits, 1);
    CHECK_EQ(all->event.remaining, 2);
    probe_t *probe = park(done(all), 'a');
    xco_queue_send_poll(chan, 5, NULL);
    CHECK_EQ(probe->fired, 0);
    xco_latch_set(latch, 6);
    CHECK_EQ(probe->value, 1);
    CHECK_EQ(all->inputs[0].value, 5);
    CHECK_EQ(all->inputs[1].value, 6);
    CHECK_EQ(all->inputs[2].value, 0);
}

TEST(allof_of_ready_inputs_fires_at_once) {
    xco_queue_t *queue = queue_new(2, XCO_QUEUE_BLOCK);
    xco_queue_send_poll(queue, 5, NULL);
    xco_queue_send_poll(queue, 6, NULL);
    combined_t *all = all_of(&queue->recv, &queue->recv, NULL);
    CHECK_EQ(ready_value(done(all)), 1);
    CHECK_EQ(all->inputs[0].value, 5);
    CHECK_EQ(all->inputs[1].value, 6);
}

TEST(allof_without_inputs_fires_with_0) {
    xco_select_event_t *all = NEW(xco_select_event_t);
    xco_allof_event_init(all, NULL, 0, NULL);
    CHECK_EQ(ready_value(&all->done.base), 0);
}

TEST(allof_keeps_delivered_values_after_an_early_deinit) {
    xco_queue_t *queue = queue_new(1, XCO_QUEUE_BLOCK);
    xco_queue_send_poll(queue, 5, NULL);
    combined_t *all = all_of(&queue->recv, &queue->recv, &queue->recv);
    xco_queue_send_poll(queue, 6, NULL);
    xco_select_event_deinit(&all->event);
    CHECK_EQ(all->inputs[0].value, 5);
    CHECK_EQ(all->inputs[1].value, 6);
    CHECK_EQ(queue->recv_head, NULL);
    CHECK(!is_ready(done(all)));
}

TEST(allof_counts_an_input_that_fires_during_init) {
    xco_queue_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    xco_queue_send_op_t op;
    xco_queue_send_op_init(&op, chan, 5);
    combined_t *all = all_of(&op.done.base, &chan->recv, NULL);
    CHECK_EQ(ready_value(done(all)), 1);
    CHECK_EQ(all->inputs[0].value, 1);
    CHECK_EQ(all->inputs[1].value, 5);
}

TEST(allof_may_be_freed_by_its_callback) {
    xco_notify_t *notify = notify_new();
    combined_t *all = all_of(&notify->base, &notify->base, NULL);
    probe_t *probe = park_then(done(all), 'a', free_context, all);
    xco_notify_all(notify);
    CHECK_EQ(probe->value, 1);
}

TEST(wait_or_cancel_prefers_an_event_that_is_ready) {
    xco_latch_t *latch = latch_new();
    xco_cancel_t *cancel = latch_new();
    combined_t *wait = NEW(combined_t);
    xco_wait_or_cancel(&wait->event, wait->inputs, &latch->base, cancel);
    xco_cancel_set(cancel);
    CHECK_EQ(ready_value(done(wait)), XCO_WAIT_CANCELLED);
    CHECK_EQ(latch->waiters, NULL);

    xco_latch_set(latch, 5);
    xco_wait_or_cancel(&wait->event, wait->inputs, &latch->base, cancel);
    CHECK_EQ(ready_value(done(wait)), XCO_WAIT_OK);
    CHECK_EQ(wait->inputs[XCO_WAIT_OK].value, 5);
}
