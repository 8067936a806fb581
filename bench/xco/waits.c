/* Fibers that wait for each other, for the clock and for the pool, and their local values. */
#include <semaphore.h>
#include <time.h>

#include "in_fiber.h"

/* A rally is a ping-pong in each of SIZE pairs of fibers. Each fiber has a mailbox. */
typedef struct {
    xco_queue_t queue;
    xco_sched_channel_t *channel;
    xco_sched_semaphore_t filled;
    xco_sched_mutex_t mutex;
    xco_sched_cond_t changed;
    uintptr_t value;
} mailbox_t;

static mailbox_t *mailboxes;
static uint64_t deadline = XCO_FOREVER;

/* It is inlined, so that `put` and `take` are too. */
__attribute__((always_inline)) static inline int
play(void *index, void (*put)(mailbox_t *, uintptr_t), uintptr_t (*take)(mailbox_t *)) {
    uintptr_t id = (uintptr_t)index;
    mailbox_t *own = &mailboxes[id], *other = &mailboxes[id ^ 1];
    for (uintptr_t ball = share(); ball > 0; ball--) {
        if (id % 2 == 0) {
            put(other, ball);
            REQUIRE(take(own) == ball + 1);
        } else {
            put(other, take(own) + 1);
        }
    }
    return 0;
}

static void queue_put(mailbox_t *box, uintptr_t value) {
    REQUIRE(xco_fiber_send(&box->queue, value, deadline) == 0);
}

static uintptr_t queue_take(mailbox_t *box) {
    REQUIRE(xco_fiber_recv(&box->queue, &box->value, deadline) == 0);
    return box->value;
}

static void channel_put(mailbox_t *box, uintptr_t value) {
    REQUIRE(xco_sched_channel_send(box->channel, value, XCO_FOREVER) == 0);
}

static uintptr_t channel_take(mailbox_t *box) {
    REQUIRE(xco_sched_channel_recv(box->channel, &box->value, XCO_FOREVER) == 0);
    return box->value;
}

static void semaphore_put(mailbox_t *box, uintptr_t value) {
    box->value = value;
    xco_sched_semaphore_release(&box->filled, 1);
}

static uintptr_t semaphore_take(mailbox_t *box) {
    REQUIRE(xco_sched_semaphore_acquire(&box->filled, XCO_FOREVER) == 0);
    return box->value;
}

static void cond_put(mailbox_t *box, uintptr_t value) {
    REQUIRE(xco_sched_mutex_lock(&box->mutex, XCO_FOREVER) == 0);
    box->value = value;
    xco_sched_mutex_unlock(&box->mutex);
    xco_sched_cond_signal(&box->changed);
}

static uintptr_t cond_take(mailbox_t *box) {
    REQUIRE(xco_sched_mutex_lock(&box->mutex, XCO_FOREVER) == 0);
    while (box->value == 0) {
        REQUIRE(xco_sched_cond_wait(&box->changed, &box->mutex, XCO_FOREVER) == 0);
    }
    uintptr_t value = box->value;
    box->value = 0;
    xco_sched_mutex_unlock(&box->mutex);
    return value;
}

static void rally(xco_fiber_fn player) {
    mailboxes = bench_alloc(2 * size, sizeof *mailboxes);
    for (size_t id = 0; id < 2 * size; id++) {
        xco_chan_init(&mailboxes[id].queue);
        REQUIRE(xco_sched_channel_new(&mailboxes[id].channel, 0) == 0);
    }
    start_clock(bench_now);
    in_fibers(2 * size, player);
    stop_clock(size * share());
}

#define RALLY(kind)                                                                                \
    static int kind##_player(void *index) {                                                        \
        return play(index, kind##_put, kind##_take);                                               \
    }                                                                                              \
    static void kind##_rally(void) {                                                               \
        rally(kind##_player);                                                                      \
    }

RALLY(queue)
RALLY(channel)
RALLY(semaphore)
RALLY(cond)

static void deadline_rally(void) {
    deadline = xco_fiber_deadline(FAR_AWAY);
    queue_rally();
}

static void pushed_rally(void) {
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, xco_fiber_deadline(FAR_AWAY));
    queue_rally();
    REQUIRE(!xco_fiber_pop_deadline(&frame));
}

static uint64_t sum;

static int yield_and_add(void *index) {
    REQUIRE(xco_fiber_yield() == 0);
    sum += (uintptr_t)index;
    return 0;
}

static void fan_out(void) {
    start_clock(bench_now);
    for (size_t left = share(); left > 0; left--) {
        sum = 0;
        in_fibers(size, yield_and_add);
        REQUIRE(sum == bench_sum_below(size));
    }
    stop_clock(size * share());
}

static void sleep_often(size_t count, uint64_t duration) {
    uint64_t earliest_end = bench_now() + count * duration;
    struct timespec span = {0, (long)duration};
    for (size_t i = 0; i < count; i++) {
        REQUIRE((plain ? nanosleep(&span, NULL) : xco_fiber_sleep(duration)) == 0);
    }
    REQUIRE(bench_now() >= earliest_end);
}

/* SIZE is in microseconds. */
static void sleep_alone(void) {
    start_clock(bench_now);
    sleep_often(iterations, size * 1000);
    stop_clock(iterations);
}

static int sleeper(void *index) {
    (void)index;
    sleep_often(share(), MILLISECOND);
    return 0;
}

static void sleepers(void) {
    start_clock(bench_cpu_now);
    in_fibers(size, sleeper);
    stop_clock(size * share());
}

static sem_t asked, answered;
static uintptr_t question;

static uintptr_t successor(uintptr_t value) {
    return value + 1;
}

static void *answer_questions(void *unused) {
    for (size_t left = size * share(); left > 0; left--) {
        REQUIRE(sem_wait(&asked) == 0);
        question = successor(question);
        REQUIRE(sem_post(&answered) == 0);
    }
    return unused;
}

static int ask_questions(void *index) {
    (void)index;
    for (uintptr_t value = share(), answer; value > 0; value--) {
        if (plain) {
            question = value;
            REQUIRE(sem_post(&asked) == 0 && sem_wait(&answered) == 0);
            answer = question;
        } else {
            REQUIRE(xco_io_offload(successor, value, &answer, XCO_FOREVER) == 0);
        }
        REQUIRE(answer == value + 1);
    }
    return 0;
}

static void offload(void) {
    pthread_t thread;
    REQUIRE(sem_init(&asked, 0, 0) == 0 && sem_init(&answered, 0, 0) == 0);
    REQUIRE(!plain || pthread_create(&thread, NULL, answer_questions, NULL) == 0);
    start_clock(bench_now);
    in_fibers(size, ask_questions);
    stop_clock(size * share());
    REQUIRE(!plain || pthread_join(thread, NULL) == 0);
}

static void locals(void) {
    pthread_key_t *keys = bench_alloc(size, sizeof *keys);
    for (pthread_key_t *key = keys; key < keys + size; key++) {
        REQUIRE(plain ? pthread_key_create(key, NULL) == 0 && pthread_setspecific(*key, key) == 0
                      : xco_fiber_set_local(key, key, NULL) == 0);
    }
    start_clock(bench_now);
    for (size_t left = share(); left > 0; left--) {
        for (pthread_key_t *key = keys; key < keys + size; key++) {
            REQUIRE((plain ? pthread_getspecific(*key) : xco_fiber_get_local(key)) == key);
        }
    }
    stop_clock(size * share());
    for (pthread_key_t *key = keys; key < keys + size; key++) {
        REQUIRE((plain ? pthread_key_delete(*key) : xco_fiber_set_local(key, NULL, NULL)) == 0);
    }
}

FIBER_MAIN({"rally", queue_rally}, {"rally-deadline", deadline_rally},
           {"rally-pushed", pushed_rally}, {"rally-channel", channel_rally},
           {"rally-semaphore", semaphore_rally}, {"rally-cond", cond_rally}, {"fan-out", fan_out},
           {"sleep", sleep_alone}, {"sleepers", sleepers}, {"offload", offload}, {"locals", locals})
