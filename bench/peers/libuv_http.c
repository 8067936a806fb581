/* The responder on libuv, at its fastest: one shared read buffer, and uv_try_write before any
 * write request. */
#include <stdlib.h>
#include <uv.h>

#include "bench.h"
#include "responder.h"

typedef struct {
    uv_tcp_t tcp;
    responder_t responder;
} connection_t;

static void lend_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer) {
    static char bytes[HTTP_BUFFER_SIZE];
    (void)handle;
    (void)suggested;
    *buffer = uv_buf_init(bytes, sizeof bytes);
}

static void on_closed(uv_handle_t *handle) {
    free(handle);
}

static void on_written(uv_write_t *request, int status) {
    (void)status;
    free(request);
}

static bool reply(uv_stream_t *stream) {
    uv_buf_t rest = uv_buf_init(HTTP_REPLY, HTTP_REPLY_SIZE);
    int written = uv_try_write(stream, &rest, 1);
    if (written == HTTP_REPLY_SIZE) {
        return true;
    }
    if (written > 0) {
        rest = uv_buf_init(rest.base + written, rest.len - written);
    } else if (written != UV_EAGAIN) {
        return false;
    }
    uv_write_t *request = malloc(sizeof *request);
    REQUIRE(request != NULL);
    REQUIRE(uv_write(request, stream, &rest, 1, on_written) == 0);
    return true;
}

static void on_read(uv_stream_t *stream, ssize_t length, const uv_buf_t *buffer) {
    connection_t *connection = (connection_t *)stream;
    bool open = length >= 0;
    size_t owed = open ? responder_feed(&connection->responder, buffer->base, length) : 0;
    for (; open && owed > 0; owed--) {
        open = reply(stream);
    }
    if (!open) {
        uv_close((uv_handle_t *)stream, on_closed);
    }
}

static void on_connection(uv_stream_t *listener, int status) {
    connection_t *connection = calloc(1, sizeof *connection);
    REQUIRE(status == 0 && connection != NULL);
    REQUIRE(uv_tcp_init(listener->loop, &connection->tcp) == 0);
    REQUIRE(uv_accept(listener, (uv_stream_t *)&connection->tcp) == 0);
    REQUIRE(uv_read_start((uv_stream_t *)&connection->tcp, lend_buffer, on_read) == 0);
}

static void run_http(size_t size, size_t iterations) {
    uv_tcp_t listener;
    REQUIRE(uv_tcp_init(uv_default_loop(), &listener) == 0);
    REQUIRE(uv_tcp_open(&listener, responder_listen(size, iterations)) == 0);
    REQUIRE(uv_listen((uv_stream_t *)&listener, HTTP_BACKLOG, on_connection) == 0);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {{"http", run_http}, {NULL, NULL}};
    return bench_main(argc, argv, workloads);
}
