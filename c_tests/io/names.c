/* Address text and name look-up. resolver.h says what each name stands for. */
#include "support.h"

#include "resolver.h"

#include <sys/un.h>

static int resolve(const char *text, xco_io_address_t *out) {
    return xco_io_resolve(text, 0, out, 1, patiently());
}

CALLER(resolve_slowly) {
    xco_io_address_t address;
    return xco_io_resolve("slow.test:80", 0, &address, 1, XCO_FOREVER);
}

static void await_freed_answers(void) {
    uint64_t deadline = monotonic() + 20 * SECOND;
    while (unfreed_answers > 0) {
        CHECK(monotonic() < deadline);
        block_thread(MS);
    }
}

FIBER_TEST(address_text_survives_a_round_trip) {
    static const char *const texts[] = {
        "127.0.0.1:0", "127.255.255.254:65535", "[::1]:80", "[::ffff:127.0.0.1]:1", "unix:/a/b",
        "unix:relative:name",
#ifdef __linux__
        "unix:@abstract",
#endif
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        xco_io_address_t address;
        CHECK_EQ(resolve(texts[i], &address), 1);
        CHECK_STR(text_of(&address), texts[i]);
    }
}

FIBER_TEST(resolved_address_is_a_sockaddr) {
    xco_io_address_t address;
    struct sockaddr_in inet;
    CHECK_EQ(resolve("127.0.0.1:8080", &address), 1);
    CHECK_EQ(address.length, sizeof inet);
    memcpy(&inet, &address.storage, sizeof inet);
    CHECK_EQ(inet.sin_family, AF_INET);
    CHECK_EQ(ntohs(inet.sin_port), 8080);
    CHECK_EQ(ntohl(inet.sin_addr.s_addr), INADDR_LOOPBACK);
}

/* Only resolve sees these: were one accepted, connect would reach a port that is not ours. */
FIBER_TEST(bad_address_text_is_einval) {
    static const char *const texts[] = {
        "",        ":",      "127.0.0.1", "127.0.0.1:", "127.0.0.1:65536", "127.0.0.1:-1",
        "[::1]",   "[::1]80", "[::1:80",  "::1:80",     "127.0.0.1:80x",   "127.0.0.1: 80",
        "[]:80",   "unix:",  "localhost", "127.0.0.1:4294967376",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        xco_io_address_t address;
        int result = resolve(texts[i], &address);
        if (result != -EINVAL) {
            FAIL("\"%s\" gives %d", texts[i], result);
        }
    }
}

FIBER_TEST(listen_and_connect_reject_bad_text_and_flags) {
    int listener = listen_on_loopback();
    xco_io_address_t address;
    CHECK_EQ(xco_io_listen("no port", 0, patiently()), -EINVAL);
    CHECK_EQ(xco_io_connect("no port", 0, patiently()), -EINVAL);
    CHECK_EQ(xco_io_listen("127.0.0.1:0", 1 << 20, patiently()), -EINVAL);
    CHECK_EQ(xco_io_connect(name_of(listener), 1 << 20, patiently()), -EINVAL);
    CHECK_EQ(xco_io_connect(name_of(listener), XCO_IO_SHARED, patiently()), -EINVAL);
    CHECK_EQ(xco_io_resolve("127.0.0.1:0", 1 << 20, &address, 1, patiently()), -EINVAL);
    CHECK_EQ(xco_io_resolve("127.0.0.1:0", 0, &address, -1, patiently()), -EINVAL);
}

FIBER_TEST(longest_unix_path_fits_and_a_longer_one_is_not_cut) {
    const int longest = (int)sizeof((struct sockaddr_un){0}.sun_path) - 1;
    xco_io_address_t address;
    const char *text = formatted("unix:%0*d", longest, 0);
    CHECK_EQ(resolve(text, &address), 1);
    CHECK_STR(text_of(&address), text);
    int result = resolve(formatted("unix:%0*d", longest + 2, 0), &address);
    CHECK(result == -EINVAL || result == -ENAMETOOLONG);
}

FIBER_TEST(format_returns_the_length_or_enospc) {
    xco_io_address_t address;
    char text[16];
    CHECK_EQ(resolve("127.0.0.1:80", &address), 1);
    memset(text, '#', sizeof text);
    CHECK_EQ(xco_io_format_address(&address, text, 0), -ENOSPC);
    CHECK_EQ(text[0], '#');
    CHECK_EQ(xco_io_format_address(&address, text, 12), -ENOSPC);
    CHECK_EQ(text[12], '#');
    CHECK_EQ(xco_io_format_address(&address, text, 13), 12);
    CHECK_STR(text, "127.0.0.1:80");
}

TEST(format_rejects_an_unknown_family) {
    xco_io_address_t address = {.length = sizeof address.storage, .storage.ss_family = 200};
    char text[XCO_IO_ADDRESS_MAX];
    CHECK(xco_io_format_address(&address, text, sizeof text) < 0);
}

FIBER_TEST(localhost_can_be_listened_on_and_connected_to) {
    int listener = OK(xco_io_listen("localhost:0", 0, patiently()));
    int client = OK(xco_io_connect(formatted("localhost:%d", port_of(listener)), 0, patiently()));
    say(client, "by name");
    hear(OK(xco_io_accept(listener, NULL, patiently())), "by name");
    CHECK_EQ(unfreed_answers, 0);
}

TEST(listen_looks_a_name_up_outside_a_fiber) {
    int listener = OK(xco_io_listen("localhost:0", 0, XCO_FOREVER));
    CHECK(port_of(listener) > 0);
    CHECK_EQ(xco_io_close(listener), 0);
    CHECK_EQ(xco_io_listen("unknown.test:0", 0, XCO_FOREVER), -ENOENT);
}

FIBER_TEST(resolve_lists_each_address_once_up_to_the_capacity) {
    xco_io_address_t found[4] = {0};
    CHECK_EQ(xco_io_resolve("two.test:7", 0, found, 1, patiently()), 1);
    CHECK_EQ(found[1].length, 0);
    CHECK_EQ(xco_io_resolve("two.test:7", 0, found, 4, patiently()), 2);
    CHECK_STR(text_of(&found[0]), "[::1]:7");
    CHECK_STR(text_of(&found[1]), "127.0.0.1:7");
    CHECK_EQ(xco_io_resolve("two.test:7", XCO_IO_DATAGRAM, found, 4, patiently()), 2);
}

FIBER_TEST(unknown_name_is_enoent_and_a_temporary_failure_eagain) {
    xco_io_address_t address;
    CHECK_EQ(resolve("unknown.test:80", &address), -ENOENT);
    CHECK_EQ(xco_io_listen("unknown.test:0", 0, patiently()), -ENOENT);
    CHECK_EQ(xco_io_connect("unknown.test:80", 0, patiently()), -ENOENT);
    CHECK_EQ(resolve("flaky.test:80", &address), -EAGAIN);
    CHECK_EQ(xco_io_connect("flaky.test:80", 0, patiently()), -EAGAIN);
}

/* Takes the port on ::1 without listening, so that connections to it are refused. */
static bool refuse_on_ipv6(int port) {
    struct sockaddr_in6 address = {
        .sin6_family = AF_INET6,
        .sin6_port = htons((uint16_t)port),
        .sin6_addr = in6addr_loopback,
    };
    int fd = OK(socket(AF_INET6, SOCK_STREAM, 0));
    return bind(fd, (struct sockaddr *)&address, sizeof address) == 0;
}

FIBER_TEST(connect_tries_each_address_in_turn) {
    int listener = listen_on_loopback();
    for (int tries = 0; !refuse_on_ipv6(port_of(listener)); tries++) {
        CHECK(tries < 20);
        listener = listen_on_loopback();
    }
    int client = OK(xco_io_connect(formatted("two.test:%d", port_of(listener)), 0, patiently()));
    say(client, "second");
    hear(OK(xco_io_accept(listener, NULL, patiently())), "second");
}

FIBER_TEST(numeric_addresses_need_no_pool) {
    occupy_pool();
    xco_io_address_t address;
    CHECK_EQ(resolve("[::1]:80", &address), 1);
    close_pair(tcp_pair());
    open_gate();
}

FIBER_TEST(slow_look_up_stalls_no_other_fiber) {
    xco_fiber_t *resolver = spawn(resolve_slowly, 0);
    await_arrivals(1);
    pair_t pair = tcp_pair();
    say(pair.near, "meanwhile");
    hear(pair.far, "meanwhile");
    CHECK(!has_ended(resolver));
    open_gate();
    CHECK_EQ(outcome(resolver), 1);
}

FIBER_TEST(hanging_look_up_ends_at_the_deadline_and_writes_nothing_later) {
    const char *text = formatted("slow.test:%d", port_of(listen_on_loopback()));
    xco_io_address_t address = {0};
    uint64_t deadline = after(10 * MS);
    CHECK_EQ(xco_io_resolve(text, 0, &address, 1, deadline), -ETIMEDOUT);
    CHECK(now() >= deadline);
    CHECK_EQ(xco_io_connect(text, 0, after(10 * MS)), -ETIMEDOUT);
    open_gate();
    await_freed_answers();
    settle();
    CHECK_EQ(address.length, 0);
}

FIBER_TEST(hanging_look_up_can_be_cancelled) {
    xco_fiber_t *resolver = spawn(resolve_slowly, 0);
    await_arrivals(1);
    xco_fiber_cancel(resolver);
    CHECK_EQ(outcome(resolver), -ECANCELED);
    open_gate();
    await_freed_answers();
}

static void abandon_look_up(void) {
    xco_fiber_t *resolver = spawn(resolve_slowly, 0);
    await_arrivals(1);
    xco_fiber_cancel(resolver);
}

TEST(abandoned_look_up_does_not_hold_up_run) {
    start_real();
    run_in_fiber(abandon_look_up);
    CHECK_EQ(gate_departures, 0);
    open_gate();
    finish();
    CHECK_EQ(unfreed_answers, 0);
}
