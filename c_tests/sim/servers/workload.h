/* What the clients do to the host "server" during the faults, and what they expect of it. */
#ifndef WORKLOAD_H
#define WORKLOAD_H

#include "client.h"

enum { CLIENTS = 3, WRITES = 60 };

typedef struct {
    /* One client's work. The argument points to its number. */
    xco_fiber_fn client;
    /* Called when the faults are over, unless it is NULL. */
    int (*check)(void);
} workload_t;

/* For a server that speaks Redis's SET and GET: no write that it has acknowledged is lost. */
extern const workload_t durable;

/* For memcached, which may forget at a restart: no reply is wrong. */
extern const workload_t cached;

/* Each key is written once, so a request that arrives late changes nothing. Its value follows from
 * it, and many are longer than a sector. */
typedef struct {
    char text[1500];
} value_t;

static inline value_t value_of(int key) {
    value_t value = {{0}};
    for (int i = 0; i <= key * 97 % 1400; i++) value.text[i] = 'a' + (key + i * i) % 26;
    return value;
}

#endif
