/* hiredis, libcurl and OpenSSL, as the system ships them, against simulated servers. */
#include "sim/support.h"

#include <curl/curl.h>
#include <hiredis/hiredis.h>
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/rand.h>

/* Each request, which ends in `end`, adds one to a number on the disk. The reply has that number.
 * */
typedef struct {
    const char *address, *end, *reply;
} protocol_t;

static const protocol_t redis = {":6379", "visits\r\n", ":%ld\r\n"};
static const protocol_t http = {":80", "\r\n\r\n",
                                "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\n%04ld"};
static const protocol_t *protocol;

static long count_a_visit(void) {
    long visits = 0;
    int fd = OK(open("/visits", O_RDWR | O_CREAT, 0600)), folder = OK(open("/", O_RDONLY));
    OK(read(fd, &visits, sizeof visits));
    visits++;
    OK(pwrite(fd, &visits, sizeof visits, 0));
    OK(fsync(fd) | fsync(folder) | close(fd) | close(folder));
    return visits;
}

FIBER(answer) {
    char text[KIB];
    size_t length = 0;
    for (ssize_t count; (count = read((int)arg, text + length, sizeof text - 1 - length)) > 0;) {
        text[length += (size_t)count] = '\0';
        if (strstr(text, protocol->end)) {
            length = (size_t)sprintf(text, protocol->reply, count_a_visit());
            send((int)arg, text, length, MSG_NOSIGNAL);
            length = 0;
        }
    }
    close((int)arg);
}

PROGRAM(server) {
    int listener = OK(xco_io_listen(protocol->address, 0, XCO_FOREVER));
    OK(xco_io_disown(listener));
    for (;;) {
        xco_fiber_release(go(answer, (uintptr_t)OK(accept(listener, NULL, NULL))));
    }
}

static void start_server(const protocol_t *which) {
    protocol = which;
    boot("server", server);
}

/* Checks that `call` takes this long by the simulated clock, give or take the library's rounding.
 * */
#define TAKES(duration, call)                                                                      \
    do {                                                                                           \
        uint64_t start = uptime();                                                              \
        call;                                                                                      \
        CHECK(uptime() - start >= (duration)-MS && uptime() - start < (duration) + SECOND);  \
    } while (0)

static const struct timeval ten_minutes = {.tv_sec = 600};

/* The new count, or -1. */
static long increment(redisContext *context) {
    redisReply *reply = context->err ? NULL : redisCommand(context, "INCR visits");
    long count = reply ? (long)reply->integer : -1;
    freeReplyObject(reply);
    return count;
}

static redisContext *connect_redis(struct timeval timeout) {
    redisContext *context = redisConnectWithTimeout("server", 6379, timeout);
    CHECK(context->err || redisSetTimeout(context, timeout) == REDIS_OK);
    return context;
}

SIM_TEST(hiredis_times_out_in_a_partition_and_reconnects_after_a_crash) {
    start_server(&redis);
    redisContext *context = connect_redis(ten_minutes);
    CHECK_EQ(increment(context), 1);
    OK(xco_sim_partition("server", NULL));
    TAKES(600 * SECOND, CHECK_EQ(increment(context), -1));
    redisFree(context);
    TAKES(600 * SECOND, context = connect_redis(ten_minutes));
    CHECK_CONTAINS(context->errstr, "timed out");
    redisFree(context);

    OK(xco_sim_heal(NULL, NULL));
    context = connect_redis(ten_minutes);
    CHECK_EQ(increment(context), 3);
    OK(xco_sim_crash("server"));
    OK(xco_sim_restart("server"));
    CHECK_EQ(increment(context), -1);
    CHECK_CONTAINS(context->errstr, "reset");
    CHECK_EQ(redisReconnect(context), REDIS_OK);
    CHECK_EQ(increment(context), 4);
    redisFree(context);
}

static size_t keep_body(char *bytes, size_t size, size_t count, void *body) {
    strncat(body, bytes, size * count);
    return size * count;
}

static CURL *new_curl(long timeout) {
    CURL *curl = curl_easy_init();
    curl_easy_setopt(curl, CURLOPT_URL, "http://server/visits");
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_body);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT, timeout);
    return curl;
}

/* The new count, or a negated CURLcode. */
static long fetch(CURL *curl) {
    char body[16] = "";
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, body);
    CURLcode code = curl_easy_perform(curl);
    return code == CURLE_OK ? atol(body) : -(long)code;
}

SIM_TEST(libcurl_times_out_in_a_partition_and_reconnects_after_a_crash) {
    CURL *curl = new_curl(200);
    CHECK_EQ(fetch(curl), -CURLE_COULDNT_RESOLVE_HOST);
    start_server(&http);
    CHECK_EQ(fetch(curl), 1);
    OK(xco_sim_partition("server", NULL));
    TAKES(200 * SECOND, CHECK_EQ(fetch(curl), -CURLE_OPERATION_TIMEDOUT));
    TAKES(200 * SECOND, CHECK_EQ(fetch(curl), -CURLE_OPERATION_TIMEDOUT));
    OK(xco_sim_heal(NULL, NULL));
    CHECK_EQ(fetch(curl), 3);
    OK(xco_sim_crash("server"));
    OK(xco_sim_restart("server"));
    CHECK_EQ(fetch(curl), 4);
    OK(xco_sim_kill("server"));
    CHECK_EQ(fetch(curl), -CURLE_COULDNT_CONNECT);
    curl_easy_cleanup(curl);
}

static long visit_with_hiredis(void) {
    redisContext *context = connect_redis((struct timeval){.tv_sec = 1});
    long count = increment(context);
    redisFree(context);
    return count;
}

static long visit_with_libcurl(void) {
    CURL *curl = new_curl(1);
    long count = fetch(curl);
    curl_easy_cleanup(curl);
    return count;
}

static int count_through_chaos(void *which) {
    long (*visit)(void) = which == &redis ? visit_with_hiredis : visit_with_libcurl;
    start_server(which);
    OK(xco_sim_chaos(XCO_SIM_PARTITIONS | XCO_SIM_KILLS | XCO_SIM_CRASHES, 20 * SECOND));
    long highest = 0;
    /* A request that has timed out may still be on its way, so wait for those too. */
    for (; uptime() < 22 * SECOND; nap(500 * MS)) {
        long count = visit();
        highest = count > highest ? count : highest;
    }
    return highest > 0 && visit() > highest ? 0 : -EPROTO;
}

TEST(both_libraries_come_through_chaos_and_replay) {
    signal(SIGPIPE, SIG_IGN);
    CHECK_EQ(xco_sim_explore(count_through_chaos, (void *)&redis, NULL, 100, NULL), 0);
    CHECK_EQ(curl_global_init(CURL_GLOBAL_DEFAULT), CURLE_OK);
    CHECK_EQ(xco_sim_explore(count_through_chaos, (void *)&http, NULL, 100, NULL), 0);
}

/* As docs/simulation.md shows it. */
static int simulated_bytes(unsigned char *bytes, int count) {
    for (int i = 0; i < count; i++) {
        bytes[i] = (unsigned char)xco_sim_random();
    }
    return 1;
}

static int is_seeded(void) {
    return 1;
}

PROGRAM(draw_from_openssl) {
    CHECK_EQ(RAND_priv_bytes((unsigned char *)&seen.time, sizeof seen.time), 1);
}

TEST(openssl_can_be_made_to_draw_from_the_seed) {
    static const RAND_METHOD method = {.bytes = simulated_bytes, .status = is_seeded};
    uint64_t drawn[3];
    CHECK_EQ(RAND_set_rand_method(&method), 1);
    for (uint64_t i = 0; i < COUNT_OF(drawn); i++) {
        OK(run_seed(draw_from_openssl, (xco_sim_options_t){.seed = i / 2}, NULL));
        drawn[i] = seen.time;
    }
    CHECK(drawn[0] == drawn[1] && drawn[1] != drawn[2]);
}
