/* TCP's buffers, ports and options. */
#include "support.h"

#include <linux/sockios.h>

ON_BOTH(reset_throws_away_what_was_not_sent) {
    int fds[2];
    tcp_pair(fds);
    OK(write(fds[0], "x", 1));
    OK(poll(&(struct pollfd){fds[1], POLLIN, 0}, 1, -1));
    const long written = send_until_full(fds[1]);
    OK(close(fds[1]));
    OK(poll(&(struct pollfd){fds[0], 0, 0}, 1, -1));
    const long got = receive_all(fds[0]);
    CHECK(got > 0 && got < written && errno == ECONNRESET);
}

static long read_to_the_end(int fd) {
    char buffer[4 * KIB];
    long total = 0;
    for (ssize_t count; (count = read(fd, buffer, sizeof buffer)) > 0;) {
        total += count;
    }
    return total;
}

ON_BOTH(plain_close_still_sends_everything) {
    int fds[2];
    tcp_pair(fds);
    const long written = send_until_full(fds[1]);
    OK(close(fds[1]));
    CHECK_EQ(read_to_the_end(fds[0]), written);
}

PROGRAM(count_one_connection) {
    int listener = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    int fd = OK(xco_io_accept(listener, NULL, XCO_FOREVER));
    OK(xco_io_disown(fd));
    nap(seen.time);
    seen.count = read_to_the_end(fd), seen.other = errno;
}

static void set_linger(int fd, int seconds) {
    OK(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, seconds}, sizeof(struct linger)));
}

SIM_TEST(reset_between_hosts_lets_at_most_the_first_window_through) {
    boot("a", count_one_connection);
    int fd = OK(dial("a", 7));
    nap(SECOND);
    send_until_full(fd);
    set_linger(fd, 0);
    OK(close(fd));
    nap(SECOND);
    CHECK(seen.count == 14600 && seen.other == ECONNRESET);
}

SIM_TEST(lingering_close_waits_until_the_peer_has_everything_or_the_time_is_up) {
    seen.time = 5 * SECOND;
    boot("a", count_one_connection);
    boot("b", deaf_server);
    for (int i = 0; i < 2; i++) {
        int fd = OK(dial(i ? "b" : "a", 7));
        const long written = send_until_full(fd);
        const uint64_t start = uptime();
        set_linger(fd, 30);
        OK(close(fd));
        CHECK_EQ((uptime() - start + SECOND / 2) / SECOND, i ? 30 : 5);
        nap(SECOND);
        CHECK(i || seen.count == written);
    }
}

/* Leaves a connection in TIME_WAIT on the port that it returns. */
static struct sockaddr_in serve_once(int reuses) {
    int listener = OK(socket(AF_INET, SOCK_STREAM, 0));
    int client = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(set_option(listener, SOL_SOCKET, SO_REUSEADDR, reuses));
    OK(bind_to(listener, ipv4("127.0.0.1", 0)));
    OK(listen(listener, 1));
    const struct sockaddr_in address = name_of(listener);
    OK(connect_to(client, address));
    OK(close(OK(accept(listener, NULL, NULL))));
    CHECK_EQ(read_to_the_end(client), 0);
    OK(close(client));
    OK(close(listener));
    return address;
}

static int try_to_bind(struct sockaddr_in address, int reuses) {
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(set_option(fd, SOL_SOCKET, SO_REUSEADDR, reuses));
    const int error = bind_to(fd, address) < 0 ? errno : 0;
    OK(close(fd));
    return error;
}

ON_BOTH(port_in_time_wait_needs_so_reuseaddr_on_the_old_socket_and_the_new) {
    for (int old = 0; old < 2; old++) {
        const struct sockaddr_in address = serve_once(old);
        CHECK_EQ(try_to_bind(address, 0), EADDRINUSE);
        CHECK_EQ(try_to_bind(address, 1), old ? 0 : EADDRINUSE);
    }
}

ON_BOTH(two_connections_cannot_have_the_same_addresses) {
    int listener = bound(SOCK_STREAM);
    OK(listen(listener, 5));
    for (int i = 0; i < 2; i++) {
        int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
        OK(set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1));
        OK(bind_to(fd, ipv4("127.0.0.1", 8000)));
        CHECK_EQ(connect_to(fd, name_of(listener)) < 0 ? errno : 0, i ? EADDRNOTAVAIL : 0);
    }
}

SIM_TEST(time_wait_lasts_a_minute) {
    const struct sockaddr_in address = serve_once(0);
    nap(59 * SECOND);
    CHECK_EQ(try_to_bind(address, 0), EADDRINUSE);
    nap(SECOND);
    CHECK_EQ(try_to_bind(address, 0), 0);
}

PROGRAM(listen_without_reuse) {
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    seen.other = bind_to(fd, ipv4("0.0.0.0", 7)) < 0 ? errno : listen(fd, 1);
    accept(fd, NULL, NULL);
    stay();
}

SIM_TEST(port_stays_in_use_after_a_kill_but_not_after_a_crash) {
    boot("a", listen_without_reuse);
    OK(dial("a", 7));
    for (int crashes = 0; crashes < 2; crashes++) {
        nap(SECOND);
        OK(crashes ? xco_sim_crash("a") : xco_sim_kill("a"));
        OK(xco_sim_restart("a"));
        nap(SECOND);
        CHECK_EQ(seen.other, crashes ? 0 : EADDRINUSE);
    }
}

PROGRAM(connect_often) {
    for (int i = 0, fds[2]; i < 30000; i++) {
        tcp_pair(fds);
        OK(close(fds[i % 2]));
        OK(close(fds[1 - i % 2]));
    }
}

TEST(time_wait_never_uses_up_the_ephemeral_ports) {
    pass_seeds(connect_often, (xco_sim_options_t){0}, 1);
}

ON_BOTH(so_reuseport_spreads_connections_and_keeps_a_flow_on_one_listener) {
    int listeners[2], counts[2] = {0};
    for (int i = 0; i < 2; i++) {
        listeners[i] = OK(socket(AF_INET, SOCK_STREAM, 0));
        OK(set_option(listeners[i], SOL_SOCKET, SO_REUSEPORT, 1));
        OK(bind_to(listeners[i], ipv4("127.0.0.1", 7000)));
        OK(listen(listeners[i], 10));
    }
    for (int i = 0, last = 0; i < 120; i++) {
        int client = OK(socket(AF_INET, SOCK_STREAM, 0));
        struct pollfd entries[] = {{listeners[0], POLLIN, 0}, {listeners[1], POLLIN, 0}};
        OK(bind_to(client, ipv4("127.0.0.1", 8000 + i / 3)));
        OK(connect_to(client, ipv4("127.0.0.1", 7000)));
        CHECK_EQ(poll(entries, 2, -1), 1);
        const int chosen = entries[1].revents != 0, fd = OK(accept(listeners[chosen], NULL, NULL));
        CHECK(i % 3 == 0 || chosen == last);
        counts[last = chosen]++;
        set_linger(client, 0);
        OK(close(client));
        OK(poll(&(struct pollfd){fd, 0, 0}, 1, -1));
        OK(close(fd));
    }
    CHECK(counts[0] > 0 && counts[1] > 0);
}

ON_BOTH(low_water_mark_holds_back_poll_and_a_read_that_waits) {
    int fds[2];
    char bytes[20];
    tcp_pair(fds);
    OK(set_option(fds[1], SOL_SOCKET, SO_RCVLOWAT, 10));
    const struct timeval timeout = {0, 50000};
    OK(setsockopt(fds[1], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout));
    OK(write(fds[0], "12345", 5));
    const uint64_t start = monotonic();
    CHECK_EQ(events_of(fds[1]) & POLLIN, 0);
    CHECK_EQ(read(fds[1], bytes, sizeof bytes), 5);
    CHECK(monotonic() - start >= 40 * MS);
    OK(write(fds[0], "1234567890", 10));
    CHECK_EQ(poll(&(struct pollfd){fds[1], POLLIN, 0}, 1, -1), 1);
}

SIM_TEST(cork_and_msg_more_hold_part_of_a_segment_for_200_ms) {
    int fds[2];
    char bytes[10];
    tcp_pair(fds);
    OK(send(fds[0], "a", 1, MSG_MORE));
    CHECK_EQ(receive_all(fds[1]), 0);
    OK(send(fds[0], "b", 1, 0));
    CHECK_EQ(receive_all(fds[1]), 2);
    OK(set_option(fds[0], IPPROTO_TCP, TCP_CORK, 1));
    OK(write(fds[0], "c", 1));
    CHECK_EQ(read(fds[1], bytes, sizeof bytes), 1);
    CHECK_EQ(uptime() / MS, 200);
    OK(write(fds[0], "d", 1));
    CHECK_EQ(receive_all(fds[1]), 0);
    OK(set_option(fds[0], IPPROTO_TCP, TCP_CORK, 0));
    CHECK_EQ(receive_all(fds[1]), 1);
}

SIM_TEST(buffer_sizes_bound_what_is_unsent_and_what_is_unread) {
    int fds[2], unsent, unread;
    tcp_pair(fds);
    OK(set_option(fds[0], SOL_SOCKET, SO_SNDBUF, 5000));
    OK(set_option(fds[1], SOL_SOCKET, SO_RCVBUF, 3000));
    CHECK_EQ(get_option(fds[0], SOL_SOCKET, SO_SNDBUF), 10000);
    CHECK_EQ(send_until_full(fds[0]), 13000);
    OK(ioctl(fds[0], SIOCOUTQ, &unsent));
    OK(ioctl(fds[1], SIOCINQ, &unread));
    CHECK(unsent == 10000 && unread == 3000);
}

ON_BOTH(deferred_accept_waits_for_data) {
    int listener = bound(SOCK_STREAM), client = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(set_option(listener, IPPROTO_TCP, TCP_DEFER_ACCEPT, 60));
    OK(listen(listener, 1));
    OK(connect_to(client, name_of(listener)));
    CHECK_EQ(events_of(listener), 0);
    OK(write(client, "x", 1));
    CHECK_EQ(receive_all(OK(accept(listener, NULL, NULL))), 1);
}

ON_BOTH(tcp_info_shows_a_listeners_queue) {
    int listener = bound(SOCK_STREAM);
    struct tcp_info info;
    OK(listen(listener, 5));
    OK(connect_to(OK(socket(AF_INET, SOCK_STREAM, 0)), name_of(listener)));
    OK(poll(&(struct pollfd){listener, POLLIN, 0}, 1, -1));
    OK(getsockopt(listener, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}));
    CHECK(info.tcpi_state == TCP_LISTEN && info.tcpi_unacked == 1 && info.tcpi_sacked == 5);
}

SIM_TEST(option_that_would_have_no_effect_is_refused) {
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    CHECK_ERRNO(set_option(fd, SOL_SOCKET, SO_ZEROCOPY, 1), ENOPROTOOPT);
    CHECK_ERRNO(set_option(fd, IPPROTO_IP, IP_RECVERR, 1), ENOPROTOOPT);
    CHECK_ERRNO(get_option(fd, IPPROTO_TCP, 999), ENOPROTOOPT);
    CHECK_ERRNO(set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 0), EINVAL);
}

PROGRAM(accept_late) {
    int listener = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    OK(listen(listener, 2));
    for (nap(SECOND);; seen.count++) {
        OK(xco_io_accept(listener, NULL, XCO_FOREVER));
    }
}

SIM_TEST(everyone_who_found_the_backlog_full_gets_in_later) {
    boot("a", accept_late);
    for (int i = 0; i < 50; i++) {
        int fd = OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0));
        CHECK_ERRNO(connect_to(fd, address_of("a", 7)), EINPROGRESS);
        nap(MS);
    }
    nap(2 * SECOND);
    CHECK_EQ(seen.count, 50);
}
