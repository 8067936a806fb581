/* Unchanged executables as simulated hosts. GUEST is the path of guest.c's program. */
#include <xco_sim.h>

#include "bench.h"
#include "real_cpu.h"
#include "redis.h"

static struct {
    size_t iterations;
    uint64_t spent; /* CPU time */
} run;

static void simulate(xco_fiber_fn test, size_t iterations) {
    /* About the latency of loopback, so that Redis's timers fire as seldom as they do there. */
    const xco_sim_options_t options = {
        .size = sizeof options,
        .latency_min = 5000,
        .latency_max = 15000,
        .time_limit = UINT64_MAX / 2, /* a program that polls the clock makes hours pass */
    };
    run.iterations = iterations;
    REQUIRE(xco_sim_run(test, NULL, &options, NULL) == 0);
    bench_report("time", run.spent, iterations);
}

static int ask_redis(void *unused) {
    (void)unused;
    const char *server[] = {"redis-server", "--protected-mode", "no", "--save", "", NULL};
    REQUIRE(xco_sim_program("redis", server, NULL) == 0);
    xco_fiber_sleep(1000 * MILLISECOND);
    redisContext *redis = redisConnect("redis", 6379);
    REQUIRE(redis != NULL && redis->err == 0);
    freeReplyObject(redisCommand(redis, "SET greeting hello"));

    const uint64_t start = real_cpu_now();
    redis_get_repeatedly(redis, run.iterations);
    run.spent = real_cpu_now() - start;
    return 0;
}

static void wait_for_guest(void) {
    int status;
    REQUIRE(xco_sim_wait("guest", &status, XCO_FOREVER) == 0 && status == 0);
}

static int read_clock(void *unused) {
    (void)unused;
    char count[24];
    snprintf(count, sizeof count, "%zu", run.iterations);
    const uint64_t start = real_cpu_now();
    REQUIRE(xco_sim_program("guest", (const char *[]){GUEST, count, NULL}, NULL) == 0);
    wait_for_guest();
    run.spent = real_cpu_now() - start;
    return 0;
}

static int boot(void *unused) {
    (void)unused;
    const uint64_t start = real_cpu_now();
    REQUIRE(xco_sim_program("guest", (const char *[]){GUEST, NULL}, NULL) == 0);
    wait_for_guest();
    for (size_t i = 1; i < run.iterations; i++) {
        REQUIRE(xco_sim_restart("guest") == 0);
        wait_for_guest();
    }
    run.spent = real_cpu_now() - start;
    return 0;
}

static void requests(size_t size, size_t iterations) {
    (void)size;
    simulate(ask_redis, iterations);
}

static void readings(size_t size, size_t iterations) {
    (void)size;
    simulate(read_clock, iterations);
}

static void boots(size_t size, size_t iterations) {
    (void)size;
    simulate(boot, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"sim-redis", requests},
        {"sim-clock", readings},
        {"sim-boot", boots},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
