/* Buffered streams over descriptors. buffered_functions.c has those over the caller's functions. */
#include "support.h"

static xco_io_stream_t *stream;
static pair_t ends;
static char text[256];
static unsigned char big[2 * MIB];

static void open_stream(size_t buffer_size) {
    xco_io_stream_options_t options = {.size = sizeof options, .buffer_size = buffer_size};
    ends = unix_pair();
    OK(xco_io_stream_new(&stream, ends.near, &options));
}

static void close_stream(void) {
    xco_io_stream_free(stream);
    close_pair(ends);
}

static void hear_line(const char *expected) {
    CHECK_EQ(xco_io_stream_read_line(stream, text, sizeof text, patiently()), strlen(expected));
    CHECK_STR(text, expected);
}

CALLER(next_line) {
    return xco_io_stream_read_line(stream, (char *)arg, sizeof text, XCO_FOREVER);
}

CALLER(flush) {
    return xco_io_stream_flush(stream, XCO_FOREVER);
}

FIBER_TEST(buffered_lines_keep_their_newline_and_the_last_needs_none) {
    open_stream(0);
    say(ends.far, "one\n\ntwo\r\nrest");
    OK(xco_io_shutdown(ends.far, SHUT_WR));
    hear_line("one\n");
    hear_line("\n");
    hear_line("two\r\n");
    hear_line("rest");
    hear_line("");
    hear_line("");
    close_stream();
}

FIBER_TEST(buffered_line_may_hold_a_nul_and_be_longer_than_the_buffer) {
    open_stream(2);
    OK(xco_io_write_all(ends.far, "abc\0defgh\nx", 11, NULL, patiently()));
    CHECK_EQ(xco_io_stream_read_line(stream, text, sizeof text, patiently()), 10);
    CHECK(memcmp(text, "abc\0defgh\n", 11) == 0);
    close_stream();
}

FIBER_TEST(buffered_line_over_the_limit_is_refused_and_stays_in_the_stream) {
    open_stream(0);
    say(ends.far, "1234\n12345\nnext\n");
    CHECK_EQ(xco_io_stream_read_line(stream, text, 6, patiently()), 5);
    memset(text, '-', sizeof text);
    CHECK_EQ(xco_io_stream_read_line(stream, text, 6, patiently()), -EMSGSIZE);
    CHECK_EQ(xco_io_stream_read_line(stream, text, 1, patiently()), -EMSGSIZE);
    CHECK_EQ(xco_io_stream_read_line(stream, text, 0, patiently()), -EINVAL);
    CHECK_EQ(text[0], '-');
    hear_line("12345\n");
    hear_line("next\n");
    close_stream();
}

FIBER_TEST(buffered_read_exact_tells_a_clean_end_from_a_cut_message) {
    open_stream(0);
    say(ends.far, "abcdef");
    OK(xco_io_shutdown(ends.far, SHUT_WR));
    CHECK_EQ(xco_io_stream_read_exact(stream, text, 4, patiently()), 4);
    CHECK_EQ(xco_io_stream_read_exact(stream, text + 4, 4, patiently()), -EPIPE);
    CHECK_STR(text, "abcd");
    CHECK_EQ(xco_io_stream_read(stream, text + 4, 4, patiently()), 2);
    CHECK_STR(text, "abcdef");
    CHECK_EQ(xco_io_stream_read_exact(stream, text, 4, patiently()), 0);
    CHECK_EQ(xco_io_stream_read(stream, text, 4, patiently()), 0);
    close_stream();
}

FIBER_TEST(buffered_peek_waits_for_its_length_and_takes_nothing) {
    open_stream(0);
    say(ends.far, "ab");
    CHECK_EQ(xco_io_stream_peek(stream, text, 3, after(MS)), -ETIMEDOUT);
    say(ends.far, "cd");
    CHECK_EQ(xco_io_stream_peek(stream, text, 3, patiently()), 3);
    CHECK_STR(text, "abc");
    OK(xco_io_shutdown(ends.far, SHUT_WR));
    CHECK_EQ(xco_io_stream_peek(stream, text, 10, patiently()), 4);
    hear_line("abcd");
    CHECK_EQ(xco_io_stream_peek(stream, text, 1, patiently()), 0);
    close_stream();
}

FIBER_TEST(buffered_calls_for_no_bytes_do_not_wait) {
    open_stream(0);
    CHECK_EQ(xco_io_stream_read(stream, NULL, 0, patiently()), 0);
    CHECK_EQ(xco_io_stream_read_exact(stream, NULL, 0, patiently()), 0);
    CHECK_EQ(xco_io_stream_peek(stream, NULL, 0, patiently()), 0);
    fill(ends.near);
    CHECK_EQ(xco_io_stream_write(stream, NULL, 0, patiently()), 0);
    CHECK_EQ(xco_io_stream_flush(stream, patiently()), 0);
    close_stream();
}

FIBER_TEST(buffered_input_survives_a_deadline_and_a_cancel) {
    open_stream(0);
    say(ends.far, "a");
    CHECK_EQ(xco_io_stream_read_line(stream, text, sizeof text, after(MS)), -ETIMEDOUT);
    say(ends.far, "b");
    CHECK_EQ(xco_io_stream_read_exact(stream, text, 5, after(MS)), -ETIMEDOUT);
    say(ends.far, "c");
    xco_fiber_t *reader = blocked(next_line, (uintptr_t)text);
    xco_fiber_cancel(reader);
    CHECK_EQ(outcome(reader), -ECANCELED);
    say(ends.far, "d\n");
    hear_line("abcd\n");
    close_stream();
}

FIBER_TEST(buffered_calls_of_a_cancelled_fiber_take_nothing_though_they_need_not_wait) {
    open_stream(0);
    say(ends.far, "a\nb\n");
    hear_line("a\n");
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_io_stream_read_line(stream, text, sizeof text, patiently()), -ECANCELED);
    CHECK_EQ(xco_io_stream_read(stream, text, 1, patiently()), -ECANCELED);
    CHECK_EQ(xco_io_stream_write(stream, "x", 1, patiently()), -ECANCELED);
    xco_fiber_shield();
    hear_line("b\n");
    OK(xco_io_stream_write(stream, "y", 1, patiently()));
    OK(xco_io_stream_flush(stream, patiently()));
    hear(ends.far, "y");
    xco_fiber_unshield();
    close_stream();
}

FIBER_TEST(buffered_input_survives_a_pushed_deadline) {
    open_stream(0);
    say(ends.far, "a");
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, after(5 * MS));
    CHECK_EQ(xco_io_stream_read_line(stream, text, sizeof text, XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(xco_io_stream_read(stream, text, 1, XCO_FOREVER), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    say(ends.far, "\n");
    hear_line("a\n");
    close_stream();
}

FIBER_TEST(buffered_output_waits_for_a_flush_or_for_a_write_that_does_not_fit) {
    open_stream(4);
    OK(xco_io_stream_write(stream, "ab", 2, patiently()));
    OK(xco_io_stream_write(stream, "cd", 2, patiently()));
    CHECK_EQ(xco_io_read(ends.far, text, sizeof text, 0), -ETIMEDOUT);
    OK(xco_io_stream_write(stream, "e", 1, patiently()));
    CHECK_EQ(xco_io_read(ends.far, text, sizeof text, patiently()), 4);
    OK(xco_io_stream_flush(stream, patiently()));
    hear(ends.far, "e");
    close_stream();
}

FIBER_TEST(buffered_output_survives_a_deadline_and_a_cancel) {
    open_stream(0);
    make_pattern(big, sizeof big, 0);
    OK(xco_io_stream_write(stream, big, sizeof big, patiently()));
    CHECK_EQ(xco_io_stream_flush(stream, after(MS)), -ETIMEDOUT);
    CHECK_EQ(xco_io_stream_write(stream, "not taken", 9, after(MS)), -ETIMEDOUT);
    xco_fiber_t *writer = blocked(flush, 0);
    xco_fiber_cancel(writer);
    CHECK_EQ(outcome(writer), -ECANCELED);

    xco_fiber_t *reader = spawn(read_pattern, ends.far);
    OK(xco_io_stream_flush(stream, patiently()));
    OK(xco_io_shutdown(ends.near, SHUT_WR));
    CHECK_EQ(outcome(reader), sizeof big);
    close_stream();
}

FIBER_TEST(buffered_flush_reports_a_reader_that_has_gone) {
    open_stream(0);
    OK(xco_io_shutdown(ends.far, SHUT_RDWR));
    OK(xco_io_stream_write(stream, "x", 1, patiently()));
    CHECK_EQ(xco_io_stream_flush(stream, patiently()), -EPIPE);
    close_stream();
}

FIBER_TEST(buffered_readers_take_turns_while_another_fiber_writes) {
    char first[sizeof text], second[sizeof text];
    open_stream(0);
    xco_fiber_t *readers[] = {blocked(next_line, (uintptr_t)first),
                              blocked(next_line, (uintptr_t)second)};
    CHECK_EQ(xco_io_stream_read(stream, text, 1, after(MS)), -ETIMEDOUT);
    OK(xco_io_stream_write(stream, "out", 3, patiently()));
    OK(xco_io_stream_flush(stream, patiently()));
    hear(ends.far, "out");
    say(ends.far, "fir");
    settle();
    say(ends.far, "st\nsecond\n");
    CHECK_EQ(outcome(readers[0]), 6);
    CHECK_EQ(outcome(readers[1]), 7);
    CHECK_STR(first, "first\n");
    CHECK_STR(second, "second\n");
    close_stream();
}

enum { WRITERS = 4, MESSAGES = 5, MESSAGE = 300 * 1024 };

CALLER(write_messages) {
    unsigned char *message = memset(big + arg * MESSAGE, (int)arg, MESSAGE);
    for (int i = 0; i < MESSAGES; i++) {
        OK(xco_io_stream_write(stream, message, MESSAGE, patiently()));
    }
    return xco_io_stream_flush(stream, patiently());
}

FIBER_TEST(buffered_writes_of_several_fibers_never_mix) {
    open_stream(0);
    xco_fiber_t *writers[WRITERS];
    for (uintptr_t i = 0; i < WRITERS; i++) {
        writers[i] = spawn(write_messages, i);
    }
    xco_io_stream_t *far;
    OK(xco_io_stream_new(&far, ends.far, NULL));
    unsigned char *message = big + WRITERS * MESSAGE;
    for (int i = 0; i < WRITERS * MESSAGES; i++) {
        CHECK_EQ(xco_io_stream_read_exact(far, message, MESSAGE, patiently()), MESSAGE);
        CHECK(memcmp(message, message + 1, MESSAGE - 1) == 0);
    }
    for (int i = 0; i < WRITERS; i++) {
        CHECK_EQ(outcome(writers[i]), 0);
    }
    xco_io_stream_free(far);
    close_stream();
}

FIBER_TEST(buffered_stream_never_reads_the_next_file_that_gets_its_number) {
    char lines[2][sizeof text];
    open_stream(0);
    xco_fiber_t *reading = blocked(next_line, (uintptr_t)lines[0]);
    xco_fiber_t *queued = blocked(next_line, (uintptr_t)lines[1]);
    int number = ends.near;
    close_pair(ends);
    ends = unix_pair();
    CHECK_EQ(ends.near, number);
    say(ends.far, "for another\n");
    CHECK_EQ(outcome(reading), -EBADF);
    CHECK_EQ(outcome(queued), -EBADF);
    hear(ends.near, "for another\n");
    close_stream();
}

FIBER_TEST(buffered_stream_keeps_its_input_but_lets_go_of_a_descriptor_that_is_disowned) {
    open_stream(0);
    say(ends.far, "one\ntwo\n");
    hear_line("one\n");
    OK(xco_io_stream_write(stream, "x", 1, 0));
    OK(xco_io_disown(ends.near));
    hear_line("two\n");
    CHECK_EQ(xco_io_stream_read(stream, text, 1, 0), -EBADF);
    CHECK_EQ(xco_io_stream_flush(stream, 0), -EBADF);
    close_stream();
}

FIBER_TEST(buffered_stream_reads_and_writes_a_file) {
    int fd = OK(xco_io_open(scratch_path(), O_RDWR | O_CREAT, 0600, patiently()));
    OK(xco_io_stream_new(&stream, fd, NULL));
    OK(xco_io_stream_write(stream, "a\nb\n", 4, patiently()));
    OK(xco_io_stream_flush(stream, patiently()));
    CHECK_EQ(lseek(fd, 0, SEEK_SET), 0);
    hear_line("a\n");
    hear_line("b\n");
    hear_line("");
    xco_io_stream_free(stream);
    OK(xco_io_close(fd));
}

TEST(buffered_stream_is_made_and_freed_outside_a_fiber_but_not_used) {
    pipe_t pipe = open_pipe();
    OK(xco_io_stream_new(&stream, pipe.out, NULL));
    CHECK_EQ(xco_io_stream_write(stream, "x", 1, XCO_FOREVER), -EPERM);
    CHECK_EQ(xco_io_stream_flush(stream, XCO_FOREVER), -EPERM);
    CHECK_EQ(xco_io_stream_read(stream, text, 1, XCO_FOREVER), -EPERM);
    xco_io_stream_free(stream);
    xco_io_stream_free(NULL);
    CHECK(is_open(pipe.out));
}

TEST(buffered_stream_refuses_bad_options) {
    struct {
        xco_io_stream_options_t known;
        size_t unknown;
    } newer = {{.size = sizeof newer}, 1};
    stream = (xco_io_stream_t *)text;
    CHECK_EQ(xco_io_stream_new(&stream, 0, &newer.known), -EINVAL);
    CHECK_EQ(stream, NULL);
    CHECK_EQ(xco_io_stream_new(&stream, 0, &(xco_io_stream_options_t){.size = 8}), -EINVAL);
    CHECK_EQ(xco_io_stream_new(&stream, -1, NULL), -EBADF);
    CHECK_EQ(xco_io_stream_new(NULL, 0, NULL), -EINVAL);
    newer.unknown = 0;
    OK(xco_io_stream_new(&stream, 0, &newer.known));
    xco_io_stream_free(stream);
}

FIBER_TEST(buffered_line_is_found_after_time_outs_other_limits_and_other_reads) {
    open_stream(0);
    say(ends.far, "abcdef");
    CHECK_EQ(xco_io_stream_read_line(stream, text, sizeof text, after(MS)), -ETIMEDOUT);
    CHECK_EQ(xco_io_stream_read_line(stream, text, 3, 0), -EMSGSIZE);
    CHECK_EQ(xco_io_stream_read(stream, text, 4, 0), 4);
    say(ends.far, "\n\nxy\nz");
    CHECK_EQ(xco_io_stream_read_line(stream, text, 3, patiently()), -EMSGSIZE);
    hear_line("ef\n");
    hear_line("\n");
    CHECK_EQ(xco_io_stream_read_line(stream, text, 3, 0), -EMSGSIZE);
    hear_line("xy\n");
    close_stream();
}
