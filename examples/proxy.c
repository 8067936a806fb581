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

static void relay(tunnel_t *tunnel, int from, int to) {
    if (copy(tunnel, from, to) < 0) {
        /* This ends the other direction too, whichever socket it is waiting on. */
        xco_io_shutdown(from, SHUT_RDWR);
        xco_io_shutdown(to, SHUT_RDWR);
    }
}

static uintptr_t relay_replies(xco_task_t *self, uintptr_t arg) {
    (void)self;
    tunnel_t *tunnel = (tunnel_t *)arg;
    relay(tunnel, tunnel->server, tunnel->client);
    return 0;
}

static void relay_both_ways(tunnel_t *tunnel) {
    xco_fiber_t *replies;
    if (xco_sched_spawn(xco_sched_self(), relay_replies, (uintptr_t)tunnel, &replies) < 0) {
        return;
    }
    relay(tunnel, tunnel->client, tunnel->server);

    /* The other fiber uses the tunnel, so wait for it even when cancelled. */
    xco_fiber_shield();
    xco_fiber_join(replies, NULL, XCO_FOREVER);
    xco_fiber_unshield();
    xco_fiber_release(replies);
}

static void hang_up(uintptr_t client) {
    xco_io_close((int)client);
}

static uintptr_t serve(xco_task_t *self, uintptr_t client) {
    (void)self;
    int server = xco_io_connect(target, 0, xco_fiber_deadline(idle_time));
    if (server >= 0) {
        relay_both_ways(&(tunnel_t){(int)client, server, xco_fiber_deadline(idle_time)});
        xco_io_close(server);
    } else if (server != -ECANCELED) {
        fprintf(stderr, "proxy: %s: %s\n", target, strerror(-server));
    }
    hang_up(client);
    return 0;
}

static uintptr_t accept_clients(xco_task_t *self, uintptr_t listener) {
    /* A fiber that is cancelled before it starts never runs: `discard` then closes its socket. */
    const xco_fiber_options_t options = {.size = sizeof options, .discard = hang_up};
    xco_sched_t *sched = xco_sched_self();
    while (!xco_task_is_cancelled(self)) {
        int client = xco_io_accept((int)listener, NULL, XCO_FOREVER);
        if (client >= 0 && xco_sched_spawn_with(sched, serve, client, &options, NULL) < 0) {
            hang_up(client);
        }
    }
    /* The last accept may have won over the cancel, and its client has yet to hear of it. */
    xco_sched_cancel_all(sched);
    return 0;
}

static uintptr_t stop_on_signal(xco_task_t *self, uintptr_t signals) {
    (void)self;
    xco_io_wait_signal((int)signals, XCO_FOREVER);
    xco_sched_cancel_all(xco_sched_self());
    return 0;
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

    xco_sched_t *sched;
    or_exit(xco_sched_new(&sched, NULL), "scheduler");
    int signals = or_exit(xco_io_catch_signals((int[]){SIGINT, SIGTERM}, 2), "signals");
    int listener = or_exit(xco_io_listen(argv[1], 0, XCO_FOREVER), argv[1]);
    or_exit(xco_sched_spawn(sched, accept_clients, listener, NULL), "spawn");
    or_exit(xco_sched_spawn(sched, stop_on_signal, signals, NULL), "spawn");

    xco_io_address_t bound;
    char address[XCO_IO_ADDRESS_MAX];
    or_exit(xco_io_local_address(listener, &bound), "address");
    or_exit(xco_io_format_address(&bound, address, sizeof address), "address");
    printf("listening on %s\n", address);
    fflush(stdout);

    or_exit(xco_sched_run(sched), "run");
    xco_io_close(listener);
    xco_io_close(signals);
    xco_sched_free(sched);
    return 0;
}
