/* What the tests of xco_sched_observe share. Include this first. */
#ifndef OBSERVE_H
#define OBSERVE_H

#include "../sched/support.h"

#define OBSERVE(...)                                                                               \
    xco_sched_observe(sched, &(xco_sched_observe_options_t){                                       \
                                 .size = sizeof(xco_sched_observe_options_t), __VA_ARGS__})

static inline void spawn_named(const char *name, xco_cotask_fn fn, uintptr_t arg) {
    spawn_with(fn, arg, (xco_fiber_options_t){.name = name});
}

static inline int count_of(const char *text, const char *part) {
    int count = 0;
    while ((text = strstr(text, part))) {
        count++;
        text++;
    }
    return count;
}

#endif
