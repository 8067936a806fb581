/* I/O as xco_op: alone, in a select, from a state machine; and the user's own kinds. */
#include "support.h"

enum { OWN_KIND = 1, FIRST_RESERVED = 0x78630000, LAST_RESERVED = 0x7863FFFF };

static void submit(xco_io_op_t *io) {
    xco_op_submit(xco_sched_runtime(sched), &io->op);
}

static uintptr_t status_of(xco_op_t *op) {
    uintptr_t status = XCO_OP_PENDING;
    CHECK_EQ(xco_fiber_wait(&op->done.base, &status, patiently()), 0);
    return status;
}

static ssize_t result_of(xco_io_op_t *io) {
    CHECK_EQ(status_of(&io->op), XCO_OP_COMPLETED);
    return io->result;
}

/* A caller need not clear the reserved words. */
static xco_io_op_t transfer(uint32_t kind, int fd, void *buffer, size_t length) {
    xco_io_op_t io = {.op.kind = kind, .fd = fd, .buffer = buffer, .length = length};
    memset(io.reserved, 0xA5, sizeof io.reserved);
    return io;
}

static ssize_t perform(xco_io_op_t io) {
    submit(&io);
    return result_of(&io);
}

FIBER_TEST(stream_ops_give_what_the_calls_would) {
    pair_t pair = tcp_pair();
    char buffer[8] = "";
    struct iovec parts[] = {{"b", 1}, {"cd", 2}};
    xco_io_op_t reading = transfer(XCO_IO_READ, pair.far, buffer, sizeof buffer);
    submit(&reading);
    settle();
    CHECK(!reading.op.done.set);
    CHECK_EQ(perform(transfer(XCO_IO_WRITE, pair.near, "a", 1)), 1);
    CHECK_EQ(result_of(&reading), 1);
    CHECK_STR(buffer, "a");

    CHECK_EQ(perform(transfer(XCO_IO_WRITEV, pair.near, parts, 2)), 3);
    submit(&reading);
    CHECK_EQ(result_of(&reading), 3);
    CHECK_STR(buffer, "bcd");

    OK(xco_io_shutdown(pair.near, SHUT_WR));
    CHECK_EQ(perform(transfer(XCO_IO_READ, pair.far, buffer, 1)), 0);
    CHECK_EQ(perform(transfer(XCO_IO_WRITE, pair.near, "a", 1)), -EPIPE);
    CHECK_EQ(perform(transfer(XCO_IO_READ, -1, buffer, 1)), -EBADF);
}

FIBER_TEST(datagram_ops_carry_addresses) {
    int server = OK(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, patiently()));
    int client = OK(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, patiently()));
    xco_io_address_t to = local_address(server);
    xco_io_address_t from;
    char buffer[8] = "";
    xco_io_op_t receiving = transfer(XCO_IO_RECVFROM, server, buffer, sizeof buffer);
    xco_io_op_t sending = transfer(XCO_IO_SENDTO, client, "hi", 2);
    receiving.address = &from;
    sending.address = &to;
    submit(&receiving);
    CHECK_EQ(perform(sending), 2);
    CHECK_EQ(result_of(&receiving), 2);
    CHECK_STR(buffer, "hi");
    CHECK_STR(text_of(&from), name_of(client));
}

static ssize_t connect_by_op(int fd, int server) {
    xco_io_address_t address = local_address(server);
    return perform((xco_io_op_t){.op.kind = XCO_IO_CONNECT, .fd = fd, .address = &address});
}

FIBER_TEST(accept_and_connect_ops_make_a_connection) {
    int listener = listen_on_loopback();
    int client = OK(socket(AF_INET, SOCK_STREAM, 0));
    xco_io_address_t peer;
    xco_io_op_t accepting = {.op.kind = XCO_IO_ACCEPT, .fd = listener, .address = &peer};
    submit(&accepting);
    CHECK_EQ(connect_by_op(client, listener), 0);
    int server = OK(result_of(&accepting));
    CHECK(is_nonblocking(server) && closes_on_exec(server));
    CHECK(!is_nonblocking(client));
    CHECK_STR(text_of(&peer), name_of(client));
    say(client, "linked");
    hear(server, "linked");
    CHECK_EQ(connect_by_op(OK(socket(AF_INET, SOCK_STREAM, 0)), plain_bound_socket()),
             -ECONNREFUSED);
}

FIBER_TEST(wait_op_gives_the_ready_events) {
    pair_t pair = unix_pair();
    const int both = XCO_READABLE | XCO_WRITABLE;
    xco_io_op_t waiting = {.op.kind = XCO_IO_WAIT, .fd = pair.near, .events = both};
    CHECK_EQ(perform(waiting), XCO_WRITABLE);
    waiting.events = XCO_READABLE;
    submit(&waiting);
    settle();
    CHECK(!waiting.op.done.set);
    put_byte(pair.far);
    CHECK_EQ(result_of(&waiting), XCO_READABLE);
    waiting.events = 4;
    CHECK_EQ(perform(waiting), -EINVAL);
}

FIBER_TEST(file_ops_use_their_offset) {
    int fd = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    char buffer[8] = "";
    xco_io_op_t writing = transfer(XCO_IO_PWRITE, fd, "abc", 3);
    xco_io_op_t reading = transfer(XCO_IO_PREAD, fd, buffer, sizeof buffer);
    writing.offset = 10;
    reading.offset = 11;
    CHECK_EQ(perform(writing), 3);
    CHECK_EQ(perform(transfer(XCO_IO_FSYNC, fd, NULL, 0)), 0);
    CHECK_EQ(perform(reading), 2);
    CHECK_STR(buffer, "bc");
}

FIBER_TEST(cancelled_op_has_no_effect_whether_or_not_it_was_taken) {
    pair_t pair = tcp_pair();
    for (int taken = 0; taken <= 1; taken++) {
        char byte = 0;
        xco_io_op_t reading = transfer(XCO_IO_READ, pair.far, &byte, 1);
        submit(&reading);
        if (taken) {
            settle();
        }
        xco_op_cancel(&reading.op);
        CHECK_EQ(status_of(&reading.op), XCO_OP_CANCELLED);
        say(pair.near, "x");
        settle();
        CHECK_EQ(byte, 0);
        hear(pair.far, "x");
    }
}

FIBER_TEST(cancelled_file_op_is_withdrawn_from_the_pool) {
    int fd = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    xco_io_op_t writing = transfer(XCO_IO_PWRITE, fd, "x", 1);
    occupy_pool();
    submit(&writing);
    settle();
    xco_op_cancel(&writing.op);
    CHECK_EQ(status_of(&writing.op), XCO_OP_CANCELLED);
    open_gate();
    OK(xco_io_fsync(fd, patiently()));
    CHECK_EQ(lseek(fd, 0, SEEK_END), 0);
}

FIBER_TEST(close_completes_an_op_with_ebadf_whether_or_not_it_was_taken) {
    for (int taken = 0; taken <= 1; taken++) {
        char byte;
        pipe_t old = io_pipe();
        xco_io_op_t reading = transfer(XCO_IO_READ, old.in, &byte, 1);
        submit(&reading);
        if (taken) {
            settle();
        }
        OK(xco_io_close(old.in));
        pipe_t new = io_pipe();
        CHECK_EQ(new.in, old.in);
        put_byte(new.out);
        CHECK_EQ(result_of(&reading), -EBADF);
    }
}

/* Selects between a byte from each socket, and returns how many bytes that took in all. */
static int select_reads(const pair_t pairs[2], uintptr_t expected_winner) {
    char bytes[2];
    xco_io_op_t reads[2];
    xco_timer_t timer;
    for (int i = 0; i < 2; i++) {
        reads[i] = transfer(XCO_IO_READ, pairs[i].far, &bytes[i], 1);
        submit(&reads[i]);
    }
    uint64_t deadline = expected_winner == 2 ? after(MS) : patiently();
    xco_timer_init(&timer, xco_sched_runtime(sched)->timers, deadline);

    xco_event_t *events[] = {&reads[0].op.done.base, &reads[1].op.done.base, &timer.done.base};
    xco_select_input_t inputs[3];
    xco_select_event_t select;
    uintptr_t winner;
    xco_select_event_init(&select, inputs, 3, events);
    OK(xco_fiber_wait(&select.done.base, &winner, XCO_FOREVER));
    xco_select_event_deinit(&select);
    xco_timer_deinit(&timer);
    CHECK_EQ(winner, expected_winner);

    int taken = 0;
    for (int i = 0; i < 2; i++) {
        xco_op_cancel(&reads[i].op);
        taken += status_of(&reads[i].op) == XCO_OP_COMPLETED ? (int)reads[i].result : 0;
    }
    return taken;
}

FIBER_TEST(ops_compose_with_select_and_a_loser_loses_nothing) {
    const pair_t pairs[] = {unix_pair(), unix_pair()};
    char byte;
    CHECK_EQ(select_reads(pairs, 2), 0);
    put_byte(pairs[1].near);
    CHECK_EQ(select_reads(pairs, 1), 1);
    put_byte(pairs[0].near);
    put_byte(pairs[1].near);
    int taken = select_reads(pairs, 0);
    CHECK_EQ(taken + (read(pairs[1].far, &byte, 1) == 1), 2);
}

/* Echoes with no stack of its own, reusing one op. */
typedef struct {
    xco_mach_t base;
    xco_waker_t waker;
    xco_io_op_t io;
    char byte;
} echo_machine_t;

static xco_step_result_t echo_step(xco_mach_t *mach, uintptr_t status) {
    echo_machine_t *self = (echo_machine_t *)mach;
    if (xco_mach_status(mach) != XCO_STEP_INIT) {
        CHECK_EQ(status, XCO_OP_COMPLETED);
        if (OK(self->io.result) == 0) {
            OK(xco_io_close(self->io.fd));
            return (xco_step_result_t){0, XCO_STEP_DEAD};
        }
        self->io.op.kind = self->io.op.kind == XCO_IO_READ ? XCO_IO_WRITE : XCO_IO_READ;
    }
    submit(&self->io);
    CHECK(!xco_event_poll(&self->io.op.done.base, NULL, &self->waker.base));
    return (xco_step_result_t){0, XCO_STEP_SUSPENDED};
}

FIBER(talk_to_machine) {
    for (int i = 0; i < 3; i++) {
        settle();
        say((int)arg, "no fiber there");
        hear((int)arg, "no fiber there");
    }
    OK(xco_io_close((int)arg));
}

TEST(state_machine_does_io_on_a_scheduler_without_fibers) {
    pair_t pair = unix_pair();
    echo_machine_t machine = {.base = {echo_step, XCO_STEP_INIT}};
    machine.io = transfer(XCO_IO_READ, pair.far, &machine.byte, 1);
    start_real();
    xco_waker_init(&machine.waker, xco_sched_runtime(sched), &machine.base);
    xco_step(&machine.base, 0);
    worker_t client = start_worker(talk_to_machine, pair.near);
    finish();
    CHECK_EQ(xco_mach_status(&machine.base), XCO_STEP_DEAD);
    finish_worker(client);
}

typedef struct {
    xco_waiter_t waiter;
    xco_io_op_t io;
    char byte;
} heap_read_t;

static void close_and_free(xco_waiter_t *waiter, uintptr_t status) {
    heap_read_t *request = (heap_read_t *)waiter;
    CHECK_EQ(status, XCO_OP_COMPLETED);
    note_result((int)request->io.result);
    if (request->io.result > 0) {
        OK(xco_io_close(request->io.fd));
    }
    memset(request, 0xA5, sizeof *request);
    free(request);
}

FIBER_TEST(callback_may_close_the_descriptor_and_free_its_op) {
    pipe_t ends = io_pipe();
    for (int i = 0; i < 3; i++) {
        heap_read_t *request = malloc(sizeof *request);
        CHECK(request != NULL);
        request->io = transfer(XCO_IO_READ, ends.in, &request->byte, 1);
        submit(&request->io);
        xco_waiter_init(&request->waiter, close_and_free);
        CHECK(!xco_event_poll(&request->io.op.done.base, NULL, &request->waiter));
    }
    settle();
    put_byte(ends.out);
    settle();
    settle();
    CHECK_STR(notes(), "1 EBADF EBADF");
}

static uintptr_t status_of_kind(uint32_t kind) {
    xco_op_t op = {.kind = kind};
    xco_op_submit(xco_sched_runtime(sched), &op);
    return status_of(&op);
}

static void complete_at_once(xco_op_t *op, void *calls) {
    ++*(int *)calls;
    xco_op_complete(op, XCO_OP_COMPLETED);
}

FIBER_TEST(handler_gets_exactly_the_kinds_outside_the_reserved_range) {
    int calls = 0;
    CHECK_EQ(XCO_IO_READ, FIRST_RESERVED);
    CHECK_EQ(status_of_kind(OWN_KIND), XCO_OP_CANCELLED);
    xco_sched_set_op_handler(sched, complete_at_once, &calls);
    CHECK_EQ(status_of_kind(FIRST_RESERVED - 1), XCO_OP_COMPLETED);
    CHECK_EQ(status_of_kind(LAST_RESERVED + 1), XCO_OP_COMPLETED);
    CHECK_EQ(status_of_kind(LAST_RESERVED), XCO_OP_CANCELLED);
    CHECK_EQ(calls, 2);
    xco_sched_set_op_handler(sched, NULL, NULL);
    CHECK_EQ(status_of_kind(OWN_KIND), XCO_OP_CANCELLED);
}

static void keep_for_later(xco_op_t *op, void *context) {
    (void)context;
    op->next = op->prev = NULL;
    note("%d", (int)op->kind);
}

TEST(run_goes_on_until_the_handlers_ops_are_resolved) {
    xco_op_t ops[] = {{.kind = 1}, {.kind = 2}};
    start_real();
    xco_sched_set_op_handler(sched, keep_for_later, NULL);
    xco_op_submit(xco_sched_runtime(sched), &ops[0]);
    xco_op_submit(xco_sched_runtime(sched), &ops[1]);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(xco_sched_run_until(sched, now() + MS), -ETIMEDOUT);
        CHECK_STR(notes(), "1 2");
        xco_op_complete(&ops[i], XCO_OP_COMPLETED);
    }
    finish();
}
