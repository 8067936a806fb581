#include "support.h"

static xco_step_result_t add_then_double(xco_mach_t *self, uintptr_t value) {
    if (self->status == XCO_STEP_INIT) {
        return (xco_step_result_t){value + 1, XCO_STEP_SUSPENDED};
    }
    return (xco_step_result_t){value * 2, XCO_STEP_DEAD};
}

TEST(step_returns_the_result_and_caches_its_status) {
    xco_mach_t machine = {.step = add_then_double, .status = XCO_STEP_INIT};
    CHECK_EQ(xco_mach_status(&machine), XCO_STEP_INIT);
    CHECK_STEP(xco_step(&machine, 4), XCO_STEP_SUSPENDED, 5);
    CHECK_EQ(xco_mach_status(&machine), XCO_STEP_SUSPENDED);
    CHECK_STEP(xco_step(&machine, 4), XCO_STEP_DEAD, 8);
    CHECK_EQ(xco_mach_status(&machine), XCO_STEP_DEAD);
}

static uintptr_t add_then_double_body(uintptr_t value) {
    return xco_suspend(value + 1) * 2;
}

TEST(step_drives_a_coroutine_like_a_state_machine) {
    xco_mach_t by_hand = {.step = add_then_double, .status = XCO_STEP_INIT};
    xco_mach_t *machines[] = {&by_hand, &coroutine_new(add_then_double_body)->base};
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        CHECK_STEP(xco_step(machines[i], 1), XCO_STEP_SUSPENDED, 2);
        CHECK_STEP(xco_step(machines[i], 3), XCO_STEP_DEAD, 6);
    }
}

static xco_step_result_t forward_to_coroutine(xco_mach_t *self, uintptr_t value) {
    return xco_step(((machine_t *)self)->context, value);
}

TEST(step_function_may_forward_to_a_coroutine) {
    machine_t *wrapper = machine_new(NULL, 'w');
    wrapper->base.step = forward_to_coroutine;
    wrapper->context = coroutine_new(add_then_double_body);
    CHECK_STEP(xco_step(&wrapper->base, 1), XCO_STEP_SUSPENDED, 2);
    CHECK_STEP(xco_step(&wrapper->base, 3), XCO_STEP_DEAD, 6);
    CHECK_EQ(wrapper->base.status, XCO_STEP_DEAD);
}

static void ignore(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    (void)value;
}

TEST(waiter_starts_detached) {
    xco_waiter_t *waiter = NEW(xco_waiter_t);
    xco_waiter_init(waiter, ignore);
    CHECK_EQ(waiter->next, NULL);
    CHECK_EQ(waiter->prev, NULL);
    CHECK(waiter->fire == ignore);
#ifdef XCO_MT
    CHECK_EQ(waiter->home, NULL);
    CHECK_EQ(waiter->value, 0);
#endif
}

TEST(waiter_fire_detaches_before_the_callback) {
    probe_t *probe = probe_new('a');
    probe->waiter.next = &probe->waiter;
    probe->waiter.prev = &probe->waiter;
    xco_waiter_fire(&probe->waiter, UINTPTR_MAX);
    CHECK_EQ(probe->fired, 1);
    CHECK_EQ(probe->value, UINTPTR_MAX);
}
