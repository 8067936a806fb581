/* A descriptor that is always ready starves nothing else. */
#include "support.h"

static bool stop;
static long hog_calls;

/* Talks to itself, so that no call ever has to wait. */
FIBER(hog) {
    pair_t pair = unix_pair();
    while (!stop) {
        char byte = 0;
        CHECK_EQ(xco_io_write(pair.near, &byte, 1, XCO_FOREVER), 1);
        hog_calls++;
        CHECK_EQ(xco_io_read(pair.far, &byte, 1, XCO_FOREVER), 1);
        hog_calls++;
    }
}

static void check_yields_within_32_calls(xco_cotask_fn fn, uintptr_t arg) {
    spawn_detached(fn, arg);
    while (hog_calls < 1000) {
        long before = hog_calls;
        OK(xco_fiber_yield());
        CHECK(hog_calls - before <= 32);
    }
    stop = true;
}

FIBER_TEST(fiber_whose_io_never_waits_yields_every_32_calls) {
    check_yields_within_32_calls(hog, 0);
}

FIBER(peek_for_ever) {
    for (char byte; !stop; hog_calls++) {
        CHECK_EQ(xco_io_stream_peek((xco_io_stream_t *)arg, &byte, 1, XCO_FOREVER), 1);
        CHECK(hog_calls < 10000);
    }
    xco_io_stream_free((xco_io_stream_t *)arg);
}

FIBER(fill_a_buffer) {
    for (; !stop; hog_calls++) {
        CHECK_EQ(xco_io_stream_write((xco_io_stream_t *)arg, "x", 1, XCO_FOREVER), 0);
    }
    xco_io_stream_free((xco_io_stream_t *)arg);
}

static uintptr_t stream_with_input(void) {
    xco_io_stream_t *stream;
    pair_t pair = unix_pair();
    say(pair.far, "x");
    OK(xco_io_stream_new(&stream, pair.near, NULL));
    CHECK_EQ(xco_io_stream_peek(stream, &(char){0}, 1, patiently()), 1);
    return (uintptr_t)stream;
}

FIBER_TEST(fiber_whose_reads_the_buffer_serves_yields_too) {
    check_yields_within_32_calls(peek_for_ever, stream_with_input());
}

FIBER_TEST(fiber_whose_writes_the_buffer_takes_yields_too) {
    check_yields_within_32_calls(fill_a_buffer, stream_with_input());
}

FIBER(read_the_end_for_ever) {
    for (; !stop; hog_calls++) {
        hear_end((int)arg);
    }
}

FIBER_TEST(fiber_that_keeps_reading_the_end_yields_too) {
    pair_t pair = unix_pair();
    OK(xco_io_close(pair.far));
    check_yields_within_32_calls(read_the_end_for_ever, pair.near);
}

FIBER(read_past_the_deadline) {
    uint64_t deadline = now();
    for (char byte; !stop; hog_calls++) {
        CHECK_EQ(xco_io_read((int)arg, &byte, 1, deadline), 1);
        CHECK(hog_calls < 10000);
    }
}

FIBER_TEST(fiber_that_is_kept_busy_past_its_deadline_yields_too) {
    check_yields_within_32_calls(read_past_the_deadline, OK(open("/dev/zero", O_RDONLY)));
}

FIBER(channel_hog) {
    xco_sched_channel_t *channel;
    OK(xco_sched_channel_new(&channel, 1));
    while (!stop) {
        uintptr_t value;
        OK(xco_sched_channel_send(channel, 1, XCO_FOREVER));
        hog_calls++;
        OK(xco_sched_channel_recv(channel, &value, XCO_FOREVER));
        hog_calls++;
    }
    xco_sched_channel_free(channel);
}

FIBER_TEST(fiber_whose_channel_calls_never_wait_yields_too) {
    check_yields_within_32_calls(channel_hog, 0);
}

FIBER_TEST(busy_connection_starves_no_socket_timer_or_pool_job) {
    spawn_detached(hog, 0);
    pair_t pair = tcp_pair();
    spawn_detached(echo, pair.far);
    open_gate();
    for (int i = 0; i < 10; i++) {
        say(pair.near, "served");
        hear(pair.near, "served");
        settle();
        OK(xco_io_offload(wait_at_gate, 0, NULL, patiently()));
    }
    CHECK(hog_calls > 0);
    stop = true;
    OK(xco_io_close(pair.near));
}

/* More than the ring's submission and completion queues hold. */
FIBER_TEST(thousands_of_requests_can_start_complete_and_be_cancelled_at_once) {
    enum { SOCKETS = 4500 };
    static xco_fiber_t *readers[SOCKETS];
    static pair_t pairs[SOCKETS];
    allow_descriptors(2 * SOCKETS + 100);
    for (int i = 0; i < SOCKETS; i++) {
        pairs[i] = unix_pair();
        readers[i] = spawn(read_byte, pairs[i].far);
    }
    settle();
    for (int i = 0; i < SOCKETS; i += 2) {
        put_byte(pairs[i].near);
        xco_fiber_cancel(readers[i + 1]);
    }
    for (int i = 0; i < SOCKETS; i++) {
        CHECK_EQ(outcome(readers[i]), i % 2 ? -ECANCELED : 'x');
    }
}

FIBER_TEST(more_ready_descriptors_than_one_poll_returns_are_all_served) {
    enum { READERS = 1500 };
    static xco_fiber_t *readers[READERS];
    static pipe_t pipes[READERS];
    allow_descriptors(2 * READERS + 100);
    for (int i = 0; i < READERS; i++) {
        pipes[i] = io_pipe();
        readers[i] = spawn(read_byte, pipes[i].in);
    }
    settle();
    for (int i = 0; i < READERS; i++) {
        put_byte(pipes[i].out);
    }
    for (int i = 0; i < READERS; i++) {
        CHECK_EQ(outcome(readers[i]), 'x');
    }
}
