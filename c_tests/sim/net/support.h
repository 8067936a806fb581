/* What the tests of the simulated network share. Include this first. */
#ifndef SIM_NET_SUPPORT_H
#define SIM_NET_SUPPORT_H

#include "../support.h"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/un.h>

/* A case whose body must pass on the kernel, and in a simulation. */
#define ON_BOTH(name)                                                                              \
    static int name##_program(void *arg);                                                          \
    TEST(name) {                                                                                   \
        pass_seeds(name##_program, (xco_sim_options_t){0}, 3);                                     \
        isolate_network();                                                                         \
        name##_program(NULL);                                                                      \
    }                                                                                              \
    PROGRAM(name##_program)

/* Gives the process a real network of its own, with nothing but a loopback interface. */
void isolate_network(void);

int set_option(int fd, int level, int name, int value);
int get_option(int fd, int level, int name);
/* What poll reports when it is asked for every event. */
int events_of(int fd);

struct sockaddr_in ipv4(const char *address, int port);
struct sockaddr_in name_of(int fd);
int bind_to(int fd, struct sockaddr_in address);
int connect_to(int fd, struct sockaddr_in address);
ssize_t send_to(int fd, const char *text, struct sockaddr_in address);
/* A socket of that type on a free port of 127.0.0.1. */
int bound(int type);
void tcp_pair(int fds[2]);
/* Writes until the call would wait, or reads until it gives no more. Both count the bytes. */
long send_until_full(int fd);
long receive_all(int fd);

#endif
