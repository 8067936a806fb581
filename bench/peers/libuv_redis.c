/* hiredis's asynchronous interface, with its own adapter for libuv. */
#include "redis.h"

#include <hiredis/adapters/libuv.h>

static size_t replies;

static void ask(redisAsyncContext *redis, uintptr_t left);

static void on_reply(redisAsyncContext *redis, void *reply, void *left) {
    redis_check(reply);
    replies++;
    ask(redis, (uintptr_t)left);
}

static void ask(redisAsyncContext *redis, uintptr_t left) {
    if (left == 0) {
        redisAsyncDisconnect(redis);
    } else {
        REQUIRE(redisAsyncCommand(redis, on_reply, (void *)(left - 1), REDIS_REQUEST) == REDIS_OK);
    }
}

static void get(size_t connections, size_t requests) {
    int port = redis_start();
    size_t requests_each = requests / connections + 1;
    for (size_t i = 0; i < connections; i++) {
        redisAsyncContext *redis = redisAsyncConnect(REDIS_HOST, port);
        REQUIRE(redis->err == 0 && redisLibuvAttach(redis, uv_default_loop()) == REDIS_OK);
        ask(redis, requests_each);
    }
    uint64_t start = bench_cpu_now();
    REQUIRE(uv_run(uv_default_loop(), UV_RUN_DEFAULT) == 0);
    REQUIRE(replies == requests_each * connections);
    bench_report("time", bench_cpu_now() - start, replies);
}

int main(int argc, char **argv) {
    return bench_main(argc, argv, (bench_workload_t[]){{"redis", get}, {NULL, NULL}});
}
