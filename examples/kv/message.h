/* What servers and clients send each other. A message is one UDP datagram that holds the struct as
 * it lies in memory, so all machines must have the same byte order. */
#ifndef MESSAGE_H
#define MESSAGE_H

#include "kv.h"

/* The store is small enough to be sent and saved whole. Of two tables the newer is that of the
 * later term, or within a term, that with more writes. */
typedef struct {
    uint64_t term;
    uint64_t writes;
    kv_entry_t entries[KV_KEYS];
} table_t;

enum {
    GET,     /* to the leader */
    PUT,     /* to the leader */
    ELECT,   /* "refuse all earlier terms from now on, and send me your table" */
    STORE,   /* "this is the table of the leader of `term`" */
    GRANTED, /* the two replies */
    REFUSED,
};

typedef struct {
    uint64_t kind;
    uint64_t id; /* a reply has that of its request */
    uint64_t term;
    kv_entry_t entry;
    table_t table;
} message_t;

/* In milliseconds. */
int64_t now(void);

uint64_t new_id(void);

/* A datagram that cannot be sent is as good as lost, so there is no result. */
void send_message(int fd, const message_t *message, const struct sockaddr_in *to);

/* False once the deadline has passed. `from` may be NULL. */
bool receive_message(int fd, message_t *message, struct sockaddr_in *from, int64_t deadline);

#endif
