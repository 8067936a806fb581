/* A client for protocols that are made of lines. Every wait has a time limit. */
#ifndef CLIENT_H
#define CLIENT_H

#include <xco_sim.h>

#include <stdbool.h>

#define MS UINT64_C(1000000)

typedef struct {
    int fd;
    /* The last line that was received, without its end. */
    char line[2048];
    char unread[4096];
    size_t unread_length;
} client_t;

/* Connects to the host "server". It tries again until the run's time is up. */
void client_connect(client_t *client, const char *port);

void client_close(client_t *client);

/* These two return false if the connection has failed or is silent. */
__attribute__((format(printf, 2, 3))) bool client_send(client_t *client, const char *format, ...);
bool client_receive(client_t *client);

bool client_line_is(const client_t *client, const char *text);

/* Logs what is wrong, and gives the result with which the run fails. */
__attribute__((format(printf, 1, 2))) int complain(const char *format, ...);

void sleep_for(uint64_t duration);

#endif
