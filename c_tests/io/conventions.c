/* The rules that every blocking call follows, checked on each of them. */
#include "support.h"

typedef struct {
    const char *name;
    ssize_t (*call)(uint64_t deadline);
} call_t;

static pair_t stream;
static int listener, file, signals;
static xco_sched_channel_t *channel;
static char byte;

#define CALL(name, expression)                                                                     \
    static ssize_t call_##name(uint64_t deadline) {                                                \
        return expression;                                                                         \
    }

CALL(read, xco_io_read(stream.near, &byte, 1, deadline))
CALL(write, xco_io_write(stream.near, "x", 1, deadline))
CALL(writev, xco_io_writev(stream.near, &(struct iovec){"x", 1}, 1, deadline))
CALL(write_all, xco_io_write_all(stream.near, "x", 1, NULL, deadline))
CALL(recvfrom, xco_io_recvfrom(stream.near, &byte, 1, NULL, deadline))
CALL(sendto, xco_io_sendto(stream.near, "x", 1, NULL, deadline))
CALL(accept, xco_io_accept(listener, NULL, deadline))
CALL(wait_signal, xco_io_wait_signal(signals, deadline))
CALL(send, xco_sched_channel_send(channel, 1, deadline))
CALL(recv, xco_sched_channel_recv(channel, &(uintptr_t){0}, deadline))
CALL(open, xco_io_open("/dev/null", O_RDONLY, 0, deadline))
CALL(pwrite, xco_io_pwrite(file, "x", 1, 0, deadline))
CALL(fsync, xco_io_fsync(file, deadline))
CALL(offload, xco_io_offload(wait_at_gate, 0, NULL, deadline))
CALL(resolve, xco_io_resolve("slow.test:1", 0, &(xco_io_address_t){0}, 1, deadline))
CALL(pread, xco_io_pread(file, &byte, 1, 0, deadline))
CALL(connect, xco_io_connect(name_of(listener), 0, deadline))

#define ENTRY(name) {#name, call_##name}

/* Once the stream is full and the pool is busy, all but the last two have to wait. */
static const call_t calls[] = {
    ENTRY(read),    ENTRY(write),  ENTRY(writev), ENTRY(write_all),   ENTRY(recvfrom),
    ENTRY(sendto),  ENTRY(accept), ENTRY(send),   ENTRY(wait_signal), ENTRY(recv),
    ENTRY(open),    ENTRY(pwrite), ENTRY(fsync),  ENTRY(offload),     ENTRY(resolve),
    ENTRY(pread),   ENTRY(connect),
};
/* A simulation has no resolver to wait for, so there it is all but the last three. */
#define waiting_calls (COUNT_OF(calls) - (strcmp(xco_sched_backend(sched), "simulation") ? 2u : 3u))

static void prepare(void) {
    const int number = SIGUSR1;
    stream = unix_pair();
    listener = listen_on_loopback();
    file = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    signals = OK(xco_io_catch_signals(&number, 1));
    OK(xco_sched_channel_new(&channel, 0));
}

static void prepare_to_wait(void) {
    prepare();
    fill(stream.near);
    occupy_pool();
}

static void expect(const call_t *call, ssize_t result, ssize_t expected) {
    if (result != expected) {
        FAIL("%s gives %zd, expected %zd", call->name, result, expected);
    }
}

static void expect_of_all(ssize_t expected) {
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        expect(&calls[i], calls[i].call(XCO_FOREVER), expected);
    }
}

CALLER(call_forever) {
    return calls[arg].call(XCO_FOREVER);
}

TEST(blocking_calls_are_eperm_outside_a_fiber) {
    prepare();
    expect_of_all(-EPERM);
    size_t written = 99;
    CHECK_EQ(xco_io_write_all(stream.near, "x", 1, &written, XCO_FOREVER), -EPERM);
    CHECK_EQ(written, 0);
}

static uintptr_t expect_eperm(uintptr_t arg) {
    expect_of_all(-EPERM);
    return arg;
}

FIBER_TEST(blocking_calls_are_eperm_in_a_nested_coroutine) {
    static char stack[256 * KIB];
    xco_coro_t nested;
    prepare();
    CHECK_EQ(xco_spawn(&nested, expect_eperm, stack, sizeof stack, 0).status, XCO_STEP_DEAD);
}

FIBER_TEST(cancelled_fiber_does_nothing_even_where_it_would_not_wait) {
    prepare();
    put_byte(stream.far);
    xco_fiber_cancel(xco_fiber_self());
    expect_of_all(-ECANCELED);
    CHECK_EQ(xco_io_listen("127.0.0.1:0", 0, XCO_FOREVER), -ECANCELED);

    xco_fiber_shield();
    hear(stream.near, "x");
    CHECK_EQ(xco_io_read(stream.far, &byte, 1, 0), -ETIMEDOUT);
    CHECK_EQ(call_accept(0), -ETIMEDOUT);
    CHECK_EQ(lseek(file, 0, SEEK_END), 0);
    CHECK_EQ(gate_arrivals, 0);
    xco_fiber_unshield();
}

FIBER_TEST(every_wait_ends_at_its_deadline_and_no_earlier) {
    prepare_to_wait();
    for (size_t i = 0; i < waiting_calls; i++) {
        uint64_t deadline = after(2 * MS);
        expect(&calls[i], calls[i].call(deadline), -ETIMEDOUT);
        CHECK(now() >= deadline);
    }
    open_gate();
}

FIBER_TEST(every_wait_ends_at_a_pushed_deadline_and_leaves_errno_alone) {
    prepare_to_wait();
    for (size_t i = 0; i < waiting_calls; i++) {
        xco_fiber_deadline_t frame;
        uint64_t deadline = after(2 * MS);
        xco_fiber_push_deadline(&frame, deadline);
        errno = EDOM;
        expect(&calls[i], calls[i].call(XCO_FOREVER), -ETIMEDOUT);
        expect(&calls[i], errno, EDOM);
        CHECK(now() >= deadline);
        xco_fiber_pop_deadline(&frame);
    }
    open_gate();
}

FIBER_TEST(passed_pushed_deadline_refuses_every_call) {
    prepare();
    put_byte(stream.far);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, 0);
    expect_of_all(-ETIMEDOUT);
    CHECK_EQ(xco_io_listen("127.0.0.1:0", 0, XCO_FOREVER), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    hear(stream.near, "x");
}

FIBER_TEST(calls_that_fail_in_the_kernel_leave_errno_alone) {
    int taken = listen_on_loopback(), deaf = plain_bound_socket();
    const char *name = name_of(taken);
    errno = EDOM;
    CHECK_EQ(xco_io_listen(name, 0, XCO_FOREVER), -EADDRINUSE);
    CHECK_EQ(errno, EDOM);
    CHECK_EQ(xco_io_connect(name_of(deaf), 0, patiently()), -ECONNREFUSED);
    CHECK_EQ(errno, EDOM);
    CHECK_EQ(xco_io_connect("unix:/no/such/socket", 0, patiently()), -ENOENT);
    CHECK_EQ(errno, EDOM);
    CHECK_EQ(xco_io_open("/no/such/file", O_RDONLY, 0, patiently()), -ENOENT);
    CHECK_EQ(errno, EDOM);
    CHECK_EQ(xco_io_read(-1, &byte, 1, patiently()), -EBADF);
    CHECK_EQ(errno, EDOM);
}

FIBER_TEST(every_wait_ends_on_cancel_and_ignores_wake) {
    prepare_to_wait();
    for (size_t i = 0; i < waiting_calls; i++) {
        xco_fiber_t *fiber = blocked(call_forever, i);
        CHECK(!xco_fiber_wake(fiber));
        xco_fiber_cancel(fiber);
        expect(&calls[i], outcome(fiber), -ECANCELED);
    }
    open_gate();
}

FIBER_TEST(past_deadline_never_waits) {
    prepare_to_wait();
    xco_fiber_t *witness = spawn(return_arg, 0);
    for (size_t i = 0; i < waiting_calls; i++) {
        expect(&calls[i], calls[i].call(0), -ETIMEDOUT);
    }
    CHECK(!has_ended(witness));
    open_gate();
}

/* The waits before it leave the library believing that neither descriptor is ready. */
FIBER_TEST(past_deadline_tries_once) {
    prepare();
    CHECK_EQ(call_read(after(MS)), -ETIMEDOUT);
    CHECK_EQ(call_accept(after(MS)), -ETIMEDOUT);
    xco_io_address_t address = local_address(listener);
    plain_connect(&address);
    put_byte(stream.far);
    block_thread(5 * MS);
    CHECK_EQ(call_read(0), 1);
    CHECK_EQ(call_write(0), 1);
    OK(call_accept(0));
}

CALLER(read_shielded) {
    xco_fiber_shield();
    ssize_t result = call_read(XCO_FOREVER);
    xco_fiber_unshield();
    return result;
}

FIBER_TEST(shielded_read_outlasts_a_cancel) {
    prepare();
    xco_fiber_t *reader = blocked(read_shielded, 0);
    xco_fiber_cancel(reader);
    settle();
    put_byte(stream.far);
    CHECK_EQ(outcome(reader), 1);
}

TEST(fiber_on_a_quiet_descriptor_is_idle_and_shown_in_the_dump) {
    start_real();
    pipe_t ends = io_pipe();
    xco_fiber_t *reader = spawn(read_byte, ends.in);
    CHECK_EQ(xco_sched_run_until(sched, now() + 2 * MS), -ETIMEDOUT);
    CHECK_CONTAINS(dump(), formatted("fd %d", ends.in));
    put_byte(ends.out);
    run();
    CHECK_EQ(outcome(reader), 'x');
    finish();
}

FIBER(park_beside_open_sockets) {
    pair_t pair = tcp_pair();
    CHECK_EQ(xco_io_read(pair.near, &byte, 1, after(MS)), -ETIMEDOUT);
    xco_fiber_park(XCO_FOREVER);
}

TEST(open_descriptors_that_nobody_waits_on_do_not_hide_a_deadlock) {
    start_real();
    spawn_detached(park_beside_open_sockets, 0);
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    xco_sched_free(sched);
}

static uintptr_t take_real_time(uintptr_t arg) {
    block_thread(5 * MS);
    return arg;
}

static void work_before_the_clock_jumps(void) {
    pair_t pair = unix_pair();
    xco_fiber_t *sleeper = spawn(sleep_for, HOUR);
    spawn_detached(echo, pair.far);
    for (int i = 0; i < 10; i++) {
        say(pair.near, "no time passes");
        hear(pair.near, "no time passes");
    }
    OK(xco_io_offload(take_real_time, 0, NULL, SECOND));
    CHECK_EQ(now(), 0);
    CHECK_EQ(xco_io_read(pair.near, &byte, 1, 2 * HOUR), -ETIMEDOUT);
    CHECK_EQ(now(), 2 * HOUR);
    CHECK(has_ended(sleeper));
    OK(xco_io_close(pair.near));
}

TEST(virtual_clock_jumps_only_when_no_io_is_ready_and_no_job_runs) {
    start_virtual();
    run_in_fiber(work_before_the_clock_jumps);
    finish();
}
