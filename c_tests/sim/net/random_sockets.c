/* The random calls on sockets. */
#include "differential.h"

typedef struct {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t size;
} address_t;

/* The numbers of the ports differ from run to game. */
static void say_address(const address_t *address) {
    char text[INET6_ADDRSTRLEN];
    const int family = address->any.sa_family, port = ntohs(address->v4.sin_port);
    if (family == AF_UNIX || family == AF_UNSPEC) {
        say(" @%c", address->size > 3 ? address->local.sun_path[1] : '-');
        return;
    }
    const void *ip = family == AF_INET ? (void *)&address->v4.sin_addr : &address->v6.sin6_addr;
    const int letter = port == 0 ? '0' : port >= 32768 ? '*' : 'a' + port - game.first_port;
    say(" %s:%c", inet_ntop(family, ip, text, sizeof text), letter);
}

static address_t some_address(int fd, bool needs_port) {
    static const char *const v4[] = {"127.0.0.1", "127.0.0.1", "127.0.0.2", "0.0.0.0"};
    static const char *const v6[] = {"::ffff:127.0.0.1", "::1", "::ffff:127.0.0.2", "::"};
    const int family = get_option(fd, SOL_SOCKET, SO_DOMAIN), which = below(4);
    const int port = needs_port || below(8) ? game.first_port + below(PORTS) : 0;
    address_t address = {.v4 = ipv4(v4[which], port), .size = sizeof address.v4};
    if (family == AF_INET6) {
        address.v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
        address.size = sizeof address.v6;
        inet_pton(AF_INET6, v6[which], &address.v6.sin6_addr);
    } else if (family == AF_UNIX) {
        address.local = (struct sockaddr_un){AF_UNIX, {0, (char)('a' + which % 3)}};
        address.size = 4;
    }
    say_address(&address);
    return address;
}

static void bind_somewhere(int fd) {
    const address_t address = some_address(fd, false);
    LOG(bind(fd, &address.any, address.size));
}

/* Linux has many errors for a socket whose own address is of the other version of IP. */
static bool can_reach(int fd, const address_t *to) {
    address_t own = {.size = sizeof own.local};
    if (to->any.sa_family != AF_INET6 || getsockname(fd, &own.any, &own.size) < 0) {
        return true;
    }
    const bool is_mapped = IN6_IS_ADDR_V4MAPPED(&to->v6.sin6_addr);
    if (IN6_IS_ADDR_UNSPECIFIED(&own.v6.sin6_addr)) {
        return true;
    }
    return is_mapped == IN6_IS_ADDR_V4MAPPED(&own.v6.sin6_addr);
}

static bool takes_role(int fd, enum role role) {
    enum role *own = &game.roles[game.slot];
    *own = *own == NONE ? role : *own;
    return *own == role || get_option(fd, SOL_SOCKET, SO_PROTOCOL) != IPPROTO_TCP;
}

static void start_listening(int fd) {
    if (takes_role(fd, LISTENER)) {
        LOG(listen(fd, 100));
    }
}

static int port_of(int fd) {
    address_t own = {.size = sizeof own.local};
    return getsockname(fd, &own.any, &own.size) == 0 ? own.v4.sin_port : -1;
}

/* The model has no TCP socket that is connected to itself. And kernels differ in which of two UDP
 * sockets with the same addresses gets a datagram. */
static bool is_ambiguous(int fd, const address_t *to) {
    const int protocol = get_option(fd, SOL_SOCKET, SO_PROTOCOL);
    for (int i = 0; i < SLOTS && protocol == IPPROTO_UDP; i++) {
        address_t peer = {.size = sizeof peer.local};
        if (i != game.slot && port_of(game.fds[i]) == port_of(fd) &&
            getpeername(game.fds[i], &peer.any, &peer.size) == 0 &&
            peer.v4.sin_port == to->v4.sin_port) {
            return true;
        }
    }
    const int port = ntohs((uint16_t)port_of(fd));
    if (protocol != IPPROTO_TCP || port < game.first_port || port >= game.first_port + PORTS) {
        return false;
    }
    /* Whether a closed connection's addresses can be used again depends on a delayed ACK. */
    const bool is_second = game.has_connected_from_one;
    game.has_connected_from_one = true;
    return is_second || port == ntohs(to->v4.sin_port);
}

static void connect_somewhere(int fd) {
    const address_t address = some_address(fd, true);
    if (!is_ambiguous(fd, &address) && can_reach(fd, &address) && takes_role(fd, CLIENT)) {
        LOG(connect(fd, &address.any, address.size));
    }
}

static void log_names(int fd) {
    address_t own = {.size = sizeof own.local}, peer = own;
    if (LOG(getsockname(fd, &own.any, &own.size)) == 0) {
        say_address(&own);
    }
    if (LOG(getpeername(fd, &peer.any, &peer.size)) == 0) {
        say_address(&peer);
    }
}

static int unread(int fd) {
    int count;
    return ioctl(fd, FIONREAD, &count) < 0 ? -1 : count;
}

static char bytes[100];

/* Kernels differ in whether an empty record counts as unread data at a close. */
static size_t some_size(int fd) {
    const int least = get_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_SEQPACKET;
    return (size_t)shown(PICK(least, 1, 3, 10));
}

static void receive(int fd) {
    address_t from = {.size = sizeof from.local};
    const int size = shown(PICK(1, 5, 100)), flags = shown(PICK(0, 0, 0, MSG_PEEK));
    if (LOG(recvfrom(fd, bytes, (size_t)size, flags, &from.any, &from.size)) > 0) {
        say(" '%c'", bytes[0]);
        say_address(&from);
    }
}

static void new_inet_socket(int type, bool may_share_port) {
    const int family = shown(PICK(AF_INET, AF_INET, AF_INET6));
    const int fd = place_socket(game.slot, socket(family, type | SOCK_NONBLOCK, 0));
    OK(set_option(fd, SOL_SOCKET, SO_REUSEADDR, shown(below(3) > 0)));
    OK(set_option(fd, SOL_SOCKET, SO_REUSEPORT, shown(may_share_port && below(2))));
    if (family == AF_INET6) {
        OK(set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, shown(below(3) == 0)));
    }
    if (type == SOCK_STREAM) {
        OK(set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1));
    }
}

/* The calls that make sense on every kind of socket. */
static void use_socket(int fd) {
    memset(bytes, 'a' + below(26), 10);
    switch (below(14)) {
    case 0 ... 3: LOG(write(fd, bytes, some_size(fd))); break;
    case 4 ... 7: receive(fd); break;
    case 8:
        /* Linux would hand a shutdown that came before the listen on to each connection. */
        if (takes_role(fd, CLIENT) || get_option(fd, SOL_SOCKET, SO_ACCEPTCONN)) {
            LOG(shutdown(fd, shown(PICK(SHUT_RD, SHUT_WR, SHUT_WR, SHUT_RDWR))));
        }
        break;
    case 9: say(" SO_ERROR"), LOG(get_option(fd, SOL_SOCKET, SO_ERROR)); break;
    case 10: log_names(fd); break;
    case 11: LOG(unread(fd)); break;
    case 12: connect_somewhere(fd); break;
    default: LOG(close(fd)), game.fds[game.slot] = -1;
    }
}

static void accept_one(int fd) {
    say(" accept");
    const int slot = (game.slot + 1 + below(SLOTS - 1)) % SLOTS;
    if (place_socket(slot, accept4(fd, NULL, NULL, SOCK_NONBLOCK)) >= 0) {
        game.roles[slot] = CLIENT;
    }
}

static void disconnect(int fd) {
    say(" AF_UNSPEC");
    LOG(connect(fd, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)));
}

/* Which of the sockets that share a port gets a packet is up to a hash, so these send none. */
static void binding_step(void) {
    const int fd = game.fds[game.slot];
    if (fd < 0 || below(4) == 0) {
        new_inet_socket(shown(PICK(SOCK_STREAM, SOCK_STREAM, SOCK_DGRAM)), true);
        bind_somewhere(game.fds[game.slot]);
        return;
    }
    switch (below(5)) {
    case 0: bind_somewhere(fd); break;
    case 1 ... 2: LOG(listen(fd, 100)); break;
    case 3: LOG(shutdown(fd, SHUT_RD)); break;
    default: log_names(fd);
    }
}

static void tcp_step(void) {
    int fd = game.fds[game.slot];
    if (fd < 0) {
        new_inet_socket(SOCK_STREAM, false);
        fd = game.fds[game.slot];
        if (game.slot < 2 || below(4) == 0) {
            bind_somewhere(fd);
        }
        game.slot < 2 ? start_listening(fd) : connect_somewhere(fd);
    } else if (get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) && below(4)) {
        accept_one(fd);
    } else {
        switch (below(24)) {
        case 0: bind_somewhere(fd); break;
        case 1: start_listening(fd); break;
        case 2: disconnect(fd); break;
        case 3: LOG(setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, 8)); break;
        case 4: say(" state %d", state_of(fd)); break;
        default: use_socket(fd);
        }
    }
}

/* A few connections, so that most calls find one. */
static void connection_step(void) {
    if (game.fds[game.slot] >= 0) {
        tcp_step();
        return;
    }
    int fds[2];
    tcp_pair(fds);
    for (int i = 0; i < 2; i++) {
        OK(fcntl(fds[i], F_SETFL, O_NONBLOCK));
        OK(set_option(fds[i], IPPROTO_TCP, TCP_NODELAY, 1));
        place_socket(game.slot ^ i, fds[i]);
        game.roles[game.slot ^ i] = CLIENT;
    }
}

static void send_somewhere(int fd) {
    const address_t to = some_address(fd, true);
    memset(bytes, 'a' + below(26), 10);
    if (can_reach(fd, &to)) {
        LOG(sendto(fd, bytes, some_size(fd), 0, &to.any, to.size));
    }
}

static void udp_step(void) {
    const int fd = game.fds[game.slot];
    if (fd < 0) {
        new_inet_socket(SOCK_DGRAM, false);
    }
    switch (fd < 0 ? 0 : below(16)) {
    case 0: bind_somewhere(game.fds[game.slot]); break;
    case 1:
        /* Over IPv6, Linux goes on taking only the old peer's datagrams. And kernels differ in
         * where a disconnect puts a socket among those that share its address. */
        if (get_option(fd, SOL_SOCKET, SO_DOMAIN) == AF_INET &&
            !get_option(fd, SOL_SOCKET, SO_REUSEADDR)) {
            disconnect(fd);
        }
        break;
    case 2: connect_somewhere(fd); break;
    case 3 ... 7: send_somewhere(fd); break;
    default: use_socket(fd);
    }
}

static void unix_step(void) {
    const int fd = game.fds[game.slot];
    const int type = PICK(SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET) | SOCK_NONBLOCK;
    int fds[2];
    switch (fd < 0 ? below(3) : 3 + below(16)) {
    case 0:
        OK(socketpair(AF_UNIX, shown(type), 0, fds));
        place_socket(game.slot, fds[0]), place_socket(game.slot ^ 1, fds[1]);
        break;
    case 1 ... 2: bind_somewhere(place_socket(game.slot, socket(AF_UNIX, shown(type), 0))); break;
    case 3 ... 4: LOG(listen(fd, shown(below(3)))); break;
    case 5 ... 6: accept_one(fd); break;
    case 7 ... 8: connect_somewhere(fd); break;
    case 9: send_somewhere(fd); break;
    case 10: disconnect(fd); break;
    default: use_socket(fd);
    }
}

TEST(random_calls_agree_on_binding) {
    compare(binding_step);
}

TEST(random_calls_agree_on_listeners_and_their_ports) {
    compare(tcp_step);
}

TEST(random_calls_agree_on_the_states_of_a_connection) {
    compare(connection_step);
}

TEST(random_calls_agree_on_udp) {
    compare(udp_step);
}

TEST(random_calls_agree_on_unix_sockets) {
    compare(unix_step);
}
