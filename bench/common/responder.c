#include "responder.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/socket.h>

#include "bench.h"

static struct {
    size_t unused_connections;
    size_t warm_up;
    size_t timed;
    size_t requests; /* since every connection came into use */
    uint64_t started;
    uint64_t cpu_started;
} meter;

int responder_listen(size_t connections, size_t requests) {
    meter.unused_connections = connections;
    meter.warm_up = connections;
    meter.timed = requests;
    signal(SIGPIPE, SIG_IGN);

    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    int on = 1;
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    REQUIRE(fd >= 0);
    REQUIRE(setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0);
    REQUIRE(bind(fd, (struct sockaddr *)&address, length) == 0);
    REQUIRE(listen(fd, HTTP_BACKLOG) == 0);
    REQUIRE(getsockname(fd, (struct sockaddr *)&address, &length) == 0);
    bench_report("port", ntohs(address.sin_port), 1);
    return fd;
}

static void count_request(responder_t *responder) {
    if (meter.unused_connections > 0) {
        meter.unused_connections -= !responder->in_use;
        responder->in_use = true;
        return;
    }
    meter.requests++;
    if (meter.requests == meter.warm_up) {
        bench_report("begin", meter.timed, 1);
        meter.started = bench_now();
        meter.cpu_started = bench_cpu_now();
    } else if (meter.requests == meter.warm_up + meter.timed) {
        uint64_t elapsed = bench_now() - meter.started;
        bench_report("cpu", bench_cpu_now() - meter.cpu_started, meter.timed);
        bench_report("rate", meter.timed * 1000 * MILLISECOND, elapsed);
    }
}

size_t responder_feed(responder_t *responder, const char *bytes, size_t length) {
    static const char end[] = "\r\n\r\n";
    size_t requests = 0;
    unsigned matched = responder->matched;
    for (size_t i = 0; i < length; i++) {
        matched = bytes[i] == end[matched] ? matched + 1 : bytes[i] == '\r';
        if (matched == sizeof end - 1) {
            matched = 0;
            requests++;
            count_request(responder);
        }
    }
    responder->matched = matched;
    return requests;
}
