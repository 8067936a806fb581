/* An HTTP/1.1 keep-alive server that greets every GET. Each thread has a scheduler and a listener
 * of its own on one shared port. It stops on SIGINT or SIGTERM.      http_server 8080 4
 * A third argument, such as 0.0.0.0, is the host to listen on in place of loopback. */
#define _GNU_SOURCE /* strsep */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sched.h>

#define REQUEST_TIME UINT64_C(30000000000) /* 30 s, however slowly the bytes trickle in */
#define GREETING(headers) "HTTP/1.1 200 OK\r\nContent-Length: 14\r\n" headers "\r\nHello, world!\n"
#define REFUSAL(status) "HTTP/1.1 " status "\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
#define STARTS(line, name) (strncasecmp(line, name, strlen(name)) == 0)

enum { MAX_THREADS = 256 };

static const char keep_alive[] = GREETING("");
static int listeners[MAX_THREADS];
static _Thread_local xco_fiber_scope_t *scope;

static int or_exit(int result, const char *what) {
    if (result < 0) {
        fprintf(stderr, "http_server: %s: %s\n", what, strerror(-result));
        exit(1);
    }
    return result;
}

/* Reads a request, and returns the response, or "" if the client has gone or is too slow. */
static const char *respond(xco_io_stream_t *input, uint64_t deadline) {
    char line[4096];
    bool refused = false, last = false;
    ssize_t length, room = sizeof line; /* for all the lines together */
    for (; (length = xco_io_stream_read_line(input, line, room, deadline)) > 0; room -= length) {
        if (room == sizeof line) {
            refused = strncmp(line, "GET ", 4) != 0;
            last = !strstr(line, " HTTP/1.1\r\n");
        } else if (strcmp(line, "\r\n") == 0) {
            return refused ? REFUSAL("501 Not Implemented")
                           : last ? GREETING("Connection: close\r\n") : keep_alive;
        }
        /* A body is refused: left unread, it would pass for the next request. */
        refused |= STARTS(line, "Content-Length:") || STARTS(line, "Transfer-Encoding:");
        for (char *rest = STARTS(line, "Connection:") ? line : NULL; rest;) {
            last |= strcasecmp(strsep(&rest, ":, \t\r\n"), "close") == 0;
        }
    }
    return length == -EMSGSIZE ? REFUSAL("431 Request Header Fields Too Large") : "";
}

static void hang_up(uintptr_t client) {
    xco_io_close((int)client);
}

static int serve(void *arg) {
    int client = (int)(intptr_t)arg;
    xco_io_stream_t *input;
    int error = xco_io_stream_new(&input, client, NULL);
    for (const char *response = keep_alive; error == 0 && response == keep_alive;) {
        uint64_t deadline = xco_fiber_deadline(REQUEST_TIME);
        response = respond(input, deadline);
        error = xco_io_write_all(client, response, strlen(response), NULL, deadline);
    }
    xco_io_stream_free(input);

    /* Closing with input unread resets the connection, which can destroy the last response. */
    xco_io_shutdown(client, SHUT_WR);
    xco_fiber_deadline_t limit;
    xco_fiber_push_deadline(&limit, xco_fiber_deadline(REQUEST_TIME / 10));
    for (char rest[1024]; xco_io_read(client, rest, sizeof rest, XCO_FOREVER) > 0;) {
    }
    xco_fiber_pop_deadline(&limit);
    return xco_io_close(client);
}

static int accept_clients(void *listener) {
    const xco_fiber_options_t options = {.size = sizeof options, .discard = hang_up};
    intptr_t client;
    while ((client = xco_io_accept(*(int *)listener, NULL, XCO_FOREVER)) != -ECANCELED) {
        if (client >= 0 && xco_fiber_scope_spawn(scope, serve, (void *)client, &options) < 0) {
            hang_up(client);
        }
    }
    return xco_io_close(*(int *)listener);
}

static int run(void *signals) {
    xco_fiber_scope_options_t options = {.size = sizeof options, .flags = XCO_FIBER_KEEP_GOING};
    or_exit(xco_fiber_scope_open(&scope, &options), "scope");
    int *listener = &listeners[xco_sched_index()];
    or_exit(xco_fiber_scope_spawn(scope, accept_clients, listener, NULL), "spawn");
    /* No thread takes the signal from the descriptor, so each of them sees it. */
    xco_fiber_wait_fd(*(int *)signals, XCO_READABLE, XCO_FOREVER);
    xco_fiber_scope_cancel(scope);
    xco_fiber_scope_close(scope);
    return 0;
}

static long number(const char *text, long most) {
    char *rest;
    long value = strtol(text, &rest, 10);
    return rest != text && *rest == '\0' && value <= most ? value : -1;
}

int main(int argc, char **argv) {
    bool is_whole = argc == 3 || argc == 4;
    long port = is_whole ? number(argv[1], 65535) : -1;
    long threads = is_whole ? number(argv[2], MAX_THREADS) : -1;
    if (port < 0 || threads < 1) {
        fprintf(stderr, "usage: http_server PORT THREADS (1 to %d) [HOST]\n", MAX_THREADS);
        return 2;
    }
    int signals = or_exit(xco_io_catch_signals((int[]){SIGINT, SIGTERM}, 2), "signals");
    char address[XCO_IO_ADDRESS_MAX];
    snprintf(address, sizeof address, "%s:%ld", argc == 4 ? argv[3] : "127.0.0.1", port);
    for (long i = 0; i < threads; i++) {
        xco_io_address_t bound; /* for port 0, the other listeners need the one that was chosen */
        listeners[i] = or_exit(xco_io_listen(address, XCO_IO_SHARED, XCO_FOREVER), address);
        or_exit(xco_io_local_address(listeners[i], &bound), "address");
        or_exit(xco_io_format_address(&bound, address, sizeof address), "address");
    }
    printf("listening on %s\n", address);
    fflush(stdout);
    return or_exit(xco_sched_main(run, &signals, (size_t)threads, NULL), "run");
}
