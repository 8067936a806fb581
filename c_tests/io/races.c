/* Deadlines and cancels that meet a completion. Every byte and connection is counted. */
#include "support.h"

enum { ROUNDS = 300, STREAM_LENGTH = 256 * 1024, CONNECTIONS = 400 };

static uint64_t random_state = 1;
static unsigned char late_buffer[8];

CALLER(read_into_late_buffer) {
    return xco_io_read((int)arg, late_buffer, sizeof late_buffer, XCO_FOREVER);
}

FIBER_TEST(read_that_gave_up_never_touches_its_buffer_again) {
    pair_t pair = tcp_pair();
    CHECK_EQ(xco_io_read(pair.far, late_buffer, sizeof late_buffer, after(MS)), -ETIMEDOUT);
    put_byte(pair.near);
    settle();
    CHECK_EQ(late_buffer[0], 0);
    hear(pair.far, "x");

    xco_fiber_t *reader = blocked(read_into_late_buffer, pair.far);
    xco_fiber_cancel(reader);
    CHECK_EQ(outcome(reader), -ECANCELED);
    put_byte(pair.near);
    settle();
    CHECK_EQ(late_buffer[0], 0);
    hear(pair.far, "x");
}

FIBER_TEST(write_that_gave_up_is_never_sent) {
    pair_t pair = unix_pair();
    char byte;
    fill(pair.near);
    CHECK_EQ(xco_io_write(pair.near, "x", 1, after(MS)), -ETIMEDOUT);
    drain(pair.far);
    CHECK_EQ(xco_io_read(pair.far, &byte, 1, after(2 * MS)), -ETIMEDOUT);
}

static void yield_a_few_times(void) {
    for (uint32_t turns = random_below(&random_state, 4); turns > 0; turns--) {
        OK(xco_fiber_yield());
    }
}

/* Starts a call, then makes it possible and cancels it, in either order and close together. */
static ssize_t race_with_cancel(xco_cotask_fn call, int fd, void (*enable)(int), int other_fd) {
    xco_fiber_t *fiber = spawn(call, fd);
    OK(xco_fiber_yield());
    OK(xco_fiber_sleep(random_below(&random_state, 2) * 50 * US));
    bool cancel_first = random_below(&random_state, 2);
    if (cancel_first) {
        xco_fiber_cancel(fiber);
        yield_a_few_times();
    }
    enable(other_fd);
    yield_a_few_times();
    xco_fiber_cancel(fiber);
    return outcome(fiber);
}

FIBER_TEST(byte_that_meets_a_cancel_is_reported_or_left) {
    pair_t pair = unix_pair();
    for (int round = 0; round < ROUNDS; round++) {
        ssize_t result = race_with_cancel(read_byte, pair.far, put_byte, pair.near);
        char left[2];
        CHECK(result == 'x' || result == -ECANCELED);
        CHECK_EQ(read(pair.far, left, sizeof left), result == 'x' ? -1 : 1);
    }
}

static int bytes_seen;

/* The filling is all zeros, so an 'x' is a raced write. */
static void count_written_bytes(int fd) {
    static char block[64 * KIB];
    for (ssize_t count; (count = read(fd, block, sizeof block)) > 0;) {
        bytes_seen += memchr(block, 'x', (size_t)count) != NULL;
    }
}

FIBER_TEST(write_that_meets_a_cancel_is_reported_or_not_made) {
    pair_t pair = unix_pair();
    for (int round = 0; round < ROUNDS; round++) {
        fill(pair.near);
        bytes_seen = 0;
        ssize_t result = race_with_cancel(write_byte, pair.near, count_written_bytes, pair.far);
        count_written_bytes(pair.far);
        CHECK(result == 1 || result == -ECANCELED);
        CHECK_EQ(bytes_seen, result == 1);
    }
}

static xco_io_address_t server_address;

static void knock(int unused) {
    (void)unused;
    OK(close(plain_connect(&server_address)));
}

FIBER_TEST(connection_that_meets_a_cancel_is_reported_or_left_queued) {
    int listener = listen_on_loopback();
    server_address = local_address(listener);
    int before = open_descriptors();
    for (int round = 0; round < ROUNDS; round++) {
        int fd = (int)race_with_cancel(accept_one, listener, knock, 0);
        if (fd == -ECANCELED) {
            fd = xco_io_accept(listener, NULL, patiently());
        }
        reset_on_close(OK(fd));
        OK(xco_io_close(fd));
        CHECK_EQ(xco_io_accept(listener, NULL, 0), -ETIMEDOUT);
    }
    CHECK_EQ(open_descriptors(), before);
}

static uint64_t very_soon(uint64_t *state) {
    return after(random_below(state, 60) * US);
}

/* Each side pauses now and then, so that the other has to wait and meets its deadline. */
static void dawdle(uint64_t *state) {
    if (random_below(state, 4) == 0) {
        OK(xco_fiber_sleep(random_below(state, 100) * US));
    }
}

FIBER(write_impatiently) {
    uint64_t state = 2;
    for (size_t done = 0; done < STREAM_LENGTH;) {
        unsigned char piece[256];
        size_t length = 1 + random_below(&state, sizeof piece);
        size_t written;
        if (length > STREAM_LENGTH - done) {
            length = STREAM_LENGTH - done;
        }
        make_pattern(piece, length, done);
        int result = xco_io_write_all((int)arg, piece, length, &written, very_soon(&state));
        CHECK(result == 0 || result == -ETIMEDOUT);
        memset(piece, 0, sizeof piece);
        done += written;
        dawdle(&state);
    }
    OK(xco_io_close((int)arg));
}

static void check_impatient_stream(pair_t pair) {
    worker_t writer = start_worker(write_impatiently, pair.near);
    size_t total = 0;
    ssize_t count;
    do {
        unsigned char piece[256];
        count = xco_io_read(pair.far, piece, sizeof piece, very_soon(&random_state));
        if (count != -ETIMEDOUT) {
            check_pattern(piece, (size_t)OK(count), total);
            total += (size_t)count;
        }
        dawdle(&random_state);
    } while (count != 0);
    CHECK_EQ(total, STREAM_LENGTH);
    finish_worker(writer);
}

FIBER_TEST(tcp_stream_is_intact_under_deadlines_at_both_ends) {
    check_impatient_stream(tcp_pair());
}

FIBER_TEST(narrow_stream_is_intact_under_deadlines_at_both_ends) {
    const int size = 1;
    pair_t pair = unix_pair();
    OK(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &size, sizeof size));
    check_impatient_stream(pair);
}

FIBER(knock_often) {
    uint64_t state = 3;
    for (int i = 0; i < CONNECTIONS; i++) {
        knock(0);
        dawdle(&state);
    }
}

FIBER_TEST(every_connection_is_accepted_under_deadlines) {
    int listener = listen_on_loopback();
    server_address = local_address(listener);
    int before = open_descriptors();
    worker_t client = start_worker(knock_often, 0);
    uint64_t limit = patiently();
    for (int accepted = 0; accepted < CONNECTIONS;) {
        int fd = xco_io_accept(listener, NULL, very_soon(&random_state));
        if (fd != -ETIMEDOUT) {
            OK(xco_io_close(OK(fd)));
            accepted++;
        }
        CHECK(now() < limit);
    }
    finish_worker(client);
    CHECK_EQ(xco_io_accept(listener, NULL, 0), -ETIMEDOUT);
    CHECK_EQ(open_descriptors(), before);
}
