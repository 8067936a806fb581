/* Blocking hiredis, with a thread for each connection. */
#include "redis.h"

#include <pthread.h>

static size_t requests_each;
static pthread_barrier_t all_started;

static void *client(void *redis) {
    pthread_barrier_wait(&all_started);
    redis_get_repeatedly(redis, requests_each);
    return NULL;
}

static void get(size_t connections, size_t requests) {
    int port = redis_start();
    requests_each = requests / connections + 1;
    pthread_t *threads = bench_alloc(connections, sizeof *threads);
    REQUIRE(pthread_barrier_init(&all_started, NULL, connections + 1) == 0);
    for (size_t i = 0; i < connections; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, client, redis_connect(port)) == 0);
    }
    uint64_t start = bench_cpu_now();
    pthread_barrier_wait(&all_started);
    for (size_t i = 0; i < connections; i++) {
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    }
    bench_report("time", bench_cpu_now() - start, requests_each * connections);
}

int main(int argc, char **argv) {
    return bench_main(argc, argv, (bench_workload_t[]){{"redis", get}, {NULL, NULL}});
}
