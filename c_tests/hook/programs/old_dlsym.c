/* dlsym as glibc had it before 2.36: RTLD_NEXT gives the oldest version of a name, not the default
 * one. Link with -Wl,--wrap=dlsym. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

void *__real_dlsym(void *handle, const char *name);

void *__wrap_dlsym(void *handle, const char *name) {
    void *oldest = NULL;
    if (handle == RTLD_NEXT && strncmp(name, "pthread_", strlen("pthread_")) == 0) {
        oldest = dlvsym(handle, name, "GLIBC_2.2.5");
    }
    return oldest != NULL ? oldest : __real_dlsym(handle, name);
}
