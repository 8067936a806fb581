/* Scenarios for scopes, fiber-local values and xco_sched_main. */
#include "faults.h"

static xco_fiber_scope_t *scope;
static int accepted, accounted_for;
static atomic_int bodies;

static void count_discard(uintptr_t arg) {
    (void)arg;
    accounted_for++;
}

static void count_value(void *value) {
    CHECK_EQ(value, &accepted);
    accounted_for++;
}

/* Each member spawns two more, which the limit puts in the queue. */
static int branch(void *depth) {
    MUST(xco_fiber_set_local(&scope, &accepted, count_value));
    for (int i = 0; i < 2 && (uintptr_t)depth < 2; i++) {
        xco_fiber_options_t options = {.size = sizeof options, .discard = count_discard};
        options.stack_size = (size_t)(1 + accepted) << 16;
        MUST(xco_fiber_scope_spawn(scope, branch, (void *)((uintptr_t)depth + 1), &options));
        accepted++;
    }
    return 0;
}

FIBER(grow_a_tree) {
    xco_fiber_scope_options_t options = {
        .size = sizeof options, .limit = 1, .flags = XCO_FIBER_KEEP_GOING};
    xco_fiber_options_t first = {.size = sizeof first, .discard = count_discard};
    accepted = 1;
    accounted_for = 0;
    MUST(xco_fiber_scope_open(&scope, &options));
    MUST(xco_fiber_scope_spawn(scope, branch, NULL, &first));
    int result = xco_fiber_scope_close(scope);
    CHECK(result == 0 || (result == -ENOMEM && fault_has_struck()));
    CHECK_EQ(accounted_for, accepted);
    return 0;
}

SWEEP(scopes) {
    run_fiber(grow_a_tree, 0);
}

static int count_body(void *arg) {
    (void)arg;
    bodies++;
    return 0;
}

static int run_two_threads(void) {
    bodies = 0;
    return xco_sched_main(count_body, NULL, 2, NULL);
}

SWEEP(whole_program) {
    MUST(run_two_threads());
    CHECK_EQ(bodies, 2);
}
