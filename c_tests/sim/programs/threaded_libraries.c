/* libuv and libzmq, as the system ships them. Both have threads, and make raw system calls. */
#include "sim/support.h"

#include <uv.h>
#include <zmq.h>

static void free_handle(uv_handle_t *handle) {
    free(handle);
}

static void greet_and_close(uv_stream_t *listener, int status) {
    uv_tcp_t *client = malloc(sizeof *client);
    OK(status | uv_tcp_init(listener->loop, client) | uv_accept(listener, (uv_stream_t *)client));
    CHECK_EQ(uv_try_write((uv_stream_t *)client, &(uv_buf_t){"hello", 5}, 1), 5);
    uv_close((uv_handle_t *)client, free_handle);
}

PROGRAM(serve_with_libuv) {
    uv_loop_t loop;
    uv_tcp_t listener;
    struct sockaddr_in address;
    OK(uv_loop_init(&loop) | uv_ip4_addr("0.0.0.0", 7, &address) | uv_tcp_init(&loop, &listener));
    OK(uv_tcp_bind(&listener, (struct sockaddr *)&address, 0));
    OK(uv_listen((uv_stream_t *)&listener, 8, greet_and_close));
    uv_run(&loop, UV_RUN_DEFAULT);
}

PROGRAM(read_to_the_end) {
    char text[8];
    boot("server", serve_with_libuv);
    int fd = OK(dial("server", 7));
    CHECK_EQ(recv(fd, text, sizeof text, MSG_WAITALL), 5);
    CHECK_EQ(read(fd, text, 1), 0);
}

/* libuv keeps a pipe and a pool in globals, so each seed needs a process of its own. */
TEST(libuv_closes_its_sockets) {
    CHECK_EQ(xco_sim_explore(read_to_the_end, NULL, NULL, 20, NULL), 0);
}

static void check_the_size(uv_fs_t *request) {
    CHECK(request->result == 0 && request->statbuf.st_size == 3);
    seen.count++;
}

PROGRAM(use_the_pool) {
    uv_fs_t requests[8];
    OK(write(OK(creat("/only-here", 0600)), "abc", 3));
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        OK(uv_fs_stat(uv_default_loop(), &requests[i], "/only-here", check_the_size));
    }
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    CHECK_EQ(seen.count, COUNT_OF(requests));
}

static void use_the_pool_and_exit(void) {
    OK(run_seed(use_the_pool, (xco_sim_options_t){0}, NULL));
    exit(0);
}

TEST(libuvs_pool_works_on_the_simulated_disk_and_is_joined_at_exit) {
    CHECK_EQ(xco_sim_explore(use_the_pool, NULL, NULL, 20, NULL), 0);
    CHECK_EQ(test_run_child(use_the_pool_and_exit).exit_code, 0);
}

PROGRAM(reply_with_zmq) {
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_REP);
    OK(zmq_bind(socket, "tcp://*:5555"));
    for (int number;;) {
        OK(zmq_recv(socket, &number, sizeof number, 0));
        OK(zmq_send(socket, &(int){number + 1}, sizeof number, 0));
    }
}

PROGRAM(ask_with_zmq) {
    void *context = zmq_ctx_new(), *socket = zmq_socket(context, ZMQ_REQ);
    boot("server", reply_with_zmq);
    OK(zmq_connect(socket, "tcp://server:5555"));
    for (int number = 0, reply; number < 6; number++) {
        OK(zmq_send(socket, &number, sizeof number, 0));
        OK(zmq_recv(socket, &reply, sizeof reply, 0));
        CHECK_EQ(reply, number + 1);
        if (number == 2) {
            OK(xco_sim_kill("server") | xco_sim_restart("server"));
            nap(SECOND);
        }
    }
    OK(zmq_close(socket) | zmq_ctx_term(context));
}

/* It times itself with rdtsc, so its seeds do not replay. */
TEST(libzmq_reconnects_to_a_restarted_host) {
    pass_seeds(ask_with_zmq, (xco_sim_options_t){0}, 20);
}
