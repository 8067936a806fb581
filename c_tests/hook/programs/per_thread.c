/* With -DEXPORTED it exports its variable, which then has to stay with the thread. */
#include "per_thread.h"

#include <stdint.h>
#include <stdlib.h>

#ifndef EXPORTED
static
#endif
    _Thread_local int per_thread_variable = 7;
static _Thread_local _Alignas(256) char aligned_variable[1000];

extern void *__dso_handle;
int __cxa_thread_atexit_impl(void (*destroy)(void *), void *object, void *module);

per_thread_t per_thread;

static int *variable(void) {
    return &per_thread_variable;
}

static char *aligned(void) {
    return aligned_variable;
}

static void destroy_variable(void *object) {
    per_thread.log("variable", *(int *)object);
}

static void destroy_at_exit(void) {
    __cxa_thread_atexit_impl(destroy_variable, &per_thread_variable, &__dso_handle);
}

static void destroy_value(void *value) {
    per_thread.log("key", (intptr_t)value);
    pthread_setspecific(per_thread.key, (void *)((intptr_t)value - 1));
}

__attribute__((constructor)) static void start(void) {
    per_thread = (per_thread_t){variable, aligned, destroy_at_exit, 0, 0, NULL};
    if (pthread_key_create(&per_thread.key, destroy_value) != 0 ||
        pthread_key_create(&per_thread.key_to_free, free) != 0) {
        abort();
    }
}

__attribute__((destructor)) static void stop(void) {
    pthread_key_delete(per_thread.key);
    pthread_key_delete(per_thread.key_to_free);
}
