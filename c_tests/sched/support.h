/* What the scheduler's tests share. Each case is a process, so one global scheduler serves all.
 * Include this first: it selects the system interfaces. */
#ifndef SCHED_SUPPORT_H
#define SCHED_SUPPORT_H

#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "test.h"
#include "xco_sched.h"

#define US UINT64_C(1000)
#define MS (1000 * US)
#define SECOND (1000 * MS)
#define HOUR (3600 * SECOND)
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Defines a fiber function that returns 0. Its body sees `task` and `arg`. */
#define FIBER(name)                                                                                \
    static void name##_body(xco_task_t *task, uintptr_t arg);                                      \
    static uintptr_t name(xco_task_t *task, uintptr_t arg) {                                       \
        name##_body(task, arg);                                                                    \
        return 0;                                                                                  \
    }                                                                                              \
    static void name##_body(__attribute__((unused)) xco_task_t *task,                              \
                            __attribute__((unused)) uintptr_t arg)

extern xco_sched_t *sched;

/* Each makes `sched`, which keeps quiet about deadlocks unless start_with says otherwise. */
void start_with(xco_sched_options_t options);
void start_virtual(void);
void start_seeded(uint64_t seed);
void start_real(void);

/* The handle stays valid until the scheduler is freed. */
xco_fiber_t *spawn(xco_cotask_fn fn, uintptr_t arg);
xco_fiber_t *spawn_with(xco_cotask_fn fn, uintptr_t arg, xco_fiber_options_t options);
void spawn_detached(xco_cotask_fn fn, uintptr_t arg);

/* Gives everything that is ready one step, and checks that work remains. */
void one_pass(void);
/* Runs to the end, which proves that every fiber returned. finish also frees the scheduler. */
void run(void);
void finish(void);

uint64_t now(void);
uint64_t monotonic(void);
bool timer_armed(void);
/* Blocks the whole thread, as no fiber call does. */
void block_thread(uint64_t duration);

/* A log of words, separated by spaces. note_result writes "0", a count, or a name: "EPIPE". */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
void note_result(int result);
const char *notes(void);
void clear_notes(void);

/* Fibers that many topics need. Those that wait note their result. */
uintptr_t return_arg(xco_task_t *task, uintptr_t arg);
uintptr_t note_arg(xco_task_t *task, uintptr_t arg);
uintptr_t sleep_for(xco_task_t *task, uintptr_t duration);
uintptr_t park_until(xco_task_t *task, uintptr_t deadline);
uintptr_t wait_on(xco_task_t *task, uintptr_t event);
uintptr_t wait_readable(xco_task_t *task, uintptr_t fd);

/* A `discard` callback that notes "discard:ARG". */
void note_discard(uintptr_t arg);

typedef struct {
    int in, out;
} pipe_t;

/* Neither end blocks. */
pipe_t open_pipe(void);
void put_byte(int fd);
void fill(int fd);
void drain(int fd);

/* The text of xco_sched_dump, valid until the next call. */
const char *dump(void);

/* Writes to every page of that much of the caller's stack, from the top down. */
void use_stack(size_t bytes);

/* A repeatable random number below `bound`. */
uint32_t random_below(uint64_t *state, uint32_t bound);

#endif
