/*
 * Fails each call that the scheduler's library makes to libc, one at a time. Include this first.
 *
 * The suite renames the library's references, so that `mmap` becomes `hooked_mmap` of calls.c.
 * The tests' own calls are left alone.
 */
#ifndef FAULTS_H
#define FAULTS_H

#define _GNU_SOURCE

#include <errno.h>
#include <stdatomic.h>

#include "test.h"
#include "xco_sched.h"

#define MILLISECONDS(count) ((uint64_t)(count) * 1000 * 1000)

/*
 * For each call that the scenario leads to, in a new process: runs it with that call failing, and
 * again with none. The process must then hold no more than after two runs without a fault.
 */
void sweep(void (*scenario)(void));

/* The same, but a failed allocation may cost memory, mappings and one descriptor. */
void sweep_allowing_losses(void (*scenario)(void));

#define SWEEP(name)                                                                                \
    static void name(void);                                                                        \
    TEST(name##_survives_each_fault) {                                                             \
        sweep(name);                                                                               \
    }                                                                                              \
    static void name(void)

/*
 * The result of a call that must succeed, at the second attempt if a fault has struck. So a
 * scenario checks its results as usual, which shows that a call that failed took no effect.
 */
#define MUST(call)                                                                                 \
    __extension__({                                                                                \
        ssize_t must_result = (call);                                                              \
        if (must_result < 0 && fault_has_struck()) {                                               \
            must_result = (call);                                                                  \
        }                                                                                          \
        if (must_result < 0) {                                                                     \
            FAIL("%s gave %zd", #call, must_result);                                               \
        }                                                                                          \
        must_result;                                                                               \
    })

/* The same for a call that must end with that error. */
#define MUST_GIVE(error, call) MUST((call) == -(error) ? 0 : -1)

bool fault_has_struck(void);

/* For calls.c: true if this call is to fail, with errno set. */
bool strikes(const char *name, int error, bool interruptible);

extern atomic_long live_blocks;
extern atomic_long mapped_bytes;
extern atomic_long unjoined_threads;

/* Makes a read that must not wait find nothing, so that it goes to the pool. */
extern atomic_bool page_cache_is_cold;

/* Fixtures. */
#define FIBER(name)                                                                                \
    static uintptr_t name(__attribute__((unused)) xco_task_t *task,                                \
                          __attribute__((unused)) uintptr_t arg)

xco_sched_t *sched_new(void);
xco_fiber_t *spawn(xco_sched_t *sched, xco_cotask_fn body, uintptr_t arg);

/* Spawns beside the caller, and lets the new fiber run until it waits. */
xco_fiber_t *start(xco_cotask_fn body, uintptr_t arg);

/* As with close(2), the descriptor is gone whatever the result. */
void close_fd(int fd);

/* Joins and releases. */
uintptr_t join(xco_fiber_t *fiber);

/* Runs one fiber on a scheduler of its own. */
void run_fiber(xco_cotask_fn body, uintptr_t arg);

#endif
