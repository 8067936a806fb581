/* Buffered streams over the caller's own read and write functions. */
#include "support.h"

static xco_io_stream_t *stream;

static void open_stream(xco_io_stream_options_t options) {
    options.size = sizeof options;
    OK(xco_io_stream_new(&stream, -1, &options));
}

static ssize_t note_read(void *context, void *buffer, size_t length, uint64_t deadline) {
    (void)buffer;
    errno = ERANGE;
    note("read:%zu@%d", length, (int)deadline);
    return *(ssize_t *)context;
}

static ssize_t note_write(void *context, const void *buffer, size_t length, uint64_t deadline) {
    note("write:%.*s@%d", (int)length, (const char *)buffer, (int)deadline);
    return *(ssize_t *)context;
}

FIBER_TEST(buffered_functions_get_the_deadline_and_their_errors_come_back) {
    char byte;
    ssize_t result = -EPROTO;
    open_stream((xco_io_stream_options_t){0, 8, note_read, note_write, &result});
    errno = EDOM;
    CHECK_EQ(xco_io_stream_read(stream, &byte, 1, 11), -EPROTO);
    CHECK_EQ(errno, EDOM);
    OK(xco_io_stream_write(stream, "abcd", 4, 12));
    CHECK_EQ(xco_io_stream_flush(stream, 13), -EPROTO);
    result = 2;
    OK(xco_io_stream_flush(stream, 14));
    CHECK_STR(notes(), "read:8@11 write:abcd@13 write:abcd@14 write:cd@14");
    xco_io_stream_free(stream);
}

FIBER_TEST(buffered_function_that_gives_an_impossible_count_is_an_error) {
    char byte;
    ssize_t result = 9;
    open_stream((xco_io_stream_options_t){0, 8, note_read, note_write, &result});
    CHECK_EQ(xco_io_stream_read(stream, &byte, 1, 0), -EIO);
    OK(xco_io_stream_write(stream, "a", 1, 0));
    CHECK_EQ(xco_io_stream_flush(stream, 0), -EIO);
    result = 0;
    CHECK_EQ(xco_io_stream_flush(stream, 0), -EIO);
    xco_io_stream_free(stream);
}

FIBER_TEST(buffered_direction_with_no_function_and_no_descriptor_is_refused) {
    char byte;
    open_stream((xco_io_stream_options_t){.read = note_read});
    CHECK_EQ(xco_io_stream_write(stream, "a", 1, 0), -EBADF);
    xco_io_stream_free(stream);
    open_stream((xco_io_stream_options_t){.write = note_write});
    CHECK_EQ(xco_io_stream_read(stream, &byte, 1, 0), -EBADF);
    xco_io_stream_free(stream);
}

static ssize_t read_endless_line(void *total, void *buffer, size_t length, uint64_t deadline) {
    (void)deadline;
    memset(buffer, 'x', length);
    *(size_t *)total += length;
    return (ssize_t)length;
}

FIBER_TEST(buffered_endless_line_is_read_no_further_than_the_limit) {
    static char line[100 * 1000];
    size_t total = 0;
    open_stream((xco_io_stream_options_t){.read = read_endless_line, .context = &total});
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(xco_io_stream_read_line(stream, line, sizeof line, XCO_FOREVER), -EMSGSIZE);
        CHECK_EQ(total, sizeof line - 1);
    }
    xco_io_stream_free(stream);
}

FIBER_TEST(buffered_input_grows_with_what_arrives_and_not_with_what_is_asked) {
    char byte;
    ssize_t result = -ETIMEDOUT;
    open_stream((xco_io_stream_options_t){.read = note_read, .context = &result});
    CHECK_EQ(xco_io_stream_read_exact(stream, &byte, SIZE_MAX / 2, 0), -ETIMEDOUT);
    CHECK_STR(notes(), "read:4096@0");
    xco_io_stream_free(stream);
}

FIBER_TEST(buffered_read_that_is_larger_than_the_buffer_is_not_cut_into_pieces) {
    char bytes[100];
    size_t total = 0;
    open_stream((xco_io_stream_options_t){0, 8, read_endless_line, NULL, &total});
    CHECK_EQ(xco_io_stream_read(stream, bytes, 1, 0), 1);
    CHECK_EQ(xco_io_stream_read(stream, bytes, sizeof bytes, 0), 7);
    CHECK_EQ(xco_io_stream_read(stream, bytes, sizeof bytes, 0), sizeof bytes);
    CHECK_EQ(total, 8 + sizeof bytes);
    xco_io_stream_free(stream);
}

/* Both functions move a random part of what they are offered, or fail. */
enum { TOTAL = 20 * 1000, LONGEST = 300 };

static unsigned char source[TOTAL], sink[TOTAL];
static size_t produced, consumed;
static uint64_t chance;

static ssize_t some_of(size_t length) {
    uint32_t most = random_below(&chance, 2) ? 3 : LONGEST;
    size_t count = random_below(&chance, most + 1);
    return count == 0 ? -ETIMEDOUT : (ssize_t)(count < length ? count : length);
}

static ssize_t read_some(void *context, void *buffer, size_t length, uint64_t deadline) {
    (void)context, (void)deadline;
    CHECK(length > 0);
    ssize_t count = some_of(length < TOTAL - produced ? length : TOTAL - produced);
    if (count > 0) {
        memcpy(buffer, source + produced, (size_t)count);
        produced += (size_t)count;
    }
    return count;
}

static ssize_t write_some(void *context, const void *buffer, size_t length, uint64_t deadline) {
    (void)context, (void)deadline;
    CHECK(length > 0 && consumed + length <= TOTAL);
    ssize_t count = some_of(length);
    if (count > 0) {
        memcpy(sink + consumed, buffer, (size_t)count);
        consumed += (size_t)count;
    }
    return count;
}

/* Makes one random call, checks it against `source`, and returns how many bytes it took. */
static size_t take_at_random(size_t position, char *bytes) {
    size_t length = 1 + random_below(&chance, LONGEST - 1), left = TOTAL - position;
    size_t available = length < left ? length : left;
    const unsigned char *newline = memchr(source + position, '\n', available);
    uint32_t kind = random_below(&chance, 4);
    ssize_t result, expected;
    if (kind == 0) {
        result = xco_io_stream_peek(stream, bytes, length, 0);
        expected = (ssize_t)available;
    } else if (kind == 1) {
        result = xco_io_stream_read_exact(stream, bytes, length, 0);
        expected = length <= left ? (ssize_t)length : -EPIPE;
    } else if (kind == 2) {
        result = xco_io_stream_read_line(stream, bytes, length + 1, 0);
        expected = left < length ? (ssize_t)left : -EMSGSIZE;
        expected = newline ? newline + 1 - (source + position) : expected;
    } else {
        result = xco_io_stream_read(stream, bytes, length, 0);
        expected = result > 0 && (size_t)result <= available ? result : -ETIMEDOUT;
    }
    if (result != -ETIMEDOUT) {
        CHECK_EQ(result, expected);
    }
    CHECK(result < 0 || memcmp(bytes, source + position, (size_t)result) == 0);
    return result < 0 || kind == 0 ? 0 : (size_t)result;
}

FIBER_TEST(buffered_random_calls_with_random_failures_copy_every_byte_once) {
    for (uint64_t seed = 1; seed <= 100; seed++) {
        chance = seed;
        produced = consumed = 0;
        for (size_t i = 0; i < TOTAL; i++) {
            source[i] = (unsigned char)random_below(&chance, 100);
        }
        open_stream((xco_io_stream_options_t){0, seed * 3 - 2, read_some, write_some, NULL});
        for (size_t position = 0; position < TOTAL;) {
            char bytes[LONGEST];
            size_t count = take_at_random(position, bytes);
            while (xco_io_stream_write(stream, bytes, count, 0) == -ETIMEDOUT) {
            }
            position += count;
        }
        while (xco_io_stream_flush(stream, 0) == -ETIMEDOUT) {
        }
        CHECK_EQ(consumed, TOTAL);
        CHECK(memcmp(sink, source, TOTAL) == 0);
        xco_io_stream_free(stream);
    }
}

FIBER(set_flag) {
    *(bool *)arg = true;
}

static ssize_t discard_all(void *context, const void *buffer, size_t length, uint64_t deadline) {
    (void)context, (void)buffer, (void)deadline;
    return (ssize_t)length;
}

/* Reads or writes a byte up to 1000 times. True if another fiber has run meanwhile. */
static bool lets_another_run(bool reads, uint64_t deadline) {
    char byte = 0;
    bool has_run = false;
    size_t total = 0;
    open_stream((xco_io_stream_options_t){0, 1, read_endless_line, discard_all, &total});
    spawn_detached(set_flag, (uintptr_t)&has_run);
    for (int calls = 0; calls < 1000 && !has_run; calls++) {
        OK(reads ? xco_io_stream_read(stream, &byte, 1, deadline)
                 : xco_io_stream_write(stream, &byte, 1, deadline));
    }
    bool result = has_run;
    OK(xco_fiber_yield());
    xco_io_stream_free(stream);
    return result;
}

FIBER_TEST(buffered_functions_that_never_wait_starve_nobody_unless_the_deadline_is_0) {
    for (int reads = 0; reads < 2; reads++) {
        CHECK(lets_another_run(reads, XCO_FOREVER));
        CHECK(!lets_another_run(reads, 0));
    }
}

/* Each moves one byte, and makes the pushed deadline pass without blocking the fiber. */
static ssize_t write_late(void *limit, const void *buffer, size_t length, uint64_t deadline) {
    (void)length, (void)deadline;
    note("%c", *(const char *)buffer);
    xco_fiber_pop_deadline(limit);
    xco_fiber_push_deadline(limit, 0);
    return 1;
}

static ssize_t read_late(void *limit, void *buffer, size_t length, uint64_t deadline) {
    *(char *)buffer = 'r';
    return write_late(limit, buffer, length, deadline);
}

FIBER_TEST(buffered_functions_are_not_called_again_after_a_pushed_deadline) {
    char bytes[2];
    xco_fiber_deadline_t limit;
    open_stream((xco_io_stream_options_t){0, 0, read_late, write_late, &limit});
    OK(xco_io_stream_write(stream, "ab", 2, 0));
    for (int is_last = 0; is_last < 2; is_last++) {
        xco_fiber_push_deadline(&limit, XCO_FOREVER);
        CHECK_EQ(xco_io_stream_read_exact(stream, bytes, 2, XCO_FOREVER), is_last ? 2 : -ETIMEDOUT);
        xco_fiber_pop_deadline(&limit);
        xco_fiber_push_deadline(&limit, XCO_FOREVER);
        CHECK_EQ(xco_io_stream_flush(stream, XCO_FOREVER), is_last ? 0 : -ETIMEDOUT);
        xco_fiber_pop_deadline(&limit);
    }
    CHECK_STR(notes(), "r a r b");
    xco_io_stream_free(stream);
}

static size_t taken, moves;
static const unsigned char *expected_next;

/* Takes 100 bytes and then times out, in turn. Counts how often the rest has moved in between. */
static ssize_t take_a_little(void *has_taken, const void *buffer, size_t length, uint64_t deadline) {
    (void)length, (void)deadline;
    if (!(*(bool *)has_taken ^= true)) {
        return -ETIMEDOUT;
    }
    check_pattern(buffer, 100, taken);
    taken += 100;
    moves += buffer != expected_next;
    expected_next = (const unsigned char *)buffer + 100;
    return 100;
}

FIBER_TEST(buffered_backlog_is_not_moved_for_each_small_write) {
    static unsigned char bytes[100 * KIB];
    bool has_taken = false;
    open_stream((xco_io_stream_options_t){
        .buffer_size = sizeof bytes, .write = take_a_little, .context = &has_taken});
    make_pattern(bytes, sizeof bytes, 0);
    OK(xco_io_stream_write(stream, bytes, sizeof bytes, 0));
    for (size_t i = 0; i < 3000; i++) {
        CHECK_EQ(xco_io_stream_flush(stream, 0), -ETIMEDOUT);
        make_pattern(bytes, 100, sizeof bytes + 100 * i);
        OK(xco_io_stream_write(stream, bytes, 100, 0));
    }
    CHECK(moves < 50);
    xco_io_stream_free(stream);
}
