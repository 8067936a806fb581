/* The responder with no library: one recv and one send for each request. It is a floor, not a
 * server: it drops a client whose socket cannot take a whole reply. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bench.h"
#include "responder.h"

enum { MAX_EVENTS = 1024 };

typedef struct {
    int fd;
    responder_t responder;
} connection_t;

static void watch(int epoll, int fd, connection_t *connection) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLET, .data.ptr = connection};
    REQUIRE(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event) == 0);
}

static void accept_all(int epoll, int listener) {
    int fd;
    while ((fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
        connection_t *connection = calloc(1, sizeof *connection);
        REQUIRE(connection != NULL);
        connection->fd = fd;
        watch(epoll, fd, connection);
    }
    REQUIRE(errno == EAGAIN);
}

/* Returns whether the connection stays open. A short read has emptied the socket. */
static bool serve(connection_t *connection) {
    char bytes[HTTP_BUFFER_SIZE];
    ssize_t length;
    do {
        length = recv(connection->fd, bytes, sizeof bytes, 0);
        if (length <= 0) {
            return length < 0 && errno == EAGAIN;
        }
        size_t owed = responder_feed(&connection->responder, bytes, length);
        for (; owed > 0; owed--) {
            if (send(connection->fd, HTTP_REPLY, HTTP_REPLY_SIZE, 0) != HTTP_REPLY_SIZE) {
                return false;
            }
        }
    } while (length == sizeof bytes);
    return true;
}

static void run_http(size_t size, size_t iterations) {
    int listener = responder_listen(size, iterations);
    int epoll = epoll_create1(0);
    watch(epoll, listener, NULL);
    for (;;) {
        struct epoll_event events[MAX_EVENTS];
        int ready = epoll_wait(epoll, events, MAX_EVENTS, -1);
        REQUIRE(ready >= 0 || errno == EINTR);
        for (int i = 0; i < ready; i++) {
            connection_t *connection = events[i].data.ptr;
            if (connection == NULL) {
                accept_all(epoll, listener);
            } else if (!serve(connection) || (events[i].events & (EPOLLHUP | EPOLLERR))) {
                close(connection->fd);
                free(connection);
            }
        }
    }
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {{"http", run_http}, {NULL, NULL}};
    return bench_main(argc, argv, workloads);
}
