/* The part of bench.h that needs Linux: memory and processors. */
#include "bench.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>

static cpu_set_t initial_cpus;

__attribute__((constructor)) static void note_initial_cpus(void) {
    REQUIRE(sched_getaffinity(0, sizeof initial_cpus, &initial_cpus) == 0);
}

static void *map_and_touch(size_t count, size_t size, int advice) {
    size_t length;
    REQUIRE(!__builtin_mul_overflow(count, size, &length));
    char *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(memory != MAP_FAILED);
    madvise(memory, length, advice);
    for (size_t offset = 0; offset < length; offset += 4096) {
        ((volatile char *)memory)[offset] = 0;
    }
    return memory;
}

void *bench_alloc(size_t count, size_t size) {
    return map_and_touch(count, size, MADV_NORMAL);
}

void *bench_alloc_huge(size_t count, size_t size) {
    return map_and_touch(count, size, MADV_HUGEPAGE);
}

void bench_pin(int index) {
    int wanted = index % CPU_COUNT(&initial_cpus);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &initial_cpus) && wanted-- == 0) {
            cpu_set_t only;
            CPU_ZERO(&only);
            CPU_SET(cpu, &only);
            REQUIRE(sched_setaffinity(0, sizeof only, &only) == 0);
            return;
        }
    }
}

bench_memory_t bench_memory(void) {
    uint64_t resident_kib = 0;
    uint64_t page_tables_kib = 0;
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    REQUIRE(status != NULL);
    while (fgets(line, sizeof line, status)) {
        sscanf(line, "VmRSS: %" SCNu64, &resident_kib);
        sscanf(line, "VmPTE: %" SCNu64, &page_tables_kib);
    }
    fclose(status);
    REQUIRE(resident_kib > 0 && page_tables_kib > 0);
    return (bench_memory_t){resident_kib * 1024, page_tables_kib * 1024};
}

void bench_report_memory(bench_memory_t before, size_t fibers) {
    bench_memory_t after = bench_memory();
    REQUIRE(after.resident > before.resident);
    bench_report("resident", after.resident - before.resident, fibers);
    bench_report("page-tables", after.page_tables - before.page_tables, fibers);
}
