/* What the Redis clients share: a server of their own, and the request. */
#ifndef BENCH_REDIS_H
#define BENCH_REDIS_H

#include <hiredis/hiredis.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "bench.h"

#define REDIS_HOST "127.0.0.1"
#define REDIS_REQUEST "GET greeting"

static inline int redis_free_port(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(bind(fd, (struct sockaddr *)&address, size) == 0);
    REQUIRE(getsockname(fd, (struct sockaddr *)&address, &size) == 0 && close(fd) == 0);
    return ntohs(address.sin_port);
}

/* Returns the server's port. The server has the first core, and ends when this process does. */
static inline int redis_start_beside(int own_core, pid_t *server) {
    int port = redis_free_port();
    char directory[] = "/tmp/xco-bench-XXXXXX";
    REQUIRE(mkdtemp(directory) != NULL && (*server = fork()) >= 0);
    if (*server == 0) {
        char number[16];
        snprintf(number, sizeof number, "%d", port);
        bench_pin(0);
        REQUIRE(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && freopen("/dev/null", "w", stdout));
        execlp("redis-server", "redis-server", "--bind", REDIS_HOST, "--port", number, "--save", "",
               "--dir", directory, (char *)NULL);
        REQUIRE(!"redis-server can be run");
    }
    bench_pin(own_core);
    for (int tries = 0;; tries++) {
        redisContext *redis = redisConnect(REDIS_HOST, port);
        void *reply = redis->err ? NULL : redisCommand(redis, "SET greeting hello");
        redisFree(redis);
        if (reply != NULL) {
            freeReplyObject(reply);
            REQUIRE(rmdir(directory) == 0);
            return port;
        }
        REQUIRE(tries < 3000);
        usleep(10000);
    }
}

static inline int redis_start(void) {
    pid_t server;
    return redis_start_beside(1, &server);
}

static inline void redis_check(const redisReply *reply) {
    REQUIRE(reply != NULL && reply->type == REDIS_REPLY_STRING && strcmp(reply->str, "hello") == 0);
}

static inline redisContext *redis_connect(int port) {
    redisContext *redis = redisConnect(REDIS_HOST, port);
    REQUIRE(redis != NULL && redis->err == 0);
    return redis;
}

/* The same blocking code serves a fiber and a thread. */
static inline void redis_get_repeatedly(redisContext *redis, size_t count) {
    for (size_t i = 0; i < count; i++) {
        redisReply *reply = redisCommand(redis, REDIS_REQUEST);
        redis_check(reply);
        freeReplyObject(reply);
    }
    redisFree(redis);
}

#endif
