/* One library, as the cases see it: a handle through which a number is sent to a mock server,
 * which sends the same number back. Any other number is the answer to an earlier question. */
#ifndef HOOK_LIBRARIES_CLIENT_H
#define HOOK_LIBRARIES_CLIENT_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { NO_ANSWER = -1 };

typedef struct {
    /* The mock. It serves one connection until that ends, on a fiber of the client's thread. */
    void (*serve)(int fd);
    /* Makes a handle for the mock at that port of 127.0.0.1. */
    void *(*open)(int port);
    /* Returns the server's answer, or NO_ANSWER if the library reports a failure. */
    int (*ask)(void *handle, int question);
    void (*close)(void *handle);
} client_t;

/* A mock calls this before it answers. It returns when the case lets the answer go. */
void hold_answer(int question);

/* Each returns false once the connection has ended. A line keeps its ending. */
bool receive_bytes(int fd, void *bytes, size_t count);
bool receive_line(int fd, char *line, size_t room);
bool send_bytes(int fd, const void *bytes, size_t count);

/* Mocks that several libraries share. One answers a line with the same line, and the other answers
 * `GET /NUMBER` with that number. */
void serve_lines(int fd);
void serve_http(int fd);

#ifdef __cplusplus
}
#endif

#endif
