/* libevent's HTTP client runs in an event loop on epoll, and connects again when it has to. */
#include "hook/fixtures.h"

#include "client.h"

#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>

typedef struct {
    struct event_base *base;
    struct evhttp_connection *connection;
    int answer;
} handle_t;

static void *open_handle(int port) {
    handle_t *handle = malloc(sizeof *handle);
    handle->base = event_base_new();
    handle->connection = evhttp_connection_base_new(handle->base, NULL, "127.0.0.1", port);
    return handle;
}

static void take_reply(struct evhttp_request *request, void *opaque) {
    handle_t *handle = opaque;
    char body[16] = "";
    handle->answer = NO_ANSWER;
    if (request != NULL && evhttp_request_get_response_code(request) == HTTP_OK) {
        evbuffer_remove(evhttp_request_get_input_buffer(request), body, sizeof body - 1);
        handle->answer = atoi(body);
    }
    CHECK_EQ(event_base_loopexit(handle->base, NULL), 0);
}

static int ask(void *opaque, int question) {
    handle_t *handle = opaque;
    char path[16];
    snprintf(path, sizeof path, "/%d", question);
    struct evhttp_request *request = evhttp_request_new(take_reply, handle);
    CHECK_EQ(evhttp_make_request(handle->connection, request, EVHTTP_REQ_GET, path), 0);
    CHECK_EQ(event_base_dispatch(handle->base), 0);
    return handle->answer;
}

static void close_handle(void *opaque) {
    handle_t *handle = opaque;
    evhttp_connection_free(handle->connection);
    event_base_free(handle->base);
    free(handle);
}

const client_t libevent_client = {serve_http, open_handle, ask, close_handle};
