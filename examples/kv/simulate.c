/* The store in the simulator, with partitions, kills, power cuts, lost datagrams and disk errors.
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

enum { KEYS = 2, LOSS_PPM = 10000, MS = 1000 * 1000, SECOND = 1000 * MS };
#define CHAOS (UINT64_C(6) * SECOND)

static const char *const hosts[KV_SERVERS] = {"a", "b", "c"};
static const char *const addresses[KV_SERVERS] = {"a:7000", "b:7000", "c:7000"};
static kv_bug_t bug;

/* An answer, with the server that gave it and the time when it arrived. */
typedef struct {
    kv_entry_t entry;
    const char *server;
    double time;
} answer_t;

/* What the clients have been told. */
typedef struct {
    kv_cluster_t cluster;
    answer_t newest[KEYS];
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

/* Ends the run at once, so that the report shows the events that led here. */
static void fail(const answer_t *before, const answer_t *now) {
    char text[200];
    snprintf(text, sizeof text,
             "wrong answer: %s says that %s is '%s' at revision %" PRIu64
             ", but at %.6f %s said '%s' at revision %" PRIu64,
             now->server, now->entry.key, now->entry.value, now->entry.revision, before->time,
             before->server, before->entry.value, before->entry.revision);
    xco_sim_log(text);
    exit(1);
}

/* Reads or writes a key, and checks the answer. */
static int check_call(history_t *history, kv_client_t *client, int key, bool writes) {
    answer_t *newest = &history->newest[key];
    const answer_t before = *newest;
    kv_entry_t entry = {.key = {(char)('x' + key)}, .revision = before.entry.revision + 1};
    for (int i = 0; i < 6; i++) {
        entry.value[i] = (char)('a' + random_below(26));
    }
    int result = writes ? kv_put(client, &entry) : kv_get(client, &entry);
    if (result < 0) {
        return result;
    }
    const answer_t now = {entry, hosts[client->leader], (double)xco_fiber_deadline(0) / SECOND};
    if (entry.revision < before.entry.revision ||
        (entry.revision == before.entry.revision && strcmp(entry.value, before.entry.value) != 0)) {
        fail(&before, &now);
    }
    if (entry.revision > newest->entry.revision) {
        xco_sim_goal("a new leader takes over", newest->server && newest->server != now.server);
        *newest = now;
    }
    return 0;
}

static int run_client(history_t *history, bool writes) {
    kv_client_t client = {.cluster = &history->cluster};
    while (!history->over) {
        check_call(history, &client, (int)random_below(KEYS), writes);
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
    xco_sim_chaos(XCO_SIM_PARTITIONS | XCO_SIM_KILLS | XCO_SIM_CRASHES | XCO_SIM_DISK_ERRORS, CHAOS);
    xco_fiber_sleep(CHAOS);
    history->over = true;
    int closed = xco_fiber_scope_close(scope);
    return result < 0 ? result : closed;
}

static int test(void *unused) {
    (void)unused;
    history_t history = {0};
    for (intptr_t i = 0; i < KV_SERVERS; i++) {
        xco_sim_host(hosts[i], boot, (void *)i);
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
    const xco_sim_options_t options = {.size = sizeof options, .loss_ppm = LOSS_PPM};
    if (xco_sim_explore(test, NULL, &options, seeds, NULL) < 0) {
        return 1;
    }
    puts("every seed passes");
    return 0;
}
