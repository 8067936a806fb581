/* The little of libc that the core's tests use. The library uses none of it. */

#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test.h"

enum { PAGE = 64 };

extern char heap_start[], heap_end[];

void *memcpy(void *to, const void *from, size_t size) {
    for (size_t i = 0; i < size; i++) {
        ((volatile char *)to)[i] = ((const char *)from)[i];
    }
    return to;
}

void *memset(void *to, int byte, size_t size) {
    for (size_t i = 0; i < size; i++) {
        ((volatile char *)to)[i] = (char)byte;
    }
    return to;
}

size_t strlen(const char *text) {
    size_t length = 0;
    while (text[length]) {
        length++;
    }
    return length;
}

int strcmp(const char *a, const char *b) {
    for (; *a && *a == *b; a++) {
        b++;
    }
    return *a - *b;
}

char *strstr(const char *text, const char *part) {
    for (; *text; text++) {
        size_t i = 0;
        while (part[i] && part[i] == text[i]) {
            i++;
        }
        if (!part[i]) {
            return (char *)text;
        }
    }
    return NULL;
}

void __assert_func(const char *file, int line, const char *function, const char *condition) {
    (void)function;
    test_fail(file, line, "assert %s", condition);
}

long sysconf(int name) {
    CHECK_EQ(name, _SC_PAGESIZE);
    return PAGE;
}

void *allocate_pages(size_t size) {
    static char *next = heap_start;
    char *start = next;
    next += (size + PAGE - 1) / PAGE * PAGE;
    return next <= heap_end ? start : MAP_FAILED;
}
