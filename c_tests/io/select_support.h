/* Short names for the cases of a select. */
#ifndef SELECT_SUPPORT_H
#define SELECT_SUPPORT_H

#include "support.h"

#define ON_EVENT(event) {.kind = XCO_FIBER_EVENT, .object = (event)}
#define ON_SEND(queue, sent) {.kind = XCO_FIBER_SEND, .object = (queue), .value = (sent)}
#define ON_RECV(queue) {.kind = XCO_FIBER_RECV, .object = (queue)}
#define ON_CHANNEL_SEND(channel, sent)                                                             \
    {.kind = XCO_FIBER_CHANNEL_SEND, .object = (channel), .value = (sent)}
#define ON_CHANNEL_RECV(channel) {.kind = XCO_FIBER_CHANNEL_RECV, .object = (channel)}
#define ON_FD(descriptor, wanted) {.kind = XCO_FIBER_FD, .fd = (descriptor), .events = (wanted)}
#define ON_JOIN(fiber) {.kind = XCO_FIBER_JOIN, .object = (fiber)}

#define SELECT(cases, deadline) xco_fiber_select(cases, COUNT_OF(cases), deadline)

/* Spawns a fiber that selects with no deadline, and checks that it blocks. Its outcome is the
 * select's result. */
#define SELECTING(cases) blocked(select_call, (uintptr_t)&(select_call_t){cases, COUNT_OF(cases)})

typedef struct {
    xco_fiber_case_t *cases;
    size_t count;
} select_call_t;

static inline uintptr_t select_call(xco_task_t *task, uintptr_t arg) {
    (void)task;
    select_call_t call = *(select_call_t *)arg;
    return (uintptr_t)xco_fiber_select(call.cases, call.count, XCO_FOREVER);
}

/* Each file has its own. */
static xco_queue_t queues[4];
static xco_semaphore_t semaphore;
static xco_latch_t latch;

static inline void make_objects(size_t capacity) {
    static uintptr_t buffers[COUNT_OF(queues)][4];
    for (size_t i = 0; i < COUNT_OF(queues); i++) {
        xco_queue_init(&queues[i], buffers[i], capacity, XCO_QUEUE_BLOCK);
    }
    xco_semaphore_init(&semaphore, 0);
    xco_latch_init(&latch);
}

static inline xco_sched_channel_t *new_channel(size_t capacity) {
    xco_sched_channel_t *channel;
    OK(xco_sched_channel_new(&channel, capacity));
    return channel;
}

#endif
