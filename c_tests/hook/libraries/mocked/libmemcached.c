/* libmemcached polls a non-blocking socket, and keeps its own record of which servers are up. */
#include "hook/fixtures.h"

#include "client.h"

#include <libmemcached/memcached.h>

static void serve(int fd) {
    int key;
    for (char line[64]; receive_line(fd, line, sizeof line) && sscanf(line, "get %d", &key) == 1;) {
        hold_answer(key);
        send_bytes(fd, line, sprintf(line, "VALUE %d 0 8\r\n%08d\r\nEND\r\n", key, key));
    }
}

static void *open_handle(int port) {
    memcached_st *cache = memcached_create(NULL);
    CHECK_EQ(memcached_server_add(cache, "127.0.0.1", port), MEMCACHED_SUCCESS);
    return cache;
}

static int ask(void *cache, int question) {
    char key[16];
    size_t length;
    uint32_t flags;
    memcached_return_t code;
    char *value = memcached_get(cache, key, sprintf(key, "%d", question), &length, &flags, &code);
    int answer = value == NULL ? NO_ANSWER : atoi(value);
    free(value);
    return answer;
}

static void close_handle(void *cache) {
    memcached_free(cache);
}

const client_t libmemcached_client = {serve, open_handle, ask, close_handle};
