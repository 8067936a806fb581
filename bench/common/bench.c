#include "bench.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static bool parse_count(const char *text, size_t *count) {
    char *end;
    *count = strtoull(text, &end, 10);
    return text[0] >= '1' && text[0] <= '9' && *end == '\0';
}

int bench_main(int argc, char **argv, const bench_workload_t *workloads) {
    size_t size;
    size_t iterations;
    if (argc == 4 && parse_count(argv[2], &size) && parse_count(argv[3], &iterations)) {
        for (const bench_workload_t *workload = workloads; workload->name; workload++) {
            if (strcmp(workload->name, argv[1]) == 0) {
                workload->run(size, iterations);
                return 0;
            }
        }
    }
    fprintf(stderr, "usage: %s WORKLOAD SIZE ITERATIONS (both above 0)\nworkloads:", argv[0]);
    for (const bench_workload_t *workload = workloads; workload->name; workload++) {
        fprintf(stderr, " %s", workload->name);
    }
    fputc('\n', stderr);
    return 2;
}

void bench_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: wrong result: %s\n", file, line, condition);
    _Exit(1);
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec now;
    REQUIRE(clock_gettime(clock, &now) == 0);
    return (uint64_t)now.tv_sec * 1000 * MILLISECOND + (uint64_t)now.tv_nsec;
}

uint64_t bench_now(void) {
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t bench_cpu_now(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void bench_spin(uint64_t duration) {
    uint64_t end = bench_now() + duration;
    while (bench_now() < end) {
    }
}

void bench_report(const char *name, uint64_t total, uint64_t count) {
    printf("%s %.3f\n", name, (double)total / (double)count);
    fflush(stdout);
}

void bench_turns_init(bench_turns_t *turns, size_t fibers, size_t timed) {
    *turns = (bench_turns_t){.left = 2 * fibers, .timed = timed, .last = UINTPTR_MAX};
}

bool bench_turns_next_phase(bench_turns_t *turns) {
    if (turns->phase == TURNS_WARMING) {
        turns->phase = TURNS_TIMED;
        turns->left = turns->timed;
        turns->started = bench_now();
        return true;
    }
    if (turns->phase == TURNS_TIMED) {
        turns->elapsed = bench_now() - turns->started;
        turns->phase = TURNS_OVER;
    }
    turns->left = 1;
    return false;
}

void bench_turns_report(const bench_turns_t *turns) {
    REQUIRE(turns->phase == TURNS_OVER);
    REQUIRE(turns->repeats <= turns->timed / 2);
    bench_report("time", turns->elapsed, turns->timed);
}
