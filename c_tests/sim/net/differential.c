/* The same random calls on the kernel's loopback interface and in a simulation must give the same
 * results, leave each descriptor ready for the same events, and give epoll the same edges.
 * FIRST_SEED and SEEDS choose the rounds. */
#include "support.h"

#include <signal.h>
#include <stdarg.h>
#include <sys/eventfd.h>

enum { CALLS = 120, SLOTS = 6, PORTS = 2, LINE = 200, TRIES = 4 };

typedef char log_t[CALLS][LINE];

static struct {
    void (*step)(void);
    uint64_t state;
    int first_port;
    int fds[SLOTS];
    /* Kernels differ in whether a TCP socket may listen and connect in turn, so none does both. */
    enum role { NONE, LISTENER, CLIENT } roles[SLOTS];
    /* Each socket is in both, edge-triggered: in the first for input, in the second for output. */
    int edges[2];
    /* The line that is being written, and the slot that its call is about. */
    char *line;
    int slot;
} game;

static int below(int limit) {
    game.state = game.state * 6364136223846793005u + 1442695040888963407u;
    return (int)((game.state >> 33) % (unsigned)limit);
}

#define PICK(...) ((const int[]){__VA_ARGS__}[below(COUNT_OF(((const int[]){__VA_ARGS__})))])

__attribute__((format(printf, 1, 2))) static void say(const char *format, ...) {
    const size_t length = strlen(game.line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(game.line + length, LINE - length, format, arguments);
    va_end(arguments);
}

static long log_result(const char *call, long result) {
    const int error = errno;
    say(" %.*s = %ld", (int)strcspn(call, "("), call, result);
    if (result < 0) {
        say(" (%s)", strerror(error));
    }
    return result;
}

#define LOG(call) log_result(#call, call)

static int shown(int number) {
    say(" %#x", number);
    return number;
}

/* Puts a new descriptor in a slot, and closes the one that was there. */
static int place(int slot, int fd) {
    say(" into %d", slot);
    log_result("", fd < 0 ? -1 : 0);
    if (fd >= 0) {
        close(game.fds[slot]);
        game.fds[slot] = fd, game.roles[slot] = NONE;
    }
    return fd;
}

static int place_socket(int slot, int fd) {
    static const uint32_t events[] = {EPOLLIN | EPOLLRDHUP, EPOLLOUT};
    place(slot, fd);
    for (int i = 0; i < 2 && fd >= 0; i++) {
        struct epoll_event event = {events[i] | EPOLLET, {.u32 = (uint32_t)slot}};
        OK(epoll_ctl(game.edges[i], EPOLL_CTL_ADD, fd, &event));
    }
    return fd;
}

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
    return protocol == IPPROTO_TCP && port_of(fd) == to->v4.sin_port;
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

static char bytes[20000];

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

/* The kernel may delay the ACK of a FIN, and with it the step from FIN_WAIT1 to FIN_WAIT2. */
static int state_of(int fd) {
    const int state = get_option(fd, IPPROTO_TCP, TCP_INFO) & 0xFF;
    return state == TCP_FIN_WAIT1 ? TCP_FIN_WAIT2 : state;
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

static void control(int epoll) {
    const int target = shown(below(SLOTS));
    const int operation = shown(PICK(EPOLL_CTL_ADD, EPOLL_CTL_ADD, EPOLL_CTL_MOD, EPOLL_CTL_DEL));
    uint32_t events = (uint32_t)PICK(EPOLLIN, EPOLLOUT, EPOLLIN | EPOLLOUT, EPOLLIN | EPOLLPRI,
                                     EPOLLRDNORM, EPOLLWRNORM | EPOLLRDHUP, 0);
    events |= (uint32_t)PICK(0, 0, EPOLLET, EPOLLET, EPOLLONESHOT, EPOLLEXCLUSIVE);
    struct epoll_event event = {(uint32_t)shown((int)events), {.u32 = (uint32_t)shown(below(256))}};
    LOG(epoll_ctl(epoll, operation, game.fds[target], &event));
}

static void collect(int epoll) {
    struct epoll_event events[8];
    const long count = LOG(epoll_wait(epoll, events, shown(PICK(1, 2, 8)), 0));
    for (int i = 0; i < count; i++) {
        say(" %x:%x", events[i].data.u32, events[i].events);
    }
}

/* The first two slots have epoll instances. A number is reused for other files, while a copy of it
 * may keep the old one open. */
static void epoll_step(void) {
    const int fd = game.fds[game.slot], epoll = shown(below(2)), other = 2 + below(SLOTS - 2);
    const bool is_pipe = fcntl(fd, F_GETPIPE_SZ) > 0;
    const size_t size = is_pipe ? (size_t)shown(PICK(8, 8, 3000, sizeof bytes)) : sizeof(uint64_t);
    int fds[2];
    memcpy(bytes, &(uint64_t){1}, sizeof(uint64_t));
    if (fd < 0 && game.slot < 2) {
        say(" epoll"), place(game.slot, epoll_create1(0));
        return;
    }
    switch (fd < 0 ? below(2) : 2 + below(20)) {
    case 0: say(" eventfd"), place(game.slot, eventfd(0, EFD_NONBLOCK)); break;
    case 1:
        OK(pipe2(fds, O_NONBLOCK));
        LOG(fcntl(fds[0], F_SETPIPE_SZ, PICK(1, 10000, 65536)));
        place(game.slot, fds[0]), place(other, fds[1]);
        break;
    case 2 ... 7: control(game.fds[epoll]); break;
    case 8 ... 12: collect(game.fds[epoll]); break;
    case 13 ... 15:
        /* A write that finds a pipe full gives its reader an edge, which the model does not. */
        if (!is_pipe || events_of(fd) != 0) {
            LOG(write(fd, bytes, size));
        }
        break;
    case 16 ... 18: LOG(read(fd, bytes, size)); break;
    case 19: say(" dup"), place(other, dup(fd)); break;
    case 20: say(" onto %d", other), log_result("", dup2(fd, game.fds[other]) < 0 ? -1 : 0); break;
    default: LOG(close(fd)), game.fds[game.slot] = -1;
    }
}

static void log_readiness(void) {
    say(" | ready");
    for (int i = 0; i < SLOTS; i++) {
        say(" %x", game.fds[i] < 0 ? 0 : events_of(game.fds[i]));
    }
    for (int i = 0; i < 2; i++) {
        struct epoll_event events[SLOTS];
        char marks[] = "......";
        for (int left = OK(epoll_wait(game.edges[i], events, SLOTS, 0)); left-- > 0;) {
            const uint32_t slot = events[left].data.u32;
            marks[slot] = state_of(game.fds[slot]) == TCP_FIN_WAIT2 ? '.' : "io"[i];
        }
        /* Kernels differ in whether a Unix socket reports room after it has failed to send. */
        if (i == 1 && game.step == unix_step && strstr(game.line, "= -1")) {
            marks[game.slot] = '.';
        }
        say(" %s", marks);
    }
}

PROGRAM(play) {
    char(*log)[LINE] = (void *)game.line;
    memset(game.fds, -1, sizeof game.fds);
    game.edges[0] = OK(epoll_create1(0)), game.edges[1] = OK(epoll_create1(0));
    for (int i = 0; i < CALLS; i++) {
        game.line = log[i], game.slot = below(SLOTS);
        snprintf(game.line, LINE, "%d:", game.slot);
        game.step();
        log_readiness();
    }
    for (int i = 0; i < SLOTS; i++) {
        close(game.fds[i]);
    }
    close(game.edges[0]), close(game.edges[1]);
}

/* Each round has new ports, since the kernel keeps some of the last one's in TIME_WAIT. */
static void prepare(int seed, log_t log) {
    if (game.first_port == 0 || game.first_port > 30000) {
        isolate_network();
        game.first_port = 1024;
    }
    game.state = (uint64_t)seed, game.line = log[0], game.first_port += PORTS;
}

static int setting(const char *name, int otherwise) {
    return getenv(name) ? atoi(getenv(name)) : otherwise;
}

/* A timer of the kernel's may fire within a round, so the kernel gets a few tries to agree. */
static void compare(void (*step)(void)) {
    static log_t real, simulated;
    const int first = setting("FIRST_SEED", 0), count = setting("SEEDS", 200);
    signal(SIGPIPE, SIG_IGN);
    game.step = step;
    for (int seed = first; seed < first + count; seed++) {
        prepare(seed, simulated);
        OK(run_seed(play, (xco_sim_options_t){.seed = (uint64_t)seed}, NULL));
        int same = 0;
        for (int try = 0; try < TRIES && same < CALLS; try++) {
            prepare(seed, real);
            play(NULL);
            for (same = 0; same < CALLS && strcmp(real[same], simulated[same]) == 0;) {
                same++;
            }
        }
        if (same < CALLS) {
            for (int i = 0; i < same; i++) {
                fprintf(stderr, "%s\n", real[i]);
            }
            FAIL("seed %d\n%s  (kernel)\n%s  (simulated)", seed, real[same], simulated[same]);
        }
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

TEST(random_calls_agree_on_epoll_and_pipes) {
    compare(epoll_step);
}
