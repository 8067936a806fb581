/* LMDB reads through a mapping that is far larger than its file. The variant "write" changes the
 * file with write calls, and "store" through the mapping. */
#define _GNU_SOURCE
#include "store.h"

#include <lmdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MUST(call) must(#call, call)

static void must(const char *call, int code) {
    if (code != MDB_SUCCESS) {
        const bool damaged =
            code == MDB_CORRUPTED || code == MDB_INVALID || code == MDB_PAGE_NOTFOUND;
        fail("%s: %s: %s\n", damaged ? "data lost" : "error", call, mdb_strerror(code));
    }
}

static MDB_env *open_file(const char *path, unsigned flags) {
    MDB_env *env;
    MUST(mdb_env_create(&env));
    MUST(mdb_env_set_mapsize(env, (size_t)1 << 30));
    /* With a key for each boot's readers, the process would run out of keys. */
    MUST(mdb_env_open(env, path, flags | MDB_NOSUBDIR | MDB_NOTLS, 0600));
    return env;
}

store_t *store_open(const char *variant, bool syncs) {
    /* LMDB syncs neither the first pages of a new file nor its name, and refuses a file that has
     * lost them. */
    if (access("/db", F_OK) < 0) {
        unlink("/new");
        mdb_env_close(open_file("/new", 0));
        sync();
        rename("/new", "/db");
        sync();
    }
    const unsigned flags = strcmp(variant, "store") == 0 ? MDB_WRITEMAP : 0;
    return (store_t *)open_file("/db", flags | (syncs ? 0 : MDB_NOSYNC));
}

static MDB_txn *begin(store_t *store, unsigned flags, MDB_dbi *table) {
    MDB_txn *transaction;
    MUST(mdb_txn_begin((MDB_env *)store, NULL, flags, &transaction));
    MUST(mdb_dbi_open(transaction, NULL, 0, table));
    return transaction;
}

void store_commit(store_t *store, const row_t rows[2]) {
    MDB_dbi table;
    MDB_txn *transaction = begin(store, 0, &table);
    for (const row_t *row = rows; row < rows + 2; row++) {
        MDB_val key = {strlen(row->key), (void *)row->key}, value = {row->size, (void *)row->value};
        MUST(mdb_put(transaction, table, &key, &value, 0));
    }
    MUST(mdb_txn_commit(transaction));
}

bool store_get(store_t *store, row_t *row) {
    MDB_dbi table;
    MDB_txn *transaction = begin(store, MDB_RDONLY, &table);
    MDB_val key = {strlen(row->key), row->key}, value;
    const int code = mdb_get(transaction, table, &key, &value);
    if (code != MDB_NOTFOUND) {
        must("mdb_get", value.mv_size > sizeof row->value && code == 0 ? MDB_CORRUPTED : code);
        memcpy(row->value, value.mv_data, row->size = value.mv_size);
    }
    mdb_txn_abort(transaction);
    return code == MDB_SUCCESS;
}
