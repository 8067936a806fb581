/* A host is stopped while it waits, and then its peer does what would have ended the wait. Nothing
 * of the stopped host may be woken or touched. Only a memory checker is sure to see a breach. */
#include "support.h"

#include <sys/epoll.h>

static char bytes[1024 * KIB];

static void wait_in_xco_write(int fd) {
    xco_io_write_all(fd, bytes, sizeof bytes, NULL, XCO_FOREVER);
}

static void wait_in_xco_read(int fd) {
    xco_io_read(fd, bytes, 1, XCO_FOREVER);
}

static void wait_in_send(int fd) {
    OK(fcntl(fd, F_SETFL, 0));
    while (send(fd, bytes, sizeof bytes, MSG_NOSIGNAL) > 0) {
    }
}

static void wait_in_poll(int fd) {
    poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
}

static void wait_in_epoll(int fd) {
    struct epoll_event event = {.events = EPOLLIN};
    int set = OK(epoll_create1(0));
    OK(epoll_ctl(set, EPOLL_CTL_ADD, fd, &event));
    epoll_wait(set, &event, 1, -1);
}

static void (*chosen_wait)(int fd);

static void *wait_for_the_peer(void *unused) {
    int listener = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    chosen_wait(OK(xco_io_accept(listener, NULL, XCO_FOREVER)));
    seen.flag = true;
    return unused;
}

/* There is nearly always a request on its way to the disk. */
FIBER(keep_the_disk_busy) {
    int fd = OK(xco_io_open("/log", O_CREAT | O_WRONLY, 0600, XCO_FOREVER));
    for (;;) {
        xco_io_pwrite(fd, "x", 1, 0, XCO_FOREVER);
        xco_io_fsync(fd, XCO_FOREVER);
    }
}

PROGRAM(wait_in_a_fiber) {
    go(keep_the_disk_busy, 0);
    wait_for_the_peer(NULL);
}

PROGRAM(wait_in_a_thread) {
    go(keep_the_disk_busy, 0);
    CHECK_EQ(pthread_create(&(pthread_t){0}, NULL, wait_for_the_peer, NULL), 0);
    stay();
}

static xco_fiber_fn host_program;
static int (*stop)(const char *host);

PROGRAM(stop_the_host_and_use_the_connection) {
    boot("a", host_program);
    nap(20 * MS);
    int fd = OK(xco_io_connect("a:7", 0, XCO_FOREVER));
    nap(100 * MS);
    OK(stop("a"));
    xco_io_read(fd, bytes, sizeof bytes, in(50 * MS));
    xco_io_write_all(fd, "x", 1, NULL, in(50 * MS));
    nap(50 * MS);
    xco_io_close(fd);
    nap(50 * MS);
    CHECK(!seen.flag);
}

static void stop_in_every_way(void (*wait)(int fd)) {
    chosen_wait = wait;
    for (int way = 0; way < 4; way++) {
        host_program = way & 1 ? wait_in_a_thread : wait_in_a_fiber;
        stop = way & 2 ? xco_sim_crash : xco_sim_kill;
        pass_seeds(stop_the_host_and_use_the_connection, (xco_sim_options_t){0}, 5);
    }
}

TEST(peer_wakes_nothing_on_a_host_stopped_in_xco_io_write) {
    stop_in_every_way(wait_in_xco_write);
}

TEST(peer_wakes_nothing_on_a_host_stopped_in_xco_io_read) {
    stop_in_every_way(wait_in_xco_read);
}

TEST(peer_wakes_nothing_on_a_host_stopped_in_send) {
    stop_in_every_way(wait_in_send);
}

TEST(peer_wakes_nothing_on_a_host_stopped_in_poll) {
    stop_in_every_way(wait_in_poll);
}

TEST(peer_wakes_nothing_on_a_host_stopped_in_epoll_wait) {
    stop_in_every_way(wait_in_epoll);
}

/* The rest stop a host inside the library's own calls. A leak checker sees what they leave. */

FIBER(sleep_for_long) {
    nap(HOUR);
}

static void discard_slowly(uintptr_t unused) {
    (void)unused;
    usleep(10 * 1000);
}

PROGRAM(run_another_scheduler) {
    xco_sched_t *inner;
    OK(xco_sched_new(&inner, NULL));
    OK(xco_sched_spawn(inner, sleep_for_long, 0, NULL));
    xco_sched_run(inner);
    seen.flag = true;
}

PROGRAM(free_another_scheduler) {
    xco_sched_t *inner;
    const xco_fiber_options_t options = {.size = sizeof options, .discard = discard_slowly};
    OK(xco_sched_new(&inner, NULL));
    OK(xco_sched_spawn_with(inner, sleep_for_long, 0, &options, NULL));
    xco_sched_free(inner);
    seen.flag = true;
}

static void discard_loudly(uintptr_t unused) {
    (void)unused;
    seen.flag = true;
}

PROGRAM(leave_a_fiber_unstarted) {
    xco_sched_t *inner;
    const xco_fiber_options_t options = {.size = sizeof options, .discard = discard_loudly};
    OK(xco_sched_new(&inner, NULL));
    OK(xco_sched_spawn_with(inner, sleep_for_long, 0, &options, NULL));
    stay();
}

PROGRAM(stop_the_host_soon) {
    boot("a", host_program);
    nap(5 * MS);
    OK(xco_sim_kill("a"));
    nap(50 * MS);
    CHECK(!seen.flag);
}

TEST(nothing_is_left_of_a_host_stopped_in_xco_sched_run) {
    host_program = run_another_scheduler;
    pass_seeds(stop_the_host_soon, (xco_sim_options_t){0}, 5);
}

TEST(stopped_host_runs_no_discard_function) {
    host_program = leave_a_fiber_unstarted;
    pass_seeds(stop_the_host_soon, (xco_sim_options_t){0}, 5);
}

TEST(nothing_is_left_of_a_host_stopped_in_xco_sched_free) {
    host_program = free_another_scheduler;
    pass_seeds(stop_the_host_soon, (xco_sim_options_t){0}, 5);
}
