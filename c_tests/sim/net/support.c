#include "support.h"

#include <net/if.h>
#include <sched.h>

void isolate_network(void) {
    if (unshare(CLONE_NEWNET) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) {
        test_skip("there are no network namespaces");
    }
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    OK(ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}));
    OK(close(fd));
}

int set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value);
}

int get_option(int fd, int level, int name) {
    int value = 0;
    return getsockopt(fd, level, name, &value, &(socklen_t){sizeof value}) < 0 ? -1 : value;
}

int events_of(int fd) {
    const short bands = POLLPRI | POLLRDNORM | POLLRDBAND | POLLWRNORM | POLLWRBAND;
    struct pollfd entry = {fd, POLLIN | POLLOUT | POLLRDHUP | bands, 0};
    OK(poll(&entry, 1, 0));
    return entry.revents;
}

struct sockaddr_in ipv4(const char *address, int port) {
    return (struct sockaddr_in){AF_INET, htons((uint16_t)port), {inet_addr(address)}, {0}};
}

struct sockaddr_in name_of(int fd) {
    struct sockaddr_in address;
    OK(getsockname(fd, (void *)&address, &(socklen_t){sizeof address}));
    return address;
}

int bind_to(int fd, struct sockaddr_in address) {
    return bind(fd, (void *)&address, sizeof address);
}

int connect_to(int fd, struct sockaddr_in address) {
    return connect(fd, (void *)&address, sizeof address);
}

ssize_t send_to(int fd, const char *text, struct sockaddr_in address) {
    return sendto(fd, text, strlen(text), 0, (void *)&address, sizeof address);
}

int bound(int type) {
    int fd = OK(socket(AF_INET, type, 0));
    OK(bind_to(fd, ipv4("127.0.0.1", 0)));
    return fd;
}

void tcp_pair(int fds[2]) {
    int listener = bound(SOCK_STREAM);
    OK(listen(listener, 1));
    OK(connect_to(fds[0] = OK(socket(AF_INET, SOCK_STREAM, 0)), name_of(listener)));
    fds[1] = OK(accept(listener, NULL, NULL));
    OK(close(listener));
}

static char buffer[64 * KIB];

long send_until_full(int fd) {
    long total = 0;
    for (ssize_t count; (count = send(fd, buffer, sizeof buffer, MSG_DONTWAIT)) > 0;) {
        total += count;
    }
    return total;
}

long receive_all(int fd) {
    long total = 0;
    for (ssize_t count; (count = recv(fd, buffer, sizeof buffer, MSG_DONTWAIT)) > 0;) {
        total += count;
    }
    return total;
}
