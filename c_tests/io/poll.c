/* xco_io_poll, which must report what poll(2) does. */
#include "support.h"

#include <poll.h>
#include <sys/socket.h>

typedef struct {
    struct pollfd *fds;
    size_t count;
} poll_call_t;

CALLER(poll_call) {
    poll_call_t call = *(poll_call_t *)arg;
    return xco_io_poll(call.fds, call.count, XCO_FOREVER);
}

#define POLLING(fds) blocked(poll_call, (uintptr_t)&(poll_call_t){fds, COUNT_OF(fds)})

FIBER_TEST(poll_fills_in_what_the_system_call_does) {
    pair_t pair = unix_pair();
    pipe_t hung_up = open_pipe(), quiet = open_pipe();
    int file = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    say(pair.far, "x");
    close(hung_up.out);
    struct pollfd fds[] = {
        {pair.near, POLLIN, -1},  {-1, POLLIN, -1},         {pair.near, POLLIN | POLLOUT, -1},
        {hung_up.in, POLLIN, -1}, {quiet.in, POLLIN, -1},   {file, POLLIN | POLLOUT, -1},
        {pair.near, 0, -1},       {hung_up.out, POLLIN, -1}, {pair.near, POLLRDNORM, -1},
    };
    struct pollfd expected[COUNT_OF(fds)];
    memcpy(expected, fds, sizeof fds);
    CHECK_EQ(xco_io_poll(fds, COUNT_OF(fds), XCO_FOREVER), poll(expected, COUNT_OF(fds), 0));
    CHECK(memcmp(fds, expected, sizeof fds) == 0);
    CHECK_EQ(fds[7].revents, POLLNVAL);
}

FIBER_TEST(poll_with_nothing_ready_times_out_and_clears_revents) {
    pipe_t pipe = open_pipe();
    struct pollfd fds[] = {{pipe.in, POLLIN, -1}, {-1, POLLIN, -1}};
    CHECK_EQ(xco_io_poll(fds, 2, 0), -ETIMEDOUT);
    CHECK(fds[0].revents == 0 && fds[1].revents == 0);
    for (size_t count = 0; count <= 2; count++) {
        uint64_t deadline = after(MS);
        CHECK_EQ(xco_io_poll(count ? &fds[2 - count] : NULL, count, deadline), -ETIMEDOUT);
        CHECK(now() >= deadline);
    }
}

FIBER_TEST(poll_reports_all_that_is_ready_when_it_wakes) {
    pipe_t first = open_pipe(), second = io_pipe(), quiet = open_pipe();
    struct pollfd fds[] = {{first.in, POLLIN, 0}, {quiet.in, POLLIN, 0}, {-7, POLLIN, 0},
                           {second.in, POLLIN, 0}, {first.in, POLLRDNORM, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    CHECK(!xco_fiber_wake(fiber));
    CHECK_CONTAINS(dump(), formatted("polling fd %d, fd %d, fd %d, fd %d\n", first.in, quiet.in,
                                     second.in, first.in));
    put_byte(first.out);
    put_byte(second.out);
    CHECK_EQ(outcome(fiber), 3);
    CHECK(fds[0].revents == POLLIN && fds[1].revents == 0 && fds[2].revents == 0);
    CHECK(fds[3].revents == POLLIN && fds[4].revents == POLLRDNORM);
}

FIBER_TEST(poll_waits_for_room) {
    pipe_t pipe = open_pipe();
    fill(pipe.out);
    struct pollfd fds[] = {{pipe.out, POLLWRNORM, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    drain(pipe.in);
    CHECK(outcome(fiber) == 1 && fds[0].revents == POLLWRNORM);
}

/* What is ready and was not asked for must neither end the wait nor keep the thread busy. */
static short await_only(int fd, int peer, short events, void (*cause)(int peer)) {
    say(peer, "unread");
    struct pollfd fds[] = {{fd, events, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    say(peer, "more");
    check_idle();
    CHECK(!has_ended(fiber));
    cause(peer);
    CHECK_EQ(outcome(fiber), 1);
    return fds[0].revents;
}

static void send_urgent(int fd) {
    OK(send(fd, "!", 1, MSG_OOB));
}

FIBER_TEST(poll_waits_for_urgent_data_alone) {
    pair_t pair = tcp_pair();
    CHECK_EQ(await_only(pair.near, pair.far, POLLPRI, send_urgent), POLLPRI);
}

#ifdef __linux__
static void stop_writing(int fd) {
    OK(shutdown(fd, SHUT_WR));
}

FIBER_TEST(poll_waits_for_the_peers_shutdown_alone) {
    pair_t pair = tcp_pair();
    CHECK_EQ(await_only(pair.near, pair.far, POLLRDHUP, stop_writing), POLLRDHUP);
}

static void reset(int fd) {
    reset_on_close(fd);
    OK(xco_io_close(fd));
}

FIBER_TEST(poll_for_no_events_waits_for_a_hang_up_or_an_error) {
    pair_t pair = tcp_pair();
    CHECK_EQ(await_only(pair.near, pair.far, 0, reset), POLLHUP | POLLERR);
}

FIBER_TEST(poll_for_room_stays_idle_after_the_peers_shutdown) {
    pair_t pair = unix_pair();
    fill(pair.near);
    stop_writing(pair.far);
    struct pollfd fds[] = {{pair.near, POLLOUT, 0}, {pair.near, 0, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    check_idle();
    char bytes[4096];
    while (read(pair.far, bytes, sizeof bytes) > 0) {
    }
    CHECK(outcome(fiber) == 1 && fds[0].revents == POLLOUT);
}

FIBER_TEST(poll_never_finds_a_regular_file_urgent) {
    pipe_t pipe = open_pipe();
    int file = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    struct pollfd fds[] = {{file, POLLPRI, 0}, {file, 0, 0}, {pipe.in, POLLIN, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    check_idle();
    put_byte(pipe.out);
    CHECK(outcome(fiber) == 1 && fds[2].revents == POLLIN);
}
#endif

FIBER_TEST(poll_goes_on_waiting_if_another_fiber_took_the_data) {
    pipe_t pipe = io_pipe();
    xco_fiber_t *reader = blocked(read_byte, (uintptr_t)pipe.in);
    struct pollfd fds[] = {{pipe.in, POLLIN, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    put_byte(pipe.out);
    CHECK_EQ(outcome(reader), 'x');
    settle();
    put_byte(pipe.out);
    CHECK(outcome(fiber) == 1 && fds[0].revents == POLLIN);
}

FIBER_TEST(poll_reports_a_descriptor_that_was_closed_even_if_its_number_is_reused) {
    pipe_t pipe = io_pipe(), quiet = io_pipe();
    struct pollfd fds[] = {{-1, 0, 0}, {quiet.in, POLLIN, 0}, {pipe.in, POLLIN, 0},
                           {pipe.in, 0, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    OK(xco_io_close(pipe.in));
    CHECK_EQ(io_pipe().in, pipe.in);
    CHECK_EQ(outcome(fiber), 2);
    CHECK(fds[1].revents == 0 && fds[2].revents == POLLNVAL && fds[3].revents == POLLNVAL);
}

FIBER_TEST(poll_takes_hundreds_of_descriptors) {
    static struct pollfd fds[400];
    int last = -1;
    for (size_t i = 0; i < COUNT_OF(fds); i += 2) {
        pipe_t pipe = open_pipe();
        fds[i] = fds[i + 1] = (struct pollfd){pipe.in, POLLIN, 0};
        last = pipe.out;
    }
    xco_fiber_t *fiber = POLLING(fds);
    put_byte(last);
    CHECK(outcome(fiber) == 2 && fds[COUNT_OF(fds) - 1].revents == POLLIN);
}

FIBER_TEST(poll_is_cancelled_during_the_wait_and_on_entry) {
    pipe_t pipe = open_pipe();
    struct pollfd fds[] = {{pipe.in, POLLIN, 0}};
    xco_fiber_t *fiber = POLLING(fds);
    xco_fiber_cancel(fiber);
    CHECK_EQ(outcome(fiber), -ECANCELED);
    put_byte(pipe.out);
    xco_fiber_cancel(xco_fiber_self());
    CHECK_EQ(xco_io_poll(fds, 1, XCO_FOREVER), -ECANCELED);
}

FIBER_TEST(poll_ends_at_a_pushed_deadline_and_leaves_errno_alone) {
    struct pollfd fds[] = {{open_pipe().in, POLLIN, 0}};
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, after(MS));
    errno = ERANGE;
    CHECK_EQ(xco_io_poll(fds, 1, XCO_FOREVER), -ETIMEDOUT);
    CHECK_EQ(errno, ERANGE);
    xco_fiber_pop_deadline(&frame);
}

FIBER(stop_polling) {
    *(bool *)arg = true;
}

FIBER_TEST(poll_that_never_waits_starves_nobody) {
    struct pollfd fds[] = {{open_pipe().out, POLLOUT, 0}};
    bool is_done = false;
    spawn_detached(stop_polling, (uintptr_t)&is_done);
    int calls = 0;
    while (!is_done) {
        CHECK(calls++ < 1000 && xco_io_poll(fds, 1, XCO_FOREVER) == 1);
    }
}

FIBER_TEST(poll_refuses_a_bad_array) {
    struct pollfd fd = {-1, 0, 0};
    CHECK_EQ(xco_io_poll(NULL, 1, 0), -EINVAL);
    CHECK_EQ(xco_io_poll(&fd, SIZE_MAX, 0), -EINVAL);
}

TEST(poll_outside_a_fiber_is_eperm) {
    CHECK_EQ(xco_io_poll(NULL, 0, 0), -EPERM);
}

FIBER_TEST(dump_names_the_first_eight_descriptors_of_a_poll) {
    pipe_t ends = open_pipe();
    struct pollfd fds[11];
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = (struct pollfd){ends.in, POLLIN, 0};
    }
    xco_fiber_t *fiber = POLLING(fds);
    CHECK_CONTAINS(dump(), formatted(", fd %d and 3 more\n", ends.in));
    put_byte(ends.out);
    CHECK_EQ(outcome(fiber), 11);
}
