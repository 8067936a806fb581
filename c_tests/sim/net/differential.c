#include "differential.h"

#include <signal.h>
#include <stdarg.h>

enum { CALLS = 120, LINE = 200, TRIES = 4 };

typedef char log_t[CALLS][LINE];

game_t game;

int below(int limit) {
    game.state = game.state * 6364136223846793005u + 1442695040888963407u;
    return (int)((game.state >> 33) % (unsigned)limit);
}

void say(const char *format, ...) {
    const size_t length = strlen(game.line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(game.line + length, LINE - length, format, arguments);
    va_end(arguments);
}

long log_result(const char *call, long result) {
    const int error = errno;
    say(" %.*s = %ld", (int)strcspn(call, "("), call, result);
    if (result < 0) {
        say(" (%s)", strerror(error));
    }
    return result;
}

int shown(int number) {
    say(" %#x", number);
    return number;
}

int place(int slot, int fd) {
    say(" into %d", slot);
    log_result("", fd < 0 ? -1 : 0);
    if (fd >= 0) {
        close(game.fds[slot]);
        game.fds[slot] = fd, game.roles[slot] = NONE;
    }
    return fd;
}

int place_socket(int slot, int fd) {
    static const uint32_t events[] = {EPOLLIN | EPOLLRDHUP, EPOLLOUT};
    place(slot, fd);
    for (int i = 0; i < 2 && fd >= 0; i++) {
        struct epoll_event event = {events[i] | EPOLLET, {.u32 = (uint32_t)slot}};
        OK(epoll_ctl(game.edges[i], EPOLL_CTL_ADD, fd, &event));
    }
    return fd;
}

/* The kernel may delay the ACK of a FIN, and with it the step from FIN_WAIT1 to FIN_WAIT2. */
int state_of(int fd) {
    const int state = get_option(fd, IPPROTO_TCP, TCP_INFO) & 0xFF;
    return state == TCP_FIN_WAIT1 ? TCP_FIN_WAIT2 : state;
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
        const bool is_unix = get_option(game.fds[game.slot], SOL_SOCKET, SO_DOMAIN) == AF_UNIX;
        if (i == 1 && is_unix && strstr(game.line, "= -1")) {
            marks[game.slot] = '.';
        }
        say(" %s", marks);
    }
}

PROGRAM(play) {
    char(*log)[LINE] = (void *)game.line;
    memset(game.fds, -1, sizeof game.fds);
    game.has_connected_from_one = false;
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
void compare(void (*step)(void)) {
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
