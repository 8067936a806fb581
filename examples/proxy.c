/* A TCP proxy. It passes a half close on, and drops a connection on which nothing has moved, in
 * either direction, for the idle time. It stops on SIGINT or SIGTERM.
 *
 *     proxy 127.0.0.1:8000 localhost:8080 30000
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sched.h>

#define MILLISECOND UINT64_C(1000000)
#define MAX_IDLE_MS (24L * 60 * 60 * 1000)

typedef struct {
    int client, server;
    uint64_t deadline; /* moved on by traffic in either direction */
} tunnel_t;

static const char *target;
static uint64_t idle_time;
static xco_fiber_scope_t *scope;

static int or_exit(int result, const char *what) {
    if (result < 0) {
        fprintf(stderr, "proxy: %s: %s\n", what, strerror(-result));
        exit(1);
    }
    return result;
}

/* Returns 0 once the end of the stream has been passed on, or else the error. */
static int copy(tunnel_t *tunnel, int from, int to) {
    char buffer[16 * 1024];
    size_t length = 0;
    size_t sent = 0;
    for (;;) {
        uint64_t deadline = tunnel->deadline;
        bool reading = sent == length;
        ssize_t count = reading ? xco_io_read(from, buffer, sizeof buffer, deadline)
                                : xco_io_write(to, buffer + sent, length - sent, deadline);
        if (count == -ETIMEDOUT && tunnel->deadline != deadline) {
            continue; /* the other direction was busy meanwhile */
        }
        if (count <= 0) {
            return count == 0 ? xco_io_shutdown(to, SHUT_WR) : (int)count;
        }
        tunnel->deadline = xco_fiber_deadline(idle_time);
        if (reading) {
            length = (size_t)count;
            sent = 0;
        } else {
            sent += (size_t)count;
        }
    }
}

static int copy_requests(void *arg) {
    tunnel_t *tunnel = arg;
    return copy(tunnel, tunnel->client, tunnel->server);
}

static int copy_replies(void *arg) {
    tunnel_t *tunnel = arg;
    return copy(tunnel, tunnel->server, tunnel->client);
}

static void hang_up(uintptr_t client) {
    xco_io_close((int)client);
}

static int serve(void *client) {
    int server = xco_io_connect(target, 0, xco_fiber_deadline(idle_time));
    tunnel_t tunnel = {(int)(intptr_t)client, server, xco_fiber_deadline(idle_time)};
    xco_fiber_scope_t *directions; /* if one fails, the scope cancels the other */
    if (server >= 0 && xco_fiber_scope_open(&directions, NULL) == 0) {
        if (xco_fiber_scope_spawn(directions, copy_requests, &tunnel, NULL) < 0 ||
            xco_fiber_scope_spawn(directions, copy_replies, &tunnel, NULL) < 0) {
            xco_fiber_scope_cancel(directions);
        }
        xco_fiber_scope_close(directions);
    }
    if (server >= 0) {
        xco_io_close(server);
    } else if (server != -ECANCELED) {
        fprintf(stderr, "proxy: %s: %s\n", target, strerror(-server));
    }
    return xco_io_close(tunnel.client);
}

static int accept_clients(void *listener) {
    /* If there is no memory for a fiber's stack, `discard` is called in its place. */
    const xco_fiber_options_t options = {.size = sizeof options, .discard = hang_up};
    intptr_t client;
    while ((client = xco_io_accept(*(int *)listener, NULL, XCO_FOREVER)) != -ECANCELED) {
        if (client >= 0 && xco_fiber_scope_spawn(scope, serve, (void *)client, &options) < 0) {
            hang_up(client);
        }
    }
    return xco_io_close(*(int *)listener);
}

static int run(void *address) {
    int signals = or_exit(xco_io_catch_signals((int[]){SIGINT, SIGTERM}, 2), "signals");
    int listener = or_exit(xco_io_listen(address, 0, XCO_FOREVER), address);
    xco_io_address_t bound;
    char text[XCO_IO_ADDRESS_MAX];
    or_exit(xco_io_local_address(listener, &bound), "address");
    or_exit(xco_io_format_address(&bound, text, sizeof text), "address");
    printf("listening on %s\n", text);
    fflush(stdout);

    xco_fiber_scope_options_t options = {.size = sizeof options, .flags = XCO_FIBER_KEEP_GOING};
    or_exit(xco_fiber_scope_open(&scope, &options), "scope");
    or_exit(xco_fiber_scope_spawn(scope, accept_clients, &listener, NULL), "spawn");
    xco_io_wait_signal(signals, XCO_FOREVER);
    xco_fiber_scope_cancel(scope);
    xco_fiber_scope_close(scope); /* every client has now been hung up on */
    return xco_io_close(signals);
}

int main(int argc, char **argv) {
    char *rest = NULL;
    long idle_ms = argc == 4 ? strtol(argv[3], &rest, 10) : 0;
    if (idle_ms < 1 || idle_ms > MAX_IDLE_MS || *rest != '\0') {
        fputs("usage: proxy LISTEN_ADDRESS TARGET_ADDRESS IDLE_MILLISECONDS\n", stderr);
        return 2;
    }
    target = argv[2];
    idle_time = (uint64_t)idle_ms * MILLISECOND;
    return or_exit(xco_sched_main(run, argv[1], 1, NULL), "run");
}
