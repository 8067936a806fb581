/* XCO_MT on real threads. A lost wake-up shows as a case that runs into the time limit. */
#include "support.h"

#ifdef XCO_MT

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>

/* A thread that sleeps on a condition variable while its inbox is empty. */
typedef struct {
    xco_thread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t condition;
    bool finished;
} worker_t;

static void worker_wakeup(xco_thread_t *thread) {
    worker_t *self = thread->wakeup_ud;
    pthread_mutex_lock(&self->mutex);
    pthread_cond_signal(&self->condition);
    pthread_mutex_unlock(&self->mutex);
}

static worker_t *worker_new(void) {
    worker_t *worker = NEW(worker_t);
    xco_thread_init(&worker->thread, worker_wakeup, worker);
    CHECK_EQ(pthread_mutex_init(&worker->mutex, NULL), 0);
    CHECK_EQ(pthread_cond_init(&worker->condition, NULL), 0);
    worker->finished = false;
    return worker;
}

static void *worker_loop(void *argument) {
    worker_t *self = argument;
    while (!self->finished) {
        pthread_mutex_lock(&self->mutex);
        while (xco_thread_try_park(&self->thread)) {
            pthread_cond_wait(&self->condition, &self->mutex);
        }
        pthread_mutex_unlock(&self->mutex);
        if (self->thread.rt) {
            xco_rt_run(self->thread.rt, 0);
        } else {
            xco_thread_drain(&self->thread);
        }
    }
    return NULL;
}

static worker_t *current_worker(void) {
    return xco__thread_current->wakeup_ud;
}

static pthread_t start(void *(*function)(void *), void *argument) {
    pthread_t id;
    CHECK_EQ(pthread_create(&id, NULL, function, argument), 0);
    return id;
}

static void join(pthread_t id) {
    CHECK_EQ(pthread_join(id, NULL), 0);
}

enum { PRODUCERS = 4, POSTS = 20000 };

typedef struct {
    xco_waiter_t waiter;
    uintptr_t producer;
} message_t;

static worker_t *consumer;
static uintptr_t received[PRODUCERS];
static size_t received_in_all;

static void receive_in_order(xco_waiter_t *waiter, uintptr_t sequence) {
    CHECK_EQ(current_worker(), consumer);
    CHECK_EQ(sequence, received[((message_t *)waiter)->producer]++);
    consumer->finished = ++received_in_all == PRODUCERS * POSTS;
}

static void send_message(message_t *message, uintptr_t producer, uintptr_t sequence) {
    xco_waiter_init(&message->waiter, receive_in_order);
    message->producer = producer;
    message->waiter.value = sequence;
    xco_thread_post(&consumer->thread, &message->waiter);
}

static void *produce(void *producer) {
    message_t *messages = pages_new(POSTS * sizeof *messages);
    for (uintptr_t i = 0; i < POSTS; i++) {
        send_message(&messages[i], (uintptr_t)producer, i);
        CHECK_EQ(xco__thread_current, NULL);
    }
    return NULL;
}

TEST(posts_of_each_thread_fire_once_and_in_order) {
    consumer = worker_new();
    pthread_t producers[PRODUCERS];
    for (uintptr_t i = 0; i < PRODUCERS; i++) {
        producers[i] = start(produce, (void *)i);
    }
    worker_loop(consumer);
    for (size_t i = 0; i < PRODUCERS; i++) {
        join(producers[i]);
        CHECK_EQ(received[i], POSTS);
    }
    CHECK(xco_thread_try_park(&consumer->thread));
}

/* On Windows no signal interrupts a thread. */
#ifndef _WIN32

enum { SIGNALS = 200 };

static atomic_uint signals_handled;

static void post_from_handler(int number) {
    static message_t messages[SIGNALS];
    (void)number;
    if (signals_handled < SIGNALS) {
        send_message(&messages[signals_handled], 1, signals_handled);
        signals_handled++;
    }
}

/* The handler interrupts posts and drains of the same inbox, where a lock would deadlock. */
TEST(post_is_safe_in_a_signal_handler) {
    consumer = worker_new();
    consumer->thread.wakeup = NULL;
    struct sigaction action = {.sa_handler = post_from_handler};
    sigemptyset(&action.sa_mask);
    CHECK_EQ(sigaction(SIGALRM, &action, NULL), 0);
    const struct itimerval often = {.it_interval = {0, 200}, .it_value = {0, 200}};
    CHECK_EQ(setitimer(ITIMER_REAL, &often, NULL), 0);

    uintptr_t sent = 0;
    while (received[1] < SIGNALS) {
        message_t message;
        send_message(&message, 0, sent++);
        xco_thread_drain(&consumer->thread);
        CHECK_EQ(received[0], sent);
    }
    CHECK_EQ(setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL), 0);
}

#endif

enum { ROUND_TRIPS = 1000 };

typedef struct {
    xco_waiter_t waiter;
    xco_waker_t *reply_to;
} job_t;

static void double_and_reply(xco_waiter_t *waiter, uintptr_t number) {
    current_worker()->finished = number == ROUND_TRIPS;
    xco_waiter_fire(&((job_t *)waiter)->reply_to->base, 2 * number);
}

static uintptr_t ask_the_worker(uintptr_t worker) {
    worker_t *home = current_worker();
    pthread_t own_id = pthread_self();
    xco_waker_t waker;
    xco_waker_init(&waker, home->thread.rt, &xco_self()->base);
    for (uintptr_t number = 1; number <= ROUND_TRIPS; number++) {
        job_t job = {.reply_to = &waker};
        xco_waiter_init(&job.waiter, double_and_reply);
        job.waiter.home = &((worker_t *)worker)->thread;
        xco_waiter_fire(&job.waiter, number);
        CHECK_EQ(xco_suspend(0), 2 * number);
        CHECK(pthread_equal(pthread_self(), own_id));
    }
    home->finished = true;
    return 0;
}

TEST(coroutine_and_worker_never_lose_a_wakeup) {
    worker_t *home = worker_new();
    worker_t *worker = worker_new();
    xco_runtime_t *rt = runtime_new();
    xco_rt_attach_thread(rt, &home->thread);
    xco_coro_t *coroutine = coroutine_new(ask_the_worker);
    xco_waker_t first_step;
    xco_waker_init(&first_step, rt, &coroutine->base);
    xco_waiter_fire(&first_step.base, (uintptr_t)worker);

    pthread_t id = start(worker_loop, worker);
    worker_loop(home);
    join(id);
    CHECK_EQ(coroutine->base.status, XCO_STEP_DEAD);
}

static uintptr_t suspend_once(uintptr_t self) {
    CHECK_EQ(xco_self(), self);
    return xco_suspend(1);
}

static void *run_a_coroutine(void *unused) {
    CHECK_EQ(xco_self(), NULL);
    xco_coro_t *coroutine = coroutine_new(suspend_once);
    CHECK_STEP(xco_step(&coroutine->base, (uintptr_t)coroutine), XCO_STEP_SUSPENDED, 1);
    CHECK_STEP(xco_step(&coroutine->base, 2), XCO_STEP_DEAD, 2);
    CHECK_EQ(xco_self(), NULL);
    return unused;
}

static uintptr_t run_another_thread_meanwhile(uintptr_t unused) {
    (void)unused;
    join(start(run_a_coroutine, NULL));
    return (uintptr_t)xco_self();
}

TEST(self_is_per_thread) {
    xco_coro_t *coroutine = coroutine_new(run_another_thread_meanwhile);
    CHECK_STEP(xco_step(&coroutine->base, 0), XCO_STEP_DEAD, coroutine);
}

static void *finish_coroutine(void *coroutine) {
    CHECK_STEP(xco_step(coroutine, 2), XCO_STEP_DEAD, 2);
    CHECK_EQ(xco_self(), NULL);
    return NULL;
}

TEST(suspended_coroutine_can_be_finished_by_another_thread) {
    xco_coro_t *coroutine = coroutine_new(suspend_once);
    xco_step(&coroutine->base, (uintptr_t)coroutine);
    join(start(finish_coroutine, coroutine));
    CHECK_EQ(coroutine->base.status, XCO_STEP_DEAD);
    CHECK_EQ(xco_self(), NULL);
}

#endif
