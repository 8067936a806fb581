/* One server. The protocol is Paxos, with the whole table as the value.
 *
 * A server that hears of no leader picks a new term and asks the others to elect it. With one vote
 * beside its own it has a majority, and takes over the newer of the two tables. From then on it
 * answers a client only when a majority has stored its table. Any two majorities share a server,
 * so a later leader finds all that was answered, and an earlier one finds itself refused. */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "message.h"

enum { HEARTBEAT_MS = 100, VOTE_MS = 50, ELECTION_MS = 300 };

/* What must survive a power cut. */
typedef struct {
    uint64_t term; /* it refuses all earlier ones */
    table_t table;
} state_t;

typedef struct {
    const kv_cluster_t *cluster;
    int self;
    kv_bug_t bug;
    int requests; /* the socket at the server's address */
    int votes;    /* the socket from which it asks the others */
    state_t state;
    bool changed; /* since it was last saved */
    int error;    /* once set, the server sends nothing more and stops */
    bool leads;
    int64_t timer; /* the leader's next heartbeat, or another server's election */
} server_t;

static int load(state_t *state) {
    FILE *file = fopen("state", "r");
    if (!file) {
        return errno == ENOENT ? 0 : -errno;
    }
    size_t count = fread(state, sizeof *state, 1, file);
    fclose(file);
    return count == 1 ? 0 : -EIO;
}

static bool sync_directory(void) {
    int fd = open(".", O_RDONLY | O_DIRECTORY);
    if (fd < 0) {
        return false;
    }
    bool synced = fsync(fd) == 0;
    return close(fd) == 0 && synced;
}

/* Replaces the file in one step, so that a power cut leaves the old state or the new one. */
static int save(const state_t *state, kv_bug_t bug) {
    FILE *file = fopen("state.new", "w");
    if (!file) {
        return -errno;
    }
    bool written =
        fwrite(state, sizeof *state, 1, file) == 1 && fflush(file) == 0 && fsync(fileno(file)) == 0;
    if (fclose(file) != 0 || !written || rename("state.new", "state") < 0) {
        return -errno;
    }
    return bug == KV_NO_DIRECTORY_SYNC || sync_directory() ? 0 : -errno;
}

static void save_changes(server_t *server) {
    if (server->changed && !server->error) {
        server->error = save(&server->state, server->bug);
        server->changed = false;
    }
}

/* Whoever gets a message relies on the state that it came from, so that is saved first. */
static void tell(server_t *server, int fd, const message_t *message, const struct sockaddr_in *to) {
    if (server->bug != KV_EARLY_REPLY) {
        save_changes(server);
    }
    if (!server->error) {
        send_message(fd, message, to);
    }
}

/* The servers wait for different times, so that their elections do not keep colliding. */
static void wait_for_leader(server_t *server) {
    server->timer = now() + ELECTION_MS + server->self * HEARTBEAT_MS;
}

static void learn_term(server_t *server, uint64_t term) {
    if (term > server->state.term) {
        server->state.term = term;
        server->changed = true;
        server->leads = false;
        wait_for_leader(server);
    }
}

static void take_if_newer(server_t *server, const table_t *other) {
    table_t *own = &server->state.table;
    if (other->term != own->term ? other->term > own->term : other->writes > own->writes) {
        *own = *other;
        server->changed = true;
    }
}

/* Sends ELECT or STORE to the others. True once one of them grants it. */
static bool ask_majority(server_t *server, int kind) {
    const state_t *state = &server->state;
    const message_t request = {kind, .id = new_id(), .term = state->term, .table = state->table};
    for (int i = 0; i < KV_SERVERS; i++) {
        if (i != server->self) {
            tell(server, server->votes, &request, &server->cluster->servers[i]);
        }
    }
    const int64_t deadline = now() + VOTE_MS;
    message_t reply;
    while (state->term == request.term && receive_message(server->votes, &reply, NULL, deadline)) {
        if (reply.id == request.id && reply.kind == GRANTED) {
            take_if_newer(server, &reply.table);
            return true;
        }
        learn_term(server, reply.term);
    }
    return false;
}

static void on_timer(server_t *server) {
    if (!server->leads) {
        /* Each server has terms of its own: those that leave its number when divided by three. */
        learn_term(server, (server->state.term / KV_SERVERS + 1) * KV_SERVERS + server->self);
        if (!ask_majority(server, ELECT)) {
            return;
        }
        server->leads = true;
        server->state.table.term = server->state.term;
        server->changed = true;
    }
    server->timer = now() + HEARTBEAT_MS;
    ask_majority(server, STORE);
}

static bool serve_peer(server_t *server, message_t *message) {
    learn_term(server, message->term);
    if (message->term < server->state.term) {
        return false;
    }
    if (message->kind == STORE) {
        take_if_newer(server, &message->table);
    }
    wait_for_leader(server);
    return true;
}

/* The key's entry, or else a free one, or else NULL. */
static kv_entry_t *find(table_t *table, const char *key) {
    for (kv_entry_t *entry = table->entries; entry < table->entries + KV_KEYS; entry++) {
        if (entry->revision == 0 || strcmp(entry->key, key) == 0) {
            return entry;
        }
    }
    return NULL;
}

static bool serve_client(server_t *server, message_t *message) {
    if (!server->leads) {
        return false;
    }
    kv_entry_t *entry = find(&server->state.table, message->entry.key);
    if (message->kind == PUT && entry && message->entry.revision == entry->revision + 1) {
        *entry = message->entry;
        server->state.table.writes++;
        server->changed = true;
    }
    if (entry && entry->revision > 0) {
        message->entry = *entry;
    } else {
        memset(message->entry.value, 0, sizeof message->entry.value);
        message->entry.revision = 0;
    }
    /* A read needs a majority too. The others may have elected a new leader behind a partition. */
    return (message->kind == GET && server->bug == KV_STALE_LEADER) || ask_majority(server, STORE);
}

static void serve_next(server_t *server) {
    message_t message;
    struct sockaddr_in from;
    if (!receive_message(server->requests, &message, &from, server->timer)) {
        on_timer(server);
    } else if (message.kind <= STORE) {
        bool granted = (message.kind <= PUT ? serve_client : serve_peer)(server, &message);
        message.kind = granted ? GRANTED : REFUSED;
        message.term = server->state.term;
        message.table = server->state.table;
        tell(server, server->requests, &message, &from);
    }
    save_changes(server);
}

int kv_serve(const kv_cluster_t *cluster, int self, kv_bug_t bug) {
    /* The state counts as changed, since the last run may have died just before it synced. */
    server_t server = {.cluster = cluster, .self = self, .bug = bug, .changed = true};
    const struct sockaddr_in *address = &cluster->servers[self];
    server.requests = socket(AF_INET, SOCK_DGRAM, 0);
    server.votes = socket(AF_INET, SOCK_DGRAM, 0);
    bool bound = server.requests >= 0 && server.votes >= 0 &&
                 bind(server.requests, (const struct sockaddr *)address, sizeof *address) == 0;
    server.error = bound ? load(&server.state) : -errno;
    wait_for_leader(&server);
    while (!server.error) {
        serve_next(&server);
    }
    close(server.requests);
    close(server.votes);
    return server.error;
}
