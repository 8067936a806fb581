#define _DEFAULT_SOURCE
#include <errno.h>
#include <unistd.h>

#include "message.h"

enum { REPLY_MS = 150, PAUSE_MS = 20, PATIENCE_MS = 3000 };

static bool ask_server(int fd, const struct sockaddr_in *server, int kind, kv_entry_t *entry) {
    const message_t request = {.kind = kind, .id = new_id(), .entry = *entry};
    const int64_t deadline = now() + REPLY_MS;
    message_t reply;
    send_message(fd, &request, server);
    do {
        if (!receive_message(fd, &reply, NULL, deadline)) {
            return false;
        }
    } while (reply.id != request.id);
    if (reply.kind == GRANTED) {
        *entry = reply.entry;
    }
    return reply.kind == GRANTED;
}

/* Tries the servers in turn until one of them answers as the leader. */
static int ask_leader(kv_client_t *client, int kind, kv_entry_t *entry) {
    int fd = socket(AF_INET, SOCK_DGRAM, 0);
    if (fd < 0) {
        return -errno;
    }
    int result = -ETIMEDOUT;
    for (int64_t deadline = now() + PATIENCE_MS; now() < deadline; usleep(PAUSE_MS * 1000)) {
        if (ask_server(fd, &client->cluster->servers[client->leader], kind, entry)) {
            result = 0;
            break;
        }
        client->leader = (client->leader + 1) % KV_SERVERS;
    }
    close(fd);
    return result;
}

int kv_get(kv_client_t *client, kv_entry_t *entry) {
    return ask_leader(client, GET, entry);
}

int kv_put(kv_client_t *client, kv_entry_t *entry) {
    return ask_leader(client, PUT, entry);
}
