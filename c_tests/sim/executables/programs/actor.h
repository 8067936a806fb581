/* What the acts of the actor share. Include this first. */
#ifndef ACTOR_H
#define ACTOR_H

#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#ifndef NO_RESOLVER
#include <netdb.h>
#endif

/* Defines what the program does if its first argument is `name`. */
#define ACT(name)                                                                                  \
    static void act_##name(void);                                                                  \
    __attribute__((constructor)) static void offer_##name(void) {                                  \
        offer(#name, act_##name);                                                                  \
    }                                                                                              \
    static void act_##name(void)

void offer(const char *name, void (*run)(void));

/* The compiler does not know that it is 0. */
extern volatile int zero;

/* A handler that only notes its signal. */
void catch(int number);
void in_thread(void *(*body)(void *));
void stay(void);

#endif
