/* A program that was started with standard input, output or error closed. */
#include "support.h"

static int saved[3];

/* A failed check has nowhere to write meanwhile, but it still fails the case. */
static void close_standard(void) {
    for (int fd = 0; fd < 3; fd++) {
        saved[fd] = fcntl(fd, F_DUPFD, 40);
        close(fd);
    }
}

static void restore_standard(void) {
    for (int fd = 0; fd < 3; fd++) {
        dup2(saved[fd], fd);
    }
}

static void check_still_closed(const char *after_what) {
    for (int fd = 0; fd < 3; fd++) {
        if (is_open(fd)) {
            restore_standard();
            FAIL("descriptor %d is open after %s", fd, after_what);
        }
    }
}

static void make_every_kind(void) {
    const int number = SIGUSR1;
    int listener = listen_on_loopback();
    check_still_closed("listening");
    xco_fiber_t *acceptor = blocked(accept_one, listener);
    int client = connect_to(listener);
    int server = OK(outcome(acceptor));
    check_still_closed("connecting and accepting");
    pipe_t ends = io_pipe();
    check_still_closed("making a pipe");
    int signals = OK(xco_io_catch_signals(&number, 1));
    check_still_closed("catching signals");

    const int made[] = {listener, client, server, ends.in, ends.out, signals};
    for (size_t i = 0; i < COUNT_OF(made); i++) {
        CHECK(is_nonblocking(made[i]) && closes_on_exec(made[i]));
    }
    xco_fiber_t *reader = blocked(read_byte, server);
    say(client, "x");
    CHECK_EQ(outcome(reader), 'x');
}

TEST(no_descriptor_of_the_library_takes_a_standard_number) {
    close_standard();
    start_real();
    check_still_closed("making a scheduler");
    run_in_fiber(make_every_kind);
    finish();
    restore_standard();
}

FIBER_TEST(open_takes_the_lowest_number_as_open_does) {
    OK(close(STDIN_FILENO));
    CHECK_EQ(xco_io_open("/dev/null", O_RDONLY, 0, patiently()), STDIN_FILENO);
}

FIBER_TEST(connection_stays_queued_while_only_standard_numbers_are_free) {
    OK(close(STDIN_FILENO));
    int listener = listen_on_loopback();
    say(connect_to(listener), "kept");
    allow_descriptors(64);
    int last = -1;
    for (int fd; (fd = fcntl(listener, F_DUPFD, 3)) >= 0;) {
        last = fd;
    }
    int ends[2];
    CHECK_EQ(xco_io_accept(listener, NULL, 0), -EMFILE);
    CHECK_EQ(xco_io_listen("127.0.0.1:0", 0, 0), -EMFILE);
    CHECK_EQ(xco_io_pipe(ends), -EMFILE);
    CHECK(!is_open(STDIN_FILENO));
    OK(close(last));
    hear(OK(xco_io_accept(listener, NULL, patiently())), "kept");
}
