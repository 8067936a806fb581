/* Loads libxco-hook.so with dlopen, and prints what xco_hook_enable then says. It cannot include
 * the header, which needs the library at link time. */
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL, *sched;
    if (library == NULL) {
        return 1;
    }
    int (*sched_new)(void **, void *) = (int (*)(void **, void *))dlsym(library, "xco_sched_new");
    int (*enable)(void *) = (int (*)(void *))dlsym(library, "xco_hook_enable");
    puts(sched_new(&sched, NULL) == 0 && enable(sched) == -ENOSYS ? "ENOSYS" : "something else");
    return 0;
}
