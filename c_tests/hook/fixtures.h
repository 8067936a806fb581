/* What the tests of xco-hook share. Include this first.
 *
 * Most cases need no clock to show that a call blocks only its fiber: what the call waits for is
 * done by another fiber of the same thread, so a call that blocked the thread would never end. */
#ifndef HOOK_FIXTURES_H
#define HOOK_FIXTURES_H

#include "sched/support.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "xco_hook.h"

/* A case whose body is a fiber of a scheduler that has the hooks enabled. */
#define HOOKED(name)                                                                               \
    static void name(void);                                                                        \
    TEST(name) {                                                                                   \
        run_hooked(name);                                                                          \
    }                                                                                              \
    static void name(void)

/* The same on the virtual clock, where a sleep outlasts all work, however slow the machine is. */
#define HOOKED_VIRTUAL(name)                                                                       \
    static void name(void);                                                                        \
    TEST(name) {                                                                                   \
        start_virtual();                                                                           \
        run_hooked_once_started(name);                                                             \
    }                                                                                              \
    static void name(void)

#define CHECK_FAILS(call, error)                                                                   \
    do {                                                                                           \
        errno = 0;                                                                                 \
        CHECK_EQ(call, -1);                                                                        \
        CHECK_EQ(errno, error);                                                                    \
    } while (0)

/* Checks whether another fiber got a turn during a statement. */
#define CHECK_SWITCHES(expected, ...)                                                              \
    do {                                                                                           \
        xco_fiber_t *witness = start_witness();                                                    \
        __VA_ARGS__;                                                                               \
        test_check_eq(__FILE__, __LINE__, "a switch in " #__VA_ARGS__, has_ended(witness),         \
                      expected);                                                                   \
    } while (0)

void run_hooked(void (*body)(void));
void run_hooked_once_started(void (*body)(void));
xco_fiber_t *start_witness(void);
bool has_ended(xco_fiber_t *fiber);
void join(xco_fiber_t *fiber);

/* Each starts a fiber that acts once the caller has had to wait. */
xco_fiber_t *soon_write(int fd); /* writes "hi" */
xco_fiber_t *soon_close(int fd);
xco_fiber_t *soon_cancel(void); /* cancels the caller */
/* Starts a fiber that reads `fd` to its end, and whose result is the number of bytes. */
xco_fiber_t *start_draining(int fd);
uintptr_t result_of(xco_fiber_t *fiber);

/* All of these are plain blocking descriptors. Bytes go from `out` to `in`. */
typedef struct {
    int in, out;
} pair_t;

pair_t pipe_pair(void);
pair_t unix_pair(int type);
pair_t tcp_pair(void);
int loopback_socket(int type, struct sockaddr_in *address);
int listen_on_loopback(int backlog, struct sockaddr_in *address);
/* A listener whose backlog is full, so that a connection to it waits. */
int listen_and_ignore(struct sockaddr_in *address);
void set_timeout(int fd, int option, int milliseconds);
/* The time of day that is `duration` from now. */
struct timespec calendar_in(uint64_t duration);

/* A path in the suite's own temporary folder. The text lasts until the next call. */
const char *scratch_path(const char *name);
int open_descriptors(void);

#endif
