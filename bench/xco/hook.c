/* What a hook adds to a call that it only passes on. The same loop calls the hook and libc's own
 * function through a pointer, in turns, and the quickest batch of each counts. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <unistd.h>

#include "bench.h"
#include "xco_hook.h"

typedef struct {
    ssize_t (*read)(int, void *, size_t);
    int (*lock)(pthread_mutex_t *);
    int (*unlock)(pthread_mutex_t *);
} calls_t;

static calls_t hooks, libc;
static size_t batch, batches;

static calls_t calls_in(void *library) {
    return (calls_t){dlsym(library, "read"), dlsym(library, "pthread_mutex_lock"),
                     dlsym(library, "pthread_mutex_unlock")};
}

/* The kernel refuses it at once, so little but the call itself is timed. */
__attribute__((noinline)) static void read_nothing(const calls_t *calls) {
    for (size_t i = 0; i < batch; i++) {
        REQUIRE(calls->read(-1, NULL, 0) == -1);
    }
}

__attribute__((noinline)) static void lock_and_unlock(const calls_t *calls) {
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    for (size_t i = 0; i < batch; i++) {
        REQUIRE(calls->lock(&mutex) == 0 && calls->unlock(&mutex) == 0);
    }
}

static void report_extra(const char *name, void (*work)(const calls_t *)) {
    uint64_t least[2] = {UINT64_MAX, UINT64_MAX};
    for (size_t turn = 0; turn < 2 * batches; turn++) {
        uint64_t start = bench_now();
        work(turn % 2 ? &hooks : &libc);
        uint64_t elapsed = bench_now() - start;
        least[turn % 2] = elapsed < least[turn % 2] ? elapsed : least[turn % 2];
    }
    bench_report(name, least[1] > least[0] ? least[1] - least[0] : 0, batch);
}

static uintptr_t lock_in_a_fiber(xco_task_t *task, uintptr_t unused) {
    (void)task, (void)unused;
    report_extra("fiber-mutex", lock_and_unlock);
    return 0;
}

static void overhead(size_t size, size_t iterations) {
    batch = size;
    batches = iterations / size + 1;
    hooks = calls_in(RTLD_DEFAULT);
    libc = calls_in(dlopen(LIBC_SO, RTLD_NOW));
    REQUIRE(hooks.read != libc.read && hooks.lock != libc.lock);

    xco_sched_t *sched;
    REQUIRE(xco_sched_new(&sched, NULL) == 0 && xco_hook_enable(sched) == 0);
    report_extra("call", read_nothing);
    report_extra("mutex", lock_and_unlock);
    REQUIRE(xco_sched_spawn(sched, lock_in_a_fiber, 0, NULL) == 0 && xco_sched_run(sched) == 0);
    xco_sched_free(sched);
}

int main(int argc, char **argv) {
    return bench_main(argc, argv, (bench_workload_t[]){{"overhead", overhead}, {NULL, NULL}});
}
