/* nng does all its work on threads of its own, and a caller waits on a condition variable. */
#include "hook/fixtures.h"

#include "client.h"

#include <nng/nng.h>
#include <nng/protocol/reqrep0/req.h>

/* A message is eight bytes of length, four that name the request, and the number. */
static void serve(int fd) {
    char message[8 + 4 + sizeof(int)];
    send_bytes(fd, "\0SP\0\0\x31\0\0", 8);
    receive_bytes(fd, message, 8);
    while (receive_bytes(fd, message, sizeof message)) {
        int question;
        memcpy(&question, message + 8 + 4, sizeof question);
        hold_answer(question);
        send_bytes(fd, message, sizeof message);
    }
}

static void *open_handle(int port) {
    char address[32];
    snprintf(address, sizeof address, "tcp://127.0.0.1:%d", port);
    nng_socket *socket = malloc(sizeof *socket);
    CHECK_EQ(nng_req0_open(socket), 0);
    CHECK_EQ(nng_dial(*socket, address, NULL, 0), 0);
    return socket;
}

/* Each question has a context of its own, so that callers can share the socket. */
static int ask(void *socket, int question) {
    nng_ctx context;
    nng_aio *operation;
    nng_msg *message;
    CHECK_EQ(nng_ctx_open(&context, *(nng_socket *)socket), 0);
    CHECK_EQ(nng_aio_alloc(&operation, NULL, NULL), 0);
    CHECK_EQ(nng_msg_alloc(&message, 0), 0);
    CHECK_EQ(nng_msg_append(message, &question, sizeof question), 0);
    nng_aio_set_msg(operation, message);
    nng_ctx_send(context, operation);
    nng_aio_wait(operation);
    CHECK_EQ(nng_aio_result(operation), 0);

    nng_ctx_recv(context, operation);
    nng_aio_wait(operation);
    CHECK_EQ(nng_aio_result(operation), 0);
    int answer;
    memcpy(&answer, nng_msg_body(nng_aio_get_msg(operation)), sizeof answer);
    nng_msg_free(nng_aio_get_msg(operation));
    nng_aio_free(operation);
    CHECK_EQ(nng_ctx_close(context), 0);
    return answer;
}

static void close_handle(void *socket) {
    CHECK_EQ(nng_close(*(nng_socket *)socket), 0);
    free(socket);
}

const client_t nng_client = {serve, open_handle, ask, close_handle};
