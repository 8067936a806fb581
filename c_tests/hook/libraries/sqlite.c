/* By default a connection has a mutex, which SQLite holds throughout each call, so its calls block
 * the thread. SQLITE_OPEN_NOMUTEX is the setting that lets other fibers run. */
#include "common.h"

#include <sqlite3.h>

enum { ROWS_EACH = 10 };

static int mutex_flag;
static int writers, turns, turns_inside_sqlite;

static sqlite3 *open_database(int busy_milliseconds) {
    sqlite3 *database;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | mutex_flag;
    char path[256];
    snprintf(path, sizeof path, "%s", scratch_path("database"));
    CHECK_EQ(sqlite3_open_v2(path, &database, flags, NULL), SQLITE_OK);
    CHECK_EQ(sqlite3_busy_timeout(database, busy_milliseconds), SQLITE_OK);
    return database;
}

static int keep_first_column(void *text, int count, char **values, char **names) {
    (void)count, (void)names;
    snprintf(text, 32, "%s", values[0]);
    return 0;
}

/* Returns the last row's first column. */
static const char *execute(sqlite3 *database, const char *sql) {
    static char answer[32];
    int before = turns;
    CHECK_EQ(sqlite3_exec(database, sql, keep_first_column, answer, NULL), SQLITE_OK);
    turns_inside_sqlite += turns - before;
    return answer;
}

FIBER(take_turns) {
    while (writers > 0) {
        turns++;
        CHECK_EQ(xco_fiber_sleep(100 * US), 0);
    }
}

FIBER(insert_rows) {
    sqlite3 *database = open_database(50000);
    for (int row = 0; row < ROWS_EACH; row++) {
        execute(database, "BEGIN IMMEDIATE; INSERT INTO t VALUES (randomblob(5000)); COMMIT");
        CHECK_EQ(xco_fiber_yield(), 0);
    }
    CHECK_EQ(sqlite3_close(database), SQLITE_OK);
    writers--;
}

static void write_from_two_fibers(int flag, const char *journal) {
    mutex_flag = flag;
    sqlite3 *database = open_database(50000);
    execute(database, journal);
    execute(database, "CREATE TABLE t (value)");
    writers = 2;
    xco_fiber_t *first = spawn(insert_rows, 0), *second = spawn(insert_rows, 0);
    spawn(take_turns, 0);
    join(first);
    join(second);
    CHECK_EQ(atoi(execute(database, "SELECT count(*) FROM t")), 2 * ROWS_EACH);
    CHECK_STR(execute(database, "PRAGMA integrity_check"), "ok");
    CHECK_EQ(sqlite3_close(database), SQLITE_OK);
}

HOOKED(sqlite_with_its_mutex_blocks_the_thread_and_both_writers_finish) {
    write_from_two_fibers(SQLITE_OPEN_FULLMUTEX, "PRAGMA journal_mode = DELETE");
    CHECK_EQ(turns_inside_sqlite, 0);
    CHECK(xco_hook_blocked_calls(sched) > 0);
}

static void write_without_the_mutex(void) {
    write_from_two_fibers(SQLITE_OPEN_NOMUTEX, "PRAGMA journal_mode = DELETE");
    CHECK(turns_inside_sqlite > 0);
}

TEST(sqlite_without_its_mutex_lets_others_run_and_both_writers_finish) {
    run_hooked(write_without_the_mutex);
}

HOOKED(sqlite_in_wal_mode_without_its_mutex_lets_others_run_and_both_writers_finish) {
    write_from_two_fibers(SQLITE_OPEN_NOMUTEX, "PRAGMA journal_mode = WAL");
    CHECK(turns_inside_sqlite > 0);
}

FIBER(commit) {
    execute((sqlite3 *)arg, "COMMIT");
}

/* The result of a write that has to wait for another fiber's commit. */
static int write_behind_a_transaction(int flag, int busy_milliseconds) {
    mutex_flag = flag;
    sqlite3 *holder = open_database(50000), *waiter = open_database(busy_milliseconds);
    execute(holder, "CREATE TABLE IF NOT EXISTS t (value); BEGIN EXCLUSIVE");
    xco_fiber_t *committer = spawn(commit, (uintptr_t)holder);
    int result = sqlite3_exec(waiter, "INSERT INTO t VALUES (1)", NULL, NULL, NULL);
    join(committer);
    CHECK_EQ(sqlite3_close(holder) | sqlite3_close(waiter), SQLITE_OK);
    return result;
}

HOOKED(sqlite_can_wait_for_another_fibers_transaction_only_without_its_mutex) {
    CHECK_EQ(write_behind_a_transaction(SQLITE_OPEN_NOMUTEX, 50000), SQLITE_OK);
    CHECK_EQ(write_behind_a_transaction(SQLITE_OPEN_FULLMUTEX, 20), SQLITE_BUSY);
}

HOOKED(sqlite_rolls_back_in_a_cancelled_fiber) {
    mutex_flag = SQLITE_OPEN_NOMUTEX;
    sqlite3 *database = open_database(0);
    execute(database, "PRAGMA cache_size = 5; CREATE TABLE t (value);"
                      "INSERT INTO t VALUES (zeroblob(1000000));"
                      "BEGIN; UPDATE t SET value = randomblob(1000000)");
    xco_fiber_cancel(xco_fiber_self());
    execute(database, "ROLLBACK");
    CHECK_STR(execute(database, "SELECT value = zeroblob(1000000) FROM t"), "1");
    CHECK_STR(execute(database, "PRAGMA integrity_check"), "ok");
    CHECK_EQ(sqlite3_close(database), SQLITE_OK);
}

TEST(sqlite_fits_the_default_stack) {
    check_stack("SQLite", write_without_the_mutex);
}
