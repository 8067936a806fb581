#ifndef BENCH_REAL_CPU_H
#define BENCH_REAL_CPU_H

#include <dlfcn.h>
#include <time.h>

#include "bench.h"

/* Within a simulation, every clock is simulated, so this goes past the simulator. */
static inline uint64_t real_cpu_now(void) {
    struct timespec time;
    int (*read_clock)(clockid_t, struct timespec *);
    *(void **)&read_clock = dlsym(dlopen("libc.so.6", RTLD_LAZY), "clock_gettime");
    REQUIRE(read_clock(CLOCK_PROCESS_CPUTIME_ID, &time) == 0);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec;
}

#endif
