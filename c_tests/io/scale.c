/* Ten thousand connections. They end by reset, so that none lingers to use up the ports. */
#include "support.h"

#include <sys/resource.h>
#include <sys/wait.h>

enum { CONNECTIONS = 10000 };

static int listener;
static int control;

static size_t resident_bytes(void) {
#ifdef __linux__
    size_t pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file != NULL);
    CHECK_EQ(fscanf(file, "%*u %zu", &pages), 1);
    fclose(file);
    return pages * (size_t)sysconf(_SC_PAGESIZE);
#else
    struct rusage usage;
    OK(getrusage(RUSAGE_SELF, &usage));
    return (size_t)usage.ru_maxrss;
#endif
}

static void exchange_byte(int fd) {
    char byte = 0;
    put_byte(fd);
    CHECK_EQ(read(fd, &byte, 1), 1);
    CHECK_EQ(byte, 'x');
}

/* A process of its own keeps the clients out of the server's descriptors and memory. */
static _Noreturn void run_clients(int to_server) {
    static int clients[CONNECTIONS];
    xco_io_address_t address = local_address(listener);
    OK(close(listener));
    for (int i = 0; i < CONNECTIONS; i++) {
        clients[i] = plain_connect(&address);
        reset_on_close(clients[i]);
        /* Waiting for the server now and then keeps its queue from overflowing. */
        if (i % 100 == 99) {
            exchange_byte(clients[i]);
        }
    }
    for (int i = 0; i < CONNECTIONS; i++) {
        put_byte(clients[i]);
    }
    for (int i = 0; i < CONNECTIONS; i++) {
        char byte;
        CHECK_EQ(read(clients[i], &byte, 1), 1);
    }
    exchange_byte(to_server);
    _exit(0);
}

static void serve_and_measure(void) {
    size_t before = resident_bytes();
    for (int i = 0; i < CONNECTIONS; i++) {
        spawn_detached(echo, OK(xco_io_accept(listener, NULL, patiently())));
    }
    hear(control, "x");
    size_t each = (resident_bytes() - before) / CONNECTIONS;
    printf("# %s: %zu resident bytes for each of %d connections\n", xco_sched_backend(sched), each,
           CONNECTIONS);
    /* A fiber needs a whole page, however large that is. */
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    CHECK(each <= (page <= 8 * KIB ? 10 * KIB : page + 6 * KIB));
    say(control, "x");
}

TEST(ten_thousand_open_connections_take_at_most_10_kib_each) {
    int ends[2];
    allow_descriptors(CONNECTIONS + 100);
    listener = listen_on_loopback();
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    pid_t clients = OK(fork());
    if (clients == 0) {
        OK(close(ends[0]));
        run_clients(ends[1]);
    }
    OK(close(ends[1]));
    control = ends[0];
    start_real();
    run_in_fiber(serve_and_measure);
    finish();
    int status;
    CHECK_EQ(waitpid(clients, &status, 0), clients);
    CHECK_EQ(status, 0);
}

FIBER_TEST(ten_thousand_connections_leak_no_descriptor) {
    listener = listen_on_loopback();
    int before = open_descriptors();
    for (int i = 0; i < CONNECTIONS; i++) {
        xco_fiber_t *acceptor = spawn(accept_one, listener);
        int client = connect_to(listener);
        xco_fiber_t *server = spawn(echo, OK(outcome(acceptor)));
        say(client, "x");
        hear(client, "x");
        if (i % 2) {
            xco_fiber_cancel(server);
        }
        reset_on_close(client);
        OK(xco_io_close(client));
        CHECK(outcome(server) < 0);
    }
    CHECK_EQ(open_descriptors(), before);
}
