/*
 * What the programs in this directory share. Include this first.
 *
 * Cases named planted_* hold one bug each, which a suite expects a tool to report. Every other
 * case is a correct program, about which every tool must be silent.
 */
#ifndef TOOLS_SUPPORT_H
#define TOOLS_SUPPORT_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "test.h"
#include "xco.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { STACK_SIZE = 128 * 1024 };

/* A function that keeps its own frame and name. The suites also turn off tail calls. */
#if __has_attribute(noipa)
#define FRAME __attribute__((noipa)) static
#else
#define FRAME __attribute__((noinline)) static
#endif

/* Makes the compiler assume that the memory is read and written here. Not inline, because
 * clang gives no fake frame to a function with assembly in it. */
__attribute__((noinline, unused)) static void use(void *memory) {
    __asm__ volatile("" : : "r"(memory) : "memory");
}

/* Unlike malloc's or a static one, such a stack is not memory that LSan searches by itself. */
static inline void *map_stack(void) {
    void *stack = mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK(stack != MAP_FAILED);
    return stack;
}

/* Overwrites dead frames, where a stale pointer would hide a leak. */
__attribute__((noinline, unused, no_sanitize_address)) static void scrub_stack(void) {
    volatile char area[16 * 1024];
    for (size_t i = 0; i < sizeof area; i++) {
        area[i] = 0;
    }
}

#endif
