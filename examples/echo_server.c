/* An echo server, with one fiber for each client. It stops on SIGINT or SIGTERM.
 *
 *     echo_server 127.0.0.1:7000      or [::1]:7000, or unix:/tmp/echo
 */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sched.h>

static xco_fiber_scope_t *scope;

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

static int echo(void *arg) {
    int client = (int)(intptr_t)arg;
    char buffer[2048];
    ssize_t count;
    while ((count = xco_io_read(client, buffer, sizeof buffer, XCO_FOREVER)) > 0 &&
           xco_io_write_all(client, buffer, (size_t)count, NULL, XCO_FOREVER) == 0) {
    }
    return xco_io_close(client);
}

static int accept_clients(void *listener) {
    /* If there is no memory for a fiber's stack, `discard` is called in its place. */
    const xco_fiber_options_t options = {.size = sizeof options, .discard = hang_up};
    intptr_t client;
    while ((client = xco_io_accept(*(int *)listener, NULL, XCO_FOREVER)) != -ECANCELED) {
        if (client >= 0 && xco_fiber_scope_spawn(scope, echo, (void *)client, &options) < 0) {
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
    if (argc != 2) {
        fputs("usage: echo_server ADDRESS\n", stderr);
        return 2;
    }
    return or_exit(xco_sched_main(run, argv[1], 1, NULL), "run");
}
