/* A host that serves xco_op with poll(2). Coroutines describe their I/O; only the host does any,
 * so another host could put io_uring or a mock under the same coroutines. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <xco.h>

enum { OP_READ, OP_WRITE };
enum { COROUTINES = 2 };

typedef struct {
    xco_op_t base; /* first, so that the host can cast back */
    int fd;
    void *buffer;
    size_t length;
    ssize_t result;
} io_op_t;

static xco_runtime_t rt;

static ssize_t perform(uint32_t kind, int fd, void *buffer, size_t length) {
    io_op_t op = {.base.kind = kind, .fd = fd, .buffer = buffer, .length = length};
    xco_op_submit(&rt, &op.base);
    return xco_await(&rt, &op.base.done.base) == XCO_OP_COMPLETED ? op.result : -ECANCELED;
}

static uintptr_t echo(uintptr_t fd) {
    char byte;
    while (perform(OP_READ, (int)fd, &byte, 1) == 1 && perform(OP_WRITE, (int)fd, &byte, 1) == 1) {
        printf("echoed %c\n", byte);
    }
    puts("peer hung up");
    close((int)fd);
    return 0;
}

static uintptr_t client(uintptr_t fd) {
    for (char letter = 'a'; letter <= 'c'; letter++) {
        char reply;
        if (perform(OP_WRITE, (int)fd, &letter, 1) != 1) {
            break;
        }
        if (perform(OP_READ, (int)fd, &reply, 1) != 1) {
            break;
        }
        printf("client got %c\n", reply);
    }
    close((int)fd);
    return 0;
}

static void complete(io_op_t *op) {
    ssize_t count = op->base.kind == OP_READ ? read(op->fd, op->buffer, op->length)
                                             : write(op->fd, op->buffer, op->length);
    op->result = count < 0 ? -errno : count;
    xco_op_complete(&op->base, XCO_OP_COMPLETED);
}

static void serve(void) {
    io_op_t *ops[COROUTINES]; /* each coroutine has at most one op in flight */
    struct pollfd fds[COROUTINES];
    nfds_t count = 0;

    for (;;) {
        xco_rt_run(&rt, 0);
        for (xco_op_t *op = xco_rt_take_ops(&rt, NULL); op != NULL; op = op->next) {
            ops[count] = (io_op_t *)op;
            fds[count] = (struct pollfd){ops[count]->fd, op->kind == OP_READ ? POLLIN : POLLOUT, 0};
            count++;
        }
        if (count == 0) {
            return;
        }
        while (poll(fds, count, -1) < 0) {
            if (errno != EINTR) {
                perror("poll");
                exit(1);
            }
        }

        nfds_t kept = 0;
        for (nfds_t i = 0; i < count; i++) {
            if (fds[i].revents != 0) {
                complete(ops[i]);
            } else {
                ops[kept] = ops[i];
                fds[kept] = fds[i];
                kept++;
            }
        }
        count = kept;
    }
}

int main(void) {
    static _Alignas(XCO_STACK_ALIGN) char stacks[COROUTINES][64 * 1024];
    xco_coro_t coroutines[COROUTINES];
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
        perror("socketpair");
        return 1;
    }
    xco_rt_init(&rt);
    xco_spawn(&coroutines[0], echo, stacks[0], sizeof stacks[0], (uintptr_t)ends[0]);
    xco_spawn(&coroutines[1], client, stacks[1], sizeof stacks[1], (uintptr_t)ends[1]);
    serve();
    return 0;
}
