/* Making, accepting and naming stream sockets. */
#include "support.h"

#include <netinet/tcp.h>

static bool has_option(int fd, int level, int name) {
    int value = 0;
    socklen_t length = sizeof value;
    OK(getsockopt(fd, level, name, &value, &length));
    return value != 0;
}

static void check_conversation(const char *address) {
    int listener = OK(xco_io_listen(address, 0, patiently()));
    xco_fiber_t *acceptor = blocked(accept_one, listener);
    int client = connect_to(listener);
    xco_fiber_t *server = blocked(echo, OK(outcome(acceptor)));
    say(client, "ping");
    hear(client, "ping");
    CHECK_EQ(xco_io_shutdown(client, SHUT_WR), 0);
    hear_end(client);
    CHECK_EQ(outcome(server), 0);
    CHECK_EQ(xco_io_close(client), 0);
    CHECK_EQ(xco_io_close(listener), 0);
}

FIBER_TEST(tcp_works_over_ipv4) {
    check_conversation("127.0.0.1:0");
}

FIBER_TEST(tcp_works_over_ipv6) {
    check_conversation("[::1]:0");
}

FIBER_TEST(unix_socket_works_on_a_path) {
    check_conversation(formatted("unix:%s", scratch_path()));
}

#ifdef __linux__
FIBER_TEST(unix_socket_works_on_an_abstract_name) {
    check_conversation(formatted("unix:@xco-test-%d", (int)getpid()));
}
#endif

FIBER_TEST(both_ends_agree_on_their_addresses) {
    static const char *const texts[] = {"127.0.0.1:0", "[::1]:0"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        xco_io_address_t peer;
        int listener = OK(xco_io_listen(texts[i], 0, patiently()));
        int client = connect_to(listener);
        int server = OK(xco_io_accept(listener, &peer, patiently()));
        CHECK_STR(text_of(&peer), name_of(client));
        CHECK_EQ(xco_io_peer_address(server, &peer), 0);
        CHECK_STR(text_of(&peer), name_of(client));
        CHECK_EQ(xco_io_peer_address(client, &peer), 0);
        CHECK_STR(text_of(&peer), name_of(listener));
    }
}

CALLER(connect_soon) {
    settle();
    return connect_to((int)arg);
}

FIBER_TEST(accept_that_had_to_wait_reports_the_peer) {
    int listener = listen_on_loopback();
    xco_fiber_t *client = spawn(connect_soon, listener);
    xco_io_address_t peer;
    OK(xco_io_accept(listener, &peer, patiently()));
    const char *name = name_of((int)outcome(client));
    CHECK_STR(text_of(&peer), name);
}

FIBER_TEST(socket_calls_report_the_wrong_kind_of_descriptor) {
    xco_io_address_t address;
    pipe_t ends = io_pipe();
    CHECK_EQ(xco_io_local_address(ends.in, &address), -ENOTSOCK);
    CHECK_EQ(xco_io_shutdown(ends.in, SHUT_WR), -ENOTSOCK);
    CHECK_EQ(xco_io_accept(ends.in, NULL, patiently()), -ENOTSOCK);
    CHECK_EQ(xco_io_peer_address(listen_on_loopback(), &address), -ENOTCONN);
    CHECK_EQ(xco_io_accept(tcp_pair().near, NULL, patiently()), -EINVAL);
    CHECK_EQ(xco_io_shutdown(tcp_pair().near, 99), -EINVAL);
}

FIBER_TEST(tcp_sockets_have_nodelay_and_listeners_reuseaddr) {
    pair_t pair = tcp_pair();
    CHECK(has_option(pair.near, IPPROTO_TCP, TCP_NODELAY));
    CHECK(has_option(pair.far, IPPROTO_TCP, TCP_NODELAY));
    int listener = listen_on_loopback();
    CHECK(has_option(listener, SOL_SOCKET, SO_REUSEADDR));
    CHECK(!has_option(listener, SOL_SOCKET, SO_REUSEPORT));
}

FIBER_TEST(port_in_use_is_an_error_unless_both_share_it) {
    int alone = listen_on_loopback();
    int before = open_descriptors();
    CHECK_EQ(xco_io_listen(name_of(alone), 0, patiently()), -EADDRINUSE);
    CHECK_EQ(open_descriptors(), before);
    int shared = OK(xco_io_listen("127.0.0.1:0", XCO_IO_SHARED, patiently()));
    int twin = OK(xco_io_listen(name_of(shared), XCO_IO_SHARED, patiently()));
    CHECK_EQ(port_of(twin), port_of(shared));
}

FIBER_TEST(listen_leaves_an_existing_file_alone) {
    OK(close(OK(creat(scratch_path(), 0600))));
    CHECK_EQ(xco_io_listen(formatted("unix:%s", scratch_path()), 0, patiently()), -EADDRINUSE);
    CHECK_EQ(access(scratch_path(), F_OK), 0);
}

FIBER_TEST(refused_connection_is_an_error_and_leaks_nothing) {
    int deaf = plain_bound_socket();
    int before = open_descriptors();
    CHECK_EQ(xco_io_connect(name_of(deaf), 0, patiently()), -ECONNREFUSED);
    CHECK_EQ(xco_io_connect(formatted("unix:%s", scratch_path()), 0, patiently()), -ENOENT);
    CHECK_EQ(open_descriptors(), before);
}

FIBER_TEST(each_connection_goes_to_one_of_several_acceptors) {
    int listener = listen_on_loopback();
    xco_fiber_t *first = blocked(accept_one, listener);
    xco_fiber_t *second = blocked(accept_one, listener);
    say(connect_to(listener), "1");
    hear((int)outcome(first), "1");
    settle();
    CHECK(!has_ended(second));
    say(connect_to(listener), "2");
    hear((int)outcome(second), "2");
}

/* Returns one of the descriptors that use up the limit. */
static int exhaust_descriptors(void) {
    int spare = OK(dup(STDERR_FILENO));
    allow_descriptors(64);
    while (dup(spare) >= 0) {
    }
    CHECK_EQ(errno, EMFILE);
    return spare;
}

FIBER_TEST(accept_out_of_descriptors_pauses_and_service_resumes) {
    int listener = listen_on_loopback();
    say(connect_to(listener), "still queued");
    int spare = exhaust_descriptors();
    for (int i = 0; i < 3; i++) {
        uint64_t start = now();
        CHECK_EQ(xco_io_accept(listener, NULL, XCO_FOREVER), -EMFILE);
        CHECK(now() - start >= 10 * MS);
    }
    CHECK_EQ(xco_io_accept(listener, NULL, after(MS)), -EMFILE);
    CHECK_EQ(xco_io_accept(listener, NULL, 0), -EMFILE);
    OK(close(spare));
    hear(OK(xco_io_accept(listener, NULL, patiently())), "still queued");
}

CALLER(accept_until_it_works) {
    int fd;
    while ((fd = xco_io_accept((int)arg, NULL, XCO_FOREVER)) == -EMFILE) {
    }
    return fd;
}

FIBER_TEST(accept_loop_that_runs_out_of_descriptors_while_waiting_does_not_spin) {
    int listener = listen_on_loopback();
    xco_io_address_t address = local_address(listener);
    int client = OK(socket(AF_INET, SOCK_STREAM, 0));
    xco_fiber_t *acceptor = blocked(accept_until_it_works, listener);
    int spare = exhaust_descriptors();
    OK(connect(client, (struct sockaddr *)&address.storage, address.length));
    check_idle();
    OK(close(spare));
    say(client, "served");
    hear(OK(outcome(acceptor)), "served");
}

FIBER_TEST(every_maker_of_descriptors_reports_emfile) {
    int listener = listen_on_loopback();
    const int number = SIGUSR1;
    int ends[2];
    exhaust_descriptors();
    CHECK_EQ(xco_io_listen("127.0.0.1:0", 0, patiently()), -EMFILE);
    CHECK_EQ(xco_io_connect(name_of(listener), 0, patiently()), -EMFILE);
    CHECK_EQ(xco_io_pipe(ends), -EMFILE);
    CHECK_EQ(xco_io_open("/dev/null", O_RDONLY, 0, patiently()), -EMFILE);
    CHECK_EQ(xco_io_catch_signals(&number, 1), -EMFILE);
}

/* Linux makes a connection wait while the listener's queue is full. */
#ifdef __linux__
static int full_listener(const char *address) {
    int listener = OK(xco_io_listen(address, 0, patiently()));
    OK(listen(listener, 0));
    connect_to(listener);
    settle();
    return listener;
}

CALLER(connect_forever) {
    return xco_io_connect(name_of((int)arg), 0, XCO_FOREVER);
}

FIBER_TEST(unanswered_connect_ends_by_deadline_or_cancel_and_leaks_nothing) {
    int listener = full_listener("127.0.0.1:0");
    int before = open_descriptors();
    uint64_t deadline = after(5 * MS);
    CHECK_EQ(xco_io_connect(name_of(listener), 0, deadline), -ETIMEDOUT);
    CHECK(now() >= deadline);
    xco_fiber_t *client = blocked(connect_forever, listener);
    xco_fiber_cancel(client);
    CHECK_EQ(outcome(client), -ECANCELED);
    CHECK_EQ(open_descriptors(), before);
}

FIBER_TEST(unix_connect_waits_for_room_in_the_queue) {
    int listener = full_listener(formatted("unix:%s", scratch_path()));
    CHECK_EQ(xco_io_connect(name_of(listener), 0, after(5 * MS)), -ETIMEDOUT);
    xco_fiber_t *client = blocked(connect_forever, listener);
    check_idle();
    OK(xco_io_accept(listener, NULL, patiently()));
    say(OK(outcome(client)), "let in");
    hear(OK(xco_io_accept(listener, NULL, patiently())), "let in");
}
#endif
