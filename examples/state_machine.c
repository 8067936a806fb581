/* A hand-coded state machine, which needs no stack, beside two coroutines on one runtime.
 * The coroutines send numbers down a channel and the machine adds them up. */
#include <inttypes.h>
#include <stdio.h>
#include <xco.h>

enum { SENDERS = 2, NUMBERS_EACH = 3 };

typedef struct {
    xco_mach_t base; /* first, so that an adder_t * is an xco_mach_t * */
    xco_waker_t waker;
    int missing;
    uintptr_t sum;
} adder_t;

static xco_runtime_t rt;
static xco_chan_t channel;

static void add(adder_t *adder, uintptr_t number) {
    adder->sum += number;
    adder->missing--;
    printf("+%" PRIuPTR " = %" PRIuPTR "\n", number, adder->sum);
}

static xco_step_result_t adder_step(xco_mach_t *mach, uintptr_t number) {
    adder_t *adder = (adder_t *)mach;

    /* Every step but the first comes from the waker, and carries the number that woke it. */
    if (xco_mach_status(mach) != XCO_STEP_INIT) {
        add(adder, number);
    }
    while (adder->missing > 0) {
        if (!xco_event_poll(xco_chan_recv_event(&channel), &number, &adder->waker.base)) {
            return (xco_step_result_t){0, XCO_STEP_SUSPENDED};
        }
        add(adder, number);
    }
    return (xco_step_result_t){adder->sum, XCO_STEP_DEAD};
}

static uintptr_t send_multiples(uintptr_t unit) {
    for (uintptr_t i = 1; i <= NUMBERS_EACH; i++) {
        xco_chan_send_op_t send;
        xco_chan_send_op_init(&send, &channel, i * unit);
        xco_await(&rt, &send.done.base);
        xco_chan_send_op_deinit(&send);
    }
    return 0;
}

int main(void) {
    static _Alignas(XCO_STACK_ALIGN) char stacks[SENDERS][64 * 1024];
    xco_coro_t ones, hundreds;
    adder_t adder = {.base = {adder_step, XCO_STEP_INIT}, .missing = SENDERS * NUMBERS_EACH};

    xco_rt_init(&rt);
    xco_chan_init(&channel);
    xco_waker_init(&adder.waker, &rt, &adder.base);
    xco_init(&ones, send_multiples, stacks[0], sizeof stacks[0]);
    xco_init(&hundreds, send_multiples, stacks[1], sizeof stacks[1]);

    /* One call drives both kinds. */
    xco_step(&adder.base, 0);
    xco_step(&ones.base, 1);
    xco_step(&hundreds.base, 100);
    xco_rt_run(&rt, 0);

    return xco_mach_status(&adder.base) == XCO_STEP_DEAD ? 0 : 1;
}
