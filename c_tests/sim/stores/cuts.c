/* One of the system's key-value stores through power cuts at random moments.
 *
 *     PROGRAM VARIANT sync|nosync CUTS
 *
 * Each commit adds a row, and updates the row that counts them. After each cut the store must have
 * every row whose commit had returned. */
#include "store.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sim.h>

enum { CUTS_PER_SEED = 20, MS = 1000 * 1000 };

bool store_must_not_be_cut;

static const char *variant;
static bool syncs;

/* The test's own record, which the power cuts do not reach. */
typedef struct {
    int committed;
    int cuts_in_commit;
    bool in_commit;
    bool last_boot;
    bool checked;
} record_t;

void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    exit(1);
}

static row_t numbered(int number) {
    row_t row = {.size = 1 + (size_t)number * 977 % sizeof row.value};
    snprintf(row.key, sizeof row.key, "%d", number);
    memset(row.value, 'A' + number % 26, row.size);
    return row;
}

/* Returns the number of rows. */
static int check(store_t *store, const record_t *record) {
    row_t counter = {.key = "count"};
    const int count = store_get(store, &counter) ? atoi(counter.value) : 0;
    if (count < record->committed) {
        fail("data lost: %d of %d commits are there\n", count, record->committed);
    }
    for (int number = 1; number <= count + 1; number++) {
        row_t expected = numbered(number), found = {0};
        strcpy(found.key, expected.key);
        const bool is_intact = store_get(store, &found) && found.size == expected.size &&
                               memcmp(found.value, expected.value, found.size) == 0;
        if (is_intact != (number <= count)) {
            fail("data lost: row %d does not agree with a count of %d\n", number, count);
        }
    }
    return count;
}

static int boot(void *argument) {
    record_t *record = argument;
    store_t *store = store_open(variant, syncs);
    for (int count = check(store, record) + 1; !record->last_boot; count++) {
        row_t rows[2] = {numbered(count), {.key = "count", .size = 16}};
        snprintf(rows[1].value, rows[1].size, "%d", count);
        record->in_commit = true;
        store_commit(store, rows);
        record->in_commit = false;
        record->committed = count;
        /* Without a sync, a commit to a mapping takes no time. */
        xco_fiber_sleep(MS / 10);
    }
    record->checked = true;
    return 0;
}

static int test(void *unused) {
    (void)unused;
    record_t record = {0};
    int result = xco_sim_host("db", boot, &record);
    for (int cut = 1; cut <= CUTS_PER_SEED && result == 0; cut++) {
        xco_fiber_sleep(xco_sim_random() % (40 * MS));
        while (store_must_not_be_cut) {
            xco_fiber_sleep(xco_sim_random() % MS);
        }
        result = xco_sim_crash("db");
        record.cuts_in_commit += record.in_commit;
        record.in_commit = false;
        record.last_boot = cut == CUTS_PER_SEED;
        result = result < 0 ? result : xco_sim_restart("db");
    }
    while (result == 0 && !record.checked) {
        result = xco_fiber_sleep(10 * MS);
    }
    if (record.committed == 0 || record.cuts_in_commit == 0) {
        fail("error: no commit returned, or no cut fell in one, so the run shows nothing\n");
    }
    return result;
}

int main(int argc, char **argv) {
    const uint64_t seeds = argc == 4 ? strtoull(argv[3], NULL, 10) / CUTS_PER_SEED : 0;
    if (seeds == 0) {
        fprintf(stderr, "usage: %s VARIANT sync|nosync CUTS (from %d)\n", argv[0], CUTS_PER_SEED);
        return 2;
    }
    variant = argv[1];
    syncs = strcmp(argv[2], "sync") == 0;
    return xco_sim_explore(test, NULL, NULL, seeds, NULL) < 0;
}
