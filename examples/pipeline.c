/* A pipeline with back-pressure: count -> square -> print, joined by queues of one slot.
 * A stage that finds its queue full waits, so the first never runs far ahead of the last. */
#include <inttypes.h>
#include <stdio.h>
#include <xco.h>

static xco_runtime_t rt;
static xco_queue_t numbers, squares;

/* Waits for room. Returns false if the queue was closed instead. */
static bool put(xco_queue_t *queue, uintptr_t value) {
    xco_queue_send_op_t send;
    xco_queue_send_op_init(&send, queue, value);
    bool accepted = xco_await(&rt, &send.done.base);
    xco_queue_send_op_deinit(&send);
    return accepted;
}

/* Waits for a value. A closed, drained queue gives 0, so this pipeline never sends one. */
static uintptr_t take(xco_queue_t *queue) {
    return xco_await(&rt, xco_queue_recv_event(queue));
}

static uintptr_t count(uintptr_t limit) {
    for (uintptr_t n = 1; n <= limit && put(&numbers, n); n++) {
        printf("sent %" PRIuPTR "\n", n);
    }
    xco_queue_close(&numbers);
    return 0;
}

static uintptr_t square(uintptr_t unused) {
    (void)unused;
    uintptr_t n = take(&numbers);
    while (n != 0 && put(&squares, n * n)) {
        n = take(&numbers);
    }
    xco_queue_close(&squares);
    return 0;
}

static uintptr_t print(uintptr_t unused) {
    (void)unused;
    for (uintptr_t n = take(&squares); n != 0; n = take(&squares)) {
        printf("        got %" PRIuPTR "\n", n);
    }
    puts("        end");
    return 0;
}

int main(void) {
    static _Alignas(XCO_STACK_ALIGN) char stacks[3][64 * 1024];
    xco_coro_t stages[3];
    uintptr_t number_slot, square_slot;

    xco_rt_init(&rt);
    xco_queue_init(&numbers, &number_slot, 1, XCO_QUEUE_BLOCK);
    xco_queue_init(&squares, &square_slot, 1, XCO_QUEUE_BLOCK);

    xco_spawn(&stages[0], count, stacks[0], sizeof stacks[0], 10);
    xco_spawn(&stages[1], square, stacks[1], sizeof stacks[1], 0);
    xco_spawn(&stages[2], print, stacks[2], sizeof stacks[2], 0);
    xco_rt_run(&rt, 0);
    return 0;
}
