/* Reading and writing, and peers that misbehave. SIGPIPE keeps its default action throughout, so
 * one that got through would end the case. */
#include "support.h"

static unsigned char big[2 * MIB];

/* Small buffers, so that `big` needs many short writes whatever the system's defaults are. */
static pair_t narrow_pair(void) {
    const int size = 128 * KIB;
    pair_t pair = tcp_pair();
    OK(setsockopt(pair.near, SOL_SOCKET, SO_SNDBUF, &size, sizeof size));
    OK(setsockopt(pair.far, SOL_SOCKET, SO_RCVBUF, &size, sizeof size));
    make_pattern(big, sizeof big, 0);
    return pair;
}

static size_t written;

CALLER(write_big) {
    return xco_io_write_all((int)arg, big, sizeof big, &written, XCO_FOREVER);
}

static void check_broken(ssize_t result) {
    if (result != -EPIPE && result != -ECONNRESET) {
        FAIL("a broken connection gives %zd", result);
    }
}

static void check_every_write_is_epipe(int fd) {
    const struct iovec part = {"x", 1};
    size_t count = 99;
    CHECK_EQ(xco_io_write(fd, "x", 1, patiently()), -EPIPE);
    CHECK_EQ(xco_io_writev(fd, &part, 1, patiently()), -EPIPE);
    CHECK_EQ(xco_io_write_all(fd, "x", 1, &count, patiently()), -EPIPE);
    CHECK_EQ(count, 0);
}

FIBER_TEST(read_returns_what_there_is_and_zero_at_the_end) {
    pair_t pair = tcp_pair();
    char buffer[16] = "";
    CHECK_EQ(xco_io_write(pair.near, "abc", 3, patiently()), 3);
    OK(xco_io_close(pair.near));
    CHECK_EQ(xco_io_read(pair.far, buffer, sizeof buffer, patiently()), 3);
    CHECK_STR(buffer, "abc");
    hear_end(pair.far);
    hear_end(pair.far);
}

/* An edge-triggered poller reports data and the end that came with it only once. */
CALLER(count_to_the_end) {
    char buffer[64];
    ssize_t total = 0;
    for (int count; (count = OK(xco_io_read((int)arg, buffer, sizeof buffer, patiently())));) {
        total += count;
    }
    return total;
}

FIBER_TEST(end_that_arrives_with_the_last_bytes_is_seen) {
    pipe_t ends = io_pipe();
    const pair_t pairs[] = {tcp_pair(), unix_pair(), {ends.out, ends.in}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        xco_fiber_t *reader = blocked(count_to_the_end, pairs[i].far);
        put_byte(pairs[i].near);
        OK(xco_io_close(pairs[i].near));
        CHECK_EQ(outcome(reader), 1);
    }
}

/* The byte marks a boundary at which a read stops short, although more is queued. */
CALLER(hear_around_urgent_byte) {
    hear((int)arg, "beforeafter");
    return 0;
}

FIBER_TEST(short_read_does_not_hide_the_bytes_behind_it) {
    pair_t pair = tcp_pair();
    xco_fiber_t *reader = blocked(hear_around_urgent_byte, pair.far);
    CHECK_EQ(send(pair.near, "before!", 7, MSG_OOB), 7);
    CHECK_EQ(send(pair.near, "after", 5, 0), 5);
    CHECK_EQ(outcome(reader), 0);
}

FIBER_TEST(empty_transfers_return_at_once) {
    pair_t pair = tcp_pair();
    char byte;
    size_t count = 99;
    CHECK_EQ(xco_io_read(pair.near, &byte, 0, patiently()), 0);
    CHECK_EQ(xco_io_write(pair.near, "", 0, patiently()), 0);
    CHECK_EQ(xco_io_write_all(pair.near, "", 0, &count, patiently()), 0);
    CHECK_EQ(count, 0);
}

FIBER_TEST(write_may_be_short_and_says_how_much_went) {
    pair_t pair = narrow_pair();
    int count = OK(xco_io_write(pair.near, big, sizeof big, patiently()));
    CHECK(count > 0 && (size_t)count < sizeof big);
    OK(xco_io_close(pair.near));
    CHECK_EQ(outcome(spawn(read_pattern, pair.far)), count);
}

FIBER_TEST(write_all_carries_on_after_short_writes) {
    pipe_t ends = io_pipe();
    const pair_t pairs[] = {narrow_pair(), unix_pair(), {ends.out, ends.in}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        xco_fiber_t *writer = blocked(write_big, pairs[i].near);
        xco_fiber_t *reader = spawn(read_pattern, pairs[i].far);
        CHECK_EQ(outcome(writer), 0);
        CHECK_EQ(written, sizeof big);
        OK(xco_io_close(pairs[i].near));
        CHECK_EQ(outcome(reader), sizeof big);
    }
}

FIBER_TEST(writev_joins_its_parts) {
    const struct iovec parts[] = {{"one ", 4}, {NULL, 0}, {"two", 3}};
    pipe_t ends = io_pipe();
    const pair_t pairs[] = {tcp_pair(), {ends.out, ends.in}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        CHECK_EQ(xco_io_writev(pairs[i].near, parts, 3, patiently()), 7);
        hear(pairs[i].far, "one two");
        CHECK_EQ(xco_io_writev(pairs[i].near, parts, -1, patiently()), -EINVAL);
    }
}

FIBER_TEST(writev_waits_for_room_and_counts_short_writes) {
    pair_t pair = narrow_pair();
    xco_fiber_t *reader = spawn(read_pattern, pair.far);
    for (size_t done = 0; done < sizeof big;) {
        size_t left = sizeof big - done;
        const struct iovec parts[] = {
            {big + done, left / 9},
            {big + done + left / 9, left - left / 9},
        };
        done += (size_t)OK(xco_io_writev(pair.near, parts, 2, patiently()));
    }
    OK(xco_io_close(pair.near));
    CHECK_EQ(outcome(reader), sizeof big);
}

FIBER_TEST(one_socket_serves_a_reader_and_a_writer_at_once) {
    pair_t pair = narrow_pair();
    spawn_detached(echo, pair.far);
    xco_fiber_t *reader = blocked(read_pattern, pair.near);
    OK(xco_io_write_all(pair.near, big, sizeof big, NULL, patiently()));
    OK(xco_io_shutdown(pair.near, SHUT_WR));
    CHECK_EQ(outcome(reader), sizeof big);
}

FIBER_TEST(half_close_ends_one_direction_only) {
    pair_t pair = tcp_pair();
    xco_fiber_t *far_reader = blocked(read_byte, pair.far);
    xco_fiber_t *near_reader = blocked(read_byte, pair.near);
    CHECK_EQ(xco_io_shutdown(pair.near, SHUT_WR), 0);
    CHECK_EQ(outcome(far_reader), 0);
    check_every_write_is_epipe(pair.near);
    check_idle();
    say(pair.far, "z");
    CHECK_EQ(outcome(near_reader), 'z');
}

FIBER_TEST(writer_to_a_half_closed_peer_waits_without_spinning) {
    pair_t pair = narrow_pair();
    OK(xco_io_shutdown(pair.far, SHUT_WR));
    xco_fiber_t *writer = blocked(write_big, pair.near);
    check_idle();
    xco_fiber_t *reader = spawn(read_pattern, pair.far);
    CHECK_EQ(outcome(writer), 0);
    OK(xco_io_shutdown(pair.near, SHUT_WR));
    CHECK_EQ(outcome(reader), sizeof big);
}

CALLER(writev_byte) {
    return xco_io_writev((int)arg, &(struct iovec){"x", 1}, 1, XCO_FOREVER);
}

CALLER(wait_writable) {
    return xco_fiber_wait_fd((int)arg, XCO_WRITABLE, XCO_FOREVER);
}

static void check_waits_for_half_closed_peer(xco_cotask_fn call, ssize_t expected) {
    pair_t pair = unix_pair();
    OK(xco_io_shutdown(pair.far, SHUT_WR));
    fill(pair.near);
    xco_fiber_t *fiber = blocked(call, pair.near);
    check_idle();
    drain(pair.far);
    CHECK_EQ(outcome(fiber), expected);
}

FIBER_TEST(writev_to_a_half_closed_peer_waits_without_spinning) {
    check_waits_for_half_closed_peer(writev_byte, 1);
}

FIBER_TEST(half_closed_peer_does_not_make_a_full_socket_writable) {
    check_waits_for_half_closed_peer(wait_writable, XCO_WRITABLE);
}

FIBER_TEST(shutdown_wakes_those_who_wait_on_the_socket) {
    pair_t pair = narrow_pair();
    xco_fiber_t *reader = blocked(read_byte, pair.near);
    xco_fiber_t *writer = blocked(write_big, pair.near);
    OK(xco_io_shutdown(pair.near, SHUT_RDWR));
    CHECK_EQ(outcome(reader), 0);
    CHECK_EQ(outcome(writer), -EPIPE);
}

FIBER_TEST(reset_is_an_error_for_the_reader) {
    pair_t pair = tcp_pair();
    xco_fiber_t *reader = blocked(read_byte, pair.near);
    reset_on_close(pair.far);
    OK(xco_io_close(pair.far));
    CHECK_EQ(outcome(reader), -ECONNRESET);
    check_every_write_is_epipe(pair.near);
    CHECK_EQ(xco_io_sendto(pair.near, "x", 1, NULL, patiently()), -EPIPE);
    check_idle();
}

FIBER_TEST(reset_is_an_error_for_the_writer_with_its_count) {
    pair_t pair = narrow_pair();
    xco_fiber_t *writer = blocked(write_big, pair.near);
    reset_on_close(pair.far);
    OK(xco_io_close(pair.far));
    check_broken(outcome(writer));
    CHECK(written > 0 && written < sizeof big);
}

FIBER_TEST(pipe_without_a_reader_is_epipe) {
    pipe_t ends = io_pipe();
    xco_fiber_t *writer = blocked(write_big, ends.out);
    OK(xco_io_close(ends.in));
    CHECK_EQ(outcome(writer), -EPIPE);
    check_every_write_is_epipe(ends.out);
}

FIBER_TEST(foreign_pipe_or_socket_without_a_reader_is_epipe) {
    int ends[2];
    OK(pipe(ends));
    xco_fiber_t *writer = blocked(write_big, ends[1]);
    OK(close(ends[0]));
    CHECK_EQ(outcome(writer), -EPIPE);
    check_every_write_is_epipe(ends[1]);
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(close(ends[0]));
    check_every_write_is_epipe(ends[1]);
}

static void write_after_the_library(void) {
    pipe_t ends = io_pipe();
    OK(xco_io_close(ends.in));
    check_every_write_is_epipe(ends.out);
    fputs("survived", stderr);
    put_byte(ends.out);
}

static void run_write_after_the_library(void) {
    start_real();
    run_in_fiber(write_after_the_library);
}

TEST(programs_own_write_still_raises_sigpipe) {
    signal(SIGPIPE, SIG_DFL);
    test_child_t child = test_run_child(run_write_after_the_library);
    CHECK_CONTAINS(child.errors, "survived");
    CHECK_EQ(child.signal, SIGPIPE);
}

FIBER_TEST(write_all_counts_what_went_before_deadline_or_cancel) {
    pair_t pair = narrow_pair();
    CHECK_EQ(xco_io_write_all(pair.near, big, sizeof big, &written, after(5 * MS)), -ETIMEDOUT);
    OK(xco_io_close(pair.near));
    CHECK(written > 0);
    CHECK_EQ(outcome(spawn(read_pattern, pair.far)), written);

    pair = narrow_pair();
    xco_fiber_t *writer = blocked(write_big, pair.near);
    xco_fiber_cancel(writer);
    CHECK_EQ(outcome(writer), -ECANCELED);
    OK(xco_io_close(pair.near));
    CHECK(written > 0);
    CHECK_EQ(outcome(spawn(read_pattern, pair.far)), written);
}

FIBER_TEST(peer_that_never_reads_is_sent_no_more_than_the_kernel_holds) {
    pair_t pair = narrow_pair();
    size_t total = 0;
    for (int i = 0; i < 50; i++) {
        CHECK_EQ(xco_io_write_all(pair.near, big, sizeof big, &written, after(200 * US)),
                 -ETIMEDOUT);
        total += written;
    }
    CHECK(total < MIB);
}

FIBER_TEST(waiting_reads_are_served_in_order) {
    pair_t pair = tcp_pair();
    xco_fiber_t *readers[5];
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        readers[i] = blocked(read_byte, pair.far);
    }
    xco_fiber_cancel(readers[1]);
    CHECK_EQ(outcome(readers[1]), -ECANCELED);
    say(pair.near, "a");
    CHECK_EQ(outcome(readers[0]), 'a');
    say(pair.near, "bcd");
    CHECK_EQ(outcome(readers[2]), 'b');
    CHECK_EQ(outcome(readers[3]), 'c');
    CHECK_EQ(outcome(readers[4]), 'd');
}

FIBER_TEST(new_read_does_not_overtake_a_waiting_one) {
    pair_t pair = unix_pair();
    xco_fiber_t *first = blocked(read_byte, pair.far);
    CHECK_EQ(write(pair.near, "ab", 2), 2);
    hear(pair.far, "b");
    CHECK_EQ(outcome(first), 'a');
}

static int crowded;

CALLER(write_own_letter) {
    char letter = (char)arg;
    if (letter % 2) {
        return xco_io_writev(crowded, &(struct iovec){&letter, 1}, 1, XCO_FOREVER);
    }
    return xco_io_write(crowded, &letter, 1, XCO_FOREVER);
}

FIBER_TEST(waiting_writes_of_either_kind_are_served_in_order) {
    pipe_t ends = io_pipe();
    const pair_t pairs[] = {unix_pair(), {ends.out, ends.in}};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        crowded = pairs[i].near;
        fill(crowded);
        for (uintptr_t letter = 'a'; letter <= 'd'; letter++) {
            blocked(write_own_letter, letter);
        }
        drain(pairs[i].far);
        hear(pairs[i].far, "abcd");
    }
}
