#include "common.h"

#include <libpq-fe.h>

static int connecting, most_connecting;

static PGconn *connect_to(const char *port, const char *ssl_mode) {
    char options[256];
    snprintf(options, sizeof options,
             "host=server.test port=%s user=test dbname=postgres gssencmode=disable sslmode=%s",
             port, ssl_mode);
    if (++connecting > most_connecting) {
        most_connecting = connecting;
    }
    PGconn *connection = PQconnectdb(options);
    connecting--;
    return connection;
}

static PGconn *connect_to_postgres(const char *ssl_mode) {
    PGconn *connection = connect_to(setting("POSTGRES_PORT"), ssl_mode);
    CHECK_STR(PQerrorMessage(connection), "");
    return connection;
}

static void expect_status(PGconn *connection, const char *query, ExecStatusType status) {
    PGresult *result = PQexec(connection, query);
    CHECK_EQ(PQresultStatus(result), status);
    PQclear(result);
}

static void sleep_in_the_server(void) {
    PGconn *connection = connect_to_postgres("disable");
    begin_call();
    expect_status(connection, "SELECT pg_sleep(0.2)", PGRES_TUPLES_OK);
    end_call();
    PQfinish(connection);
}

TEST(libpq_lets_fifty_fibers_connect_and_query_at_once) {
    run_crowd("pg_sleep(0.2)", 50, sleep_in_the_server);
    CHECK_EQ(most_connecting, 50);
}

static void expect_interruption(PGconn *connection, const char *query) {
    interrupt_soon();
    expect_status(connection, query, PGRES_FATAL_ERROR);
    CHECK_EQ(PQstatus(connection), CONNECTION_BAD);
    PQfinish(connection);
}

static void wait_for_an_hour(void) {
    expect_interruption(connect_to_postgres("require"), "SELECT pg_sleep(3600)");
}

TEST(libpq_reports_a_broken_connection_when_it_is_interrupted) {
    interrupt_both_ways(wait_for_an_hour);
}

static void expect_row(PGconn *connection, const char *query, const char *row) {
    PGresult *result = PQexec(connection, query);
    CHECK_EQ(PQresultStatus(result), PGRES_TUPLES_OK);
    CHECK_STR(PQgetvalue(result, 0, 0), row);
    PQclear(result);
}

/* The first query waits for a lock, so its row is sent only after the interruption. */
static void query_again(void) {
    PGconn *holder = connect_to_postgres("disable"), *connection = connect_to_postgres("disable");
    expect_status(holder, "SELECT pg_advisory_lock(1)", PGRES_TUPLES_OK);
    interrupt_soon();
    expect_status(connection, "SELECT 'first', pg_advisory_xact_lock(1)", PGRES_FATAL_ERROR);
    end_interruption();
    expect_row(holder, "SELECT pg_advisory_unlock(1)", "t");
    expect_status(connection, "SELECT 'second'", PGRES_FATAL_ERROR);
    PQreset(connection);
    expect_row(connection, "SELECT 'third'", "third");
    PQfinish(connection);
    PQfinish(holder);
}

TEST(libpq_never_gives_the_row_of_an_interrupted_query_to_the_next) {
    interrupt_both_ways(query_again);
}

static void download(void) {
    expect_interruption(connect_to_postgres("disable"),
                        "SELECT generate_series(1, 1000000), repeat('x', 1000)");
}

TEST(libpq_is_interrupted_during_a_fast_download) {
    interrupt_both_ways(download);
}

static void connect_to_a_silent_server(void) {
    struct sockaddr_in address;
    int listener = listen_on_loopback(1, &address);
    char port[16];
    snprintf(port, sizeof port, "%d", ntohs(address.sin_port));
    interrupt_soon();
    PGconn *connection = connect_to(port, "disable");
    CHECK_EQ(PQstatus(connection), CONNECTION_BAD);
    PQfinish(connection);
    CHECK_EQ(close(listener), 0);
}

TEST(libpq_is_interrupted_while_it_connects) {
    interrupt_both_ways(connect_to_a_silent_server);
}

static void query_over_tls(void) {
    PGconn *connection = connect_to_postgres("require");
    expect_status(connection, "SELECT 1", PGRES_TUPLES_OK);
    PQfinish(connection);
}

TEST(libpq_fits_the_default_stack) {
    check_stack("libpq over TLS", query_over_tls);
}
