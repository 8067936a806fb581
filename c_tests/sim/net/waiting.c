/* epoll's rules that need large transfers or several threads, and what a close does to a wait. */
#include "support.h"

static int watch(int epoll, int fd, uint32_t events) {
    return epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &(struct epoll_event){events, {.fd = fd}});
}

static int edges(int epoll, int timeout) {
    struct epoll_event events[4];
    return OK(epoll_wait(epoll, events, COUNT_OF(events), timeout));
}

ON_BOTH(new_data_is_no_edge_for_output_and_new_room_none_for_input) {
    int fds[2], input = OK(epoll_create1(0)), output = OK(epoll_create1(0));
    tcp_pair(fds);
    OK(watch(input, fds[1], EPOLLIN | EPOLLET));
    OK(watch(output, fds[1], EPOLLOUT | EPOLLET));
    CHECK_EQ(edges(output, 0), 1);
    OK(write(fds[0], "x", 1));
    CHECK(edges(input, -1) == 1 && edges(output, 0) == 0);
    OK(close(OK(dup(fds[1]))));
    for (long left = send_until_full(fds[1]); left > 0;) {
        left -= receive_all(fds[0]);
    }
    CHECK(edges(output, -1) == 1 && edges(input, 0) == 0);
}

ON_BOTH(chain_of_epoll_instances_has_at_most_five_and_no_loop) {
    int chain[6];
    for (int i = 0; i < 6; i++) {
        chain[i] = OK(epoll_create1(0));
    }
    for (int i = 1; i < 5; i++) {
        OK(watch(chain[i], chain[i - 1], EPOLLIN));
    }
    CHECK_ERRNO(watch(chain[0], chain[2], EPOLLIN), ELOOP);
    CHECK_ERRNO(watch(chain[5], chain[4], EPOLLIN), ELOOP);
}

/* Runs the function on a simulated thread, from a fiber of its own. */
FIBER(on_a_thread) {
    OK(xco_io_offload((uintptr_t (*)(uintptr_t))arg, 0, NULL, XCO_FOREVER));
}

static xco_fiber_t *start(uintptr_t (*function)(uintptr_t)) {
    xco_fiber_t *fiber = go(on_a_thread, (uintptr_t)function);
    nap(SECOND);
    return fiber;
}

static uintptr_t wait_exclusively(uintptr_t arg) {
    int epoll = OK(epoll_create1(0));
    OK(watch(epoll, seen.fd, EPOLLIN | EPOLLEXCLUSIVE));
    seen.count += edges(epoll, -1);
    return arg;
}

SIM_TEST(exclusive_interest_wakes_one_of_the_instances_that_wait) {
    int ends[2];
    OK(pipe(ends));
    seen.fd = ends[0];
    start(wait_exclusively), start(wait_exclusively);
    for (int i = 1; i <= 2; i++) {
        OK(write(ends[1], "x", 1));
        nap(SECOND);
        CHECK_EQ(seen.count, i);
    }
}

static uintptr_t accept_one(uintptr_t arg) {
    seen.count = accept(seen.fd, NULL, NULL);
    return arg;
}

SIM_TEST(accept_on_another_thread_outlasts_a_close_and_still_accepts) {
    OK(listen(seen.fd = bound(SOCK_STREAM), 1));
    const struct sockaddr_in address = name_of(seen.fd);
    xco_fiber_t *thread = start(accept_one);
    OK(close(seen.fd));
    nap(SECOND);
    CHECK_EQ(seen.count, 0);
    OK(connect_to(OK(socket(AF_INET, SOCK_STREAM, 0)), address));
    wait_for(thread);
    CHECK(seen.count > 0);
    CHECK_ERRNO(connect_to(OK(socket(AF_INET, SOCK_STREAM, 0)), address), ECONNREFUSED);
}

static uintptr_t read_one(uintptr_t arg) {
    seen.count = read(seen.fd, &(char){0}, 1) < 0 ? -errno : 1;
    return arg;
}

static uintptr_t poll_one(uintptr_t arg) {
    struct pollfd entry = {seen.fd, POLLIN, 0};
    OK(poll(&entry, 1, -1));
    seen.count = entry.revents;
    return arg;
}

static uintptr_t select_one(uintptr_t arg) {
    fd_set set;
    FD_ZERO(&set);
    FD_SET(seen.fd, &set);
    seen.count = select(seen.fd + 1, &set, NULL, NULL, NULL) != 0;
    return arg;
}

SIM_TEST(peer_sees_no_end_until_another_threads_call_returns) {
    uintptr_t (*const calls[])(uintptr_t) = {read_one, poll_one, select_one};
    for (int i = 0, fds[2]; i < 3; i++) {
        tcp_pair(fds);
        seen.fd = fds[0], seen.count = 0;
        xco_fiber_t *thread = start(calls[i]);
        OK(close(fds[0]));
        nap(SECOND);
        CHECK(seen.count == 0 && !(events_of(fds[1]) & POLLRDHUP));
        OK(write(fds[1], "x", 1));
        wait_for(thread);
        CHECK_EQ(seen.count, calls[i] == poll_one ? POLLNVAL : 1);
        CHECK(events_of(fds[1]) & POLLRDHUP);
    }
}

static uintptr_t wait_for_an_event(uintptr_t arg) {
    seen.count = edges(seen.fd, -1);
    return arg;
}

SIM_TEST(epoll_wait_on_another_thread_outlasts_a_close_of_its_instance) {
    int ends[2];
    OK(pipe(ends));
    OK(watch(seen.fd = OK(epoll_create1(0)), ends[0], EPOLLIN));
    xco_fiber_t *thread = start(wait_for_an_event);
    OK(close(seen.fd));
    nap(SECOND);
    OK(write(ends[1], "x", 1));
    wait_for(thread);
    CHECK_EQ(seen.count, 1);
}

static uintptr_t close_it(uintptr_t arg) {
    OK(close(seen.fd));
    return arg;
}

FIBER(read_on_a_fiber) {
    read_one(arg);
}

SIM_TEST(close_ends_a_fibers_wait_only_if_it_is_on_the_same_thread) {
    for (int is_same = 0, fds[2]; is_same < 2; is_same++) {
        tcp_pair(fds);
        seen.fd = fds[0];
        xco_fiber_t *reader = go(read_on_a_fiber, 0);
        nap(SECOND);
        is_same ? (void)close_it(0) : wait_for(start(close_it));
        CHECK_EQ(!!(events_of(fds[1]) & POLLRDHUP), is_same);
        OK(write(fds[1], "x", 1));
        wait_for(reader);
        CHECK_EQ(seen.count, is_same ? -EBADF : 1);
    }
}

PROGRAM(close_under_a_reader) {
    seen.fd = OK(xco_io_accept(OK(xco_io_listen(":7", 0, XCO_FOREVER)), NULL, XCO_FOREVER));
    OK(xco_io_disown(seen.fd));
    start(read_one);
    close_it(0);
    stay();
}

SIM_TEST(kill_closes_a_file_that_only_a_call_keeps_open) {
    boot("a", close_under_a_reader);
    int fd = OK(dial("a", 7));
    CHECK_EQ(poll(&(struct pollfd){fd, POLLIN, 0}, 1, 5000), 0);
    OK(xco_sim_kill("a"));
    CHECK_EQ(read(fd, &(char){0}, 1), 0);
}
