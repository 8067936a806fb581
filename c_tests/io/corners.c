/* Where two features meet: batches and deadlines, fairness and order, freeing and queues. */
#include "support.h"

#include <poll.h>
#include <sys/wait.h>

/* More than the poller reports at once. */
enum { CROWD = 200 };

CALLER(read_briefly) {
    char byte;
    return xco_io_read((int)arg, &byte, 1, after(200 * MS));
}

FIBER_TEST(data_that_came_in_time_wins_however_many_descriptors_are_ready) {
    pipe_t pipes[CROWD];
    xco_fiber_t *readers[CROWD];
    allow_descriptors(1024);
    for (int i = 0; i < CROWD; i++) {
        pipes[i] = io_pipe();
    }
    for (int i = 0; i < CROWD; i++) {
        readers[i] = spawn(read_briefly, pipes[i].in);
    }
    CHECK_EQ(xco_fiber_yield(), 0);
    for (int i = 0; i < CROWD; i++) {
        put_byte(pipes[i].out);
    }
    block_thread(210 * MS);
    int served = 0;
    for (int i = 0; i < CROWD; i++) {
        served += outcome(readers[i]) == 1;
    }
    CHECK_EQ(served, CROWD);
}

FIBER(read_behind_a_crowd) {
    pipe_t pipes[CROWD];
    for (int i = 0; i < CROWD; i++) {
        pipes[i] = io_pipe();
        CHECK_EQ(xco_fiber_wait_fd(pipes[i].in, XCO_READABLE, after(MS)), -ETIMEDOUT);
    }
    pipe_t last = io_pipe();
    xco_fiber_t *reader = blocked(read_briefly, last.in);
    uint64_t before = now();
    for (int i = 0; i < CROWD; i++) {
        put_byte(pipes[i].out);
    }
    put_byte(last.out);
    CHECK_EQ(outcome(reader), 1);
    CHECK_EQ(now(), before);
}

TEST(descriptors_that_nobody_waits_on_hide_no_ready_one_from_the_virtual_clock) {
    allow_descriptors(1024);
    start_virtual();
    spawn_detached(read_behind_a_crowd, 0);
    finish();
}

TEST(free_reads_nothing_for_a_fiber_that_waits_in_line) {
    start_real();
    pipe_t ends = io_pipe();
    spawn_detached(read_byte, ends.in);
    spawn_detached(read_byte, ends.in);
    one_pass();
    put_byte(ends.out);
    xco_sched_free(sched);
    char byte;
    CHECK_EQ(read(ends.in, &byte, 1), 1);
}

static struct {
    xco_io_op_t io;
    xco_waiter_t waiter;
    int fd;
    char byte;
} chain;

static void submit_chained_read(void) {
    chain.io =
        (xco_io_op_t){.op.kind = XCO_IO_READ, .fd = chain.fd, .buffer = &chain.byte, .length = 1};
    xco_op_submit(xco_sched_runtime(sched), &chain.io.op);
}

static void read_again(xco_waiter_t *waiter, uintptr_t status) {
    (void)waiter;
    (void)status;
    submit_chained_read();
}

TEST(free_resolves_an_op_that_a_callback_submits_meanwhile) {
    start_real();
    chain.fd = io_pipe().in;
    submit_chained_read();
    xco_waiter_init(&chain.waiter, read_again);
    CHECK(!xco_event_poll(&chain.io.op.done.base, NULL, &chain.waiter));
    one_pass();
    xco_sched_free(sched);
    CHECK(xco_event_poll(&chain.io.op.done.base, NULL, NULL));
}

TEST(close_ends_an_op_of_a_scheduler_that_has_yet_to_run) {
    start_real();
    chain.fd = io_pipe().in;
    submit_chained_read();
    OK(xco_io_close(chain.fd));
    pipe_t successor = io_pipe();
    CHECK_EQ(successor.in, chain.fd);
    put_byte(successor.out);
    finish();
    CHECK_EQ(chain.io.result, -EBADF);
}

FIBER_TEST(a_call_does_not_overtake_an_op_submitted_before_it) {
    pair_t pair = unix_pair();
    xco_io_op_t head = {.op.kind = XCO_IO_WRITE, .fd = pair.near, .buffer = "head ", .length = 5};
    xco_op_submit(xco_sched_runtime(sched), &head.op);
    say(pair.near, "body");
    hear(pair.far, "head body");
    OK(xco_fiber_wait(&head.op.done.base, NULL, patiently()));
    CHECK_EQ(head.result, 5);
}

TEST(a_write_has_reached_the_kernel_when_run_until_returns) {
    start_real();
    pair_t pair = unix_pair();
    spawn_detached(write_byte, pair.near);
    xco_sched_run_until(sched, 0);
    CHECK_EQ(poll(&(struct pollfd){.fd = pair.far, .events = POLLIN}, 1, 0), 1);
    finish();
}

static xco_io_address_t full_address;

CALLER(send_until_it_fails) {
    ssize_t count;
    while ((count = xco_io_sendto((int)arg, "x", 1, &full_address, XCO_FOREVER)) == 1) {
    }
    return count;
}

FIBER_TEST(wake_does_nothing_to_a_send_that_waits_for_room) {
    const char *address = formatted("unix:%s", scratch_path());
    full_address = local_address(OK(xco_io_listen(address, XCO_IO_DATAGRAM, patiently())));
    xco_fiber_t *sender = blocked(send_until_it_fails, OK(socket(AF_UNIX, SOCK_DGRAM, 0)));
    for (int i = 0; i < 50; i++) {
        CHECK_EQ(xco_fiber_yield(), 0);
        CHECK(!xco_fiber_wake(sender));
    }
    xco_fiber_cancel(sender);
    CHECK_EQ(outcome(sender), -ECANCELED);
}

FIBER_TEST(a_larger_pool_starts_the_jobs_that_are_queued) {
    xco_fiber_t *first = occupy_pool();
    xco_fiber_t *second = blocked(offload_gate, 0);
    OK(xco_sched_set_pool_size(sched, 2));
    await_arrivals(2);
    open_gate();
    CHECK_EQ(outcome(first), 0);
    CHECK_EQ(outcome(second), 0);
}

static pthread_t main_thread, signaller;
static atomic_bool is_spinning, has_been_signalled;

static void *signal_when_spinning(void *unused) {
    while (!is_spinning) {
        block_thread(MS);
    }
    CHECK_EQ(pthread_kill(main_thread, SIGUSR1), 0);
    block_thread(20 * MS);
    has_been_signalled = true;
    return unused;
}

FIBER(spin_on_a_full_stack) {
    volatile char buffer[14 * KIB];
    buffer[0] = 1;
    is_spinning = buffer[0];
    while (!has_been_signalled) {
    }
}

TEST(a_caught_signal_needs_no_room_on_the_stack_of_a_fiber) {
    start_real();
    OK(xco_io_catch_signals((int[]){SIGUSR1}, 1));
    main_thread = pthread_self();
    spawn_with(spin_on_a_full_stack, 0, (xco_fiber_options_t){.stack_size = 16 * KIB});
    CHECK_EQ(pthread_create(&signaller, NULL, signal_when_spinning, NULL), 0);
    finish();
    CHECK_EQ(pthread_join(signaller, NULL), 0);
}

FIBER_TEST(a_reset_that_meets_a_cancel_is_still_reported) {
    pair_t pair = tcp_pair();
    chain.fd = pair.near;
    submit_chained_read();
    settle();
    reset_on_close(pair.far);
    OK(xco_io_close(pair.far));
    block_thread(5 * MS);
    xco_op_cancel(&chain.io.op);
    uintptr_t status = 0;
    OK(xco_fiber_wait(&chain.io.op.done.base, &status, patiently()));
    ssize_t result = chain.io.result;
    if (status == XCO_OP_CANCELLED) {
        result = (ssize_t)read_byte(NULL, pair.near);
    }
    CHECK_EQ(result, -ECONNRESET);
}

TEST(an_op_that_a_forked_child_cancels_takes_nothing_from_the_parent) {
    start_real();
    pipe_t ends = io_pipe();
    chain.fd = ends.in;
    submit_chained_read();
    xco_fiber_t *reader = spawn(read_byte, ends.in);
    one_pass();
    put_byte(ends.out);
    pid_t child = OK(fork());
    if (child == 0) {
        xco_op_cancel(&chain.io.op);
        _exit(0);
    }
    CHECK_EQ(waitpid(child, NULL, 0), child);
    CHECK_EQ(poll(&(struct pollfd){.fd = ends.in, .events = POLLIN}, 1, 0), 1);
    xco_fiber_cancel(reader);
    finish();
}
