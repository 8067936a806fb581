/* What the tests of the simulated disk share. */
#ifndef SUPPORT_H
#define SUPPORT_H

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xco_sim.h>

#include "test.h"

#define MS UINT64_C(1000000)

/* A case that runs on the host "test" of a simulation. */
#define SIM_TEST(name)                                                                             \
    static void simulated_##name(void);                                                            \
    TEST(name) {                                                                                   \
        simulate(simulated_##name, 0);                                                             \
    }                                                                                              \
    static void simulated_##name(void)

/* The result of a call that must not return a negative number. */
#define OK(call) succeeded(__FILE__, __LINE__, #call, call)

/* The call must return -1, or NULL, and set errno. */
#define FAILS(call, error) (errno = 0, CHECK_EQ(call, -1), CHECK_EQ(errno, error))
#define FAILS_NULL(call, error) (errno = 0, CHECK((call) == NULL), CHECK_EQ(errno, error))

long succeeded(const char *file, int line, const char *call, long result);

/* Returns the digest. */
uint64_t simulate(void (*body)(void), uint64_t seed);

/* Runs `body` on the host "h", which it adds or restarts. The host then stays up. */
void on_host(void (*body)(void));

/* Runs `before` on a host, stops it with xco_sim_kill or xco_sim_crash, and asks `after` what is
 * left. Returns the different answers of many seeds, sorted, with a `|` between them. */
const char *outcomes(void (*before)(void), int (*stop)(const char *), const char *(*after)(void));

/* Makes or replaces a file, and returns it open. */
int put(const char *path, const char *text);

/* The start of a file, or "-" if there is none. The next call reuses the buffer. */
const char *text_of(const char *path);

/* Makes an empty directory on the real disk, and enters it. It is removed at exit. */
void enter_real_scratch(void);

#endif
