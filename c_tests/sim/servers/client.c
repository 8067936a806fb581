#define _GNU_SOURCE
#include "client.h"

#include <errno.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

void sleep_for(uint64_t duration) {
    nanosleep(&(struct timespec){duration / (1000 * MS), duration % (1000 * MS)}, NULL);
}

void client_connect(client_t *client, const char *port) {
    struct addrinfo *address, hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    struct timeval limit = {.tv_sec = 1};
    if (getaddrinfo("server", port, &hints, &address) != 0) abort();
    for (;; sleep_for(20 * MS)) {
        *client = (client_t){.fd = socket(AF_INET, SOCK_STREAM, 0)};
        setsockopt(client->fd, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
        setsockopt(client->fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
        if (connect(client->fd, address->ai_addr, address->ai_addrlen) == 0) break;
        client_close(client);
    }
    freeaddrinfo(address);
}

void client_close(client_t *client) {
    close(client->fd);
}

bool client_send(client_t *client, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (length >= (int)sizeof text) abort();
    return send(client->fd, text, length, MSG_NOSIGNAL) == length;
}

bool client_receive(client_t *client) {
    char *end;
    while (!(end = memchr(client->unread, '\n', client->unread_length))) {
        ssize_t count = read(client->fd, client->unread + client->unread_length,
                             sizeof client->unread - client->unread_length);
        if (count <= 0) return false;
        client->unread_length += count;
    }
    int length = end - client->unread;
    snprintf(client->line, sizeof client->line, "%.*s", length - (length && end[-1] == '\r'),
             client->unread);
    client->unread_length -= length + 1;
    memmove(client->unread, end + 1, client->unread_length);
    return true;
}

bool client_line_is(const client_t *client, const char *text) {
    return strcmp(client->line, text) == 0;
}

int complain(const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    xco_sim_log(text);
    return -EBADMSG;
}
