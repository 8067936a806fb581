/* Data that crosses threads. Nothing but the library orders it: relaxed atomics do not. */
#include "support.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static pthread_t start(void *(*function)(void *), void *argument) {
    pthread_t id;
    CHECK_EQ(pthread_create(&id, NULL, function, argument), 0);
    return id;
}

static uintptr_t count_steps(uintptr_t steps) {
    uintptr_t count[1] = {0};
    while (++count[0] < steps) {
        use(count);
        xco_suspend(0);
    }
    return count[0];
}

static void *step_once(void *coro) {
    xco_step(coro, 0);
    return NULL;
}

TEST(a_coroutine_moves_between_threads) {
    xco_coro_t coro;
    xco_spawn(&coro, count_steps, map_stack(), STACK_SIZE, 4);
    pthread_join(start(step_once, &coro.base), NULL);
    pthread_join(start(step_once, &coro.base), NULL);
    CHECK_EQ(xco_step(&coro.base, 0).value, 4);
}

static uintptr_t shared;

static uintptr_t add_for_ever(uintptr_t amount) {
    while (amount) {
        shared += amount;
        amount = xco_suspend(0);
    }
    return 0;
}

TEST(coroutines_of_one_thread_share_data) {
    xco_coro_t first;
    xco_coro_t second;
    xco_spawn(&first, add_for_ever, map_stack(), STACK_SIZE, 1);
    xco_spawn(&second, add_for_ever, map_stack(), STACK_SIZE, 2);
    shared += 4;
    xco_step(&first.base, 8);
    CHECK_EQ(shared, 15);
}

#ifdef XCO_MT

enum { PRODUCERS = 2, MESSAGES = 200 };

typedef struct {
    xco_waiter_t waiter;
    int payload;
} message_t;

static xco_thread_t inbox;
static int received;

static void receive(xco_waiter_t *waiter, uintptr_t value) {
    message_t *message = (message_t *)waiter;
    CHECK_EQ(message->payload, value);
    free(message);
    received++;
}

static uintptr_t post_messages(uintptr_t count) {
    for (uintptr_t i = 0; i < count; i++) {
        message_t *message = malloc(sizeof *message);
        xco_waiter_init(&message->waiter, receive);
        message->waiter.home = &inbox;
        message->payload = (int)i;
        xco_waiter_fire(&message->waiter, i);
    }
    return 0;
}

static void *produce(void *stack) {
    xco_coro_t coro;
    xco_spawn(&coro, post_messages, stack, STACK_SIZE, MESSAGES);
    return NULL;
}

TEST(data_sent_through_the_inbox_is_no_race) {
    xco_thread_init(&inbox, NULL, NULL);
    pthread_t producers[PRODUCERS];
    for (int i = 0; i < PRODUCERS; i++) {
        producers[i] = start(produce, map_stack());
    }
    while (received < PRODUCERS * MESSAGES) {
        xco_thread_drain(&inbox);
        sched_yield();
    }
    for (int i = 0; i < PRODUCERS; i++) {
        pthread_join(producers[i], NULL);
    }
}

#endif

static atomic_bool written;

FRAME void bump_shared(void) {
    shared++;
}

FRAME void *race_from_a_thread(void *unused) {
    bump_shared();
    atomic_store_explicit(&written, true, memory_order_relaxed);
    return unused;
}

FRAME uintptr_t race_from_a_coroutine(uintptr_t unused) {
    xco_suspend(0);
    while (!atomic_load_explicit(&written, memory_order_relaxed)) {
        sched_yield();
    }
    bump_shared();
    return unused;
}

/* Another coroutine is suspended meanwhile. Its frames must stay out of the report. */
TEST(planted_race) {
    xco_coro_t racer;
    xco_coro_t bystander;
    xco_spawn(&racer, race_from_a_coroutine, map_stack(), STACK_SIZE, 0);
    xco_spawn(&bystander, count_steps, map_stack(), STACK_SIZE, 2);
    pthread_t thread = start(race_from_a_thread, NULL);
    xco_step(&racer.base, 0);
    pthread_join(thread, NULL);
}
