/* Prints "got 42" when compiled against this library's xco.h. Against the original header it
 * prints "got 43": that xco_await drops the value that woke it. See docs/migration.md. */
#include <stdio.h>
#include <xco.h>

static xco_runtime_t rt;
static xco_queue_t queue;

static uintptr_t receive(uintptr_t unused) {
    (void)unused;
    printf("got %d\n", (int)xco_await(&rt, xco_queue_recv_event(&queue)));
    return 0;
}

int main(void) {
    static _Alignas(XCO_STACK_ALIGN) char stack[64 * 1024];
    xco_coro_t receiver;
    uintptr_t slot;

    xco_rt_init(&rt);
    xco_queue_init(&queue, &slot, 1, XCO_QUEUE_BLOCK);
    xco_spawn(&receiver, receive, stack, sizeof stack, 0);
    xco_queue_send_poll(&queue, 42, NULL); /* handed to the waiting receiver */
    xco_queue_send_poll(&queue, 43, NULL); /* buffered */
    xco_rt_run(&rt, 0);
    return 0;
}
