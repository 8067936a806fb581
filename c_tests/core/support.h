/*
 * Fixtures for the core's tests. Include this first.
 *
 * All .c files of this directory and ../test.c make one program (with -pthread), against either
 * xco.h. Define TEST_ORIGINAL_HEADER with the original. Cases named *million* are the slow ones,
 * and those named *small_stack* leave no room for a sanitizer's frames.
 */
#ifndef SUPPORT_H
#define SUPPORT_H

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include "test.h"
#include "xco.h"

enum { STACK_SIZE = 128 * 1024, JUNK = 0xa5, UNTOUCHED = 0x5eed };

/* Whole pages, full of JUNK, with an inaccessible one below. The case's exit releases them. */
void *pages_new(size_t size);
size_t page_size(void);

/* Like free, but any later access faults, with or without a sanitizer. */
void pages_revoke(void *start, size_t size);
void pages_restore(void *start, size_t size);
bool is_junk(const void *start, size_t size);

#define NEW(type) ((type *)pages_new(sizeof(type)))
#define FREE(object) pages_revoke(object, sizeof *(object))

/* The same sequence in every run. */
uint32_t random_below(uint32_t bound);

/* What has happened so far, a letter each. */
void note(char letter);
const char *trace(void);

/* A waiter that notes its name when it fires, and then calls `then`. */
typedef struct probe {
    xco_waiter_t waiter;
    char name;
    int fired;
    uintptr_t value;
    void (*then)(struct probe *self);
    void *context;
} probe_t;

probe_t *probe_new(char name);
probe_t *park(xco_event_t *event, char name);
probe_t *park_then(xco_event_t *event, char name, void (*then)(probe_t *), void *context);

/* For `then`. The context is an event for the first and a NEW object for the second. */
void park_again_once(probe_t *self);
void free_context(probe_t *self);
void free_self(probe_t *self);

/* Polls without parking, so both take from a queue or a semaphore. */
bool is_ready(xco_event_t *event);
uintptr_t ready_value(xco_event_t *event);

/* A state machine that notes its name at each step, calls `then` and suspends. */
typedef struct machine {
    xco_mach_t base;
    xco_waker_t waker;
    char name;
    int steps;
    uintptr_t value;
    void (*then)(struct machine *self);
    void *context;
} machine_t;

machine_t *machine_new(xco_runtime_t *rt, char name);

/* Initialised, each in pages of its own. */
xco_runtime_t *runtime_new(void);
xco_latch_t *latch_new(void);
xco_notify_t *notify_new(void);
xco_semaphore_t *semaphore_new(size_t permits);
xco_queue_t *queue_new(size_t capacity, xco_queue_policy_t policy);
xco_timers_t *heap_new(void);
xco_timer_t *timer_new(xco_timers_t *timers, uint64_t deadline);
xco_coro_t *coroutine_new(xco_fn body);

#define CHECK_STEP(call, expected_status, expected_value)                                          \
    do {                                                                                           \
        xco_step_result_t step_result = (call);                                                    \
        CHECK_EQ(step_result.status, expected_status);                                             \
        CHECK_EQ(step_result.value, expected_value);                                               \
    } while (0)

#endif
