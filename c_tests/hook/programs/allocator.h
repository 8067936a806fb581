/* A stand-in for an allocator such as jemalloc, which makes blocking calls of its own. */
#ifndef ALLOCATOR_H
#define ALLOCATOR_H

#include <stdatomic.h>

typedef enum {
    NOTHING,
    SLEEPS,
    YIELDS,
    OPENS_A_FILE,
    MAKES_MANY_CALLS,
    /* These two need another thread to be in allocator_obstruct. */
    WAITS_FOR_ITS_MUTEX,
    WAITS_ON_A_CONDITION,
} habit_t;

/* Says what this thread's next call of the allocator does, and returns what was still planned. */
habit_t allocator_plan(habit_t habit);

/* Holds the allocator's mutex until shortly after another thread has begun a planned call. */
void allocator_obstruct(void);
extern atomic_bool allocator_is_obstructed;

#endif
