/* A library that keeps state for each thread, in every usual way. state.c loads it with dlopen. */
#ifndef PER_THREAD_H
#define PER_THREAD_H

#include <pthread.h>

typedef struct {
    int *(*variable)(void); /* it starts as 7 */
    char *(*aligned)(void); /* it starts as zeros, and is aligned to 256 */
    /* Has `log` called with the variable when the caller ends, as for a C++ thread_local. */
    void (*destroy_at_exit)(void);
    /* Its destructor calls `log`, and sets the value again while that is above 1. */
    pthread_key_t key;
    pthread_key_t key_to_free; /* its destructor is free */
    void (*log)(const char *what, long value);
} per_thread_t;

#endif
