/* Latch, cancel, countdown, notify and broadcast. */
#include "support.h"

TEST(latch_keeps_its_first_value) {
    xco_latch_t *latch = latch_new();
    CHECK(!latch->set);
    CHECK_EQ(latch->value, 0);
    xco_latch_set(latch, UINTPTR_MAX);
    xco_latch_set(latch, 2);
    CHECK(latch->set);
    CHECK_EQ(latch->value, UINTPTR_MAX);
    CHECK_EQ(ready_value(&latch->base), UINTPTR_MAX);
    CHECK_EQ(ready_value(&latch->base), UINTPTR_MAX);
}

TEST(latch_that_is_set_parks_nobody) {
    xco_latch_t *latch = latch_new();
    xco_latch_set(latch, 1);
    CHECK(xco_event_poll(&latch->base, NULL, &probe_new('a')->waiter));
    CHECK_EQ(latch->waiters, NULL);
    CHECK_STR(trace(), "");
}

static void expect_ready_with_own_value(probe_t *self) {
    CHECK_EQ(ready_value(self->context), self->value);
}

TEST(latch_is_ready_inside_its_callbacks) {
    xco_latch_t *latch = latch_new();
    park_then(&latch->base, 'a', expect_ready_with_own_value, &latch->base);
    xco_latch_set(latch, 3);
    CHECK_STR(trace(), "a");
}

static void rearm_and_park_again(probe_t *self) {
    xco_latch_init(self->context);
    park_again_once(self);
}

TEST(latch_may_be_armed_again_by_a_callback) {
    xco_latch_t *latch = latch_new();
    probe_t *first = park_then(&latch->base, 'a', rearm_and_park_again, latch);
    probe_t *second = park(&latch->base, 'b');
    xco_latch_set(latch, 1);
    CHECK_EQ(second->value, 1);
    CHECK(!latch->set);
    xco_latch_set(latch, 2);
    CHECK_STR(trace(), "aba");
    CHECK_EQ(first->value, 2);
}

TEST(cancel_fires_once_with_0) {
    xco_cancel_t *cancel = NEW(xco_cancel_t);
    xco_cancel_init(cancel);
    probe_t *probe = park(xco_cancel_event(cancel), 'a');
    CHECK(!xco_cancel_is_set(cancel));
    xco_cancel_set(cancel);
    xco_cancel_set(cancel);
    CHECK(xco_cancel_is_set(cancel));
    CHECK_EQ(probe->fired, 1);
    CHECK_EQ(probe->value, 0);
}

TEST(countdown_fires_when_it_reaches_0) {
    xco_countdown_t *countdown = NEW(xco_countdown_t);
    xco_countdown_init(countdown, 2);
    probe_t *probe = park(xco_countdown_event(countdown), 'a');
    xco_countdown_done(countdown);
    xco_countdown_add(countdown, 2);
    CHECK_EQ(countdown->remaining, 3);
    xco_countdown_done(countdown);
    xco_countdown_done(countdown);
    CHECK(!xco_countdown_fired(countdown));
    xco_countdown_done(countdown);
    CHECK(xco_countdown_fired(countdown));
    CHECK_EQ(probe->fired, 1);
    CHECK_EQ(probe->value, 0);
}

TEST(countdown_from_0_has_fired) {
    xco_countdown_t *countdown = NEW(xco_countdown_t);
    xco_countdown_init(countdown, 0);
    CHECK(xco_countdown_fired(countdown));
    CHECK_EQ(ready_value(xco_countdown_event(countdown)), 0);
}

TEST(countdown_may_be_freed_by_its_callback) {
    xco_countdown_t *countdown = NEW(xco_countdown_t);
    xco_countdown_init(countdown, 1);
    park_then(xco_countdown_event(countdown), 'a', free_context, countdown);
    xco_countdown_done(countdown);
    CHECK_STR(trace(), "a");
}

TEST(notify_remembers_nothing) {
    xco_notify_t *notify = notify_new();
    xco_notify_one(notify);
    xco_notify_all(notify);
    CHECK(!is_ready(xco_notify_event(notify)));
    CHECK_EQ(park(xco_notify_event(notify), 'a')->fired, 0);
}

TEST(notify_one_fires_only_the_first_in_line) {
    xco_notify_t *notify = notify_new();
    probe_t *first = park_then(&notify->base, 'a', park_again_once, &notify->base);
    park_then(&notify->base, 'b', free_self, NULL);
    xco_notify_one(notify);
    CHECK_STR(trace(), "a");
    CHECK_EQ(first->value, 0);
    xco_notify_one(notify);
    xco_notify_one(notify);
    CHECK_STR(trace(), "aba");
    CHECK_EQ(notify->head, NULL);
    CHECK_EQ(notify->tail, NULL);
}

static void notify_one_inside(probe_t *self) {
    xco_notify_one(self->context);
    note('.');
}

TEST(notify_one_does_not_see_the_waiters_of_a_round) {
    xco_notify_t *notify = notify_new();
    park_then(&notify->base, 'a', notify_one_inside, notify);
    park(&notify->base, 'b');
    xco_notify_all(notify);
    CHECK_STR(trace(), "a.b");
}

TEST(broadcast_holds_the_latest_value_but_is_never_ready) {
    xco_broadcast_t *broadcast = NEW(xco_broadcast_t);
    xco_broadcast_init(broadcast);
    CHECK(!xco_broadcast_has_value(broadcast));
    xco_broadcast_publish(broadcast, 0);
    CHECK(xco_broadcast_has_value(broadcast));
    xco_broadcast_publish(broadcast, 2);
    CHECK_EQ(xco_broadcast_value(broadcast), 2);

    probe_t *probe = park(xco_broadcast_event(broadcast), 'a');
    xco_broadcast_publish(broadcast, 3);
    xco_broadcast_publish(broadcast, 4);
    CHECK_EQ(probe->fired, 1);
    CHECK_EQ(probe->value, 3);
    CHECK_EQ(xco_broadcast_value(broadcast), 4);
}

static void publish_the_next_value(probe_t *self) {
    CHECK_EQ(xco_broadcast_value(self->context), self->value);
    xco_broadcast_publish(self->context, self->value + 1);
}

TEST(broadcast_round_keeps_its_payload_across_a_nested_publish) {
    xco_broadcast_t *broadcast = NEW(xco_broadcast_t);
    xco_broadcast_init(broadcast);
    park_then(&broadcast->base, 'a', publish_the_next_value, broadcast);
    probe_t *second = park(&broadcast->base, 'b');
    xco_broadcast_publish(broadcast, 1);
    CHECK_EQ(second->value, 1);
    CHECK_EQ(xco_broadcast_value(broadcast), 2);
}
