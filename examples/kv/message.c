#define _DEFAULT_SOURCE
#include "message.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

bool kv_find_cluster(kv_cluster_t *cluster, const char *const addresses[KV_SERVERS]) {
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_DGRAM};
    for (int i = 0; i < KV_SERVERS; i++) {
        char host[256], port[8];
        struct addrinfo *found;
        if (sscanf(addresses[i], "%255[^:]:%7s", host, port) != 2 ||
            getaddrinfo(host, port, &hints, &found) != 0) {
            return false;
        }
        memcpy(&cluster->servers[i], found->ai_addr, sizeof cluster->servers[i]);
        freeaddrinfo(found);
    }
    return true;
}

int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

uint64_t new_id(void) {
    uint64_t id;
    if (getentropy(&id, sizeof id) < 0) {
        abort();
    }
    return id;
}

void send_message(int fd, const message_t *message, const struct sockaddr_in *to) {
    sendto(fd, message, sizeof *message, 0, (const struct sockaddr *)to, sizeof *to);
}

bool receive_message(int fd, message_t *message, struct sockaddr_in *from, int64_t deadline) {
    for (int64_t left; (left = deadline - now()) > 0;) {
        struct pollfd wanted = {.fd = fd, .events = POLLIN};
        socklen_t length = sizeof *from;
        if (poll(&wanted, 1, (int)left) == 1 &&
            recvfrom(fd, message, sizeof *message, MSG_DONTWAIT, (struct sockaddr *)from,
                     from ? &length : NULL) == sizeof *message) {
            message->entry.key[sizeof message->entry.key - 1] = '\0';
            message->entry.value[sizeof message->entry.value - 1] = '\0';
            return true;
        }
    }
    return false;
}
