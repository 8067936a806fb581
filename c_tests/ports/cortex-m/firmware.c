/* What only a program without an operating system does. */

#include "board.h"
#include "test.h"
#include "xco.h"

enum { ITEMS = 20, PERIOD = 2 };

static volatile uint32_t ticks;
static xco_runtime_t runtime;
static xco_pairing_heap_t timers;
static xco_queue_t queue;

void board_tick(void) {
    ticks++;
}

static void set_systick(uint32_t cycles) {
    volatile uint32_t *systick = (volatile uint32_t *)0xe000e010;
    systick[1] = cycles;
    systick[0] = cycles ? 7 : 0; /* enabled, interrupting, on the processor's clock */
}

static uintptr_t produce(uintptr_t unused) {
    for (uintptr_t item = 1; item <= ITEMS; item++) {
        xco_timer_t timer;
        xco_timer_init(&timer, &timers.base, xco_timers_now(&timers.base) + PERIOD);
        xco_await(&runtime, xco_timer_event(&timer));
        CHECK_EQ(xco_queue_send_poll(&queue, item, NULL), XCO_QSEND_ACCEPTED);
    }
    return unused;
}

static uintptr_t consume(uintptr_t unused) {
    for (uintptr_t item = 1; item <= ITEMS; item++) {
        CHECK_EQ(xco_await(&runtime, xco_queue_recv_event(&queue)), item);
        CHECK(ticks >= item * PERIOD);
        for (uint32_t start = ticks; ticks == start;) {
            /* An interrupt lands on this stack. */
        }
    }
    return unused;
}

TEST(coroutines_a_queue_and_timers_run_on_systick) {
    static char stacks[2][1024];
    uintptr_t slots[ITEMS];
    xco_coro_t producer;
    xco_coro_t consumer;
    xco_rt_init(&runtime);
    xco_pairing_heap_init(&timers);
    xco_rt_attach_timers(&runtime, &timers.base);
    xco_queue_init(&queue, slots, ITEMS, XCO_QUEUE_BLOCK);
    xco_spawn(&producer, produce, stacks[0], sizeof stacks[0], 0);
    xco_spawn(&consumer, consume, stacks[1], sizeof stacks[1], 0);

    set_systick(10000);
    while (xco_mach_status(&consumer.base) != XCO_STEP_DEAD) {
        __asm__ volatile("wfi");
        xco_rt_run(&runtime, ticks);
    }
    set_systick(0);
    CHECK_EQ(xco_mach_status(&producer.base), XCO_STEP_DEAD);
}

TEST(misuse_traps) {
    board_expects_fault = true;
    xco_suspend(0);
    FAIL("a suspend outside a coroutine returned");
}
