/*
 * Runs a server through partitions, kills and power cuts.
 *
 *     server-faults explore|digests durable|cached ORDER FIRST_SEED COUNT PROGRAM ARGUMENT...
 *
 * ORDER is the number for xco_sim_set_disk_order.
 * `explore` stops at the first seed that fails. `digests` prints each seed's result and digest.
 */
#include "workload.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const workload_t *workload;
static uint64_t order;

typedef struct {
    pthread_t thread;
    int number, result;
} job_t;

static void *run_client(void *argument) {
    job_t *job = argument;
    job->result = workload->client(&job->number);
    return NULL;
}

static int test(void *arguments) {
    job_t jobs[CLIENTS];
    int result = xco_sim_program("server", arguments, NULL);
    if (result == 0) result = xco_sim_set_disk_order("server", order);
    if (result < 0) return result;

    xco_sim_chaos(XCO_SIM_PARTITIONS | XCO_SIM_KILLS | XCO_SIM_CRASHES, 3000 * MS);
    for (int i = 0; i < CLIENTS; i++) {
        jobs[i].number = i;
        pthread_create(&jobs[i].thread, NULL, run_client, &jobs[i]);
    }
    sleep_for(3001 * MS);
    for (int i = 0; i < CLIENTS; i++) {
        pthread_join(jobs[i].thread, NULL);
        if (jobs[i].result < 0) return jobs[i].result;
    }
    if (!workload->check) return 0;

    /* The last writes, too, must be on the disk. */
    xco_sim_crash("server");
    xco_sim_restart("server");
    return workload->check();
}

int main(int count, char **words) {
    if (count < 7) return 2;
    workload = strcmp(words[2], "cached") == 0 ? &cached : &durable;
    order = atoi(words[3]);
    xco_sim_options_t options = {
        .size = sizeof options, .seed = atoi(words[4]), .time_limit = 120000 * MS};
    int seeds = atoi(words[5]), failures = 0;
    if (strcmp(words[1], "explore") == 0)
        return xco_sim_explore(test, words + 6, &options, seeds, NULL) != 0;

    for (; seeds > 0; seeds--, options.seed++) {
        uint64_t digest;
        int result = xco_sim_run(test, words + 6, &options, &digest);
        printf("%" PRIu64 " %d %016" PRIx64 "\n", options.seed, result, digest);
        failures += result != 0;
    }
    return failures != 0;
}
