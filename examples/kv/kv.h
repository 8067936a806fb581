/* A key-value store on three servers, which works while any two of them do.
 *
 * It is plain POSIX C and knows nothing of xco. main.c runs it on real sockets and files, and
 * simulate.c runs the same object files in the simulator. */
#ifndef KV_H
#define KV_H

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

enum { KV_SERVERS = 3, KV_KEYS = 8 };

typedef struct {
    char key[16];
    char value[32];
    uint64_t revision; /* how often the key has been written */
} kv_entry_t;

typedef struct {
    struct sockaddr_in servers[KV_SERVERS];
} kv_cluster_t;

/* Mistakes that can be switched on, for the simulator to find. */
typedef enum {
    KV_NO_BUG,
    KV_EARLY_REPLY,       /* a server replies first, and syncs afterwards */
    KV_STALE_LEADER,      /* the leader answers reads without checking that it still leads */
    KV_NO_DIRECTORY_SYNC, /* a server renames its file, and does not sync the directory */
} kv_bug_t;

/* Looks up three addresses of the form HOST:PORT. */
bool kv_find_cluster(kv_cluster_t *cluster, const char *const addresses[KV_SERVERS]);

/* Runs server number `self`, with its file in the working directory. It returns only when its disk
 * or socket fails, with a negative errno, and can then be run again. */
int kv_serve(const kv_cluster_t *cluster, int self, kv_bug_t bug);

typedef struct {
    const kv_cluster_t *cluster;
    int leader; /* the server to try first */
} kv_client_t;

/* Fills in the entry for `entry->key`, with revision 0 if there is none. -ETIMEDOUT if no leader
 * answers. */
int kv_get(kv_client_t *client, kv_entry_t *entry);

/* Writes the entry if its revision is the next for that key, so that a request which arrives late
 * or twice does no harm. It then fills in the entry as kv_get does, so the caller can see whether
 * it won. After -ETIMEDOUT the write may yet happen. */
int kv_put(kv_client_t *client, kv_entry_t *entry);

#endif
