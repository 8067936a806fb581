/* GLib builds its locks on futexes, and keeps each thread's main context under a key. This client
 * closes the stream after an error, since a stream cannot tell whose answer it carries. */
#include "hook/fixtures.h"

#include "client.h"

#include <gio/gio.h>

typedef struct {
    GIOStream *stream;
    char line[32];
    gssize count;
    GMainLoop *loop;
} handle_t;

static void *open_handle(int port) {
    GSocketClient *client = g_socket_client_new();
    /* The environment may name a proxy. */
    g_socket_client_set_enable_proxy(client, false);
    handle_t *handle = g_new0(handle_t, 1);
    handle->stream =
        G_IO_STREAM(g_socket_client_connect_to_host(client, "127.0.0.1", port, NULL, NULL));
    g_object_unref(client);
    return handle;
}

static void on_read(GObject *input, GAsyncResult *result, void *opaque) {
    handle_t *handle = opaque;
    handle->count = g_input_stream_read_finish(G_INPUT_STREAM(input), result, NULL);
    g_main_loop_quit(handle->loop);
}

static int ask(void *opaque, int question) {
    handle_t *handle = opaque;
    if (handle->stream == NULL ||
        !g_output_stream_printf(g_io_stream_get_output_stream(handle->stream), NULL, NULL, NULL,
                                "%d\n", question)) {
        return NO_ANSWER;
    }
    GMainContext *context = g_main_context_new();
    g_main_context_push_thread_default(context);
    handle->loop = g_main_loop_new(context, false);
    g_input_stream_read_async(g_io_stream_get_input_stream(handle->stream), handle->line,
                              sizeof handle->line, G_PRIORITY_DEFAULT, NULL, on_read, handle);
    g_main_loop_run(handle->loop);
    g_main_loop_unref(handle->loop);
    CHECK_EQ(g_main_context_get_thread_default(), context);
    g_main_context_pop_thread_default(context);
    g_main_context_unref(context);
    if (handle->count <= 0) {
        g_clear_object(&handle->stream);
        return NO_ANSWER;
    }
    return atoi(handle->line);
}

static void close_handle(void *opaque) {
    handle_t *handle = opaque;
    g_clear_object(&handle->stream);
    g_free(handle);
}

const client_t gio_client = {serve_lines, open_handle, ask, close_handle};
