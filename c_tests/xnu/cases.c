/* That the stand-in has XNU's quirks, and that the library copes with those that no case of
 * c_tests/io reaches. */
#include "../io/support.h"

#include "xnu.h"

#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

static int watch_input(int queue, int fd) {
    const struct kevent change = {(uintptr_t)fd, EVFILT_READ, EV_ADD | EV_CLEAR, 0, 0, NULL};
    return kevent(queue, &change, 1, NULL, 0, NULL);
}

static int events_now(int queue) {
    struct kevent event;
    return OK(kevent(queue, NULL, 0, &event, 1, &(struct timespec){0}));
}

TEST(stand_in_reports_the_end_of_a_pipe_but_not_of_a_fifo) {
    int queue = OK(kqueue());
    OK(mkfifo(scratch_path(), 0600));
    int in = OK(open(scratch_path(), O_RDONLY | O_NONBLOCK));
    int out = OK(open(scratch_path(), O_WRONLY));
    pipe_t ends = open_pipe();
    OK(watch_input(queue, in));
    OK(watch_input(queue, ends.in));
    OK(close(out));
    CHECK_EQ(events_now(queue), 0);
    CHECK_EQ(poll(&(struct pollfd){.fd = in, .events = POLLIN}, 1, 0), 0);
    OK(close(ends.out));
    CHECK_EQ(events_now(queue), 1);
}

TEST(stand_in_refuses_devices) {
    struct pollfd entry = {.fd = OK(open("/dev/null", O_RDONLY)), .events = POLLIN};
    CHECK(watch_input(OK(kqueue()), entry.fd) < 0 && errno == EINVAL);
    CHECK_EQ(poll(&entry, 1, 0), 1);
    CHECK_EQ(entry.revents, POLLNVAL);
}

TEST(stand_in_waits_in_send_despite_msg_dontwait) {
    static const char large[MIB];
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    const struct timeval patience = {.tv_usec = 30000};
    OK(setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience));
    uint64_t start = monotonic();
    CHECK(send(ends[0], large, sizeof large, MSG_DONTWAIT) < (ssize_t)sizeof large);
    CHECK(monotonic() - start >= 20 * MS);
}

TEST(stand_in_drops_a_connection_for_which_there_is_no_descriptor) {
    int listener = listen_on_loopback();
    xco_io_address_t address = local_address(listener);
    int client = plain_connect(&address);
    allow_descriptors(64);
    while (dup(client) >= 0) {
    }
    char byte;
    CHECK(accept(listener, NULL, NULL) < 0 && errno == EMFILE);
    CHECK_EQ(read(client, &byte, 1), 0);
}

/* Taken for TCP, a short read of it could pass for an empty socket. */
FIBER_TEST(unix_socket_works_although_it_answers_to_tcp_maxseg) {
    pair_t pair = unix_pair();
    int value;
    OK(getsockopt(pair.far, IPPROTO_TCP, TCP_MAXSEG, &value, &(socklen_t){sizeof value}));
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    OK(xco_io_adopt(ends[0]));
    xco_fiber_t *reader = blocked(read_byte, ends[0]);
    say(ends[1], "1");
    say(ends[1], "2");
    CHECK_EQ(outcome(reader), '1');
    hear(ends[0], "2");
}

TEST(child_that_frees_the_scheduler_keeps_the_file_that_has_the_queues_number) {
    int number = lowest_free_descriptor();
    start_real();
    CHECK(is_open(number));
    pid_t child = OK(fork());
    if (child == 0) {
        CHECK_EQ(open("/dev/null", O_RDONLY), number);
        xco_sched_free(sched);
        _exit(!is_open(number));
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
    finish();
    CHECK(!is_open(number));
}

FIBER_TEST(dev_null_is_ready_although_poll_calls_it_invalid) {
    const int both = XCO_READABLE | XCO_WRITABLE;
    CHECK_EQ(xco_fiber_wait_fd(OK(open("/dev/null", O_RDWR)), both, patiently()), both);
}

static void use_dev_tty(void) {
    int keyboard = OK(posix_openpt(O_RDWR | O_NOCTTY));
    OK(unlockpt(keyboard));
    OK(ioctl(OK(open(ptsname(keyboard), O_RDWR | O_NOCTTY)), TIOCSCTTY, 0));
    allow_descriptors(2048);
    const int ttys[] = {
        OK(open("/dev/tty", O_RDWR)),
        OK(xco_io_open("/dev/tty", O_RDWR, 0, patiently())),
        OK(fcntl(OK(open("/dev/tty", O_RDWR)), F_DUPFD, 1500)),
    };
    for (size_t i = 0; i < COUNT_OF(ttys); i++) {
        xco_fiber_t *reader = blocked(read_byte, ttys[i]);
        check_idle();
        say(keyboard, "k\n");
        CHECK_EQ(outcome(reader), 'k');
        hear(ttys[i], "\n");

        xco_fiber_t *waiter = blocked(wait_readable, ttys[i]);
        OK(xco_fiber_sleep(25 * MS));
        CHECK(!has_ended(waiter));
        say(keyboard, "w\n");
        outcome(waiter);
        hear(ttys[i], "w\n");
    }
    CHECK_STR(notes(), "1 1 1");
}

static void run_in_a_new_session(void) {
    OK(setsid());
    signal(SIGHUP, SIG_IGN);
    alarm(30);
    start_real();
    run_in_fiber(use_dev_tty);
    finish();
}

TEST(fiber_can_wait_for_dev_tty_although_a_kqueue_refuses_it) {
    test_child_t child = test_run_child(run_in_a_new_session);
    CHECK_STR(child.errors, "");
    CHECK_EQ(child.exit_code, 0);
}
