/* What the tests of scopes, pushed deadlines and xco_sched_main share. */
#ifndef SCHED_MEMBERS_H
#define SCHED_MEMBERS_H

#include "support.h"

/* Defines a function for xco_fiber_scope_spawn or xco_sched_main. Its body sees `arg`. */
#define MEMBER(name) static int name(__attribute__((unused)) void *arg)

/* A case whose body is a fiber on the virtual clock. The scheduler must then run to its end. */
#define VIRTUAL_TEST(name)                                                                         \
    static void name##_case(void);                                                                 \
    FIBER(name##_fiber) {                                                                          \
        name##_case();                                                                             \
    }                                                                                              \
    TEST(name) {                                                                                   \
        start_virtual();                                                                           \
        spawn_detached(name##_fiber, 0);                                                           \
        finish();                                                                                  \
    }                                                                                              \
    static void name##_case(void)

static inline xco_fiber_scope_t *open_scope(size_t limit, uint64_t flags) {
    xco_fiber_scope_options_t options = {.size = sizeof options, .limit = limit, .flags = flags};
    xco_fiber_scope_t *scope;
    CHECK_EQ(xco_fiber_scope_open(&scope, &options), 0);
    return scope;
}

static inline void add_member(xco_fiber_scope_t *scope, xco_fiber_fn body, uintptr_t arg) {
    CHECK_EQ(xco_fiber_scope_spawn(scope, body, (void *)arg, NULL), 0);
}

/* Members that note how their sleep of `arg` nanoseconds ended, and return that or 0. */
static inline int sleep_and_return(void *arg) {
    int result = xco_fiber_sleep((uintptr_t)arg);
    note_result(result);
    return result;
}

static inline int sleep_and_succeed(void *arg) {
    sleep_and_return(arg);
    return 0;
}

#endif
