/* Blocking hiredis, with a hooked fiber for each connection. */
#include "redis.h"

#include "xco_hook.h"

static size_t requests_each;

static uintptr_t client(xco_task_t *task, uintptr_t redis) {
    (void)task;
    redis_get_repeatedly((redisContext *)redis, requests_each);
    return 0;
}

static void get(size_t connections, size_t requests) {
    int port = redis_start();
    requests_each = requests / connections + 1;
    xco_sched_t *sched;
    REQUIRE(xco_sched_new(&sched, NULL) == 0 && xco_hook_enable(sched) == 0);
    for (size_t i = 0; i < connections; i++) {
        REQUIRE(xco_sched_spawn(sched, client, (uintptr_t)redis_connect(port), NULL) == 0);
    }
    uint64_t start = bench_cpu_now();
    REQUIRE(xco_sched_run(sched) == 0);
    bench_report("time", bench_cpu_now() - start, requests_each * connections);
    xco_sched_free(sched);
}

int main(int argc, char **argv) {
    return bench_main(argc, argv, (bench_workload_t[]){{"redis", get}, {NULL, NULL}});
}
