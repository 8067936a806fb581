/* By default a connection has a mutex, which SQLite holds throughout each call, also while it
 * waits for the disk or sleeps behind another connection's lock. */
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
    CHECK(turns_inside_sqlite > 0);
    CHECK_EQ(xco_hook_blocked_calls(sched), 0);
    CHECK_EQ(atoi(execute(database, "SELECT count(*) FROM t")), 2 * ROWS_EACH);
    CHECK_STR(execute(database, "PRAGMA integrity_check"), "ok");
    CHECK_EQ(sqlite3_close(database), SQLITE_OK);
}

static void write_with_the_default_flags(void) {
    write_from_two_fibers(0, "PRAGMA journal_mode = DELETE");
}

TEST(sqlite_with_its_default_flags_lets_others_run_and_both_writers_finish) {
    run_hooked(write_with_the_default_flags);
}

HOOKED(sqlite_in_wal_mode_lets_others_run_and_both_writers_finish) {
    write_from_two_fibers(0, "PRAGMA journal_mode = WAL");
}

HOOKED(sqlite_without_its_mutex_lets_others_run_and_both_writers_finish) {
    write_from_two_fibers(SQLITE_OPEN_NOMUTEX, "PRAGMA journal_mode = DELETE");
}

static int inside, calls;

static void sleep_in_a_statement(sqlite3_context *context, int count, sqlite3_value **values) {
    (void)count, (void)values;
    CHECK_EQ(++inside, 1);
    CHECK_EQ(usleep(100), 0);
    inside--;
    sqlite3_result_int(context, ++calls);
}

FIBER(insert_through_a_shared_connection) {
    for (int row = 0; row < ROWS_EACH; row++) {
        execute((sqlite3 *)arg, "INSERT INTO t VALUES (nap())");
    }
}

/* The mutex is recursive, so it would let a second fiber in if the thread were its owner. */
HOOKED(sqlite_lets_one_fiber_at_a_time_into_a_shared_connection) {
    sqlite3 *database = open_database(0);
    CHECK_EQ(sqlite3_create_function(database, "nap", 0, SQLITE_UTF8, NULL, sleep_in_a_statement,
                                     NULL, NULL),
             SQLITE_OK);
    execute(database, "CREATE TABLE t (value)");
    xco_fiber_t *first = spawn(insert_through_a_shared_connection, (uintptr_t)database);
    join(spawn(insert_through_a_shared_connection, (uintptr_t)database));
    join(first);
    CHECK_EQ(atoi(execute(database, "SELECT count(DISTINCT value) FROM t")), 2 * ROWS_EACH);
    CHECK_EQ(xco_hook_blocked_calls(sched), 0);
    CHECK_EQ(sqlite3_close(database), SQLITE_OK);
}

FIBER(commit) {
    execute((sqlite3 *)arg, "COMMIT");
}

HOOKED(sqlite_waits_for_another_fibers_transaction) {
    sqlite3 *holder = open_database(50000), *waiter = open_database(50000);
    execute(holder, "CREATE TABLE t (value); BEGIN EXCLUSIVE");
    xco_fiber_t *committer = spawn(commit, (uintptr_t)holder);
    execute(waiter, "INSERT INTO t VALUES (1)");
    join(committer);
    CHECK_EQ(sqlite3_close(holder) | sqlite3_close(waiter), SQLITE_OK);
}

/* SQLite ignores the result of its sleeps, and gives up once it has asked for enough of them. */
static void write_behind_a_transaction(void) {
    sqlite3 *holder = open_database(0), *waiter = open_database(300);
    execute(holder, "DROP TABLE IF EXISTS t; CREATE TABLE t (value); BEGIN EXCLUSIVE");
    interrupt_soon();
    CHECK_EQ(sqlite3_exec(waiter, "INSERT INTO t VALUES (1)", NULL, NULL, NULL), SQLITE_BUSY);
    end_interruption();
    execute(holder, "COMMIT");
    CHECK_STR(execute(waiter, "INSERT INTO t VALUES (2); SELECT sum(value) FROM t"), "2");
    CHECK_EQ(sqlite3_close(holder) | sqlite3_close(waiter), SQLITE_OK);
}

TEST(sqlite_is_usable_after_an_interrupted_wait_for_a_transaction) {
    interrupt_both_ways(write_behind_a_transaction);
}

HOOKED(sqlite_rolls_back_in_a_cancelled_fiber) {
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
    check_stack("SQLite", write_with_the_default_flags);
}
