/* An HTTP/1.1 keep-alive server that greets every GET. Each thread has a scheduler and a listener
 * of its own on one shared port. It stops on SIGINT or SIGTERM.      http_server 8080 4 */
#define _GNU_SOURCE /* memmem, strcasestr */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sched.h>

#define REQUEST_TIME UINT64_C(30000000000) /* 30 s, however slowly the bytes trickle in */
#define GREETING(headers) "HTTP/1.1 200 OK\r\nContent-Length: 14\r\n" headers "\r\nHello, world!\n"
#define REFUSAL(status) "HTTP/1.1 " status "\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"

enum { MAX_THREADS = 256 };

static const char keep_alive[] = GREETING("");

static int or_exit(int result, const char *what) {
    if (result < 0) {
        fprintf(stderr, "http_server: %s: %s\n", what, strerror(-result));
        exit(1);
    }
    return result;
}

static const char *response_to(const char *head) {
    /* A body is refused: left unread, it would pass for the next request. */
    if (strncmp(head, "GET ", 4) != 0 || strcasestr(head, "\nContent-Length:") ||
        strcasestr(head, "\nTransfer-Encoding:")) {
        return REFUSAL("501 Not Implemented");
    }
    bool last = !strstr(head, " HTTP/1.1\r\n") || strcasestr(head, "\nConnection: close");
    return last ? GREETING("Connection: close\r\n") : keep_alive;
}

static void hang_up(uintptr_t client) {
    xco_io_close((int)client);
}

static uintptr_t serve(xco_task_t *self, uintptr_t client) {
    (void)self;
    char buffer[4096];
    size_t length = 0;
    uint64_t deadline = xco_fiber_deadline(REQUEST_TIME);
    for (const char *response = keep_alive; response == keep_alive;) {
        char *end = memmem(buffer, length, "\r\n\r\n", 4);
        if (end) {
            end[2] = '\0';
            response = response_to(buffer);
            length -= (size_t)(end + 4 - buffer);
            memmove(buffer, end + 4, length); /* what remains was pipelined */
            deadline = xco_fiber_deadline(REQUEST_TIME);
        } else if (length < sizeof buffer) {
            ssize_t count = xco_io_read(client, buffer + length, sizeof buffer - length, deadline);
            if (count <= 0) {
                break;
            }
            length += (size_t)count;
            continue;
        } else {
            response = REFUSAL("431 Request Header Fields Too Large");
        }
        if (xco_io_write_all(client, response, strlen(response), NULL, deadline) < 0) {
            break;
        }
    }
    /* Closing with input unread resets the connection, which can destroy the last response. */
    xco_io_shutdown(client, SHUT_WR);
    while (xco_io_read(client, buffer, sizeof buffer, deadline) > 0 &&
           xco_fiber_deadline(0) < deadline) {
    }
    hang_up(client);
    return 0;
}

static uintptr_t accept_clients(xco_task_t *self, uintptr_t listener) {
    const xco_fiber_options_t options = {.size = sizeof options, .discard = hang_up};
    while (!xco_task_is_cancelled(self)) {
        int client = xco_io_accept(listener, NULL, XCO_FOREVER);
        if (client >= 0 && xco_sched_spawn_with(xco_sched_self(), serve, client, &options, NULL)) {
            hang_up(client);
        }
    }
    xco_sched_cancel_all(xco_sched_self()); /* also a client whose accept won over the cancel */
    return xco_io_close(listener);
}

static uintptr_t stop_on_signal(xco_task_t *self, uintptr_t signals) {
    (void)self;
    xco_io_wait_signal(signals, XCO_FOREVER);
    xco_sched_cancel_all(xco_sched_self());
    return xco_io_close(signals);
}

static void *run(void *sched) {
    or_exit(xco_sched_run(sched), "run");
    xco_sched_free(sched);
    return NULL;
}

static long number(const char *text, long most) {
    char *rest;
    long value = strtol(text, &rest, 10);
    return rest != text && *rest == '\0' && value <= most ? value : -1;
}

int main(int argc, char **argv) {
    long port = argc == 3 ? number(argv[1], 65535) : -1;
    long count = argc == 3 ? number(argv[2], MAX_THREADS) : -1;
    if (port < 0 || count < 1) {
        fprintf(stderr, "usage: http_server PORT THREADS (1 to %d)\n", MAX_THREADS);
        return 2;
    }
    pthread_t threads[MAX_THREADS];
    char address[XCO_IO_ADDRESS_MAX];
    snprintf(address, sizeof address, "127.0.0.1:%ld", port);
    for (long i = 0; i < count; i++) {
        xco_sched_t *sched;
        xco_io_address_t bound; /* for port 0, the other threads need the one that was chosen */
        int signals = or_exit(xco_io_catch_signals((int[]){SIGINT, SIGTERM}, 2), "signals");
        int listener = or_exit(xco_io_listen(address, XCO_IO_SHARED, XCO_FOREVER), address);
        or_exit(xco_io_local_address(listener, &bound), "address");
        or_exit(xco_io_format_address(&bound, address, sizeof address), "address");
        or_exit(xco_sched_new(&sched, NULL), "scheduler");
        or_exit(xco_sched_spawn(sched, accept_clients, listener, NULL), "spawn");
        or_exit(xco_sched_spawn(sched, stop_on_signal, signals, NULL), "spawn");
        or_exit(-pthread_create(&threads[i], NULL, run, sched), "thread");
    }
    printf("listening on %s\n", address);
    fflush(stdout);
    for (long i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
    }
    return 0;
}
