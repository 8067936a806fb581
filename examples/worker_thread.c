/* A coroutine hands slow work to another thread and waits for the answer. The job's one waiter
 * travels to the worker's inbox and back; events are only ever touched by the main thread. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <xco.h>

#ifndef XCO_MT
#error "build with: pkg-config --cflags --libs xco-mt"
#endif

/* An inbox, and the means for its thread to sleep while it is empty. */
typedef struct {
    xco_thread_t inbox;
    pthread_mutex_t lock;
    pthread_cond_t arrived;
} mailbox_t;

typedef struct {
    xco_waiter_t waiter; /* first, so that callbacks can cast back */
    xco_latch_t answer;
} job_t;

static mailbox_t home = {.lock = PTHREAD_MUTEX_INITIALIZER, .arrived = PTHREAD_COND_INITIALIZER};
static mailbox_t worker = {.lock = PTHREAD_MUTEX_INITIALIZER, .arrived = PTHREAD_COND_INITIALIZER};
static xco_runtime_t rt;
static bool worker_stopped; /* belongs to the worker */

static void ring(xco_thread_t *inbox) {
    mailbox_t *box = inbox->wakeup_ud;
    pthread_mutex_lock(&box->lock);
    pthread_cond_signal(&box->arrived);
    pthread_mutex_unlock(&box->lock);
}

static void wait_for_mail(mailbox_t *box) {
    pthread_mutex_lock(&box->lock);
    while (xco_thread_try_park(&box->inbox)) {
        pthread_cond_wait(&box->arrived, &box->lock);
    }
    pthread_mutex_unlock(&box->lock);
}

/* Makes `callback(waiter, value)` run on the thread that owns `box`. */
static void call_on(mailbox_t *box, xco_waiter_t *waiter,
                    void (*callback)(xco_waiter_t *, uintptr_t), uintptr_t value) {
    xco_waiter_init(waiter, callback);
    waiter->home = &box->inbox;
    xco_waiter_fire(waiter, value);
}

static void deliver(xco_waiter_t *waiter, uintptr_t answer) {
    xco_latch_set(&((job_t *)waiter)->answer, answer);
}

static void factorial(xco_waiter_t *waiter, uintptr_t n) {
    uintptr_t product = 1;
    for (uintptr_t factor = 2; factor <= n; factor++) {
        product *= factor;
    }
    call_on(&home, waiter, deliver, product);
}

static void stop(xco_waiter_t *waiter, uintptr_t unused) {
    (void)waiter;
    (void)unused;
    worker_stopped = true;
}

static void *worker_main(void *unused) {
    (void)unused;
    while (!worker_stopped) {
        wait_for_mail(&worker);
        xco_thread_drain(&worker.inbox);
    }
    return NULL;
}

static uintptr_t ask(uintptr_t limit) {
    for (uintptr_t n = 4; n <= limit; n += 4) {
        job_t job;
        xco_latch_init(&job.answer);
        call_on(&worker, &job.waiter, factorial, n);
        printf("%" PRIuPTR "! = %" PRIuPTR "\n", n, xco_await(&rt, &job.answer.base));
    }
    return 0;
}

int main(void) {
    static _Alignas(XCO_STACK_ALIGN) char stack[64 * 1024];
    xco_coro_t asker;
    xco_waiter_t goodbye;
    pthread_t thread;

    xco_thread_init(&home.inbox, ring, &home);
    xco_thread_init(&worker.inbox, ring, &worker);
    xco_rt_init(&rt);
    xco_rt_attach_thread(&rt, &home.inbox);
    if (pthread_create(&thread, NULL, worker_main, NULL) != 0) {
        return 1;
    }

    xco_spawn(&asker, ask, stack, sizeof stack, 12);
    while (xco_mach_status(&asker.base) != XCO_STEP_DEAD) {
        wait_for_mail(&home);
        xco_rt_run(&rt, 0);
    }

    call_on(&worker, &goodbye, stop, 0);
    pthread_join(thread, NULL);
    return 0;
}
