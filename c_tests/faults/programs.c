/* Scenarios for buffered streams and child processes. */
#include "faults.h"

#include <signal.h>
#include <string.h>
#include <sys/wait.h>

FIBER(read_messages) {
    xco_io_stream_t *stream = (xco_io_stream_t *)arg;
    char text[32] = "";
    CHECK_EQ(MUST(xco_io_stream_peek(stream, text, 6, XCO_FOREVER)), 6);
    CHECK_EQ(MUST(xco_io_stream_read_line(stream, text, sizeof text, XCO_FOREVER)), 12);
    CHECK_EQ(MUST(xco_io_stream_read_exact(stream, text + 12, 9, XCO_FOREVER)), 9);
    CHECK_EQ(MUST(xco_io_stream_read(stream, text + 21, 1, XCO_FOREVER)), 1);
    CHECK_STR(text, "a long line\nand a tail");
    return 0;
}

/* The buffers are small, so that they have to grow. */
FIBER(pass_messages) {
    const xco_io_stream_options_t options = {.size = sizeof options, .buffer_size = 4};
    int fds[2];
    xco_io_stream_t *in, *out;
    MUST(xco_io_pipe(fds));
    MUST(xco_io_stream_new(&in, fds[0], &options));
    MUST(xco_io_stream_new(&out, fds[1], &options));
    xco_fiber_t *reader = start(read_messages, (uintptr_t)in);
    MUST(xco_io_stream_write(out, "a ", 2, XCO_FOREVER));
    MUST(xco_io_stream_write(out, "long line\n", 10, XCO_FOREVER));
    MUST(xco_io_stream_write(out, "and a tail", 10, XCO_FOREVER));
    MUST(xco_io_stream_flush(out, XCO_FOREVER));
    join(reader);
    xco_io_stream_free(in);
    xco_io_stream_free(out);
    close_fd(fds[0]);
    close_fd(fds[1]);
    return 0;
}

SWEEP(buffered_streams) {
    run_fiber(pass_messages, 0);
}

static void check_no_child_is_left(void) {
    CHECK(waitpid(-1, NULL, WNOHANG) == -1 && errno == ECHILD);
}

FIBER(talk_to_child) {
    int input, output, status;
    const xco_io_process_options_t options = {
        .size = sizeof options,
        .directory = "/",
        .input = &input,
        .output = &output,
        .stdio = (int[]){-1, -1, 1},
        .flags = XCO_IO_NEW_GROUP,
    };
    xco_io_process_t *child;
    char byte;
    MUST(xco_io_process_start(&child, (const char *[]){"cat", NULL}, &options));
    MUST_GIVE(ETIMEDOUT, xco_io_process_wait(child, NULL, xco_fiber_deadline(MILLISECONDS(1))));
    CHECK_EQ(MUST(xco_io_write(input, "x", 1, XCO_FOREVER)), 1);
    CHECK_EQ(MUST(xco_io_read(output, &byte, 1, XCO_FOREVER)), 1);
    MUST(xco_io_process_signal(child, SIGTERM));
    MUST(xco_io_process_wait(child, &status, XCO_FOREVER));
    CHECK_EQ(status, SIGTERM);
    xco_io_process_free(child);
    close_fd(input);
    close_fd(output);
    return 0;
}

SWEEP(child_process) {
    run_fiber(talk_to_child, 0);
    check_no_child_is_left();
}

FIBER(abandon_child) {
    const xco_io_process_options_t options = {.size = sizeof options, .stdio = (int[]){-1, 1, 2}};
    xco_io_process_t *child;
    MUST(xco_io_process_start(&child, (const char *[]){"sleep", "20", NULL}, &options));
    xco_io_process_free(child);
    return 0;
}

SWEEP(freeing_a_running_child) {
    run_fiber(abandon_child, 0);
    abandon_child(NULL, 0);
    check_no_child_is_left();
}
