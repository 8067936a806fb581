/* Three real stack frames above a switch. The including file defines `suspend` first. */
#ifndef DEEP_H
#define DEEP_H

#include <stdint.h>

/* The compiler must run this after the call that produced `value`, so that is no tail call. */
static inline uintptr_t keep_frame(uintptr_t value) {
    __asm__ volatile("" : "+r"(value));
    return value;
}

__attribute__((noinline)) static uintptr_t one_deep(uintptr_t value) {
    return keep_frame(suspend(value));
}

__attribute__((noinline)) static uintptr_t two_deep(uintptr_t value) {
    return keep_frame(one_deep(value));
}

__attribute__((noinline)) static uintptr_t three_deep(uintptr_t value) {
    return keep_frame(two_deep(value));
}

#endif
