/* What a child process inherits when its options say nothing. */
#include "support.h"

/* Starts the program, and returns its status. */
static int status_of(const char **arguments) {
    xco_io_process_t *child;
    int status;
    OK(xco_io_process_start(&child, arguments, NULL));
    OK(xco_io_process_wait(child, &status, patiently()));
    xco_io_process_free(child);
    return status;
}

FIBER_TEST(process_gets_dev_null_for_a_standard_descriptor_that_was_adopted) {
    pipe_t pipe = open_pipe();
    OK(dup2(pipe.in, 0));
    say(pipe.out, "line\nline\n");
    const char *read_a_line[] = {"sh", "-c", "read word", NULL};
    CHECK_EQ(status_of(read_a_line), 0);
    OK(xco_io_adopt(0));
    CHECK(status_of(read_a_line) != 0);
    hear(0, "line\n");
}
