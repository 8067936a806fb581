#include "fixtures.h"

#include <dirent.h>

FIBER(call_body) {
    ((void (*)(void))arg)();
}

void run_hooked(void (*body)(void)) {
    start_real();
    run_hooked_once_started(body);
}

void run_hooked_once_started(void (*body)(void)) {
    CHECK_EQ(xco_hook_enable(sched), 0);
    spawn(call_body, (uintptr_t)body);
    finish();
}

FIBER(do_nothing) {}

xco_fiber_t *start_witness(void) {
    /* A real wait restarts the count of calls after which a fiber yields for fairness. */
    xco_fiber_shield();
    pair_t pair = pipe_pair();
    CHECK_EQ(xco_fiber_wait_fd(pair.in, XCO_READABLE, xco_fiber_deadline(MS)), -ETIMEDOUT);
    CHECK_EQ(close(pair.in) | close(pair.out), 0);
    xco_fiber_unshield();
    return spawn(do_nothing, 0);
}

bool has_ended(xco_fiber_t *fiber) {
    xco_fiber_shield();
    bool ended = xco_fiber_join(fiber, NULL, 0) == 0;
    xco_fiber_unshield();
    return ended;
}

uintptr_t result_of(xco_fiber_t *fiber) {
    uintptr_t result;
    xco_fiber_shield();
    CHECK_EQ(xco_fiber_join(fiber, &result, XCO_FOREVER), 0);
    xco_fiber_unshield();
    return result;
}

void join(xco_fiber_t *fiber) {
    result_of(fiber);
}

FIBER(write_later) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_EQ(write(arg, "hi", 2), 2);
}

FIBER(close_later) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_EQ(close(arg), 0);
}

FIBER(cancel_later) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    xco_fiber_cancel((xco_fiber_t *)arg);
}

static uintptr_t count_bytes(xco_task_t *task, uintptr_t fd) {
    (void)task;
    char buffer[16 * KIB];
    uintptr_t total = 0;
    for (ssize_t count; (count = read(fd, buffer, sizeof buffer)) > 0;) {
        total += count;
    }
    return total;
}

xco_fiber_t *soon_write(int fd) {
    return spawn(write_later, fd);
}

xco_fiber_t *soon_close(int fd) {
    return spawn(close_later, fd);
}

xco_fiber_t *soon_cancel(void) {
    return spawn(cancel_later, (uintptr_t)xco_fiber_self());
}

xco_fiber_t *start_draining(int fd) {
    return spawn(count_bytes, fd);
}

pair_t pipe_pair(void) {
    int fds[2];
    CHECK_EQ(pipe(fds), 0);
    return (pair_t){fds[0], fds[1]};
}

pair_t unix_pair(int type) {
    int fds[2];
    CHECK_EQ(socketpair(AF_UNIX, type, 0, fds), 0);
    return (pair_t){fds[0], fds[1]};
}

int loopback_socket(int type, struct sockaddr_in *address) {
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *address;
    int fd = socket(AF_INET, type, 0);
    CHECK_EQ(bind(fd, (struct sockaddr *)address, size), 0);
    CHECK_EQ(getsockname(fd, (struct sockaddr *)address, &size), 0);
    return fd;
}

int listen_on_loopback(int backlog, struct sockaddr_in *address) {
    int fd = loopback_socket(SOCK_STREAM, address);
    CHECK_EQ(listen(fd, backlog), 0);
    return fd;
}

static int connected_to(const struct sockaddr_in *address) {
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(connect(fd, (const struct sockaddr *)address, sizeof *address), 0);
    return fd;
}

int listen_and_ignore(struct sockaddr_in *address) {
    struct pollfd listener = {.fd = listen_on_loopback(0, address), .events = POLLIN};
    connected_to(address);
    CHECK_EQ(poll(&listener, 1, -1), 1);
    return listener.fd;
}

pair_t tcp_pair(void) {
    struct sockaddr_in address;
    int listener = listen_on_loopback(1, &address);
    pair_t pair = {.out = connected_to(&address)};
    pair.in = accept(listener, NULL, NULL);
    CHECK(pair.in >= 0);
    CHECK_EQ(close(listener), 0);
    return pair;
}

void set_timeout(int fd, int option, int milliseconds) {
    struct timeval time = {milliseconds / 1000, milliseconds % 1000 * 1000};
    CHECK_EQ(setsockopt(fd, SOL_SOCKET, option, &time, sizeof time), 0);
}

const char *scratch_path(const char *name) {
    static char path[256];
    CHECK(getenv("SCRATCH") != NULL);
    snprintf(path, sizeof path, "%s/%d-%s", getenv("SCRATCH"), (int)getpid(), name);
    return path;
}

int open_descriptors(void) {
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder != NULL);
    int count = 0;
    while (readdir(folder) != NULL) {
        count++;
    }
    closedir(folder);
    return count;
}

struct timespec calendar_in(uint64_t duration) {
    struct timespec time;
    CHECK_EQ(clock_gettime(CLOCK_REALTIME, &time), 0);
    duration += time.tv_nsec;
    return (struct timespec){time.tv_sec + duration / SECOND, duration % SECOND};
}
