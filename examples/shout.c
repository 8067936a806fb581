#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <xco_sched.h>

#define MILLISECOND UINT64_C(1000000)

static char *shout(char *text) {
    for (char *each = text; *each; each++) {
        *each = (char)toupper((unsigned char)*each);
    }
    return text;
}

/* Answers each line until the input ends, and then returns 0. */
static int converse(int from, int to) {
    xco_io_stream_t *input;
    char line[256];
    int result = xco_io_stream_new(&input, from, NULL);
    while (result >= 0 &&
           (result = (int)xco_io_stream_read_line(input, line, sizeof line, XCO_FOREVER)) > 0) {
        result = xco_io_write_all(to, shout(line), (size_t)result, NULL, XCO_FOREVER);
    }
    xco_io_stream_free(input);
    return result;
}

static int listener;
static xco_fiber_scope_t *clients;

static int serve(void *arg) {
    int client = (int)(intptr_t)arg;
    xco_fiber_deadline_t limit;
    xco_fiber_push_deadline(&limit, xco_fiber_deadline(60000 * MILLISECOND));
    int result = converse(client, client);
    xco_fiber_pop_deadline(&limit);
    if (result == -ETIMEDOUT || result == -ECANCELED) {
        const char *text = result == -ETIMEDOUT ? "TIME IS UP\n" : "CLOSING DOWN\n";
        xco_fiber_shield();
        xco_io_write_all(client, text, strlen(text), NULL, xco_fiber_deadline(100 * MILLISECOND));
        xco_fiber_unshield();
    }
    return xco_io_close(client);
}

static int accept_clients(void *unused) {
    (void)unused;
    intptr_t client;
    while ((client = xco_io_accept(listener, NULL, XCO_FOREVER)) != -ECANCELED) {
        if (client >= 0 && xco_fiber_scope_spawn(clients, serve, (void *)client, NULL) < 0) {
            xco_io_close((int)client);
        }
    }
    return 0;
}

static int accept_until_signal(int signals) {
    xco_fiber_scope_t *door;
    int error = xco_fiber_scope_open(&door, NULL);
    if (error == 0) {
        error = xco_fiber_scope_spawn(door, accept_clients, NULL, NULL);
        error = error < 0 ? error : xco_io_wait_signal(signals, XCO_FOREVER);
        xco_fiber_scope_cancel(door);
        xco_fiber_scope_close(door);
    }
    return error < 0 ? error : 0;
}

static int run(void *arguments) {
    const char *address = *(char **)arguments;
    xco_fiber_scope_options_t options = {.size = sizeof options, .flags = XCO_FIBER_KEEP_GOING};
    int signals = xco_io_catch_signals((int[]){SIGINT, SIGTERM}, 2);
    listener = signals < 0 ? signals : xco_io_listen(address, 0, XCO_FOREVER);
    int error = listener < 0 ? listener : xco_fiber_scope_open(&clients, &options);
    if (error < 0) {
        return error;
    }
    fprintf(stderr, "listening on %s\n", address);
    error = accept_until_signal(signals);
    xco_io_close(listener);
    xco_io_close(signals); /* a second signal now kills the process, as usual */
    fputs("finishing\n", stderr);

    xco_fiber_deadline_t grace;
    xco_fiber_push_deadline(&grace, xco_fiber_deadline(1000 * MILLISECOND));
    xco_fiber_scope_close(clients);
    xco_fiber_pop_deadline(&grace);
    return error;
}

int main(int argc, char **argv) {
    int error = argc < 2 ? -EINVAL : xco_sched_main(run, argv + 1, 1, NULL);
    if (error < 0) {
        fprintf(stderr, "shout: %s\n", strerror(-error));
    }
    return error < 0;
}
