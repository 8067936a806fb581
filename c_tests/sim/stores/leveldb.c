/* LevelDB turns its log into a table each time that it is opened, and reads tables through
 * mappings.
 *
 * Two of its globals survive a power cut. One is the set of the paths that it has locked, so each
 * boot spells the path in another way. The other says that its background thread is running. That
 * thread merges tables once there are four, so a database here is written by three boots, and then
 * the next one is begun. */
#define _GNU_SOURCE
#include "store.h"

#include <leveldb/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_DATABASES = 16, MAX_TABLES = 3 };

struct store {
    leveldb_t *databases[MAX_DATABASES]; /* oldest first */
    int count;
    leveldb_readoptions_t *reading;
    leveldb_writeoptions_t *writing;
};

static void must(char *error) {
    if (error) {
        fail("%s: %s\n", strstr(error, "Corruption") ? "data lost" : "error", error);
    }
}

static leveldb_t *open_database(int number) {
    static int openings;
    char path[600], *error = NULL;
    char *end = path;
    for (int bits = ++openings; bits > 0; bits /= 2) {
        end = stpcpy(end, bits % 2 ? "/." : "//.");
    }
    sprintf(end, "/%d", number);
    leveldb_options_t *options = leveldb_options_create();
    leveldb_options_set_create_if_missing(options, true);
    leveldb_t *database = leveldb_open(options, path, &error);
    must(error);
    leveldb_options_destroy(options);
    return database;
}

static bool is_full(leveldb_t *database) {
    char *tables = leveldb_property_value(database, "leveldb.num-files-at-level0");
    const int count = atoi(tables);
    leveldb_free(tables);
    return count >= MAX_TABLES;
}

store_t *store_open(const char *variant, bool syncs) {
    (void)variant;
    store_t *store = calloc(1, sizeof *store);
    /* While it opens a database, LevelDB renames a file to CURRENT and removes the old manifest,
     * with no sync of the directory between them. A cut that keeps only the removal ruins the
     * database. Nor does it sync the name of the directory itself. */
    store_must_not_be_cut = true;
    do {
        store->databases[store->count] = open_database(store->count);
    } while (is_full(store->databases[store->count++]));
    sync();
    store_must_not_be_cut = false;
    store->reading = leveldb_readoptions_create();
    leveldb_readoptions_set_verify_checksums(store->reading, true);
    store->writing = leveldb_writeoptions_create();
    leveldb_writeoptions_set_sync(store->writing, syncs);
    return store;
}

void store_commit(store_t *store, const row_t rows[2]) {
    char *error = NULL;
    leveldb_writebatch_t *batch = leveldb_writebatch_create();
    for (const row_t *row = rows; row < rows + 2; row++) {
        leveldb_writebatch_put(batch, row->key, strlen(row->key), row->value, row->size);
    }
    leveldb_write(store->databases[store->count - 1], store->writing, batch, &error);
    must(error);
    leveldb_writebatch_destroy(batch);
}

/* Look-ups with leveldb_get that miss in a table would start a merge too, so this seeks. */
bool store_get(store_t *store, row_t *row) {
    bool is_found = false;
    for (int i = store->count - 1; i >= 0 && !is_found; i--) {
        char *error = NULL;
        size_t size;
        leveldb_iterator_t *cursor = leveldb_create_iterator(store->databases[i], store->reading);
        leveldb_iter_seek(cursor, row->key, strlen(row->key));
        leveldb_iter_get_error(cursor, &error);
        must(error);
        const char *key = leveldb_iter_valid(cursor) ? leveldb_iter_key(cursor, &size) : NULL;
        is_found = key && size == strlen(row->key) && memcmp(key, row->key, size) == 0;
        if (is_found) {
            const char *value = leveldb_iter_value(cursor, &row->size);
            memcpy(row->value, value, row->size);
        }
        leveldb_iter_destroy(cursor);
    }
    return is_found;
}
