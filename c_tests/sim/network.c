/* Traffic between hosts. Within one host, the I/O tests compare the simulator with the kernel. */
#include "support.h"

#include <sys/epoll.h>
#include <sys/un.h>

PROGRAM(time_round_trips) {
    boot("a", echo_server);
    boot("slow", echo_server);
    OK(xco_sim_set_latency("slow", "test", SECOND, SECOND));
    int fd = OK(dial("a", 7)), slow = OK(dial("slow", 7));
    round_trip(fd);
    round_trip(slow);
    for (int i = 0; i < 20; i++) {
        uint64_t start = uptime();
        round_trip(fd);
        CHECK(uptime() - start >= 4 * MS && uptime() - start <= 6 * MS);
        start = uptime();
        round_trip(slow);
        CHECK(uptime() - start >= SECOND + 2 * MS && uptime() - start <= SECOND + 3 * MS);
    }
}

TEST(latency_keeps_to_the_options_and_to_what_is_set_for_a_link) {
    const xco_sim_options_t options = {.latency_min = 2 * MS, .latency_max = 3 * MS};
    pass_seeds(time_round_trips, options, 25);
}

static unsigned char sent[4 * MIB], received[sizeof sent];

FIBER(send_all) {
    CHECK_EQ(write((int)arg, sent, sizeof sent), sizeof sent);
    OK(shutdown((int)arg, SHUT_WR));
}

PROGRAM(echo_four_megabytes) {
    boot("a", echo_server);
    int fd = OK(dial("a", 7));
    CHECK_EQ(read(OK(open("/dev/urandom", O_RDONLY)), sent, sizeof sent), sizeof sent);
    go(send_all, (uintptr_t)fd);
    OK(xco_sim_chaos(XCO_SIM_PARTITIONS | XCO_SIM_DELAYS | XCO_SIM_PAUSES, 5 * SECOND));
    size_t total = 0;
    for (int count; (count = OK(read(fd, received + total, sizeof received - total)));) {
        total += (size_t)count;
    }
    CHECK(total == sizeof sent && memcmp(sent, received, total) == 0);
}

TEST(stream_keeps_order_and_loses_nothing_and_replays) {
    uint64_t digests[4];
    for (uint64_t i = 0; i < COUNT_OF(digests); i++) {
        xco_sim_options_t options = {.seed = i / 2, .loss_ppm = 20000};
        CHECK_EQ(run_seed(echo_four_megabytes, options, &digests[i]), 0);
    }
    CHECK(digests[0] == digests[1] && digests[1] != digests[2] && digests[2] == digests[3]);
}

SIM_TEST(some_reads_are_short) {
    char buffer[100] = "";
    int short_reads = 0;
    boot("a", echo_server);
    int fd = OK(dial("a", 7));
    for (int i = 0; i < 500; i++) {
        OK(write(fd, buffer, sizeof buffer));
        for (int left = sizeof buffer; (left -= OK(read(fd, buffer, (size_t)left))) > 0;) {
            short_reads++;
        }
    }
    CHECK(short_reads > 0);
}

SIM_TEST(buffers_and_backlogs_are_bounded) {
    size_t written;
    boot("a", deaf_server);
    int fd = OK(xco_io_connect("a:7", 0, XCO_FOREVER));
    CHECK_EQ(xco_io_write_all(fd, sent, sizeof sent, &written, in(SECOND)), -ETIMEDOUT);
    CHECK(written >= 32 * KIB && written <= 256 * KIB);
    OK(xco_io_connect("a:7", 0, in(SECOND)));
    nap(SECOND); /* A connection is in the queue once the last step of its handshake is. */
    CHECK_EQ(xco_io_connect("a:7", 0, in(SECOND)), -ETIMEDOUT);
    CHECK_EQ(xco_io_connect("a:8", 0, in(SECOND)), -ECONNREFUSED);
}

PROGRAM(listen_on_loopback_only) {
    OK(xco_io_listen("127.0.0.1:7", 0, XCO_FOREVER));
    CHECK_EQ(xco_io_listen("test:8", 0, XCO_FOREVER), -EADDRNOTAVAIL);
    int listener = OK(xco_io_listen("a:8", 0, XCO_FOREVER));
    xco_io_address_t peer;
    char text[XCO_IO_ADDRESS_MAX];
    OK(xco_io_accept(listener, &peer, XCO_FOREVER));
    OK(xco_io_format_address(&peer, text, sizeof text));
    seen.flag = strncmp(text, "127.1.0.1:", 10) == 0;
}

SIM_TEST(others_reach_a_host_only_at_its_own_address_and_show_theirs) {
    boot("a", listen_on_loopback_only);
    CHECK_ERRNO(dial("a", 7), ECONNREFUSED);
    OK(dial("a", 8));
    nap(SECOND);
    CHECK(seen.flag);
}

SIM_TEST(partition_holds_one_direction_of_a_stream_until_the_heal) {
    char byte;
    boot("a", echo_server);
    int fd = OK(dial("a", 7));
    OK(xco_sim_partition("a", "test"));
    OK(write(fd, "x", 1));
    CHECK_EQ(xco_io_read(fd, &byte, 1, in(60 * SECOND)), -ETIMEDOUT);
    CHECK_EQ(seen.count, 1);
    OK(xco_sim_heal("a", NULL));
    CHECK_EQ(read(fd, &byte, 1), 1);

    /* It also stops what is on its way. */
    OK(write(fd, "y", 1));
    OK(xco_sim_partition(NULL, "a"));
    nap(60 * SECOND);
    CHECK_EQ(seen.count, 1);
    OK(xco_sim_heal("test", "a"));
    CHECK(read(fd, &byte, 1) == 1 && byte == 'y');
}

FIBER(heal_later) {
    nap(600 * SECOND);
    OK(xco_sim_heal(NULL, NULL));
}

SIM_TEST(connect_waits_through_a_partition_in_either_direction) {
    OK(xco_sim_partition(NULL, NULL));
    boot("a", echo_server);
    for (uint64_t round = 1; round <= 2; round++) {
        go(heal_later, 0);
        round_trip(OK(dial("a", 7)));
        CHECK_EQ(uptime() / (600 * SECOND), round);
        OK(xco_sim_partition("a", "test"));
    }
}

enum { DATAGRAMS = 200 };
static int arrivals[DATAGRAMS];

PROGRAM(collect_datagrams) {
    memset(arrivals, 0, sizeof arrivals);
    int fd = OK(xco_io_listen(":9", XCO_IO_DATAGRAM, XCO_FOREVER));
    int number;
    for (int last = -1; xco_io_read(fd, &number, sizeof number, XCO_FOREVER) > 0; last = number) {
        arrivals[number]++;
        seen.flag |= number < last;
    }
}

static int arrived(int times) {
    int count = 0;
    for (int i = 0; i < DATAGRAMS; i++) {
        count += arrivals[i] == times;
    }
    return count;
}

PROGRAM(send_datagrams) {
    boot("a", collect_datagrams);
    int fd = OK(xco_io_connect("a:9", XCO_IO_DATAGRAM, XCO_FOREVER));
    for (int i = 0; i < DATAGRAMS; i++) {
        OK(send(fd, &i, sizeof i, 0));
    }
    nap(SECOND);
}

TEST(datagrams_are_only_reordered_unless_there_is_loss) {
    OK(run_seed(send_datagrams, (xco_sim_options_t){0}, NULL));
    CHECK(seen.flag && arrived(1) == DATAGRAMS);
    OK(run_seed(send_datagrams, (xco_sim_options_t){.loss_ppm = 200000}, NULL));
    CHECK(arrived(0) > 10 && arrived(1) > 100 && arrived(2) > 10);
}

SIM_TEST(partition_drops_datagrams) {
    OK(xco_sim_partition("test", NULL));
    send_datagrams(NULL);
    OK(xco_sim_heal(NULL, NULL));
    nap(SECOND);
    CHECK_EQ(arrived(0), DATAGRAMS);
}

SIM_TEST(connected_datagram_socket_learns_that_the_port_is_closed) {
    char byte;
    boot("a", idle);
    int fd = OK(xco_io_connect("a:9", XCO_IO_DATAGRAM, XCO_FOREVER));
    OK(write(fd, "x", 1));
    CHECK_EQ(xco_io_read(fd, &byte, 1, in(SECOND)), -ECONNREFUSED);
}

SIM_TEST(nonblocking_connect_reports_through_poll_and_so_error) {
    boot("a", echo_server);
    for (int port = 7; port <= 8; port++) {
        struct sockaddr_in address = address_of("a", port);
        struct pollfd entry = {OK(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0)), POLLOUT, 0};
        int error = -1;
        CHECK_ERRNO(connect(entry.fd, (void *)&address, sizeof address), EINPROGRESS);
        CHECK_ERRNO(connect(entry.fd, (void *)&address, sizeof address), EALREADY);
        CHECK_EQ(poll(&entry, 1, 0), 0);
        CHECK_EQ(poll(&entry, 1, -1), 1);
        OK(getsockopt(entry.fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error}));
        CHECK_EQ(error, port == 7 ? 0 : ECONNREFUSED);
    }
}

SIM_TEST(select_and_socket_timeouts_run_on_simulated_time) {
    char byte;
    boot("a", echo_server);
    int fd = OK(dial("a", 7));
    uint64_t start = uptime();
    struct timeval time = {.tv_sec = 100};
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    OK(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time));
    CHECK_EQ(select(fd + 1, &set, NULL, NULL, &time), 0);
    CHECK(!FD_ISSET(fd, &set));
    CHECK_ERRNO(read(fd, &byte, 1), EAGAIN);
    CHECK_EQ(uptime() - start, 200 * SECOND);
    OK(write(fd, "x", 1));
    FD_SET(fd, &set);
    CHECK(select(fd + 1, &set, NULL, NULL, NULL) == 1 && FD_ISSET(fd, &set));
}

SIM_TEST(epoll_is_level_triggered_edge_triggered_or_one_shot) {
    static const uint32_t modes[] = {0, EPOLLET, EPOLLONESHOT};
    boot("a", echo_server);
    int epoll = OK(epoll_create1(0));
    for (uint32_t i = 0; i < COUNT_OF(modes); i++) {
        int fd = OK(dial("a", 7));
        struct epoll_event event = {EPOLLIN | modes[i], {.u32 = 40 + i}}, got;
        OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
        CHECK_ERRNO(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event), EEXIST);
        CHECK_EQ(epoll_wait(epoll, &got, 1, 1000), 0);
        OK(write(fd, "x", 1));
        CHECK_EQ(xco_fiber_wait_fd(epoll, XCO_READABLE, XCO_FOREVER), XCO_READABLE);
        CHECK_EQ(epoll_wait(epoll, &got, 1, -1), 1);
        CHECK(got.events == EPOLLIN && got.data.u32 == 40 + i);
        CHECK_EQ(epoll_wait(epoll, &got, 1, 1000), modes[i] == 0);
        OK(write(fd, "y", 1));
        CHECK_EQ(epoll_wait(epoll, &got, 1, 1000), modes[i] != EPOLLONESHOT);
        OK(close(fd));
    }
    CHECK_ERRNO(epoll_ctl(epoll, EPOLL_CTL_ADD, epoll, &(struct epoll_event){0}), EINVAL);
    int file = OK(creat("/tmp/file", 0600));
    CHECK_ERRNO(epoll_ctl(epoll, EPOLL_CTL_ADD, file, &(struct epoll_event){0}), EPERM);
}

static int events_of(int fd) {
    struct pollfd entry = {fd, POLLIN | POLLRDHUP, 0};
    OK(poll(&entry, 1, 0));
    return entry.revents;
}

PROGRAM(shut_a_unix_listener_down) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "xco-test-%d", (int)getpid());
    int fds[3];
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    }
    OK(bind(fds[0], (void *)&address, sizeof address));
    OK(listen(fds[0], 5));
    OK(connect(fds[1], (void *)&address, sizeof address));
    OK(shutdown(fds[0], SHUT_RD));
    CHECK_ERRNO(connect(fds[2], (void *)&address, sizeof address), ECONNREFUSED);
    OK(accept(fds[0], NULL, NULL));
    CHECK_EQ(events_of(fds[0]), POLLIN | POLLRDHUP);
    CHECK_ERRNO(accept(fds[0], NULL, NULL), EINVAL);
    OK(shutdown(fds[0], SHUT_WR));
    CHECK_EQ(events_of(fds[0]), POLLIN | POLLRDHUP | POLLHUP);
}

TEST(unix_listener_that_is_shut_down_keeps_its_queue_as_on_the_kernel) {
    shut_a_unix_listener_down(NULL);
    OK(run_seed(shut_a_unix_listener_down, (xco_sim_options_t){0}, NULL));
}
