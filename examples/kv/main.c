/* The store on real sockets and files. A, B and C are the servers' addresses, as HOST:PORT.
 *
 *     kv A B C serve 0        and 1 and 2, each in a directory of its own
 *     kv A B C put KEY VALUE
 *     kv A B C get KEY
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "kv.h"

static bool copy(char *to, size_t size, const char *text) {
    return (size_t)snprintf(to, size, "%s", text) < size;
}

static int get(kv_client_t *client, const char *key, kv_entry_t *entry) {
    return copy(entry->key, sizeof entry->key, key) ? kv_get(client, entry) : -ENAMETOOLONG;
}

static int print(kv_client_t *client, const char *key) {
    kv_entry_t entry = {0};
    int result = get(client, key, &entry);
    if (result == 0 && entry.revision == 0) {
        return -ENOENT;
    }
    return result < 0 ? result : puts(entry.value);
}

static int put(kv_client_t *client, const char *key, const char *value) {
    kv_entry_t entry = {0};
    int result = get(client, key, &entry);
    while (result == 0 && (entry.revision == 0 || strcmp(entry.value, value) != 0)) {
        entry.revision++;
        result = copy(entry.value, sizeof entry.value, value) ? kv_put(client, &entry) : -E2BIG;
        if (result == 0 && entry.revision == 0) {
            return -ENOSPC;
        }
    }
    return result;
}

int main(int argc, char **argv) {
    kv_cluster_t cluster;
    kv_client_t client = {.cluster = &cluster};
    if (argc > 4 && !kv_find_cluster(&cluster, (const char *const *)argv + 1)) {
        fputs("kv: cannot look up the servers' addresses\n", stderr);
        return 1;
    }
    int result;
    if (argc == 6 && strcmp(argv[4], "serve") == 0 && strlen(argv[5]) == 1 &&
        strchr("012", argv[5][0])) {
        result = kv_serve(&cluster, argv[5][0] - '0', KV_NO_BUG);
    } else if (argc == 6 && strcmp(argv[4], "get") == 0) {
        result = print(&client, argv[5]);
    } else if (argc == 7 && strcmp(argv[4], "put") == 0) {
        result = put(&client, argv[5], argv[6]);
    } else {
        fputs("usage: kv A B C serve 0|1|2\n"
              "       kv A B C put KEY VALUE\n"
              "       kv A B C get KEY\n",
              stderr);
        return 2;
    }
    if (result < 0) {
        fprintf(stderr, "kv: %s\n", strerror(-result));
    }
    return result < 0;
}
