/* Who gets a datagram, and the control messages of UDP and Unix sockets. */
#include "support.h"

static int sharing(int option, const char *address) {
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    OK(set_option(fd, SOL_SOCKET, option, 1));
    OK(bind_to(fd, ipv4(address, 7000)));
    return fd;
}

ON_BOTH(connected_socket_gets_all_of_its_peers_datagrams) {
    int connected = sharing(SO_REUSEADDR, "127.0.0.1"), other = sharing(SO_REUSEADDR, "127.0.0.1");
    int peer = bound(SOCK_DGRAM), stranger = bound(SOCK_DGRAM);
    OK(connect_to(connected, name_of(peer)));
    for (int i = 0; i < 20; i++) {
        OK(send_to(peer, "x", name_of(other)));
        OK(send_to(stranger, "yy", name_of(other)));
    }
    CHECK(receive_all(connected) == 20 && receive_all(other) == 40);
}

ON_BOTH(so_reuseport_spreads_flows_and_keeps_each_on_one_socket) {
    int one = sharing(SO_REUSEPORT, "0.0.0.0"), other = sharing(SO_REUSEPORT, "0.0.0.0");
    long total = 0;
    for (int flow = 0; flow < 40; flow++) {
        int client = bound(SOCK_DGRAM);
        for (int i = 0; i < 10; i++) {
            OK(send_to(client, "x", ipv4("127.0.0.1", 7000)));
        }
        const long count = receive_all(one);
        CHECK(count % 10 == 0 && receive_all(other) == 10 - count);
        total += count;
    }
    CHECK(total > 0 && total < 400);
}

ON_BOTH(broadcast_needs_its_option_and_reaches_every_socket_on_the_port) {
    int one = sharing(SO_REUSEADDR, "0.0.0.0"), other = sharing(SO_REUSEADDR, "0.0.0.0");
    int particular = sharing(SO_REUSEADDR, "127.0.0.1"), sender = bound(SOCK_DGRAM);
    CHECK_ERRNO(send_to(sender, "x", ipv4("127.255.255.255", 7000)), EACCES);
    OK(set_option(sender, SOL_SOCKET, SO_BROADCAST, 1));
    OK(send_to(sender, "x", ipv4("127.255.255.255", 7000)));
    CHECK(receive_all(one) == 1 && receive_all(other) == 1 && receive_all(particular) == 0);
}

static int change_membership(int fd, int change) {
    const struct ip_mreq request = {{inet_addr("239.1.2.3")}, {INADDR_ANY}};
    return setsockopt(fd, IPPROTO_IP, change, &request, sizeof request);
}

/* With an argument, it joins the group. */
PROGRAM(count_datagrams) {
    int fd = sharing(SO_REUSEADDR, "0.0.0.0");
    CHECK(!arg || change_membership(fd, IP_ADD_MEMBERSHIP) == 0);
    while (read(fd, &(char){0}, 1) == 1) {
        ++*(arg ? &seen.count : &seen.other);
    }
}

SIM_TEST(broadcast_reaches_all_hosts_and_multicast_those_in_the_group) {
    OK(xco_sim_host("member", count_datagrams, &seen));
    boot("outsider", count_datagrams);
    int fd = sharing(SO_BROADCAST, "0.0.0.0");
    const struct sockaddr_in group = ipv4("239.1.2.3", 7000);
    OK(send_to(fd, "x", ipv4("255.255.255.255", 7000)));
    OK(send_to(fd, "x", ipv4("127.1.255.255", 7000)));
    OK(send_to(fd, "x", ipv4("127.255.255.255", 7000)));
    OK(send_to(fd, "x", group));
    CHECK_EQ(receive_all(fd), 3);
    OK(change_membership(fd, IP_ADD_MEMBERSHIP));
    CHECK_ERRNO(change_membership(fd, IP_ADD_MEMBERSHIP), EADDRINUSE);
    OK(set_option(fd, IPPROTO_IP, IP_MULTICAST_TTL, 0));
    OK(send_to(fd, "x", group));
    OK(set_option(fd, IPPROTO_IP, IP_MULTICAST_LOOP, 0));
    OK(send_to(fd, "x", group));
    OK(set_option(fd, IPPROTO_IP, IP_MULTICAST_LOOP, 1));
    OK(change_membership(fd, IP_DROP_MEMBERSHIP));
    OK(send_to(fd, "x", group));
    CHECK_EQ(receive_all(fd), 1);
    nap(SECOND);
    CHECK(seen.count == 3 && seen.other == 2);
}

typedef struct {
    struct msghdr header;
    struct iovec part;
    char bytes[16];
    _Alignas(struct cmsghdr) char control[128];
} message_t;

static struct msghdr *blank(message_t *message, size_t size, size_t control_size) {
    *message = (message_t){.part = {message->bytes, size}};
    message->header = (struct msghdr){.msg_iov = &message->part,
                                      .msg_iovlen = 1,
                                      .msg_control = message->control,
                                      .msg_controllen = control_size};
    return &message->header;
}

/* A message of one byte, with one control message. */
static struct msghdr *with(message_t *message, int level, int type, const void *data, size_t size) {
    struct cmsghdr *control = (void *)blank(message, 1, CMSG_SPACE(size))->msg_control;
    *control = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(control), data, size);
    return &message->header;
}

static void *find(message_t *message, int level, int type) {
    struct msghdr *header = &message->header;
    for (struct cmsghdr *it = CMSG_FIRSTHDR(header); it; it = CMSG_NXTHDR(header, it)) {
        if (it->cmsg_level == level && it->cmsg_type == type) {
            return CMSG_DATA(it);
        }
    }
    FAIL("there is no control message of level %d and type %d", level, type);
}

ON_BOTH(packet_info_and_timestamp_come_with_a_datagram_and_choose_the_answers_source) {
    int server = sharing(SO_TIMESTAMP, "0.0.0.0"), client = bound(SOCK_DGRAM);
    struct sockaddr_in peer = name_of(client);
    message_t message, answer;
    OK(set_option(server, IPPROTO_IP, IP_PKTINFO, 1));
    OK(connect_to(client, ipv4("127.0.0.9", 7000)));
    OK(write(client, "x", 1));
    OK(recvmsg(server, blank(&message, 1, sizeof message.control), 0));
    const struct in_pktinfo *info = find(&message, IPPROTO_IP, IP_PKTINFO);
    const struct timeval *arrival = find(&message, SOL_SOCKET, SCM_TIMESTAMP);
    CHECK(info->ipi_ifindex == 1 && info->ipi_addr.s_addr == inet_addr("127.0.0.9"));
    CHECK(labs(time(NULL) - arrival->tv_sec) < 60);
    with(&answer, IPPROTO_IP, IP_PKTINFO, info, sizeof *info);
    answer.header.msg_name = &peer, answer.header.msg_namelen = sizeof peer;
    OK(sendmsg(server, &answer.header, 0));
    CHECK_EQ(read(client, message.bytes, 1), 1);
}

ON_BOTH(msg_more_joins_sends_into_one_datagram) {
    int receiver = bound(SOCK_DGRAM), sender = bound(SOCK_DGRAM);
    char text[8] = "";
    OK(connect_to(sender, name_of(receiver)));
    OK(send(sender, "ab", 2, MSG_MORE));
    OK(send(sender, "cd", 2, 0));
    OK(read(receiver, text, sizeof text - 1));
    CHECK_STR(text, "abcd");
}

ON_BOTH(descriptors_pass_with_their_byte_and_close_if_there_is_no_room) {
    int fds[2], ends[2];
    message_t message;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, fds));
    OK(pipe(ends));
    OK(write(fds[0], "ab", 2));
    for (int i = 0; i < 2; i++) {
        OK(sendmsg(fds[0], with(&message, SOL_SOCKET, SCM_RIGHTS, &ends[1], sizeof(int)), 0));
    }
    OK(close(ends[1]));
    CHECK_EQ(recvmsg(fds[1], blank(&message, 16, 64), MSG_CMSG_CLOEXEC), 3);
    const int passed = *(int *)find(&message, SOL_SOCKET, SCM_RIGHTS);
    CHECK_EQ(fcntl(passed, F_GETFD), FD_CLOEXEC);
    OK(write(passed, "x", 1));
    OK(close(passed));
    CHECK_EQ(events_of(ends[0]), POLLIN | POLLRDNORM);
    CHECK_EQ(recvmsg(fds[1], blank(&message, 16, 0), 0), 1);
    CHECK_EQ(message.header.msg_flags, MSG_CTRUNC);
    CHECK(events_of(ends[0]) & POLLHUP);
    with(&message, SOL_SOCKET, SCM_RIGHTS, &passed, sizeof(int));
    CHECK_ERRNO(sendmsg(fds[0], &message.header, 0), EBADF);
    message.control[0] = 100;
    CHECK_ERRNO(sendmsg(fds[0], &message.header, 0), EINVAL);
}

ON_BOTH(unix_socket_knows_its_peers_credentials) {
    int fds[2];
    struct ucred peer;
    message_t message;
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, fds));
    OK(getsockopt(fds[0], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}));
    CHECK(peer.pid == getpid() && peer.uid == geteuid() && peer.gid == getegid());
    OK(set_option(fds[1], SOL_SOCKET, SO_PASSCRED, 1));
    OK(write(fds[0], "x", 1));
    OK(recvmsg(fds[1], blank(&message, 1, 64), 0));
    CHECK(memcmp(find(&message, SOL_SOCKET, SCM_CREDENTIALS), &peer, sizeof peer) == 0);
}
