/* The part of the HTTP server that does not depend on the library: parsing, reply and meter.
 *
 * For the workload `http`, SIZE is the number of connections to expect and ITERATIONS the number
 * of requests to time. A server prints `port N`, then `begin N` once every connection is in use,
 * then its measures. It goes on serving until it is terminated. */
#ifndef RESPONDER_H
#define RESPONDER_H

#include <stdbool.h>
#include <stddef.h>

#define HTTP_REPLY                                                                                 \
    "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 13\r\n\r\nHello, world\n"

enum {
    HTTP_REPLY_SIZE = sizeof HTTP_REPLY - 1,
    HTTP_BUFFER_SIZE = 1024,
    HTTP_BACKLOG = 65535,
};

/* One for each connection, zeroed. */
typedef struct {
    unsigned matched; /* bytes of the blank line that ends a request */
    bool in_use;
} responder_t;

/* Sets up the meter. Returns a non-blocking socket that listens on a free loopback port. Sockets
 * accepted from it inherit TCP_NODELAY. */
int responder_listen(size_t connections, size_t requests);

/* Returns how many requests these bytes complete. Each is owed one HTTP_REPLY. */
size_t responder_feed(responder_t *responder, const char *bytes, size_t length);

#endif
