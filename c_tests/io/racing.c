/* Connecting to a name when some of its addresses never answer. two.test is ::1, then 127.0.0.1. */
#include "support.h"

/* Linux ignores a new connection while the listener's queue is full. */
#ifdef __linux__
#define STAGGER (250 * MS)

static int first, second;
static char name[32];

/* Each refuses connections until it listens. */
static void bind_both(void) {
    for (int tries = 0;; tries++) {
        CHECK(tries < 20);
        second = plain_bound_socket();
        first = OK(socket(AF_INET6, SOCK_STREAM, 0));
        struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = in6addr_loopback};
        address.sin6_port = htons((uint16_t)port_of(second));
        if (bind(first, (struct sockaddr *)&address, sizeof address) == 0) {
            break;
        }
    }
    snprintf(name, sizeof name, "two.test:%d", port_of(second));
}

static void listen_on_both(void) {
    bind_both();
    OK(listen(first, 8));
    OK(listen(second, 8));
}

static void silence(int listener) {
    OK(listen(listener, 0));
    connect_to(listener);
    OK(xco_fiber_wait_fd(listener, XCO_READABLE, patiently()));
}

static const char *peer_of(int fd) {
    xco_io_address_t peer;
    OK(xco_io_peer_address(fd, &peer));
    return text_of(&peer);
}

CALLER(connect_by_name) {
    return xco_io_connect(name, 0, XCO_FOREVER);
}

FIBER_TEST(first_address_that_answers_is_the_only_one_tried) {
    listen_on_both();
    CHECK_STR(peer_of(OK(xco_io_connect(name, 0, patiently()))), name_of(first));
    CHECK_EQ(xco_io_accept(second, NULL, 0), -ETIMEDOUT);
}

FIBER_TEST(next_address_is_tried_after_250_ms_and_the_loser_is_closed) {
    listen_on_both();
    silence(first);
    int before = open_descriptors();
    uint64_t start = now();
    int client = OK(xco_io_connect(name, 0, patiently()));
    CHECK(now() - start >= STAGGER);
    CHECK_EQ(open_descriptors(), before + 1);
    CHECK(is_nonblocking(client) && closes_on_exec(client));
    say(client, "won");
    hear(OK(xco_io_accept(second, NULL, patiently())), "won");
}

/* The kernel sends its first request again after a second, and by then there is room. */
FIBER_TEST(slow_first_address_can_still_win_after_the_second_has_failed) {
    bind_both();
    silence(first);
    xco_fiber_t *client = blocked(connect_by_name, 0);
    OK(xco_fiber_sleep(STAGGER + 50 * MS));
    OK(xco_io_accept(first, NULL, patiently()));
    CHECK_STR(peer_of(OK(outcome(client))), name_of(first));
}

FIBER_TEST(race_that_nobody_wins_ends_by_deadline_or_cancel_and_leaks_nothing) {
    listen_on_both();
    silence(first);
    silence(second);
    int before = open_descriptors();
    xco_fiber_t *client = spawn(connect_by_name, 0);
    uint64_t deadline = after(STAGGER + 50 * MS);
    CHECK_EQ(xco_io_connect(name, 0, deadline), -ETIMEDOUT);
    CHECK(now() >= deadline);
    CHECK(!xco_fiber_wake(client));
    xco_fiber_cancel(client);
    CHECK_EQ(outcome(client), -ECANCELED);
    CHECK_EQ(open_descriptors(), before);
}

FIBER_TEST(race_ends_at_a_pushed_deadline) {
    listen_on_both();
    silence(first);
    silence(second);
    int before = open_descriptors();
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, after(30 * MS));
    CHECK_EQ(xco_io_connect(name, 0, XCO_FOREVER), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    CHECK_EQ(open_descriptors(), before);
}

static void make_both_silent(void) {
    listen_on_both();
    silence(first);
    silence(second);
}

TEST(free_closes_the_sockets_of_a_race) {
    int without_scheduler = open_descriptors();
    start_real();
    int of_scheduler = open_descriptors() - without_scheduler;
    run_in_fiber(make_both_silent);
    int before = open_descriptors();
    spawn_detached(connect_by_name, 0);
    for (uint64_t limit = now() + 20 * SECOND; open_descriptors() < before + 2;) {
        CHECK(now() < limit);
        CHECK_EQ(xco_sched_run_until(sched, now() + 50 * MS), -ETIMEDOUT);
    }
    xco_sched_free(sched);
    CHECK_EQ(open_descriptors(), before - of_scheduler);
}

/* The virtual clock moves only if something waits for a timer. */
static void connect_past_a_refusal(void) {
    bind_both();
    CHECK_EQ(xco_io_connect(name, 0, XCO_FOREVER), -ECONNREFUSED);
    OK(listen(second, 8));
    CHECK_STR(peer_of(OK(xco_io_connect(name, 0, XCO_FOREVER))), name_of(second));
    CHECK_EQ(now(), 0);
}

TEST(refusal_starts_the_next_address_at_once) {
    start_virtual();
    run_in_fiber(connect_past_a_refusal);
    finish();
}
#endif
