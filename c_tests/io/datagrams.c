#include "support.h"

static int bind_datagram(const char *address) {
    return OK(xco_io_listen(address, XCO_IO_DATAGRAM, patiently()));
}

static int connect_datagram(int server) {
    return OK(xco_io_connect(name_of(server), XCO_IO_DATAGRAM, patiently()));
}

CALLER(answer_once) {
    char buffer[16];
    xco_io_address_t from;
    int count = OK(xco_io_recvfrom((int)arg, buffer, sizeof buffer, &from, patiently()));
    return xco_io_sendto((int)arg, buffer, (size_t)count, &from, patiently());
}

static void check_reply_reaches_the_sender(const char *address) {
    int server = bind_datagram(address);
    int client = bind_datagram(address);
    xco_fiber_t *answerer = blocked(answer_once, server);
    xco_io_address_t to = local_address(server);
    xco_io_address_t from;
    char buffer[16] = "";
    CHECK_EQ(xco_io_sendto(client, "ping", 4, &to, patiently()), 4);
    CHECK_EQ(xco_io_recvfrom(client, buffer, sizeof buffer, &from, patiently()), 4);
    CHECK_STR(buffer, "ping");
    CHECK_STR(text_of(&from), name_of(server));
    CHECK_EQ(outcome(answerer), 4);
}

FIBER_TEST(udp_works_over_ipv4) {
    check_reply_reaches_the_sender("127.0.0.1:0");
}

FIBER_TEST(udp_works_over_ipv6) {
    check_reply_reaches_the_sender("[::1]:0");
}

FIBER_TEST(connected_udp_socket_needs_no_addresses) {
    int server = bind_datagram("127.0.0.1:0");
    int client = connect_datagram(server);
    char byte = 0;
    spawn_detached(answer_once, server);
    CHECK_EQ(xco_io_sendto(client, "a", 1, NULL, patiently()), 1);
    CHECK_EQ(xco_io_recvfrom(client, &byte, 1, NULL, patiently()), 1);
    CHECK_EQ(byte, 'a');
    spawn_detached(answer_once, server);
    say(client, "b");
    hear(client, "b");
}

CALLER(note_four_lengths) {
    for (int i = 0; i < 4; i++) {
        char buffer[4];
        note_result((int)xco_io_read((int)arg, buffer, sizeof buffer, patiently()));
    }
    return 0;
}

FIBER_TEST(datagrams_keep_their_bounds_and_a_long_one_is_cut) {
    const char *const addresses[] = {"127.0.0.1:0", formatted("unix:%s", scratch_path())};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        static const size_t lengths[] = {2, 0, 9, 1};
        int server = bind_datagram(addresses[i]);
        int client = connect_datagram(server);
        xco_fiber_t *reader = blocked(note_four_lengths, server);
        for (size_t j = 0; j < COUNT_OF(lengths); j++) {
            CHECK_EQ(xco_io_sendto(client, "123456789", lengths[j], NULL, patiently()), lengths[j]);
        }
        CHECK_EQ(outcome(reader), 0);
        CHECK_STR(notes(), "2 0 4 1");
        clear_notes();
    }
}

FIBER_TEST(oversized_or_unaddressed_datagram_is_an_error) {
    static const char huge[70000];
    int server = bind_datagram("127.0.0.1:0");
    xco_io_address_t self = local_address(server);
    CHECK_EQ(xco_io_sendto(server, huge, sizeof huge, &self, patiently()), -EMSGSIZE);
    CHECK_EQ(xco_io_sendto(server, "x", 1, NULL, patiently()), -EDESTADDRREQ);
}

FIBER_TEST(udp_port_is_shared_only_on_request) {
    int alone = bind_datagram("127.0.0.1:0");
    CHECK_EQ(xco_io_listen(name_of(alone), XCO_IO_DATAGRAM, patiently()), -EADDRINUSE);
    const int flags = XCO_IO_DATAGRAM | XCO_IO_SHARED;
    int shared = OK(xco_io_listen("127.0.0.1:0", flags, patiently()));
    CHECK_EQ(port_of(OK(xco_io_listen(name_of(shared), flags, patiently()))), port_of(shared));
}

/* A UDP socket that is connected elsewhere keeps its port, but refuses other senders. */
FIBER_TEST(refusal_wakes_a_waiting_udp_reader) {
    int server = connect_datagram(bind_datagram("127.0.0.1:0"));
    int client = connect_datagram(server);
    xco_fiber_t *reader = blocked(read_byte, client);
    say(client, "x");
    CHECK_EQ(outcome(reader), -ECONNREFUSED);
}

#ifdef __linux__
static xco_io_address_t full_address;

CALLER(send_to_full_socket) {
    return xco_io_sendto((int)arg, "x", 1, &full_address, XCO_FOREVER);
}

/* The sender polls as writable all along: it is the receiver that has no room. */
FIBER_TEST(sendto_a_full_unix_socket_waits_without_spinning) {
    int server = bind_datagram(formatted("unix:%s", scratch_path()));
    int client = bind_datagram(formatted("unix:@xco-test-%d", (int)getpid()));
    full_address = local_address(server);
    /* One datagram from each of many senders, so that no sender's own buffer fills first. */
    for (ssize_t result = 1; result != -ETIMEDOUT;) {
        int filler = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
        result = xco_io_sendto(filler, "x", 1, &full_address, 0);
        CHECK(result == 1 || result == -ETIMEDOUT);
        OK(close(filler));
    }
    xco_fiber_t *sender = blocked(send_to_full_socket, client);
    check_idle();
    drain(server);
    CHECK_EQ(outcome(sender), 1);
}
#endif
