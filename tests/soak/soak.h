/* What the soak's driver and its traffic share. */
#ifndef SOAK_H
#define SOAK_H

#define _DEFAULT_SOURCE

#include <errno.h>
#include <stdatomic.h>
#include <stdint.h>

#include "xco_sched.h"

enum { THREADS = 4, STREAMS = 3, MICROSECOND = 1000 };

#define REQUIRE(condition) ((condition) ? (void)0 : soak_fail(__FILE__, __LINE__, #condition))
_Noreturn void soak_fail(const char *file, int line, const char *condition);

/* Each message is a new number, entered once by its sender and once by whoever ends up with it. */
typedef struct {
    const char *name;
    _Atomic uint64_t sent;
    _Atomic uint64_t received;
    _Atomic uint64_t checksum;
} ledger_t;

enum { CHANNEL, QUEUE, POST, SPAWN, OFFLOAD, TIMER, BYTES, LEDGERS };
extern ledger_t ledgers[LEDGERS];
void note_received(int ledger, uintptr_t message);

/* One end of a connection to a neighbouring thread. Each byte is a function of its position. */
typedef struct {
    int fd;
    uint64_t position;
} stream_t;

/* A thread and its scheduler. The threads form a ring. */
typedef struct node {
    xco_sched_t *sched;
    struct node *next;
    xco_sched_channel_t *channel;
    xco_queue_t queue;
    uintptr_t queue_buffer[2];
    stream_t outgoing[STREAMS];
    stream_t incoming[STREAMS];
} node_t;

/* Makes one attempt to move a message. Returns 0, -ETIMEDOUT or -ECANCELED. */
typedef int (*step_fn)(node_t *node, int lane);

typedef struct {
    step_fn step;
    int lanes;
} traffic_t;

enum { KINDS_OF_TRAFFIC = 10 };
extern const traffic_t traffic[KINDS_OF_TRAFFIC];

uint64_t random_below(uint64_t bound);

/* Returns the count of bytes, which it has checked, or an error. */
ssize_t stream_read(stream_t *stream, uint64_t deadline);

#endif
