/* dlsym as glibc had it before 2.36: RTLD_NEXT gives the oldest version of a name, not the default
 * one. Link with -Wl,--wrap=dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stddef.h>

/* The versions of libc's names, oldest first, as a list of strings that the suite has made. */
static const char *const versions[] = {
#include "versions.h"
};

/* How often the answer was not the one that a later glibc gives. */
int old_answers;

void *__real_dlsym(void *handle, const char *name);

void *__wrap_dlsym(void *handle, const char *name) {
    void *usual = __real_dlsym(handle, name);
    if (handle != RTLD_NEXT || usual == NULL) {
        return usual;
    }
    for (size_t i = 0; i < sizeof versions / sizeof *versions; i++) {
        void *oldest = dlvsym(handle, name, versions[i]);
        if (oldest != NULL) {
            old_answers += oldest != usual;
            return oldest;
        }
    }
    return usual;
}
