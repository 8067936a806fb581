/* side.c is compiled once against each xco.h, and offers that header's version of each call. */
#ifndef SIDE_H
#define SIDE_H

#include "../support.h"

#define SIDE_CALLS(X)                                                                              \
    X(xco_step)                                                                                    \
    X(xco_rt_init)                                                                                 \
    X(xco_rt_enqueue)                                                                              \
    X(xco_waker_init)                                                                              \
    X(xco_waiter_fire)                                                                             \
    X(xco_yield)                                                                                   \
    X(xco_await)                                                                                   \
    X(xco_await_or_cancel)                                                                         \
    X(xco_queue_init)                                                                              \
    X(xco_pairing_heap_init)                                                                       \
    X(xco_timer_init)                                                                              \
    X(xco_timer_deinit)                                                                            \
    X(xco_timers_advance)                                                                          \
    X(xco_timeout_deinit)                                                                          \
    X(xco_cotask_spawn)

typedef struct {
#define MEMBER(name) __typeof__(name) *name;
    SIDE_CALLS(MEMBER)
#undef MEMBER
} side_t;

extern const side_t our_side;
extern const side_t original_side;

#endif
