/* The random calls on epoll instances, pipes and counters. */
#include "differential.h"

#include <sys/eventfd.h>

static char bytes[20000];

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

TEST(random_calls_agree_on_epoll_and_pipes) {
    compare(epoll_step);
}
