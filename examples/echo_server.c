/* An echo server, with one fiber for each client. It stops on SIGINT or SIGTERM.
 *
 *     echo_server 127.0.0.1:7000      or [::1]:7000, or unix:/tmp/echo
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sched.h>

static int or_exit(int result, const char *what) {
    if (result < 0) {
        fprintf(stderr, "echo_server: %s: %s\n", what, strerror(-result));
        exit(1);
    }
    return result;
}

static void hang_up(uintptr_t client) {
    xco_io_close((int)client);
}

static uintptr_t echo(xco_task_t *self, uintptr_t client) {
    (void)self;
    char buffer[2048];
    ssize_t count;
    while ((count = xco_io_read((int)client, buffer, sizeof buffer, XCO_FOREVER)) > 0) {
        if (xco_io_write_all((int)client, buffer, (size_t)count, NULL, XCO_FOREVER) < 0) {
            break;
        }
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
        if (client >= 0 && xco_sched_spawn_with(sched, echo, client, &options, NULL) < 0) {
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
    if (argc != 2) {
        fputs("usage: echo_server ADDRESS\n", stderr);
        return 2;
    }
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
