/* The rules that all waitlists share, checked on each kind of event. */
#include "support.h"

#include <string.h>

typedef struct {
    void *object;
    xco_event_t *event;
    xco_waiter_t **head;
    xco_waiter_t **tail; /* NULL for the one-pointer lists */
    /* Fires those parked now, and returns the payload that they should have got. */
    uintptr_t (*signal)(void *object);
} subject_t;

static subject_t subject;

static uintptr_t signal_subject(void) {
    return subject.signal(subject.object);
}

static size_t count_parked(void) {
    size_t count = 0;
    for (xco_waiter_t *waiter = *subject.head; waiter; waiter = waiter->next) {
        count++;
    }
    return count;
}

static uintptr_t signal_latch(void *latch) {
    xco_latch_set(latch, 7);
    return 7;
}

static subject_t latch_subject(void) {
    xco_latch_t *latch = latch_new();
    return (subject_t){latch, &latch->base, &latch->waiters, NULL, signal_latch};
}

static uintptr_t signal_notify(void *notify) {
    xco_notify_all(notify);
    return 0;
}

static subject_t notify_subject(void) {
    xco_notify_t *notify = notify_new();
    return (subject_t){notify, &notify->base, &notify->head, &notify->tail, signal_notify};
}

static uintptr_t signal_semaphore(void *semaphore) {
    xco_semaphore_release(semaphore, count_parked());
    return 0;
}

static subject_t semaphore_subject(void) {
    xco_semaphore_t *sem = semaphore_new(0);
    return (subject_t){sem, &sem->acquire, &sem->head, &sem->tail, signal_semaphore};
}

static uintptr_t signal_queue(void *queue) {
    for (size_t left = count_parked(); left > 0; left--) {
        xco_queue_send_poll(queue, 7, NULL);
    }
    return 7;
}

static subject_t queue_subject(void) {
    xco_queue_t *queue = queue_new(0, XCO_QUEUE_BLOCK);
    return (subject_t){queue, &queue->recv, &queue->recv_head, &queue->recv_tail, signal_queue};
}

static uintptr_t signal_broadcast(void *broadcast) {
    static uintptr_t last_value;
    uintptr_t value = ++last_value;
    xco_broadcast_publish(broadcast, value);
    return value;
}

static subject_t broadcast_subject(void) {
    xco_broadcast_t *slot = NEW(xco_broadcast_t);
    xco_broadcast_init(slot);
    return (subject_t){slot, &slot->base, &slot->waiters, NULL, signal_broadcast};
}

static uintptr_t signal_ticker(void *object) {
    xco_timers_t *timers = ((xco_ticker_t *)object)->src;
    uint64_t deadline = xco_timers_peek(timers);
    xco_timers_advance(timers, deadline);
    return (uintptr_t)deadline;
}

static subject_t ticker_subject(void) {
    xco_ticker_t *ticker = NEW(xco_ticker_t);
    xco_ticker_init(ticker, heap_new(), 10, 10);
    return (subject_t){ticker, &ticker->base, &ticker->waiters, NULL, signal_ticker};
}

#define TEST_ON(kind, rule)                                                                        \
    TEST(kind##_##rule) {                                                                          \
        subject = kind##_subject();                                                                \
        rule();                                                                                    \
    }

#define TEST_ON_REPEATED_ROUNDS(rule)                                                              \
    TEST_ON(notify, rule)                                                                          \
    TEST_ON(broadcast, rule)                                                                       \
    TEST_ON(ticker, rule)

#define TEST_ON_ALL(rule)                                                                          \
    TEST_ON_REPEATED_ROUNDS(rule)                                                                  \
    TEST_ON(latch, rule)                                                                           \
    TEST_ON(semaphore, rule)                                                                       \
    TEST_ON(queue, rule)

static void check_list(const char *names) {
    xco_waiter_t *last = NULL;
    CHECK_EQ(count_parked(), strlen(names));
    for (xco_waiter_t *waiter = *subject.head; waiter; waiter = waiter->next) {
        CHECK_EQ(((probe_t *)waiter)->name, *names++);
        last = waiter;
    }
    if (subject.tail) {
        CHECK_EQ(*subject.tail, last);
    }
}

static void unpark(probe_t *probe) {
    xco_event_unpark(subject.event, &probe->waiter);
}

static void fires_in_parking_order(void) {
    uintptr_t out = UNTOUCHED;
    CHECK(!xco_event_poll(subject.event, &out, NULL));
    CHECK_EQ(out, UNTOUCHED);
    check_list("");
    probe_t *first = park(subject.event, 'a');
    park(subject.event, 'b');
    probe_t *last = park(subject.event, 'c');
    check_list("abc");
    uintptr_t payload = signal_subject();
    CHECK_STR(trace(), "abc");
    CHECK_EQ(first->value, payload);
    CHECK_EQ(last->value, payload);
    check_list("");
}
TEST_ON_ALL(fires_in_parking_order)

static void unparks_from_any_position(void) {
    unpark(park(subject.event, 'x'));
    check_list("");
    probe_t *first = park(subject.event, 'a');
    park(subject.event, 'b');
    probe_t *middle = park(subject.event, 'c');
    park(subject.event, 'd');
    probe_t *last = park(subject.event, 'e');
    unpark(middle);
    check_list("abde");
    unpark(last);
    check_list("abd");
    unpark(first);
    check_list("bd");
    FREE(middle);
    FREE(last);
    CHECK(!xco_event_poll(subject.event, NULL, &first->waiter));
    check_list("bda");
    signal_subject();
    CHECK_STR(trace(), "bda");
}
TEST_ON_ALL(unparks_from_any_position)

static void unpark_ignores_a_waiter_that_is_not_parked(void) {
    probe_t *never_parked = probe_new('n');
    unpark(never_parked);
    probe_t *fired = probe_new('f');
    xco_waiter_fire(&fired->waiter, 0);
    park(subject.event, 'a');
    probe_t *unparked = park(subject.event, 'u');
    park(subject.event, 'b');
    unpark(unparked);
    unpark(unparked);
    unpark(never_parked);
    unpark(fired);
    check_list("ab");
}
TEST_ON_ALL(unpark_ignores_a_waiter_that_is_not_parked)

static void unpark_leaves_a_waker_on_the_ready_queue(void) {
    xco_runtime_t *rt = runtime_new();
    machine_t *machines[] = {machine_new(rt, 'a'), machine_new(rt, 'b'), machine_new(rt, 'c')};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        CHECK(!xco_event_poll(subject.event, NULL, &machines[i]->waker.base));
    }
    uintptr_t payload = signal_subject();
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        xco_event_unpark(subject.event, &machines[i]->waker.base);
    }
    check_list("");
    xco_rt_run(rt, 0);
    CHECK_STR(trace(), "abc");
    CHECK_EQ(machines[1]->value, payload);
}
TEST_ON_ALL(unpark_leaves_a_waker_on_the_ready_queue)

/* A walk along the list, from either end, would fault. */
static void parks_and_unparks_in_constant_time(void) {
    probe_t *probes[11];
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        probes[i] = park(subject.event, (char)('a' + i));
    }
    FREE(probes[3]);
    FREE(probes[7]);
    unpark(probes[5]);
    unpark(probes[10]);
    unpark(probes[0]);
    park(subject.event, 'z');
    pages_restore(probes[3], sizeof(probe_t));
    pages_restore(probes[7], sizeof(probe_t));
    check_list("bcdeghijz");
}
TEST_ON_ALL(parks_and_unparks_in_constant_time)

static void callback_may_free_its_waiter(void) {
    park_then(subject.event, 'a', free_self, NULL);
    park_then(subject.event, 'b', free_self, NULL);
    park_then(subject.event, 'c', free_self, NULL);
    signal_subject();
    CHECK_STR(trace(), "abc");
}
TEST_ON_ALL(callback_may_free_its_waiter)

static void unpark_and_free_context(probe_t *self) {
    unpark(self->context);
    free_context(self);
}

static void callback_may_unpark_a_later_waiter(void) {
    probe_t *a = park_then(subject.event, 'a', unpark_and_free_context, NULL);
    a->context = park(subject.event, 'x');
    probe_t *b = park_then(subject.event, 'b', unpark_and_free_context, NULL);
    probe_t *c = park_then(subject.event, 'c', unpark_and_free_context, NULL);
    b->context = park(subject.event, 'y');
    park(subject.event, 'd');
    c->context = park(subject.event, 'z');
    signal_subject();
    CHECK_STR(trace(), "abcd");
    check_list("");
}
TEST_ON_ALL(callback_may_unpark_a_later_waiter)

static void signal_again(probe_t *self) {
    (void)self;
    signal_subject();
}

static void callback_may_signal_again(void) {
    park_then(subject.event, 'a', signal_again, NULL);
    park_then(subject.event, 'b', signal_again, NULL);
    park(subject.event, 'c');
    signal_subject();
    CHECK_STR(trace(), "abc");
}
TEST_ON_ALL(callback_may_signal_again)

static void waiter_that_parks_again_waits_for_the_next_round(void) {
    park_then(subject.event, 'a', park_again_once, subject.event);
    park_then(subject.event, 'b', park_again_once, subject.event);
    signal_subject();
    CHECK_STR(trace(), "ab");
    check_list("ab");
    signal_subject();
    CHECK_STR(trace(), "abab");
}
TEST_ON_REPEATED_ROUNDS(waiter_that_parks_again_waits_for_the_next_round)

static void round_does_not_touch_the_event_again(void) {
    park_then(subject.event, 'a', free_context, subject.object);
    probe_t *last = park(subject.event, 'b');
    uintptr_t payload = signal_subject();
    CHECK_STR(trace(), "ab");
    CHECK_EQ(last->value, payload);
}
TEST_ON(latch, round_does_not_touch_the_event_again)
TEST_ON(notify, round_does_not_touch_the_event_again)
TEST_ON(broadcast, round_does_not_touch_the_event_again)

/* The model: a waiter is idle, on the event, or in the round that began at some depth. */
enum { IDLE = -1, ON_EVENT = 0, MAX_DEPTH = 4 };

typedef struct {
    xco_waiter_t waiter;
    int place;
    unsigned ticket;
} modelled_t;

static modelled_t modelled[12];
static int depth;
static uintptr_t round_payload[MAX_DEPTH + 1];

static modelled_t *first_in(int place, unsigned after_ticket) {
    modelled_t *first = NULL;
    for (modelled_t *each = modelled; each < modelled + COUNT_OF(modelled); each++) {
        bool eligible = each->place == place && each->ticket > after_ticket;
        if (eligible && (!first || each->ticket < first->ticket)) {
            first = each;
        }
    }
    return first;
}

static void check_against_model(void) {
    xco_waiter_t *last = NULL;
    xco_waiter_t *actual = *subject.head;
    for (modelled_t *each = first_in(ON_EVENT, 0); each; each = first_in(ON_EVENT, each->ticket)) {
        CHECK_EQ(actual, &each->waiter);
        last = actual;
        actual = actual->next;
    }
    CHECK_EQ(actual, NULL);
    CHECK(!subject.tail || *subject.tail == last);
}

static void modelled_round(void) {
    depth++;
    for (modelled_t *each; (each = first_in(ON_EVENT, 0));) {
        each->place = depth;
    }
    round_payload[depth] = UINTPTR_MAX;
    uintptr_t payload = signal_subject();
    CHECK(round_payload[depth] == UINTPTR_MAX || round_payload[depth] == payload);
    CHECK_EQ(first_in(depth, 0), NULL);
    depth--;
}

static void random_operation(void) {
    static unsigned last_ticket;
    modelled_t *chosen = &modelled[random_below(COUNT_OF(modelled))];
    uint32_t choice = random_below(10);
    if (choice == 0 && depth < MAX_DEPTH) {
        modelled_round();
    } else if (choice < 4) {
        xco_event_unpark(subject.event, &chosen->waiter);
        chosen->place = IDLE;
    } else if (chosen->place == IDLE) {
        CHECK(!xco_event_poll(subject.event, NULL, &chosen->waiter));
        chosen->place = ON_EVENT;
        chosen->ticket = ++last_ticket;
    }
    check_against_model();
}

static void modelled_fire(xco_waiter_t *waiter, uintptr_t value) {
    CHECK_EQ(waiter, first_in(depth, 0));
    CHECK(round_payload[depth] == UINTPTR_MAX || round_payload[depth] == value);
    round_payload[depth] = value;
    ((modelled_t *)waiter)->place = IDLE;
    for (uint32_t left = random_below(5); left > 0; left--) {
        random_operation();
    }
}

static void nested_rounds_match_a_model(void) {
    for (size_t i = 0; i < COUNT_OF(modelled); i++) {
        xco_waiter_init(&modelled[i].waiter, modelled_fire);
        modelled[i].place = IDLE;
    }
    for (int i = 0; i < 10000; i++) {
        random_operation();
    }
}
TEST_ON_REPEATED_ROUNDS(nested_rounds_match_a_model)

TEST(unpark_from_the_wrong_event_spares_the_ends_of_a_list) {
    xco_latch_t *right = latch_new();
    xco_latch_t *wrong = latch_new();
    probe_t *first = park(&right->base, 'a');
    probe_t *last = park(&right->base, 'b');
    park(&wrong->base, 'c');
    xco_event_unpark(&wrong->base, &first->waiter);
    xco_event_unpark(&wrong->base, &last->waiter);
    xco_latch_set(right, 0);
    xco_latch_set(wrong, 0);
    CHECK_STR(trace(), "abc");
}
