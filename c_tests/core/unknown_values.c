/* C allows any integer in an enum. */
#include "support.h"

enum { UNKNOWN = 77 };

TEST(unknown_op_status_is_the_payload) {
    xco_op_t op = {0};
    xco_op_submit(runtime_new(), &op);
    xco_op_complete(&op, (xco_op_status_t)UNKNOWN);
    CHECK(op.done.set);
    CHECK_EQ(op.done.value, UNKNOWN);
}

static xco_step_result_t give_unknown_status(xco_mach_t *mach, uintptr_t value) {
    (void)mach;
    return (xco_step_result_t){value, (xco_mach_status_t)UNKNOWN};
}

TEST(unknown_step_status_is_recorded_as_it_is) {
    xco_runtime_t *rt = runtime_new();
    xco_mach_t mach = {give_unknown_status, XCO_STEP_INIT};
    xco_waker_t waker;
    xco_waker_init(&waker, rt, &mach);
    xco_waiter_fire(&waker.base, 0);
    xco_rt_run(rt, 0);
    CHECK_EQ(xco_mach_status(&mach), UNKNOWN);
}
