#include "support.h"

#include <netdb.h>

seen_t seen;

int not_negative(const char *file, int line, const char *call, ssize_t result) {
    if (result < 0) {
        const char *reason = strerror(result == -1 ? errno : (int)-result);
        test_fail(file, line, "%s is %zd (%s)", call, result, reason);
    }
    return (int)result;
}

int run_seed(xco_fiber_fn test, xco_sim_options_t options, uint64_t *digest) {
    options.size = sizeof options;
    seen = (seen_t){0};
    clear_notes();
    return xco_sim_run(test, NULL, &options, digest);
}

void pass_seeds(xco_fiber_fn test, xco_sim_options_t options, uint64_t count) {
    for (options.seed = 0; options.seed < count; options.seed++) {
        CHECK_EQ(run_seed(test, options, NULL), 0);
    }
}

void nap(uint64_t duration) {
    OK(xco_fiber_sleep(duration));
}

void stay(void) {
    xco_fiber_sleep(XCO_FOREVER);
}

uint64_t in(uint64_t duration) {
    return xco_fiber_deadline(duration);
}

uint64_t uptime(void) {
    return monotonic() - US;
}

void boot(const char *name, xco_fiber_fn program) {
    OK(xco_sim_host(name, program, NULL));
    nap(US);
}

xco_fiber_t *go(xco_cotask_fn fn, uintptr_t arg) {
    xco_fiber_t *fiber;
    OK(xco_sched_spawn(xco_sched_self(), fn, arg, &fiber));
    return fiber;
}

void wait_for(xco_fiber_t *fiber) {
    OK(xco_fiber_join(fiber, NULL, XCO_FOREVER));
}

pthread_t start_thread(void *(*body)(void *), void *arg) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, arg), 0);
    return thread;
}

void *join_thread(pthread_t thread) {
    void *result;
    CHECK_EQ(pthread_join(thread, &result), 0);
    return result;
}

FIBER(echo) {
    char buffer[4 * KIB];
    ssize_t count;
    while ((count = xco_io_read((int)arg, buffer, sizeof buffer, XCO_FOREVER)) > 0) {
        seen.count += count;
        xco_io_write_all((int)arg, buffer, (size_t)count, NULL, XCO_FOREVER);
    }
    xco_io_close((int)arg);
}

int echo_server(void *arg) {
    (void)arg;
    int listener = OK(xco_io_listen(":7", 0, XCO_FOREVER)), client;
    while ((client = xco_io_accept(listener, NULL, XCO_FOREVER)) >= 0) {
        xco_fiber_release(go(echo, (uintptr_t)client));
    }
    return client;
}

int deaf_server(void *arg) {
    seen.fd = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    OK(listen(seen.fd, 1));
    return idle(arg);
}

int idle(void *arg) {
    (void)arg;
    stay();
    return 0;
}

struct sockaddr_in address_of(const char *host, int port) {
    struct addrinfo *found;
    CHECK_EQ(getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found), 0);
    struct sockaddr_in address = *(struct sockaddr_in *)found->ai_addr;
    freeaddrinfo(found);
    address.sin_port = htons((uint16_t)port);
    return address;
}

int dial(const char *host, int port) {
    struct sockaddr_in address = address_of(host, port);
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    if (connect(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        close(fd);
        return -1;
    }
    return fd;
}

void round_trip(int fd) {
    char reply[5] = "";
    CHECK_EQ(write(fd, "ping", 4), 4);
    CHECK_EQ(recv(fd, reply, 4, MSG_WAITALL), 4);
    CHECK_STR(reply, "ping");
}
