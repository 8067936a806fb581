/* libzmq has a thread of its own for the network, and a caller polls an eventfd for its news. */
#include "hook/fixtures.h"

#include "client.h"

#include <zmq.h>

/* This is ZMTP 3.0. Each frame is its flags, its length and its bytes. */
static void serve(int fd) {
    enum { MORE = 1, COMMAND = 4 };
    static const char greeting[64] = "\xff\0\0\0\0\0\0\0\0\x7f\3\0NULL";
    static const char ready[] = "\4\31\5READY\13Socket-Type\0\0\0\3REP";
    unsigned char frame[2 + 256];
    send_bytes(fd, greeting, sizeof greeting);
    receive_bytes(fd, frame, sizeof greeting);
    send_bytes(fd, ready, sizeof ready - 1);
    while (receive_bytes(fd, frame, 2) && receive_bytes(fd, frame + 2, frame[1])) {
        if ((frame[0] & (MORE | COMMAND)) == 0) {
            int question;
            memcpy(&question, frame + 2, sizeof question);
            hold_answer(question);
            send_bytes(fd, "\1\0", 2);
            send_bytes(fd, frame, 2 + frame[1]);
        }
    }
}

typedef struct {
    void *context, *socket;
} handle_t;

static void *open_handle(int port) {
    char address[32];
    snprintf(address, sizeof address, "tcp://127.0.0.1:%d", port);
    handle_t *handle = malloc(sizeof *handle);
    handle->context = zmq_ctx_new();
    handle->socket = zmq_socket(handle->context, ZMQ_REQ);
    CHECK_EQ(zmq_connect(handle->socket, address), 0);
    return handle;
}

static int ask(void *opaque, int question) {
    handle_t *handle = opaque;
    int answer;
    if (zmq_send(handle->socket, &question, sizeof question, 0) < 0 ||
        zmq_recv(handle->socket, &answer, sizeof answer, 0) < 0) {
        CHECK(errno == EINTR || errno == EFSM);
        return NO_ANSWER;
    }
    return answer;
}

static void close_handle(void *opaque) {
    handle_t *handle = opaque;
    CHECK_EQ(zmq_close(handle->socket), 0);
    /* libzmq's manual says to call it again after EINTR. */
    while (zmq_ctx_term(handle->context) != 0) {
        CHECK_EQ(errno, EINTR);
    }
    free(handle);
}

const client_t libzmq_client = {serve, open_handle, ask, close_handle};
