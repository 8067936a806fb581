/* SIZE threads, each on a core of its own, open, use and close their own pipes. They do it with a
 * scheduler each, and then with plain system calls, to show the kernel's own contention.
 * Times are each thread's processor time, which a contended lock or cache line adds to. */
#include <fcntl.h>
#include <pthread.h>
#include <time.h>
#include <unistd.h>
#include <xco_sched.h>

#include "bench.h"

enum { MOST_THREADS = 2, USES = 4 };

static size_t pipes;
static pthread_barrier_t barrier;
static _Atomic uint64_t with_xco, bare;

/* Waits for the other threads, and reads this one's processor time. */
static uint64_t meet(void) {
    struct timespec now;
    pthread_barrier_wait(&barrier);
    REQUIRE(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
    return (uint64_t)now.tv_sec * 1000 * MILLISECOND + (uint64_t)now.tv_nsec;
}

static uintptr_t cycle_with_xco(xco_task_t *task, uintptr_t unused) {
    (void)task;
    for (size_t i = 0; i < pipes; i++) {
        int ends[2];
        REQUIRE(xco_io_pipe(ends) == 0);
        for (char sent = 0, received; sent < USES; sent++) {
            REQUIRE(xco_io_write(ends[1], &sent, 1, XCO_FOREVER) == 1);
            REQUIRE(xco_io_read(ends[0], &received, 1, XCO_FOREVER) == 1 && received == sent);
        }
        REQUIRE(xco_io_close(ends[0]) == 0 && xco_io_close(ends[1]) == 0);
    }
    return unused;
}

static void cycle_bare(void) {
    for (size_t i = 0; i < pipes; i++) {
        int ends[2];
        REQUIRE(pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0);
        for (char sent = 0, received; sent < USES; sent++) {
            REQUIRE(write(ends[1], &sent, 1) == 1);
            REQUIRE(read(ends[0], &received, 1) == 1 && received == sent);
        }
        REQUIRE(close(ends[0]) == 0 && close(ends[1]) == 0);
    }
}

static void *work(void *index) {
    xco_sched_t *sched;
    bench_pin((int)(uintptr_t)index);
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    REQUIRE(xco_sched_spawn(sched, cycle_with_xco, 0, NULL) == 0);
    uint64_t started = meet();
    REQUIRE(xco_sched_run(sched) == 0);
    uint64_t halfway = meet();
    cycle_bare();
    bare += meet() - halfway;
    with_xco += halfway - started;
    xco_sched_free(sched);
    return NULL;
}

static void run_descriptors(size_t size, size_t iterations) {
    pthread_t threads[MOST_THREADS];
    REQUIRE(size <= MOST_THREADS);
    pipes = iterations;
    REQUIRE(pthread_barrier_init(&barrier, NULL, (unsigned)size) == 0);
    for (size_t i = 0; i < size; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
    }
    for (size_t i = 0; i < size; i++) {
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    }
    bench_report("time", with_xco, size * iterations);
    bench_report("bare", bare, size * iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {{"descriptors", run_descriptors}, {NULL, NULL}};
    return bench_main(argc, argv, workloads);
}
