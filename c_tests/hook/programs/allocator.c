#define _GNU_SOURCE
#include "allocator.h"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void __libc_free(void *block);

atomic_bool allocator_is_obstructed;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cleared = PTHREAD_COND_INITIALIZER;
static atomic_bool has_begun;
static _Thread_local habit_t planned;
/* This stands for the cache that an allocator has for each thread. */
static _Thread_local bool is_inside;

habit_t allocator_plan(habit_t habit) {
    habit_t earlier = planned;
    planned = habit;
    return earlier;
}

void allocator_obstruct(void) {
    pthread_mutex_lock(&mutex);
    has_begun = false;
    allocator_is_obstructed = true;
    do {
        usleep(2000);
    } while (!has_begun);
    usleep(2000);
    pthread_mutex_lock(&gate);
    allocator_is_obstructed = false;
    pthread_cond_signal(&cleared);
    pthread_mutex_unlock(&gate);
    pthread_mutex_unlock(&mutex);
}

static void enter(void) {
    if (is_inside) {
        abort();
    }
    is_inside = true;
    habit_t habit = allocator_plan(NOTHING);
    if (habit != NOTHING) {
        has_begun = true;
    }
    if (habit == WAITS_ON_A_CONDITION) {
        pthread_mutex_lock(&gate);
        while (allocator_is_obstructed) {
            pthread_cond_wait(&cleared, &gate);
        }
        pthread_mutex_unlock(&gate);
    }
    /* These come before the mutex, since a fiber that holds one never yields for fairness. */
    for (int i = 0; habit == MAKES_MANY_CALLS && i < 1000; i++) {
        if (read(-1, &i, 1) != -1) {
            abort();
        }
    }
    pthread_mutex_lock(&mutex);
    if (habit == SLEEPS) {
        usleep(1000);
        poll(NULL, 0, 1);
    } else if (habit == YIELDS) {
        sched_yield();
    } else if (habit == OPENS_A_FILE) {
        close(open("/proc/self/statm", O_RDONLY));
    }
}

static void *leave(void *result) {
    pthread_mutex_unlock(&mutex);
    is_inside = false;
    return result;
}

void *malloc(size_t size) {
    enter();
    return leave(__libc_malloc(size));
}

void *calloc(size_t count, size_t size) {
    enter();
    return leave(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size) {
    enter();
    return leave(__libc_realloc(block, size));
}

void free(void *block) {
    enter();
    __libc_free(block);
    leave(NULL);
}
