/* libuv has an event loop on epoll, and aborts on any error of the wait but EINTR. This client
 * closes the stream after an error, as libuv's manual asks. */
#include "hook/fixtures.h"

#include "client.h"

#include <uv.h>

typedef struct {
    uv_loop_t loop;
    uv_tcp_t tcp;
    char line[32];
    int answer;
} handle_t;

static void drop(uv_stream_t *stream) {
    if (!uv_is_closing((uv_handle_t *)stream)) {
        uv_close((uv_handle_t *)stream, NULL);
    }
}

static void on_connect(uv_connect_t *request, int status) {
    if (status < 0) {
        drop(request->handle);
    }
}

static void *open_handle(int port) {
    handle_t *handle = calloc(1, sizeof *handle);
    CHECK_EQ(uv_loop_init(&handle->loop), 0);
    CHECK_EQ(uv_tcp_init(&handle->loop, &handle->tcp), 0);
    handle->tcp.data = handle;
    struct sockaddr_in address;
    CHECK_EQ(uv_ip4_addr("127.0.0.1", port, &address), 0);
    uv_connect_t request;
    CHECK_EQ(uv_tcp_connect(&request, &handle->tcp, (struct sockaddr *)&address, on_connect), 0);
    CHECK_EQ(uv_run(&handle->loop, UV_RUN_DEFAULT), 0);
    return handle;
}

static void lend_line(uv_handle_t *stream, size_t wanted, uv_buf_t *buffer) {
    (void)wanted;
    handle_t *handle = stream->data;
    *buffer = uv_buf_init(handle->line, sizeof handle->line);
}

static void on_read(uv_stream_t *stream, ssize_t count, const uv_buf_t *buffer) {
    handle_t *handle = stream->data;
    if (count < 0) {
        drop(stream);
    } else if (count > 0) {
        CHECK_EQ(buffer->base[count - 1], '\n');
        handle->answer = atoi(buffer->base);
        CHECK_EQ(uv_read_stop(stream), 0);
    }
}

static int ask(void *opaque, int question) {
    handle_t *handle = opaque;
    uv_stream_t *stream = (uv_stream_t *)&handle->tcp;
    uv_buf_t request = uv_buf_init(handle->line, sprintf(handle->line, "%d\n", question));
    handle->answer = NO_ANSWER;
    if (uv_try_write(stream, &request, 1) > 0) {
        CHECK_EQ(uv_read_start(stream, lend_line, on_read), 0);
        CHECK_EQ(uv_run(&handle->loop, UV_RUN_DEFAULT), 0);
    }
    return handle->answer;
}

static void close_handle(void *opaque) {
    handle_t *handle = opaque;
    drop((uv_stream_t *)&handle->tcp);
    CHECK_EQ(uv_run(&handle->loop, UV_RUN_DEFAULT), 0);
    CHECK_EQ(uv_loop_close(&handle->loop), 0);
    free(handle);
}

const client_t libuv_client = {serve_lines, open_handle, ask, close_handle};
