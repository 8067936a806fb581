/* When TCP gives up on a peer. */
#include "support.h"

/* It probes after 10 idle seconds, and then 3 times with 2 seconds between. */
static int dial_with_keep_alive(void) {
    boot("a", echo_server);
    int fd = OK(dial("a", 7));
    OK(set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1));
    OK(set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10));
    OK(set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, 2));
    OK(set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, 3));
    round_trip(fd);
    return fd;
}

static void read_fails(int fd, int error, uint64_t second) {
    CHECK_ERRNO(read(fd, &(char){0}, 1), error);
    CHECK_EQ(uptime() / SECOND, second);
}

SIM_TEST(keep_alive_finds_a_crashed_peer) {
    int fd = dial_with_keep_alive();
    nap(105 * SECOND);
    OK(xco_sim_crash("a"));
    read_fails(fd, ETIMEDOUT, 116);
}

SIM_TEST(keep_alive_gets_a_reset_from_a_peer_that_has_restarted) {
    int fd = dial_with_keep_alive();
    OK(xco_sim_crash("a"));
    nap(11 * SECOND);
    OK(xco_sim_restart("a"));
    read_fails(fd, ECONNRESET, 12);
}

SIM_TEST(keep_alive_outlasts_a_short_partition_and_a_pause_but_not_a_long_partition) {
    int fd = dial_with_keep_alive();
    OK(xco_sim_partition("a", "test"));
    nap(13 * SECOND);
    OK(xco_sim_heal(NULL, NULL));
    OK(xco_sim_pause("a", 87 * SECOND));
    round_trip(fd);
    OK(xco_sim_partition("a", "test"));
    read_fails(fd, ETIMEDOUT, 116);
}

PROGRAM(write_and_close) {
    int fd = OK(xco_io_accept(OK(xco_io_listen(":7", 0, XCO_FOREVER)), NULL, XCO_FOREVER));
    send_until_full(fd);
    OK(xco_io_close(fd));
    stay();
}

SIM_TEST(keep_alive_finds_a_peer_that_crashed_after_its_close_with_data_unsent) {
    boot("a", write_and_close);
    int fd = OK(dial("a", 7));
    OK(set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1));
    OK(set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10));
    nap(SECOND);
    OK(xco_sim_crash("a"));
    CHECK(receive_all(fd) > 0);
    read_fails(fd, ETIMEDOUT, 10 + 9 * 75);
}

PROGRAM(wait_on_a_healthy_connection) {
    CHECK_EQ(read(dial_with_keep_alive(), &(char){0}, 1), 1);
}

TEST(keep_alive_does_not_hide_a_deadlock) {
    const xco_sim_options_t options = {.flags = XCO_SIM_QUIET, .time_limit = 5 * SECOND};
    CHECK_EQ(run_seed(wait_on_a_healthy_connection, options, NULL), -EDEADLK);
}

SIM_TEST(keep_alive_leaves_unanswered_data_to_the_limit_on_retransmissions) {
    int fd = dial_with_keep_alive();
    OK(xco_sim_crash("a"));
    OK(write(fd, "x", 1));
    read_fails(fd, ETIMEDOUT, 924);
}

SIM_TEST(user_timeout_ends_a_connection_whose_data_is_not_acknowledged) {
    boot("a", echo_server);
    for (uint64_t round = 0; round < 2; round++) {
        int fd = OK(dial("a", 7));
        OK(set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 5000));
        round_trip(fd);
        OK(round ? xco_sim_partition("a", "test") : xco_sim_partition("test", "a"));
        nap(100 * SECOND);
        OK(write(fd, "x", 1));
        read_fails(fd, ETIMEDOUT, 105 * (round + 1));
        OK(xco_sim_heal(NULL, NULL));
    }
}

SIM_TEST(user_timeout_ends_a_connection_whose_peer_does_not_read) {
    boot("a", deaf_server);
    int fd = OK(dial("a", 7));
    OK(set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 5000));
    send_until_full(fd);
    read_fails(fd, ETIMEDOUT, 5);
}

SIM_TEST(user_timeout_spares_a_slow_transfer) {
    static char bytes[2 * MIB];
    boot("a", echo_server);
    OK(xco_sim_set_latency(NULL, NULL, 100 * MS, 200 * MS));
    int fd = OK(dial("a", 7));
    OK(set_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 1000));
    for (size_t sent = 0, got = 0; got < sizeof bytes; nap(50 * MS)) {
        const ssize_t count = send(fd, bytes, sizeof bytes - sent, MSG_DONTWAIT);
        CHECK(count >= 0 || errno == EAGAIN);
        sent += count > 0 ? (size_t)count : 0, got += (size_t)receive_all(fd);
    }
}

SIM_TEST(connect_gives_up_after_the_chosen_number_of_tries) {
    boot("a", echo_server);
    OK(xco_sim_partition(NULL, NULL));
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(set_option(fd, IPPROTO_TCP, TCP_SYNCNT, 2));
    CHECK_ERRNO(connect_to(fd, address_of("a", 7)), ETIMEDOUT);
    CHECK_EQ(uptime() / SECOND, 7);
    OK(xco_sim_heal(NULL, NULL));
    OK(connect_to(fd, address_of("a", 7)));
    round_trip(fd);
}
