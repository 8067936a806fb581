/* What the simulator's tests share. Include this first. */
#ifndef SIM_SUPPORT_H
#define SIM_SUPPORT_H

#include "sched/support.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <time.h>

#include "xco_sim.h"

/* A host's program, or a test's. Its body sees `arg`, and the result is 0. */
#define PROGRAM(name)                                                                              \
    static void name##_body(void *arg);                                                            \
    static int name(void *arg) {                                                                   \
        name##_body(arg);                                                                          \
        return 0;                                                                                  \
    }                                                                                              \
    static void name##_body(__attribute__((unused)) void *arg)

/* A case whose body runs on the host "test", once for each of a few seeds. */
#define SIM_TEST(name)                                                                             \
    static int name##_program(void *arg);                                                          \
    TEST(name) {                                                                                   \
        pass_seeds(name##_program, (xco_sim_options_t){0}, 25);                                    \
    }                                                                                              \
    PROGRAM(name##_program)

/* A case that passes on Linux itself, and then in the same way in a simulation. */
#define BOTH_TEST(name)                                                                            \
    static int name##_program(void *arg);                                                          \
    TEST(name) {                                                                                   \
        name##_program(NULL);                                                                      \
        pass_seeds(name##_program, (xco_sim_options_t){0}, 25);                                    \
    }                                                                                              \
    PROGRAM(name##_program)

#define OK(call) not_negative(__FILE__, __LINE__, #call, call)
int not_negative(const char *file, int line, const char *call, ssize_t result);

/* libc's own function, as if the simulator had never heard of it. */
#define UNLISTED(name) ((__typeof__(&name))dlsym(dlopen("libc.so.6", RTLD_LAZY), #name))

#define CHECK_ERRNO(call, error) (CHECK_EQ(call, -1), CHECK_EQ(errno, error))

/* What the hosts of one run tell the test. It is zeroed before each run. */
typedef struct {
    long count, other;
    uint64_t time;
    bool flag;
    int fd;
} seen_t;
extern seen_t seen;

int run_seed(xco_fiber_fn test, xco_sim_options_t options, uint64_t *digest);
/* Checks that the seeds from 0 on all give 0. */
void pass_seeds(xco_fiber_fn test, xco_sim_options_t options, uint64_t count);

/* Adds a host, and lets it run until it first waits. */
void boot(const char *name, xco_fiber_fn program);
xco_fiber_t *go(xco_cotask_fn fn, uintptr_t arg);
void wait_for(xco_fiber_t *fiber);
pthread_t start_thread(void *(*body)(void *), void *arg);
void *join_thread(pthread_t thread);
void nap(uint64_t duration);
void stay(void);
uint64_t in(uint64_t duration);
/* The time since the run began, by CLOCK_MONOTONIC. */
uint64_t uptime(void);

/* Programs. The first serves port 7 and counts the bytes, the second only listens there. */
int echo_server(void *arg);
int deaf_server(void *arg);
int idle(void *arg);

/* These take libc's way, with blocking descriptors. */
struct sockaddr_in address_of(const char *host, int port);
int dial(const char *host, int port);
void round_trip(int fd);

#endif
