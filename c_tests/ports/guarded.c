/* Shows that the tests linked with it really run under BTI and pointer authentication. */

#include <signal.h>

#include "test.h"
#include "xco.h"

static void call_past_landing_pad(void) {
    void (*volatile target)(void) = (void (*)(void))((uintptr_t)xco_self + 4);
    target();
}

TEST(library_is_guarded_by_bti) {
    CHECK_EQ(test_run_child(call_past_landing_pad).signal, SIGILL);
}

static uintptr_t suspend_once(uintptr_t value) {
    return xco_suspend(value);
}

/* A signature has few bits, so one that is zero by chance gets more tries at other addresses. */
TEST(saved_return_address_is_signed) {
    enum { RETURN_ADDRESS_SLOT = 19, ADDRESS_BITS = 48 };
    static char stack[64 * 1024];
    uintptr_t signatures = 0;
    for (size_t shift = 0; shift < 8; shift++) {
        xco_coro_t coro;
        xco_spawn(&coro, suspend_once, stack, sizeof stack - shift * XCO_STACK_ALIGN, 0);
        const uintptr_t *frame;
        __builtin_memcpy(&frame, coro.priv, sizeof frame);
        signatures |= frame[RETURN_ADDRESS_SLOT] >> ADDRESS_BITS;
    }
    CHECK(signatures != 0);
}
