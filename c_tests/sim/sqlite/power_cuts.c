/* The system's SQLite through power cuts at random moments.
 *
 *     power_cuts DELETE|WAL EXTRA|OFF CUTS
 *
 * The host commits one small transaction after another. After each cut it checks the database, and
 * that it has every row whose commit had returned. A cut may fall in the recovery from the last. */
#include <inttypes.h>
#include <sqlite3.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sim.h>

enum { CUTS_PER_SEED = 20, MS = 1000 * 1000 };

static const char *journal_mode, *synchronous;

/* The test's own record, which the power cuts do not reach. */
typedef struct {
    int64_t committed; /* rows, numbered from 1 */
    int cuts_in_commit;
    bool in_commit;
    bool last_boot;
    bool checked;
} record_t;

__attribute__((format(printf, 1, 2))) static _Noreturn void fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    exit(1);
}

static int keep_first_column(void *text, int count, char **values, char **names) {
    (void)count, (void)names;
    snprintf(text, 200, "%s", values[0] ? values[0] : "");
    return 0;
}

/* Runs SQL, and returns the first column of its last row. */
static const char *query(sqlite3 *db, const char *format, ...) {
    static char result[200];
    char sql[600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sql, sizeof sql, format, arguments);
    va_end(arguments);
    result[0] = '\0';
    int code = sqlite3_exec(db, sql, keep_first_column, result, NULL);
    if (code != SQLITE_OK) {
        bool damaged = code == SQLITE_CORRUPT || code == SQLITE_NOTADB;
        fail("%s: %s: %s\n", damaged ? "data lost" : "error", sql, sqlite3_errmsg(db));
    }
    return result;
}

/* A row's text follows from its number and how often it was updated. Some need overflow pages. */
#define TEXT(id, count) "printf('%%.*c', 1 + " id " * 977 %% 6000, char(65 + (" count ") %% 26))"

static int64_t check(sqlite3 *db, const record_t *record) {
    const char *verdict = query(db, "PRAGMA integrity_check(1)");
    if (strcmp(verdict, "ok") != 0) {
        fail("data lost: integrity_check says: %s\n", verdict);
    }
    int64_t rows = atoll(query(db, "SELECT max(id) FROM rows"));
    int64_t intact =
        atoll(query(db, "SELECT count(*) FROM rows WHERE text = " TEXT("id", "updates")));
    /* Each transaction adds two rows and updates one, so half of one would show here. */
    int64_t updates = atoll(query(db, "SELECT sum(updates) FROM rows"));
    if (rows < record->committed || intact != rows || 2 * updates != rows) {
        fail("data lost: of %" PRId64 " committed rows, %" PRId64 " are there and %" PRId64
             " intact, with %" PRId64 " updates\n",
             record->committed, rows, intact, updates);
    }
    return rows;
}

static void add_two_rows(sqlite3 *db, record_t *record, int64_t rows) {
    query(db, "BEGIN");
    query(db,
          "INSERT INTO rows SELECT id, 0, " TEXT("id", "0") " FROM (SELECT %" PRId64
          " + 1 AS id UNION SELECT %" PRId64 " + 2)",
          rows, rows);
    query(db, "UPDATE rows SET updates = updates + 1, text = " TEXT("id", "updates + 1")
              " WHERE id = %" PRIu64,
          1 + xco_sim_random() % (uint64_t)(rows + 2));
    record->in_commit = true;
    query(db, "COMMIT");
    record->in_commit = false;
    record->committed = rows + 2;
}

static int boot(void *argument) {
    record_t *record = argument;
    sqlite3 *db;
    if (sqlite3_open("/test.db", &db) != SQLITE_OK) {
        fail("error: %s\n", sqlite3_errmsg(db));
    }
    /* Every other boot reads the database through a mapping. The log's index is always one. */
    query(db, "PRAGMA mmap_size = %d", (int)(xco_sim_random() % 2) << 24);
    query(db, "PRAGMA synchronous = %s", synchronous);
    if (sqlite3_stricmp(query(db, "PRAGMA journal_mode = %s", journal_mode), journal_mode) != 0) {
        fail("error: SQLite refuses the journal mode\n");
    }
    /* Small enough that cuts fall in checkpoints too. */
    query(db, "PRAGMA wal_autocheckpoint = 20");
    query(db, "CREATE TABLE IF NOT EXISTS rows (id INTEGER PRIMARY KEY, updates, text);"
              "CREATE INDEX IF NOT EXISTS by_updates ON rows (updates)");
    for (int64_t rows = check(db, record); !record->last_boot; rows += 2) {
        add_two_rows(db, record, rows);
    }
    record->checked = sqlite3_close(db) == SQLITE_OK;
    return 0;
}

static int test(void *unused) {
    (void)unused;
    record_t record = {0};
    int result = xco_sim_host("db", boot, &record);
    for (int cut = 1; cut <= CUTS_PER_SEED && result == 0; cut++) {
        xco_fiber_sleep(xco_sim_random() % (40 * MS));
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
        fprintf(stderr, "usage: power_cuts DELETE|WAL EXTRA|OFF CUTS (from %d)\n", CUTS_PER_SEED);
        return 2;
    }
    journal_mode = argv[1];
    synchronous = argv[2];
    uint64_t failed;
    return xco_sim_explore(test, NULL, NULL, seeds, &failed) < 0;
}
