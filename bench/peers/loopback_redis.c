/* The client of bench/xco/programs.c and a real server, which share one core. */
#include <time.h>

#include "bench.h"
#include "redis.h"

static uint64_t cpu_of_both(pid_t server) {
    clockid_t clock;
    struct timespec time;
    REQUIRE(clock_getcpuclockid(server, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return (uint64_t)time.tv_sec * 1000 * MILLISECOND + (uint64_t)time.tv_nsec + bench_cpu_now();
}

static void requests(size_t size, size_t iterations) {
    (void)size;
    pid_t server;
    redisContext *redis = redis_connect(redis_start_beside(0, &server));
    const uint64_t start = cpu_of_both(server);
    redis_get_repeatedly(redis, iterations);
    bench_report("time", cpu_of_both(server) - start, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {{"sim-redis", requests}, {NULL, NULL}};
    return bench_main(argc, argv, workloads);
}
