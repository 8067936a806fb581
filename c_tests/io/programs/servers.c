/* Drives the example servers, which are in the directory that $EXAMPLES names. */
#include "../support.h"

#include <sys/wait.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#define GET "GET / HTTP/1.1\r\nHost: test\r\n\r\n"
#define GREETING(headers) "HTTP/1.1 200 OK\r\nContent-Length: 14\r\n" headers "\r\nHello, world!\n"
#define REFUSAL(status) "HTTP/1.1 " status "\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
#define START(...) start_server((const char *[]){__VA_ARGS__, NULL})

typedef struct {
    pid_t pid;
    char address[XCO_IO_ADDRESS_MAX];
} server_t;

static unsigned char big[4 * MIB];

static server_t start_server(const char **arguments) {
    CHECK(getenv("EXAMPLES") != NULL);
    const char *path = formatted("%s/%s", getenv("EXAMPLES"), arguments[0]);
    int output[2];
    OK(pipe(output));
    server_t server = {.pid = OK(fork())};
    if (server.pid == 0) {
        /* A failed case must not leave its server running. */
#ifdef __linux__
        prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
        alarm(60);
        dup2(output[1], STDOUT_FILENO);
        dup2(output[1], STDERR_FILENO);
        execv(path, (char **)arguments);
        _exit(127);
    }
    OK(close(output[1]));
    hear(output[0], "listening on ");
    OK(xco_io_read(output[0], server.address, sizeof server.address - 1, patiently()));
    server.address[strcspn(server.address, "\n")] = '\0';
    return server;
}

static void stop_server(const server_t *server, int signal) {
    int status;
    OK(kill(server->pid, signal));
    CHECK_EQ(waitpid(server->pid, &status, 0), server->pid);
    CHECK_EQ(status, 0);
}

static int dial(const server_t *server) {
    return OK(xco_io_connect(server->address, 0, patiently()));
}

static void check_bulk(int out, int in) {
    make_pattern(big, sizeof big, 0);
    xco_fiber_t *reader = spawn(read_pattern, in);
    OK(xco_io_write_all(out, big, sizeof big, NULL, patiently()));
    OK(xco_io_shutdown(out, SHUT_WR));
    CHECK_EQ(outcome(reader), sizeof big);
}

FIBER_TEST(echo_server_returns_every_byte_while_other_clients_idle_or_reset) {
    server_t server = START("echo_server", "127.0.0.1:0");
    int idle = dial(&server);
    int rude = dial(&server);
    fill(rude);
    reset_on_close(rude);
    OK(xco_io_close(rude));
    int client = dial(&server);
    check_bulk(client, client);
    stop_server(&server, SIGTERM);
    hear_end(idle);
}

FIBER_TEST(echo_server_listens_on_a_unix_socket_and_stops_on_sigint) {
    char address[XCO_IO_ADDRESS_MAX];
    snprintf(address, sizeof address, "unix:%s", scratch_path());
    server_t server = START("echo_server", address);
    int client = dial(&server);
    say(client, "hello");
    hear(client, "hello");
    stop_server(&server, SIGINT);
}

static server_t proxy;

/* Starts the proxy, and returns the two ends of a connection through it. */
static pair_t open_tunnel(const char *idle_ms) {
    int target = listen_on_loopback();
    proxy = START("proxy", "127.0.0.1:0", name_of(target), idle_ms);
    pair_t ends = {.near = dial(&proxy)};
    ends.far = OK(xco_io_accept(target, NULL, patiently()));
    return ends;
}

FIBER_TEST(proxy_carries_the_reply_after_the_client_half_closes) {
    pair_t ends = open_tunnel("60000");
    check_bulk(ends.near, ends.far);
    check_bulk(ends.far, ends.near);
    stop_server(&proxy, SIGTERM);
}

FIBER_TEST(proxy_carries_the_request_after_the_server_half_closes) {
    pair_t ends = open_tunnel("60000");
    check_bulk(ends.far, ends.near);
    check_bulk(ends.near, ends.far);
    stop_server(&proxy, SIGINT);
}

/* The silent direction meets its deadline first, and must find that it has been moved. */
FIBER_TEST(proxy_drops_a_connection_only_when_both_directions_are_idle) {
    pair_t ends = open_tunnel("400");
    uint64_t last_sent = 0;
    for (int i = 0; i < 25; i++) {
        OK(xco_fiber_sleep(20 * MS));
        last_sent = now();
        say(ends.far, "tick");
        hear(ends.near, "tick");
    }
    hear_end(ends.near);
    hear_end(ends.far);
    CHECK(now() - last_sent >= 400 * MS);
    stop_server(&proxy, SIGTERM);
}

FIBER_TEST(proxy_hangs_up_when_the_server_resets) {
    pair_t ends = open_tunnel("60000");
    say(ends.near, "x");
    hear(ends.far, "x");
    reset_on_close(ends.far);
    OK(xco_io_close(ends.far));
    hear_end(ends.near);
    stop_server(&proxy, SIGTERM);
}

FIBER_TEST(proxy_hangs_up_when_the_target_refuses) {
    proxy = START("proxy", "127.0.0.1:0", name_of(plain_bound_socket()), "60000");
    hear_end(dial(&proxy));
    hear_end(dial(&proxy));
    stop_server(&proxy, SIGTERM);
}

FIBER_TEST(proxy_stops_with_a_connection_stalled) {
    pair_t ends = open_tunnel("600000");
    size_t written = 1;
    while (written > 0) {
        xco_io_write_all(ends.near, big, sizeof big, &written, after(10 * MS));
    }
    stop_server(&proxy, SIGTERM);
}

FIBER_TEST(http_server_keeps_connections_alive_on_every_thread_until_a_signal) {
    const int signals[] = {SIGTERM, SIGINT};
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        server_t server = START("http_server", "0", "3");
        int clients[30];
        CHECK_CONTAINS(server.address, "127.0.0.1:");
        for (size_t j = 0; j < COUNT_OF(clients); j++) {
            clients[j] = dial(&server);
        }
        for (size_t j = 0; j < 3 * COUNT_OF(clients); j++) {
            say(clients[j % COUNT_OF(clients)], GET);
            hear(clients[j % COUNT_OF(clients)], GREETING(""));
        }
        stop_server(&server, signals[i]);
        for (size_t j = 0; j < COUNT_OF(clients); j++) {
            hear_end(clients[j]);
        }
    }
}

FIBER_TEST(http_server_answers_requests_split_at_any_byte) {
    server_t server = START("http_server", "0", "1");
    int client = dial(&server);
    for (size_t split = 1; split < strlen(GET); split++) {
        char byte;
        OK(xco_io_write_all(client, GET, split, NULL, patiently()));
        CHECK_EQ(xco_io_read(client, &byte, 1, after(MS)), -ETIMEDOUT);
        say(client, &GET[split]);
        hear(client, GREETING(""));
    }
    stop_server(&server, SIGTERM);
}

FIBER_TEST(http_server_answers_every_pipelined_request) {
    enum { REQUESTS = 500 };
    server_t server = START("http_server", "0", "1");
    int client = dial(&server);
    for (int i = 0; i < REQUESTS; i++) {
        memcpy(big + i * strlen(GET), GET, strlen(GET));
    }
    say(client, (char *)big);
    OK(xco_io_shutdown(client, SHUT_WR));
    for (int i = 0; i < REQUESTS; i++) {
        hear(client, GREETING(""));
    }
    hear_end(client);
    stop_server(&server, SIGTERM);
}

FIBER_TEST(http_server_closes_when_asked_or_when_it_refuses) {
    memset(big, 'a', 100 * KIB);
    const char *const exchanges[][2] = {
        {"GET / HTTP/1.1\r\nconnection: Close\r\n\r\n" GET, GREETING("Connection: close\r\n")},
        {"GET / HTTP/1.1\r\nConnection:close\r\n\r\n" GET, GREETING("Connection: close\r\n")},
        {"GET / HTTP/1.1\r\nCONNECTION: \t CLOSE \r\n\r\n", GREETING("Connection: close\r\n")},
        {"GET / HTTP/1.1\r\nConnection: TE,close\r\n\r\n", GREETING("Connection: close\r\n")},
        {"GET / HTTP/1.0\r\n\r\n", GREETING("Connection: close\r\n")},
        {"DELETE / HTTP/1.1\r\n\r\n", REFUSAL("501 Not Implemented")},
        {"GET / HTTP/1.1\r\ncontent-length: 30\r\n\r\n" GET, REFUSAL("501 Not Implemented")},
        {"GET / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n", REFUSAL("501 Not Implemented")},
        {"\r\n\r\n", REFUSAL("501 Not Implemented")},
        {(char *)big, REFUSAL("431 Request Header Fields Too Large")},
    };
    server_t server = START("http_server", "0", "1");
    for (size_t i = 0; i < COUNT_OF(exchanges); i++) {
        int client = dial(&server);
        say(client, exchanges[i][0]);
        hear(client, exchanges[i][1]);
        hear_end(client);
    }
    stop_server(&server, SIGTERM);
}

FIBER_TEST(http_server_stays_open_when_close_is_not_a_connection_option) {
    const char *const headers[] = {
        "Connection: keep-alive", "Connection: disclosed", "X-Connection: close", "Door: close",
    };
    server_t server = START("http_server", "0", "1");
    int client = dial(&server);
    for (size_t i = 0; i < COUNT_OF(headers); i++) {
        say(client, formatted("GET /close HTTP/1.1\r\n%s\r\n\r\n", headers[i]));
        hear(client, GREETING(""));
    }
    stop_server(&server, SIGTERM);
}

FIBER_TEST(http_server_limits_the_sum_of_many_short_headers) {
    server_t server = START("http_server", "0", "1");
    int client = dial(&server);
    say(client, "GET / HTTP/1.1\r\n");
    for (int i = 0; i < 1000; i++) {
        say(client, "A: b\r\n");
    }
    hear(client, REFUSAL("431 Request Header Fields Too Large"));
    hear_end(client);
    stop_server(&server, SIGTERM);
}
