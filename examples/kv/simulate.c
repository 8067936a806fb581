/* The store in the simulator, with partitions, power cuts, lost datagrams and disk errors.
 *
 *     simulate none 10000      the bug to switch on, and how many seeds to try
 *
 * Clients read and write all the while. No answer may be older than one that any client had before
 * it asked, and when the faults have ended, the store must answer again. */
#define _DEFAULT_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <xco_sim.h>

#include "kv.h"

enum { FAULTS = 8, KEYS = 2, MS = 1000 * 1000 };

static const char *const hosts[KV_SERVERS] = {"a", "b", "c"};
static const char *const addresses[KV_SERVERS] = {"a:7000", "b:7000", "c:7000"};
static kv_bug_t bug;

/* What the clients have been told. */
typedef struct {
    kv_cluster_t cluster;
    kv_entry_t newest[KEYS];
    bool over;
} history_t;

static uint64_t random_below(uint64_t limit) {
    return xco_sim_random() % limit;
}

/* Starts the server again after a disk error, as a service manager would. */
static int boot(void *number) {
    kv_cluster_t cluster;
    while (kv_find_cluster(&cluster, addresses) &&
           kv_serve(&cluster, (int)(intptr_t)number, bug) == -EIO) {
        usleep(50 * 1000);
    }
    return -EINVAL;
}

/* Reads or writes a key. -EBADMSG if the answer is wrong. */
static int check_call(history_t *history, kv_client_t *client, int key, bool writes) {
    kv_entry_t *newest = &history->newest[key];
    const kv_entry_t before = *newest;
    kv_entry_t entry = {.key = {(char)('x' + key)}, .revision = before.revision + 1};
    snprintf(entry.value, sizeof entry.value, "%" PRIx64, xco_sim_random());
    int result = writes ? kv_put(client, &entry) : kv_get(client, &entry);
    if (result < 0) {
        return result;
    }
    if (entry.revision < before.revision ||
        (entry.revision == before.revision && strcmp(entry.value, before.value) != 0)) {
        fprintf(stderr,
                "wrong answer: %s was %s at revision %" PRIu64 ", and is %s at %" PRIu64 "\n",
                entry.key, before.value, before.revision, entry.value, entry.revision);
        return -EBADMSG;
    }
    if (entry.revision > newest->revision) {
        *newest = entry;
    }
    return 0;
}

static int run_client(history_t *history, bool writes) {
    kv_client_t client = {.cluster = &history->cluster};
    while (!history->over) {
        if (check_call(history, &client, (int)random_below(KEYS), writes) == -EBADMSG) {
            exit(1); /* at once, so that the report shows the events that led here */
        }
        xco_fiber_sleep(random_below(20 * MS));
    }
    return 0;
}

static int writer(void *history) {
    return run_client(history, true);
}

static int reader(void *history) {
    return run_client(history, false);
}

static void repair(void) {
    xco_sim_heal(NULL, NULL);
    for (int i = 0; i < KV_SERVERS; i++) {
        xco_sim_restart(hosts[i]); /* -EBUSY if it is running */
    }
}

static void break_something(void) {
    const uint64_t victim = random_below(KV_SERVERS);
    const uint64_t fault = random_below(4);
    for (uint64_t i = 0; i < KV_SERVERS; i++) {
        if (fault == 0 && i != victim) {
            xco_sim_partition(hosts[victim], hosts[i]);
            xco_sim_partition(hosts[i], hosts[victim]);
        } else if (fault == 1 && i == victim) {
            xco_sim_kill(hosts[i]);
        } else if ((fault == 2 && i == victim) || fault == 3) {
            xco_sim_crash(hosts[i]);
        }
    }
}

static int run_clients_through_faults(history_t *history) {
    const xco_fiber_fn clients[] = {writer, writer, reader};
    xco_fiber_scope_t *scope;
    int result = xco_fiber_scope_open(&scope, NULL);
    if (result < 0) {
        return result;
    }
    for (size_t i = 0; i < sizeof clients / sizeof clients[0] && result == 0; i++) {
        result = xco_fiber_scope_spawn(scope, clients[i], history, NULL);
    }
    for (int i = 0; i < FAULTS; i++) {
        xco_fiber_sleep(random_below(800 * MS));
        break_something();
        xco_fiber_sleep(random_below(800 * MS));
        repair();
    }
    history->over = true;
    int closed = xco_fiber_scope_close(scope);
    return result < 0 ? result : closed;
}

static int test(void *unused) {
    (void)unused;
    history_t history = {0};
    for (intptr_t i = 0; i < KV_SERVERS; i++) {
        xco_sim_host(hosts[i], boot, (void *)i);
        xco_sim_set_disk_errors(hosts[i], 1000, 1000, 1000);
    }
    int result = kv_find_cluster(&history.cluster, addresses) ? 0 : -ENOENT;
    if (result == 0) {
        result = run_clients_through_faults(&history);
    }
    kv_client_t client = {.cluster = &history.cluster};
    for (int key = 0; key < KEYS && result == 0; key++) {
        result = check_call(&history, &client, key, false);
    }
    return result;
}

int main(int argc, char **argv) {
    const char *const bugs[] = {"none", "early-reply", "stale-leader", "no-directory-sync"};
    while (argc == 3 && bug <= KV_NO_DIRECTORY_SYNC && strcmp(argv[1], bugs[bug]) != 0) {
        bug++;
    }
    const uint64_t seeds = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;
    if (seeds == 0 || bug > KV_NO_DIRECTORY_SYNC) {
        fputs("usage: simulate none|early-reply|stale-leader|no-directory-sync SEEDS\n", stderr);
        return 2;
    }
    const xco_sim_options_t options = {.size = sizeof options, .loss_ppm = 10000};
    uint64_t failed;
    if (xco_sim_explore(test, NULL, &options, seeds, &failed) < 0) {
        printf("seed %" PRIu64 " fails\n", failed);
        return 1;
    }
    puts("every seed passes");
    return 0;
}
