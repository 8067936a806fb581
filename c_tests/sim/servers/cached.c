#include "workload.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PORT "11211"

/* A connection lasts no longer than the server's process, so what it has seen stays true. */
typedef struct {
    client_t client;
    bool is_stored[CLIENTS * WRITES];
    long count;
} session_t;

/* The steps return 0, this, or a complaint. */
enum { DISCONNECTED = 1 };

static int set(session_t *session, int key) {
    client_t *client = &session->client;
    value_t value = value_of(key);
    if (!client_send(client, "set %d 0 0 %zu\r\n%s\r\n", key, strlen(value.text), value.text) ||
        !client_receive(client))
        return DISCONNECTED;
    session->is_stored[key] = true;
    return client_line_is(client, "STORED") ? 0 : complain("set %d: %s", key, client->line);
}

static int get(session_t *session, int key) {
    client_t *client = &session->client;
    value_t value = value_of(key);
    char heading[64];
    snprintf(heading, sizeof heading, "VALUE %d 0 %zu", key, strlen(value.text));
    const char *lines[] = {heading, value.text, "END"};
    if (!client_send(client, "get %d\r\n", key)) return DISCONNECTED;
    for (int i = 0; i < 3; i++) {
        if (!client_receive(client)) return DISCONNECTED;
        if (i == 0 && client_line_is(client, "END") && !session->is_stored[key]) return 0;
        if (!client_line_is(client, lines[i])) return complain("get %d: %s", key, client->line);
    }
    session->is_stored[key] = true;
    return 0;
}

/* All clients count on one key, each through another of the server's threads. */
static int count(session_t *session) {
    client_t *client = &session->client;
    if (!client_send(client, "add count 0 0 1 noreply\r\n0\r\nincr count 1\r\n") ||
        !client_receive(client))
        return DISCONNECTED;
    long before = session->count;
    session->count = atol(client->line);
    if (session->count > before && session->count <= CLIENTS * WRITES) return 0;
    return complain("incr after %ld: %s", before, client->line);
}

static int use_cache(void *number) {
    session_t session = {0};
    int answered = 0;
    client_connect(&session.client, PORT);
    for (int key = *(int *)number; key < CLIENTS * WRITES; key += CLIENTS) {
        sleep_for(xco_sim_random() % (30 * MS));
        int result = set(&session, key);
        if (result == 0) result = get(&session, xco_sim_random() % (key + 1));
        if (result == 0) result = count(&session);
        if (result < 0) return result;
        answered += result == 0;
        if (result == DISCONNECTED) {
            client_close(&session.client);
            session = (session_t){0};
            client_connect(&session.client, PORT);
        }
    }
    client_close(&session.client);
    return answered > WRITES / 3 ? 0 : complain("only %d rounds were answered", answered);
}

const workload_t cached = {use_cache, NULL};
