/* What the I/O tests share, on top of the scheduler's support. Include this first.
 * All traffic stays between sockets that a case made itself, on loopback. */
#ifndef IO_SUPPORT_H
#define IO_SUPPORT_H

#include "../sched/support.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdatomic.h>

/* A case whose body is a fiber on the real clock. The scheduler must then run to its end. */
#define FIBER_TEST(name)                                                                           \
    static void name##_case(void);                                                                 \
    TEST(name) {                                                                                   \
        start_real();                                                                              \
        run_in_fiber(name##_case);                                                                 \
        finish();                                                                                  \
    }                                                                                              \
    static void name##_case(void)

/* Defines a fiber function whose body returns the result of a call, for `outcome` to collect. */
#define CALLER(name)                                                                               \
    static ssize_t name##_body(uintptr_t arg);                                                     \
    static uintptr_t name(xco_task_t *task, uintptr_t arg) {                                       \
        (void)task;                                                                                \
        return (uintptr_t)name##_body(arg);                                                        \
    }                                                                                              \
    static ssize_t name##_body(__attribute__((unused)) uintptr_t arg)

/* The value of a call that must not fail. */
#define OK(call) checked(__FILE__, __LINE__, #call, call)
int checked(const char *file, int line, const char *call, ssize_t result);

/* Spawns the body, then runs the scheduler until it is out of work. */
void run_in_fiber(void (*body)(void));

/* A deadline that only a hang reaches. */
uint64_t patiently(void);
uint64_t after(uint64_t duration);

/* Sleeps, so that what other fibers have asked for reaches the kernel. */
void settle(void);
/* Spawns a fiber, and checks that it is still waiting once it has settled. */
xco_fiber_t *blocked(xco_cotask_fn fn, uintptr_t arg);
bool has_ended(xco_fiber_t *fiber);
ssize_t outcome(xco_fiber_t *fiber);

/* Fibers that make one call with no deadline. read_byte returns the byte if it gets one. */
uintptr_t read_byte(xco_task_t *task, uintptr_t fd);
uintptr_t write_byte(xco_task_t *task, uintptr_t fd);
uintptr_t accept_one(xco_task_t *task, uintptr_t listener);
/* Echoes until the end of the stream, then closes it. */
uintptr_t echo(xco_task_t *task, uintptr_t fd);

typedef struct {
    int near, far;
} pair_t;

/* All are the library's, and so need xco_io_close. tcp_pair needs a fiber. */
int listen_on_loopback(void);
int connect_to(int listener);
pair_t tcp_pair(void);
pair_t unix_pair(void);
pipe_t io_pipe(void);
void close_pair(pair_t pair);

/* A blocking socket that the library has never seen, bound to a free port. */
int plain_bound_socket(void);
/* A blocking socket connected to the address. */
int plain_connect(const xco_io_address_t *address);
/* Makes the close of this socket reset its connection. */
void reset_on_close(int fd);

xco_io_address_t local_address(int fd);
int port_of(int fd);
/* These three return a buffer that the thread's next call of the same function overwrites. */
const char *text_of(const xco_io_address_t *address);
const char *name_of(int fd);
__attribute__((format(printf, 1, 2))) const char *formatted(const char *format, ...);

void say(int fd, const char *text);
/* Reads as many bytes as the text has, and compares them. */
void hear(int fd, const char *text);
void hear_end(int fd);

/* A stream in which a lost, repeated or misplaced piece shows. */
void make_pattern(unsigned char *bytes, size_t length, size_t position);
void check_pattern(const unsigned char *bytes, size_t length, size_t position);
/* Returns the length of the pattern read before the end of the stream. */
uintptr_t read_pattern(xco_task_t *task, uintptr_t fd);

/* The name of a file, not yet made, that is removed when the case ends. One for each case. */
const char *scratch_path(void);

/* Raises the process's limit, or skips the case. */
void allow_descriptors(unsigned count);
int open_descriptors(void);
int lowest_free_descriptor(void);
bool is_open(int fd);
bool is_nonblocking(int fd);
bool closes_on_exec(int fd);

uint64_t cpu_time(void);
/* Sleeps, and checks that the process used little of that time. */
void check_idle(void);

/* A pool job that blocks its thread until open_gate, then returns its argument. */
uintptr_t wait_at_gate(uintptr_t arg);
extern atomic_int gate_arrivals;
extern atomic_int gate_departures;
void await_arrivals(int count);
void open_gate(void);
/* A fiber that offloads wait_at_gate, and returns its result or the error. */
uintptr_t offload_gate(xco_task_t *task, uintptr_t arg);
/* Shrinks the pool to one thread, and keeps that at the gate. */
xco_fiber_t *occupy_pool(void);

/* Runs a fiber on a new thread and scheduler. */
typedef struct {
    pthread_t thread;
    xco_sched_t *sched;
} worker_t;

worker_t start_worker(xco_cotask_fn fn, uintptr_t arg);
void finish_worker(worker_t worker);

#endif
