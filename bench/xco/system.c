/* Sockets, pipes, look-ups, processes and signals. All traffic stays on this machine. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <spawn.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "in_fiber.h"

static void close_any(int fd) {
    REQUIRE((plain ? close(fd) : xco_io_close(fd)) == 0);
}

static void make_pipe(int ends[2]) {
    REQUIRE((plain ? pipe(ends) : xco_io_pipe(ends)) == 0);
}

/* A socket on a free port of the loopback interface. */
static int bound_socket(int type, xco_io_address_t *address) {
    int flags = type == SOCK_DGRAM ? XCO_IO_DATAGRAM : 0;
    int fd = xco_io_listen("127.0.0.1:0", flags, XCO_FOREVER);
    REQUIRE(fd >= 0 && xco_io_local_address(fd, address) == 0);
    REQUIRE(!plain || xco_io_disown(fd) == 0);
    return fd;
}

/* One of the two sides of a round trip, whose messages have SIZE bytes. */
typedef struct {
    int in, out;
    xco_io_address_t peer; /* its length is 0 except for datagrams */
    char *message;
} side_t;

static side_t sides[2];
static bool waits_first; /* xco only waits, and libc moves the bytes */

static void send_message(side_t *side) {
    const xco_io_address_t *to = &side->peer;
    ssize_t count;
    if (to->length > 0) {
        count = plain ? sendto(side->out, side->message, size, 0, (void *)&to->storage, to->length)
                      : xco_io_sendto(side->out, side->message, size, to, XCO_FOREVER);
    } else {
        count = plain || waits_first ? write(side->out, side->message, size)
                                     : xco_io_write(side->out, side->message, size, XCO_FOREVER);
    }
    REQUIRE(count == (ssize_t)size);
}

/* It asks for more than there is, as a program does that cannot know the length. */
static void receive_message(side_t *side) {
    xco_io_address_t *from = &side->peer;
    size_t room = 2 * size;
    ssize_t count;
    if (from->length > 0) {
        count = plain ? recvfrom(side->in, side->message, room, 0, (void *)&from->storage,
                                 &from->length)
                      : xco_io_recvfrom(side->in, side->message, room, from, XCO_FOREVER);
    } else if (plain || waits_first) {
        REQUIRE(plain || xco_fiber_wait_fd(side->in, XCO_READABLE, XCO_FOREVER) == XCO_READABLE);
        count = read(side->in, side->message, room);
    } else {
        count = xco_io_read(side->in, side->message, room, XCO_FOREVER);
    }
    REQUIRE(count == (ssize_t)size);
    side->message[size - 1]++;
}

static int take_a_side(void *index) {
    side_t *side = &sides[(uintptr_t)index];
    for (size_t i = 0; i < iterations; i++) {
        (index ? receive_message : send_message)(side);
        (index ? send_message : receive_message)(side);
    }
    return 0;
}

static void take_both_sides_with_epoll(void) {
    int poller = epoll_create1(0);
    for (int i = 0; i < 2; i++) {
        struct epoll_event event = {EPOLLIN | EPOLLET, {.ptr = &sides[i]}};
        REQUIRE(epoll_ctl(poller, EPOLL_CTL_ADD, sides[i].in, &event) == 0);
    }
    side_t *side = &sides[0];
    for (size_t i = 0; i < 2 * iterations; i++) {
        struct epoll_event event;
        send_message(side);
        REQUIRE(epoll_wait(poller, &event, 1, -1) == 1);
        side = event.data.ptr;
        receive_message(side);
    }
    close(poller);
}

static void round_trips(void) {
    for (int i = 0; i < 2; i++) {
        sides[i].message = bench_alloc(2, size);
    }
    start_clock(bench_now);
    if (plain && !hooked) {
        take_both_sides_with_epoll();
    } else {
        in_fibers(2, take_a_side);
    }
    stop_clock(iterations);
    REQUIRE(sides[0].message[size - 1] == (char)(2 * iterations));
}

static void over_a_socket(void) {
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    for (int i = 0; i < 2; i++) {
        REQUIRE(plain || xco_io_adopt(ends[i]) == 0);
        sides[i].in = sides[i].out = ends[i];
    }
    round_trips();
}

static void over_pipes(void) {
    for (int i = 0; i < 2; i++) {
        int ends[2];
        make_pipe(ends);
        sides[i].in = ends[0];
        sides[!i].out = ends[1];
    }
    round_trips();
}

static void over_datagrams(void) {
    for (int i = 0; i < 2; i++) {
        sides[i].in = sides[i].out = bound_socket(SOCK_DGRAM, &sides[!i].peer);
    }
    round_trips();
}

static void wait_fd(void) {
    waits_first = true;
    over_a_socket();
}

/* A poll of SIZE pipes. The byte that ends it comes from another fiber, once the poll waits; libc
 * has no other fiber, so it writes the byte first. */
static struct pollfd *polled;
static int *writing_ends;
static xco_sched_semaphore_t polling;

static void write_byte(size_t turn) {
    REQUIRE(write(writing_ends[turn % size], "x", 1) == 1);
}

static int poll_or_write(void *is_writer) {
    for (size_t turn = 0; turn < iterations; turn++) {
        if (is_writer) {
            REQUIRE(xco_sched_semaphore_acquire(&polling, XCO_FOREVER) == 0);
            write_byte(turn);
            continue;
        }
        plain && !hooked ? write_byte(turn) : xco_sched_semaphore_release(&polling, 1);
        REQUIRE((plain ? poll(polled, size, -1) : xco_io_poll(polled, size, XCO_FOREVER)) == 1);
        struct pollfd *ready = &polled[turn % size];
        char byte;
        REQUIRE(ready->revents == POLLIN && read(ready->fd, &byte, 1) == 1);
    }
    return 0;
}

static void poll_pipes(void) {
    polled = bench_alloc(size, sizeof *polled);
    writing_ends = bench_alloc(size, sizeof *writing_ends);
    for (size_t i = 0; i < size; i++) {
        int ends[2];
        make_pipe(ends);
        polled[i] = (struct pollfd){ends[0], POLLIN, 0};
        writing_ends[i] = ends[1];
    }
    start_clock(bench_now);
    in_fibers(plain && !hooked ? 1 : 2, poll_or_write);
    stop_clock(iterations);
}

/* With TCP_NODELAY, as xco_io_connect does. */
static int connect_plainly(const xco_io_address_t *to) {
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    REQUIRE(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
    return connect(fd, (void *)&to->storage, to->length) == 0 ? fd : -1;
}

/* SIZE connections are open at once. */
static void connections(void) {
    xco_io_address_t address;
    char text[XCO_IO_ADDRESS_MAX];
    int *clients = bench_alloc(size, sizeof *clients);
    int listener = bound_socket(SOCK_STREAM, &address);
    REQUIRE(xco_io_format_address(&address, text, sizeof text) > 0);
    /* The server resets each connection, so that none keeps a port in TIME_WAIT. */
    struct linger reset = {1, 0};
    REQUIRE(setsockopt(listener, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) == 0);

    start_clock(bench_now);
    for (size_t left = share(); left > 0; left--) {
        for (size_t i = 0; i < size; i++) {
            clients[i] = plain ? connect_plainly(&address) : xco_io_connect(text, 0, XCO_FOREVER);
            REQUIRE(clients[i] >= 0);
        }
        for (size_t i = 0; i < size; i++) {
            close_any(plain ? accept4(listener, NULL, NULL, SOCK_CLOEXEC)
                            : xco_io_accept(listener, NULL, XCO_FOREVER));
            close_any(clients[i]);
        }
    }
    stop_clock(size * share());
}

static const char *host, *host_and_port;

static int look_up_often(void *index) {
    (void)index;
    for (size_t left = share(); left > 0; left--) {
        xco_io_address_t first;
        if (plain) {
            struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
            REQUIRE(getaddrinfo(host, "80", &hints, &found) == 0);
            memcpy(&first.storage, found->ai_addr, found->ai_addrlen);
            freeaddrinfo(found);
        } else {
            REQUIRE(xco_io_resolve(host_and_port, 0, &first, 1, XCO_FOREVER) == 1);
        }
        struct sockaddr_in start; /* an IPv6 address has its port in the same place */
        memcpy(&start, &first.storage, sizeof start);
        REQUIRE(start.sin_port == htons(80));
    }
    return 0;
}

/* SIZE fibers look up at once. */
static void look_ups(const char *name, const char *with_port) {
    host = name;
    host_and_port = with_port;
    start_clock(bench_now);
    in_fibers(size, look_up_often);
    stop_clock(size * share());
}

static void look_up_number(void) {
    look_ups("127.0.0.1", "127.0.0.1:80");
}

static void look_up_name(void) {
    look_ups("localhost", "localhost:80");
}

/* SIZE children are started before the first is waited for. */
static void processes(void) {
    static const char *const arguments[] = {"true", NULL};
    pid_t *ids = bench_alloc(size, sizeof *ids);
    xco_io_process_t **children = bench_alloc(size, sizeof *children);
    start_clock(bench_now);
    for (size_t left = share(); left > 0; left--) {
        for (size_t i = 0; i < size; i++) {
            REQUIRE((plain ? posix_spawnp(&ids[i], "true", NULL, NULL, (char **)arguments, environ)
                           : xco_io_process_start(&children[i], arguments, NULL)) == 0);
        }
        for (size_t i = 0; i < size; i++) {
            int status = -1;
            REQUIRE(plain ? waitpid(ids[i], &status, 0) == ids[i]
                          : xco_io_process_wait(children[i], &status, XCO_FOREVER) == 0);
            REQUIRE(status == 0);
            xco_io_process_free(children[i]);
        }
    }
    stop_clock(size * share());
}

/* Each signal goes to SIZE listeners. With libc, a handler writes it to a pipe for each. */
static int (*listeners)[2];

static void pass_signal_on(int number) {
    for (size_t i = 0; i < size; i++) {
        REQUIRE(write(listeners[i][1], &(char){(char)number}, 1) == 1);
    }
}

static void signals(void) {
    listeners = bench_alloc(size, sizeof *listeners);
    REQUIRE(!plain || signal(SIGUSR1, pass_signal_on) != SIG_ERR);
    for (size_t i = 0; i < size; i++) {
        REQUIRE(plain ? pipe(listeners[i]) == 0
                      : (listeners[i][0] = xco_io_catch_signals(&(int){SIGUSR1}, 1)) >= 0);
    }
    start_clock(bench_now);
    for (size_t left = iterations; left > 0; left--) {
        REQUIRE(raise(SIGUSR1) == 0);
        for (size_t i = 0; i < size; i++) {
            char number;
            REQUIRE(plain ? read(listeners[i][0], &number, 1) == 1 && number == SIGUSR1
                          : xco_io_wait_signal(listeners[i][0], XCO_FOREVER) == SIGUSR1);
        }
    }
    stop_clock(iterations);
    for (size_t i = 0; i < size; i++) {
        close_any(listeners[i][0]);
    }
}

FIBER_MAIN({"socket", over_a_socket}, {"pipe", over_pipes}, {"datagram", over_datagrams},
           {"wait-fd", wait_fd}, {"poll", poll_pipes}, {"connect", connections},
           {"look-up-number", look_up_number}, {"look-up-name", look_up_name},
           {"process", processes}, {"signal", signals})
