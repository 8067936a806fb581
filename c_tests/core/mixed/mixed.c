/* Objects built on the two headers share structs: each call goes to a side picked at random. */
#include "side.h"

enum { REPEATS = 50 };

static xco_runtime_t rt;

static const side_t *either(void) {
    return random_below(2) ? &our_side : &original_side;
}

TEST(ready_queue_is_shared) {
    machine_t *machines[8];
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        machines[i] = machine_new(NULL, (char)('a' + i));
    }
    either()->xco_rt_init(&rt);
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        either()->xco_waker_init(&machines[i]->waker, &rt, &machines[i]->base);
        if (i % 2) {
            either()->xco_rt_enqueue(&rt, &machines[i]->waker.base);
        } else {
            either()->xco_waiter_fire(&machines[i]->waker.base, 0);
        }
    }
    xco_rt_run(&rt, 0);
    CHECK_STR(trace(), "abcdefgh");
}

TEST(timer_heap_is_shared) {
    xco_pairing_heap_t heap;
    xco_timer_t timers[24];
    either()->xco_pairing_heap_init(&heap);
    for (size_t i = 0; i < COUNT_OF(timers); i++) {
        either()->xco_timer_init(&timers[i], &heap.base, 2 - i / 12);
        park(xco_timer_event(&timers[i]), (char)('a' + i));
    }
    for (size_t i = 0; i < COUNT_OF(timers); i += 2) {
        either()->xco_timer_deinit(&timers[i]);
    }
    either()->xco_timers_advance(&heap.base, 2);
    CHECK_STR(trace(), "nprtvxbdfhjl");
}

static uintptr_t sum_until_timeout(xco_task_t *task, uintptr_t queue) {
    (void)task;
    xco_event_t *values = xco_queue_recv_event((xco_queue_t *)queue);
    xco_timeout_t timeout;
    xco_timeout_init(&timeout, rt.timers, 10);
    uintptr_t sum = 0;
    uintptr_t value;
    while (either()->xco_await_or_cancel(&rt, values, &timeout.cancel, &value)) {
        sum += value;
        either()->xco_yield(&rt);
    }
    either()->xco_timeout_deinit(&timeout);
    return sum;
}

static uintptr_t send_1_to_10(uintptr_t queue) {
    for (uintptr_t value = 1; value <= 10; value++) {
        xco_queue_send_op_t op;
        xco_queue_send_op_init(&op, (xco_queue_t *)queue, value);
        CHECK_EQ(either()->xco_await(&rt, &op.done.base), 1);
    }
    return 0;
}

TEST(coroutines_share_a_queue_and_a_runtime) {
    void *stack = pages_new(STACK_SIZE);
    for (int i = 0; i < REPEATS; i++) {
        uintptr_t buffer[2];
        xco_queue_t queue;
        xco_cotask_t summer;
        either()->xco_rt_init(&rt);
        xco_rt_attach_timers(&rt, heap_new());
        either()->xco_queue_init(&queue, buffer, COUNT_OF(buffer), XCO_QUEUE_BLOCK);
        either()->xco_cotask_spawn(&summer, sum_until_timeout, stack, STACK_SIZE,
                                   (uintptr_t)&queue);
        either()->xco_step(&coroutine_new(send_1_to_10)->base, (uintptr_t)&queue);
        xco_rt_run(&rt, 0);
        xco_rt_run(&rt, 10);
        CHECK_EQ(ready_value(xco_task_done_event(&summer.task)), 55);
    }
}
