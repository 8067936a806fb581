/* Scenarios for I/O ops and the host's own. */
#include "faults.h"

#include <netinet/in.h>
#include <stdio.h>

static void submit(xco_io_op_t *io, uint32_t kind) {
    io->op.kind = kind;
    xco_op_submit(xco_sched_runtime(xco_sched_self()), &io->op);
}

static ssize_t result_of(xco_io_op_t *io) {
    uintptr_t status;
    MUST(xco_fiber_wait(&io->op.done.base, &status, XCO_FOREVER));
    return status == XCO_OP_COMPLETED ? io->result : -ECANCELED;
}

static ssize_t perform(uint32_t kind, xco_io_op_t io) {
    submit(&io, kind);
    return result_of(&io);
}

static ssize_t perform_and_cancel(uint32_t kind, xco_io_op_t io) {
    submit(&io, kind);
    MUST(xco_fiber_sleep(1000));
    xco_op_cancel(&io.op);
    return result_of(&io);
}

FIBER(accept_and_read_by_ops) {
    int fd = (int)MUST(perform(XCO_IO_ACCEPT, (xco_io_op_t){.fd = (int)arg}));
    char byte;
    xco_io_op_t read = {.fd = fd, .buffer = &byte, .length = 1};
    CHECK_EQ(MUST(perform(XCO_IO_READ, read)), 1);
    CHECK_EQ(byte, 'x');
    MUST_GIVE(ECANCELED, perform_and_cancel(XCO_IO_READ, read));
    close_fd(fd);
    return 0;
}

static void complete_at_once(xco_op_t *op, void *context) {
    (void)context;
    xco_op_complete(op, XCO_OP_COMPLETED);
}

FIBER(converse_by_ops) {
    xco_io_address_t address;
    int listener = (int)MUST(xco_io_listen("127.0.0.1:0", 0, XCO_FOREVER));
    MUST(xco_io_local_address(listener, &address));
    xco_fiber_t *server = start(accept_and_read_by_ops, (uintptr_t)listener);

    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(fd >= 0);
    /* After a connect that failed half-way, the socket may be connected all the same. */
    ssize_t status = perform(XCO_IO_CONNECT, (xco_io_op_t){.fd = fd, .address = &address});
    if (status < 0) {
        CHECK(fault_has_struck());
        CHECK(connect(fd, (struct sockaddr *)&address.storage, address.length) == 0 ||
              errno == EISCONN);
    }
    MUST(perform(XCO_IO_WAIT, (xco_io_op_t){.fd = fd, .events = XCO_WRITABLE}));
    MUST(perform(XCO_IO_WRITE, (xco_io_op_t){.fd = fd, .buffer = "x", .length = 1}));
    join(server);
    close_fd(fd);
    close_fd(listener);

    xco_sched_set_op_handler(xco_sched_self(), complete_at_once, NULL);
    CHECK_EQ(MUST(perform(1, (xco_io_op_t){.result = 7})), 7);
    return 0;
}

SWEEP(socket_ops) {
    run_fiber(converse_by_ops, 0);
}

FIBER(use_a_file_by_ops) {
    FILE *file = tmpfile();
    CHECK(file);
    char byte = 'x';
    xco_io_op_t io = {.fd = fileno(file), .buffer = &byte, .length = 1, .offset = 3};
    CHECK_EQ(MUST(perform(XCO_IO_PWRITE, io)), 1);
    MUST(perform(XCO_IO_FSYNC, io));
    byte = 0;
    CHECK_EQ(MUST(perform(XCO_IO_PREAD, io)), 1);
    CHECK_EQ(byte, 'x');
    fclose(file);
    return 0;
}

SWEEP(file_ops) {
    run_fiber(use_a_file_by_ops, 0);
}
