/* An ordinary program for gdb to look at, while hosting.c runs it as a simulated host. With an
 * argument it ends in a fault: "null" or "wild". */
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>
#include <x86intrin.h>

static int calls;

static void stop_here(int number) {
    calls += number;
    getppid();
    calls++;
}

static void *thread_body(void *unused) {
    stop_here(42);
    return unused;
}

static void store_at(uintptr_t address) {
    *(volatile int *)address = 1;
}

int main(int argc, char **argv) {
    pthread_t thread;
    unsigned processor;
    const uint64_t first = __rdtsc();
    if (__rdtscp(&processor) <= first || pthread_create(&thread, NULL, thread_body, NULL) != 0) {
        return 1;
    }
    pthread_join(thread, NULL);
    sleep(1);
    if (argc > 1) {
        /* An address that cannot exist gives the same signal and code as rdtsc. */
        store_at(strcmp(argv[1], "wild") == 0 ? UINT64_C(1) << 60 : 0);
    }
    return calls != 43;
}
