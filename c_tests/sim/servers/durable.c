#include "workload.h"

#include <string.h>

#define PORT "6379"

static bool is_acknowledged[CLIENTS * WRITES];

static int write_keys(void *number) {
    client_t client;
    client_connect(&client, PORT);
    for (int key = *(int *)number; key < CLIENTS * WRITES; key += CLIENTS) {
        sleep_for(xco_sim_random() % (60 * MS));
        bool is_answered = client_send(&client, "SET %d %s\r\n", key, value_of(key).text) &&
                           client_receive(&client);
        is_acknowledged[key] = is_answered && client_line_is(&client, "+OK");
        if (!is_answered) {
            client_close(&client);
            client_connect(&client, PORT);
        } else if (!is_acknowledged[key] && !strstr(client.line, "-LOADING")) {
            return complain("wrong reply to SET %d: %s", key, client.line);
        }
    }
    client_close(&client);
    return 0;
}

static int read_keys(void) {
    client_t client;
    int acknowledged = 0;
    client_connect(&client, PORT);
    for (int key = 0; key < CLIENTS * WRITES; key++) {
        while (!client_send(&client, "GET %d\r\n", key) || !client_receive(&client) ||
               strstr(client.line, "-LOADING")) {
            client_close(&client);
            client_connect(&client, PORT);
        }
        acknowledged += is_acknowledged[key];
        if (client_line_is(&client, "$-1")) {
            if (is_acknowledged[key]) return complain("lost write: key %d", key);
        } else if (!client_receive(&client) || !client_line_is(&client, value_of(key).text)) {
            return complain("wrong value: key %d", key);
        }
    }
    return acknowledged > WRITES ? 0 : complain("only %d writes succeeded", acknowledged);
}

const workload_t durable = {write_keys, read_keys};
