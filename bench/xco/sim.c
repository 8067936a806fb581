/* Simulations. bench/peers/simulators has the first two workloads on turmoil and madsim. */
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xco_sim.h>

#include "bench.h"
#include "real_cpu.h"

enum { MESSAGE = 32, CROWD_FAN_OUT = 10 };

/* By the first time every host listens, and by the second every connection is made. */
#define CONNECT_AT (100 * MILLISECOND)
#define ASK_AT (500 * MILLISECOND)

static struct {
    size_t hosts;
    size_t fan_out;     /* connections that each host makes */
    size_t round_trips; /* on each of them */
    size_t done;
    uint64_t asking; /* CPU time from the first request to the last reply */
} run;

static xco_sim_options_t options_for(uint64_t seed) {
    return (xco_sim_options_t){
        .size = sizeof(xco_sim_options_t),
        .seed = seed,
        .latency_min = 1 * MILLISECOND,
        .latency_max = 10 * MILLISECOND,
    };
}

static bool receive(int fd, unsigned char *message) {
    for (ssize_t have = 0, count; have < MESSAGE; have += count) {
        if ((count = xco_io_read(fd, message + have, MESSAGE - have, XCO_FOREVER)) <= 0) {
            return false;
        }
    }
    return true;
}

static uintptr_t answer(xco_task_t *self, uintptr_t fd) {
    (void)self;
    unsigned char message[MESSAGE];
    while (receive((int)fd, message)) {
        message[0]++;
        REQUIRE(xco_io_write_all((int)fd, message, MESSAGE, NULL, XCO_FOREVER) == 0);
    }
    return 0;
}

static uintptr_t ask(xco_task_t *self, uintptr_t host) {
    (void)self;
    char address[32];
    snprintf(address, sizeof address, "h%zu:7000", (size_t)host);
    const uint64_t ask_at = xco_fiber_deadline(ASK_AT);
    xco_fiber_sleep(CONNECT_AT);
    int fd = xco_io_connect(address, 0, XCO_FOREVER);
    REQUIRE(fd >= 0);
    xco_fiber_sleep_until(ask_at);

    unsigned char message[MESSAGE] = {0};
    for (size_t i = 0; i < run.round_trips; i++) {
        REQUIRE(xco_io_write_all(fd, message, MESSAGE, NULL, XCO_FOREVER) == 0);
        REQUIRE(receive(fd, message));
    }
    REQUIRE(message[0] == (unsigned char)run.round_trips);
    run.done++;
    return 0;
}

static int serve_and_ask(void *own) {
    int listener = xco_io_listen(":7000", 0, XCO_FOREVER);
    REQUIRE(listener >= 0);
    for (size_t i = 0; i < run.fan_out; i++) {
        size_t other = ((uintptr_t)own + 1 + i % (run.hosts - 1)) % run.hosts;
        REQUIRE(xco_sched_spawn(xco_sched_self(), ask, other, NULL) == 0);
    }
    for (;;) {
        int fd = xco_io_accept(listener, NULL, XCO_FOREVER);
        REQUIRE(fd >= 0 && xco_sched_spawn(xco_sched_self(), answer, (uintptr_t)fd, NULL) == 0);
    }
}

static void add_hosts(xco_fiber_fn boot) {
    for (uintptr_t i = 0; i < run.hosts; i++) {
        char name[32];
        snprintf(name, sizeof name, "h%zu", (size_t)i);
        REQUIRE(xco_sim_host(name, boot, (void *)i) == 0);
    }
}

static int exchange(void *unused) {
    (void)unused;
    add_hosts(serve_and_ask);
    xco_fiber_sleep(ASK_AT - MILLISECOND);
    const uint64_t start = real_cpu_now();
    while (run.done < run.hosts * run.fan_out) {
        xco_fiber_sleep(100 * MILLISECOND);
    }
    run.asking = real_cpu_now() - start;
    return 0;
}

/* Returns how many round trips it made. */
static size_t simulate_exchange(size_t hosts, size_t fan_out, size_t iterations) {
    REQUIRE(hosts > 1);
    const size_t connections = hosts * fan_out;
    const xco_sim_options_t options = options_for(0);
    run.hosts = hosts;
    run.fan_out = fan_out;
    run.round_trips = (iterations + connections - 1) / connections;
    REQUIRE(xco_sim_run(exchange, NULL, &options, NULL) == 0);
    return run.round_trips * connections;
}

static void requests(size_t hosts, size_t iterations) {
    const uint64_t start = bench_cpu_now();
    const size_t round_trips = simulate_exchange(hosts, hosts - 1, iterations);
    bench_report("time", bench_cpu_now() - start, round_trips);
}

static void crowd(size_t hosts, size_t iterations) {
    const size_t round_trips = simulate_exchange(hosts, CROWD_FAN_OUT, iterations);
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_SELF, &usage) == 0);
    bench_report("time", run.asking, round_trips);
    bench_report("memory", (uint64_t)usage.ru_maxrss, 1024);
}

static int count_boot(void *unused) {
    (void)unused;
    run.done++;
    return 0;
}

static int boot_hosts(void *unused) {
    (void)unused;
    add_hosts(count_boot);
    while (run.done < run.hosts) {
        xco_fiber_sleep(MILLISECOND);
    }
    return 0;
}

static void start(size_t hosts, size_t iterations) {
    const uint64_t started = bench_cpu_now();
    run.hosts = hosts;
    for (uint64_t seed = 0; seed < iterations; seed++) {
        const xco_sim_options_t options = options_for(seed);
        run.done = 0;
        REQUIRE(xco_sim_run(boot_hosts, NULL, &options, NULL) == 0);
    }
    bench_report("time", bench_cpu_now() - started, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"sim-requests", requests},
        {"sim-start", start},
        {"sim-crowd", crowd},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
