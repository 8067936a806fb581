#include "support.h"

static const xco_queue_policy_t policies[] = {XCO_QUEUE_BLOCK, XCO_QUEUE_DROP_NEWEST,
                                              XCO_QUEUE_DROP_OLDEST};

/* A parked sender whose callback runs at once, where a waker's step would be deferred. */
typedef struct sender {
    xco_queue_send_waiter_t waiter;
    xco_queue_t *queue;
    char name;
    uintptr_t payload;
    void (*then)(struct sender *self);
    struct sender *other;
} sender_t;

static void sender_fire(xco_waiter_t *waiter, uintptr_t payload) {
    sender_t *self = (sender_t *)waiter;
    self->payload = payload;
    note(self->name);
    CHECK_EQ(self->waiter.delivered, payload);
    if (self->then) {
        self->then(self);
    }
}

static sender_t *park_sender(xco_queue_t *queue, char name, uintptr_t value) {
    sender_t *sender = NEW(sender_t);
    *sender = (sender_t){.queue = queue, .name = name, .payload = UNTOUCHED};
    xco_queue_send_waiter_init(&sender->waiter, NULL, NULL);
    sender->waiter.sw.base.fire = sender_fire;
    CHECK_EQ(xco_queue_send_poll(queue, value, &sender->waiter), XCO_QSEND_BLOCKED);
    CHECK_EQ(sender->waiter.value, value);
    return sender;
}

static void send_now(xco_queue_t *queue, uintptr_t value) {
    CHECK_EQ(xco_queue_send_poll(queue, value, NULL), XCO_QSEND_ACCEPTED);
}

static uintptr_t receive(xco_queue_t *queue) {
    uintptr_t value = UNTOUCHED;
    CHECK_EQ(xco_queue_recv(queue, &value), XCO_RECV_GOT);
    return value;
}

static xco_recv_status_t try_receive(xco_queue_t *queue) {
    uintptr_t value;
    return xco_queue_recv(queue, &value);
}

TEST(queue_is_a_ring_inside_the_callers_buffer) {
    xco_queue_t *queue = queue_new(3, XCO_QUEUE_BLOCK);
    uintptr_t sent = 0;
    uintptr_t received = 0;
    for (int i = 0; i < 1000; i++) {
        if (random_below(2) && sent - received < 3) {
            send_now(queue, sent++);
        } else if (received < sent) {
            CHECK_EQ(queue->buf[queue->head], received);
            CHECK_EQ(receive(queue), received++);
        } else {
            CHECK_EQ(try_receive(queue), XCO_RECV_EMPTY);
        }
        CHECK_EQ(queue->len, sent - received);
    }
    CHECK_EQ(queue->buf[3], 0);
}

TEST(queue_ready_poll_takes_the_value_even_without_out) {
    xco_queue_t *queue = queue_new(2, XCO_QUEUE_BLOCK);
    send_now(queue, 1);
    send_now(queue, 2);
    CHECK(xco_event_poll(xco_queue_recv_event(queue), NULL, &probe_new('a')->waiter));
    CHECK_EQ(queue->recv_head, NULL);
    CHECK_EQ(ready_value(xco_queue_recv_event(queue)), 2);
    CHECK_EQ(try_receive(queue), XCO_RECV_EMPTY);
}

TEST(queue_hands_a_value_to_a_parked_receiver_under_any_policy) {
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        for (size_t capacity = 0; capacity < 2; capacity++) {
            xco_queue_t *queue = queue_new(capacity, policies[i]);
            probe_t *receiver = park(&queue->recv, 'r');
            send_now(queue, 9);
            CHECK_EQ(receiver->value, 9);
            CHECK_EQ(try_receive(queue), XCO_RECV_EMPTY);
        }
    }
}

TEST(queue_try_send_on_a_full_buffer_parks_nothing) {
    xco_queue_t *queue = queue_new(1, XCO_QUEUE_BLOCK);
    send_now(queue, 1);
    CHECK_EQ(xco_queue_send_poll(queue, 2, NULL), XCO_QSEND_BLOCKED);
    CHECK_EQ(queue->send_head, NULL);
    CHECK_EQ(receive(queue), 1);
    CHECK_EQ(try_receive(queue), XCO_RECV_EMPTY);
}

static xco_queue_t *offer_1_to_5(size_t capacity, xco_queue_policy_t policy) {
    xco_queue_t *queue = queue_new(capacity, policy);
    xco_queue_send_waiter_t waiter;
    xco_queue_send_waiter_init(&waiter, NULL, NULL);
    for (uintptr_t value = 1; value <= 5; value++) {
        CHECK_EQ(xco_queue_send_poll(queue, value, &waiter), XCO_QSEND_ACCEPTED);
        CHECK_EQ(queue->send_head, NULL);
    }
    CHECK_EQ(queue->len, capacity);
    return queue;
}

TEST(queue_drop_newest_keeps_the_first_values) {
    xco_queue_t *queue = offer_1_to_5(2, XCO_QUEUE_DROP_NEWEST);
    CHECK_EQ(receive(queue), 1);
    CHECK_EQ(receive(queue), 2);
}

TEST(queue_drop_oldest_keeps_the_last_values) {
    xco_queue_t *queue = offer_1_to_5(2, XCO_QUEUE_DROP_OLDEST);
    CHECK_EQ(receive(queue), 4);
    CHECK_EQ(receive(queue), 5);
}

TEST(queue_without_a_buffer_drops_and_accepts) {
    CHECK_EQ(try_receive(offer_1_to_5(0, XCO_QUEUE_DROP_NEWEST)), XCO_RECV_EMPTY);
    CHECK_EQ(try_receive(offer_1_to_5(0, XCO_QUEUE_DROP_OLDEST)), XCO_RECV_EMPTY);
}

TEST(queue_refills_from_parked_senders_in_order) {
    xco_queue_t *queue = queue_new(2, XCO_QUEUE_BLOCK);
    send_now(queue, 1);
    send_now(queue, 2);
    sender_t *first = park_sender(queue, 'a', 3);
    sender_t *second = park_sender(queue, 'b', 4);
    CHECK_EQ(queue->send_head, first);
    CHECK_EQ(queue->send_head->next, second);
    CHECK_EQ(queue->send_tail, second);
    CHECK_EQ(receive(queue), 1);
    CHECK_STR(trace(), "a");
    CHECK_EQ(first->payload, 1);
    CHECK_EQ(queue->len, 2);
    CHECK_EQ(ready_value(&queue->recv), 2);
    CHECK_STR(trace(), "ab");
    CHECK_EQ(receive(queue), 3);
    CHECK_EQ(receive(queue), 4);
    CHECK_EQ(queue->send_tail, NULL);
}

static void send_next_until_4(sender_t *self) {
    uintptr_t next = self->waiter.value + 1;
    if (next <= 4) {
        CHECK_EQ(xco_queue_send_poll(self->queue, next, &self->waiter), XCO_QSEND_BLOCKED);
        CHECK(!self->waiter.delivered);
    } else {
        FREE(self);
    }
}

TEST(queue_sender_may_park_again_or_free_itself) {
    for (size_t capacity = 0; capacity < 2; capacity++) {
        xco_queue_t *queue = queue_new(capacity, XCO_QUEUE_BLOCK);
        if (capacity) {
            send_now(queue, 1);
        }
        park_sender(queue, 's', 1 + capacity)->then = send_next_until_4;
        for (uintptr_t value = 1; value <= 4; value++) {
            CHECK_EQ(receive(queue), value);
        }
        CHECK_EQ(try_receive(queue), XCO_RECV_EMPTY);
    }
}

TEST(queue_unparked_sender_delivers_nothing) {
    xco_queue_t *queue = queue_new(0, XCO_QUEUE_BLOCK);
    park_sender(queue, 'a', 1);
    sender_t *withdrawn = park_sender(queue, 'b', 2);
    sender_t *served = park_sender(queue, 'c', 3);
    xco_queue_send_unpark(queue, &withdrawn->waiter);
    xco_queue_send_unpark(queue, &withdrawn->waiter);
    CHECK_EQ(receive(queue), 1);
    CHECK_EQ(receive(queue), 3);
    park_sender(queue, 'd', 4);
    xco_queue_send_unpark(queue, &served->waiter);
    CHECK_EQ(receive(queue), 4);
    CHECK_STR(trace(), "acd");
    CHECK(!withdrawn->waiter.delivered);
}

TEST(queue_buffered_values_outlive_close) {
    xco_queue_t *queue = queue_new(2, XCO_QUEUE_BLOCK);
    send_now(queue, 1);
    send_now(queue, 2);
    CHECK(!xco_queue_is_closed(queue));
    xco_queue_close(queue);
    xco_queue_close(queue);
    CHECK(xco_queue_is_closed(queue));
    CHECK_EQ(receive(queue), 1);
    CHECK_EQ(ready_value(&queue->recv), 2);
    CHECK_EQ(try_receive(queue), XCO_RECV_CLOSED);
    CHECK_EQ(ready_value(&queue->recv), 0);
}

TEST(queue_refuses_sends_after_close_under_any_policy) {
    for (size_t i = 0; i < COUNT_OF(policies); i++) {
        xco_queue_t *queue = queue_new(1, policies[i]);
        xco_queue_send_waiter_t waiter;
        xco_queue_send_waiter_init(&waiter, NULL, NULL);
        xco_queue_close(queue);
        CHECK_EQ(xco_queue_send_poll(queue, 1, &waiter), XCO_QSEND_CLOSED);
        CHECK_EQ(queue->send_head, NULL);
        CHECK_EQ(try_receive(queue), XCO_RECV_CLOSED);
    }
}

static void expect_closed(probe_t *self) {
    CHECK_EQ(self->value, 0);
    CHECK(xco_queue_is_closed(self->context));
    CHECK_EQ(xco_queue_send_poll(self->context, 5, NULL), XCO_QSEND_CLOSED);
    CHECK_EQ(try_receive(self->context), XCO_RECV_CLOSED);
    xco_queue_close(self->context);
    FREE(self);
}

TEST(queue_is_closed_before_its_receivers_fire) {
    xco_queue_t *queue = queue_new(1, XCO_QUEUE_BLOCK);
    park_then(&queue->recv, 'a', expect_closed, queue);
    park_then(&queue->recv, 'b', expect_closed, queue);
    xco_queue_close(queue);
    CHECK_STR(trace(), "ab");
    CHECK_EQ(queue->recv_head, NULL);
    CHECK_EQ(queue->recv_tail, NULL);
}

static void drain_the_buffer_only(sender_t *self) {
    if (self->queue->cap) {
        CHECK_EQ(receive(self->queue), 1);
    }
    CHECK_EQ(try_receive(self->queue), XCO_RECV_CLOSED);
}

TEST(queue_close_refuses_parked_senders_even_if_a_callback_receives) {
    for (size_t capacity = 0; capacity < 2; capacity++) {
        xco_queue_t *queue = queue_new(capacity, XCO_QUEUE_BLOCK);
        if (capacity) {
            send_now(queue, 1);
        }
        sender_t *first = park_sender(queue, 'a', 2);
        sender_t *second = park_sender(queue, 'b', 3);
        first->then = drain_the_buffer_only;
        xco_queue_close(queue);
        CHECK_EQ(first->payload, 0);
        CHECK_EQ(second->payload, 0);
    }
    CHECK_STR(trace(), "abab");
}

static void unpark_other(sender_t *self) {
    xco_queue_send_unpark(self->queue, &self->other->waiter);
    FREE(self->other);
}

TEST(queue_sender_may_be_unparked_during_close) {
    xco_queue_t *queue = queue_new(0, XCO_QUEUE_BLOCK);
    sender_t *first = park_sender(queue, 'a', 1);
    first->then = unpark_other;
    first->other = park_sender(queue, 'b', 2);
    park_sender(queue, 'c', 3);
    xco_queue_close(queue);
    CHECK_STR(trace(), "ac");
}

TEST(chan_sender_waits_for_a_receiver_through_the_runtime) {
    xco_runtime_t *rt = runtime_new();
    machine_t *machine = machine_new(rt, 's');
    xco_chan_t *chan = NEW(xco_chan_t);
    xco_chan_send_waiter_t *waiter = NEW(xco_chan_send_waiter_t);
    xco_chan_init(chan);
    xco_chan_send_waiter_init(waiter, rt, &machine->base);
    CHECK_EQ(waiter->value, 0);
    CHECK(!waiter->delivered);
    CHECK_EQ(xco_chan_send_poll(chan, 8, waiter), XCO_SEND_BLOCKED);

    uintptr_t value = 0;
    CHECK_EQ(xco_chan_recv(chan, &value), XCO_RECV_GOT);
    CHECK_EQ(value, 8);
    CHECK(waiter->delivered);
    xco_chan_send_unpark(chan, waiter);
    xco_rt_run(rt, 0);
    CHECK_EQ(machine->value, 1);

    CHECK_EQ(xco_chan_send_poll(chan, 9, waiter), XCO_SEND_BLOCKED);
    xco_chan_send_unpark(chan, waiter);
    CHECK_EQ(xco_chan_recv(chan, &value), XCO_RECV_EMPTY);
}

TEST(chan_receiver_waits_for_a_sender) {
    xco_chan_t *chan = NEW(xco_chan_t);
    xco_chan_init(chan);
    probe_t *receiver = park(xco_chan_recv_event(chan), 'r');
    CHECK_EQ(xco_chan_send_poll(chan, 8, NULL), XCO_SEND_DELIVERED);
    CHECK_EQ(receiver->value, 8);
    CHECK(!xco_chan_is_closed(chan));
    xco_chan_close(chan);
    CHECK(xco_chan_is_closed(chan));
    CHECK_EQ(xco_chan_send_poll(chan, 9, NULL), XCO_SEND_CLOSED);
}

static xco_queue_send_op_t *send_op_new(xco_queue_t *queue, uintptr_t value) {
    xco_queue_send_op_t *op = NEW(xco_queue_send_op_t);
    xco_queue_send_op_init(op, queue, value);
    return op;
}

TEST(send_op_resolves_at_once_unless_it_must_block) {
    xco_queue_t *queue = queue_new(1, XCO_QUEUE_BLOCK);
    CHECK_EQ(ready_value(&send_op_new(queue, 5)->done.base), 1);
    CHECK_EQ(receive(queue), 5);
    probe_t *receiver = park(&queue->recv, 'r');
    CHECK_EQ(ready_value(&send_op_new(queue, 6)->done.base), 1);
    CHECK_EQ(receiver->value, 6);
    xco_queue_close(queue);
    CHECK_EQ(ready_value(&send_op_new(queue, 7)->done.base), 0);
    CHECK_EQ(ready_value(&send_op_new(queue_new(0, XCO_QUEUE_DROP_NEWEST), 8)->done.base), 1);
    CHECK_EQ(ready_value(&send_op_new(queue_new(0, XCO_QUEUE_DROP_OLDEST), 8)->done.base), 1);
}

TEST(send_op_fires_with_1_on_delivery_and_0_on_close) {
    xco_queue_t *queue = queue_new(0, XCO_QUEUE_BLOCK);
    xco_queue_send_op_t *delivered = send_op_new(queue, 5);
    xco_queue_send_op_t *refused = send_op_new(queue, 6);
    probe_t *probe = park_then(&delivered->done.base, 'a', free_context, delivered);
    CHECK_EQ(receive(queue), 5);
    CHECK_EQ(probe->value, 1);
    CHECK(!refused->done.set);
    xco_queue_close(queue);
    CHECK_EQ(ready_value(&refused->done.base), 0);
    FREE(queue);
    xco_queue_send_op_deinit(refused);
}

TEST(send_op_deinit_withdraws_the_value) {
    xco_chan_t *chan = queue_new(0, XCO_QUEUE_BLOCK);
    xco_chan_send_op_t *op = NEW(xco_chan_send_op_t);
    xco_chan_send_op_init(op, chan, 5);
    CHECK_EQ(chan->send_head, op);
    xco_chan_send_op_deinit(op);
    xco_queue_send_op_deinit(op);
    CHECK(!op->done.set);
    CHECK_EQ(try_receive(chan), XCO_RECV_EMPTY);
}
