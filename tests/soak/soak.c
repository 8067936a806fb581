/*
 * Runs rounds of traffic between threads for the given number of milliseconds. Every fiber that
 * moves messages is soon cancelled and replaced. Each round has new schedulers, and must end with
 * every ledger in balance and no descriptor left over.
 */
#include "soak.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

enum { ROUND_MILLISECONDS = 250, HANG_SECONDS = 30, MOST_FIBERS = 64, MOST_MEBIBYTES = 256 };

static _Atomic uint64_t cancellations;
static _Atomic uint64_t timeouts;

void soak_fail(const char *file, int line, const char *condition) {
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    abort();
}

typedef struct {
    node_t *node;
    step_fn step;
    int lane;
    uint64_t end;
} duty_t;

static uintptr_t work(xco_task_t *task, uintptr_t argument) {
    (void)task;
    duty_t *duty = (duty_t *)argument;
    for (;;) {
        int status = duty->step(duty->node, duty->lane);
        if (status == -ECANCELED) {
            cancellations++;
            return 0;
        }
        REQUIRE(status == 0 || status == -ETIMEDOUT);
        timeouts += status == -ETIMEDOUT;
        /* A call that does not block need not let the supervisor run. */
        if (random_below(8) == 0) {
            xco_fiber_yield();
        }
    }
}

static uintptr_t supervise(xco_task_t *task, uintptr_t argument) {
    (void)task;
    duty_t *duty = (duty_t *)argument;
    while (xco_sched_now(duty->node->sched) < duty->end) {
        xco_fiber_t *worker;
        REQUIRE(xco_sched_spawn(duty->node->sched, work, argument, &worker) == 0);
        if (random_below(16) != 0) {
            REQUIRE(xco_fiber_sleep(random_below(2000 * MICROSECOND)) == 0);
        }
        xco_fiber_cancel(worker);
        int status = xco_fiber_join(worker, NULL, XCO_FOREVER);
        REQUIRE(status == 0 || status == -ESRCH);
        xco_fiber_release(worker);
    }
    return 0;
}

static void run_traffic(node_t *node) {
    duty_t duties[MOST_FIBERS];
    xco_fiber_t *supervisors[MOST_FIBERS];
    int count = 0;
    uint64_t end = xco_fiber_deadline((uint64_t)ROUND_MILLISECONDS * 1000 * MICROSECOND);
    for (int kind = 0; kind < KINDS_OF_TRAFFIC; kind++) {
        for (int lane = 0; lane < traffic[kind].lanes; lane++, count++) {
            REQUIRE(count < MOST_FIBERS);
            duties[count] = (duty_t){node, traffic[kind].step, lane, end};
            uintptr_t duty = (uintptr_t)&duties[count];
            REQUIRE(xco_sched_spawn(node->sched, supervise, duty, &supervisors[count]) == 0);
        }
    }
    for (int i = 0; i < count; i++) {
        REQUIRE(xco_fiber_join(supervisors[i], NULL, XCO_FOREVER) == 0);
        xco_fiber_release(supervisors[i]);
    }
}

static uintptr_t node_fiber(xco_task_t *task, uintptr_t argument) {
    (void)task;
    node_t *node = (node_t *)argument;
    run_traffic(node);
    xco_sched_release(node->next->sched);

    for (int lane = 0; lane < STREAMS; lane++) {
        REQUIRE(xco_io_close(node->outgoing[lane].fd) == 0);
    }
    for (int lane = 0; lane < STREAMS; lane++) {
        ssize_t count;
        do {
            count = stream_read(&node->incoming[lane], XCO_FOREVER);
        } while (count > 0);
        REQUIRE(count == 0);
        REQUIRE(xco_io_close(node->incoming[lane].fd) == 0);
    }
    return 0;
}

static void *node_thread(void *argument) {
    node_t *node = argument;
    REQUIRE(xco_sched_spawn(node->sched, node_fiber, (uintptr_t)node, NULL) == 0);
    REQUIRE(xco_sched_run(node->sched) == 0);
    return NULL;
}

static void tcp_pair(int fds[2]) {
    int listener = xco_io_listen("127.0.0.1:0", 0, XCO_FOREVER);
    xco_io_address_t address;
    char text[XCO_IO_ADDRESS_MAX];
    REQUIRE(xco_io_local_address(listener, &address) == 0);
    REQUIRE(xco_io_format_address(&address, text, sizeof text) > 0);
    fds[1] = xco_io_connect(text, 0, XCO_FOREVER);
    REQUIRE(fds[1] >= 0);
    fds[0] = xco_io_accept(listener, NULL, XCO_FOREVER);
    REQUIRE(fds[0] >= 0);
    REQUIRE(xco_io_close(listener) == 0);
}

/* TCP, a pipe, and blocking sockets that the library has not adopted. */
static uintptr_t connect_to_next(xco_task_t *task, uintptr_t argument) {
    (void)task;
    node_t *node = (node_t *)argument;
    int fds[STREAMS][2];
    tcp_pair(fds[0]);
    REQUIRE(xco_io_pipe(fds[1]) == 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, fds[2]) == 0);
    for (int lane = 0; lane < STREAMS; lane++) {
        node->next->incoming[lane].fd = fds[lane][0];
        node->outgoing[lane].fd = fds[lane][1];
    }
    return 0;
}

static void node_init(node_t *node, uint64_t seed) {
    xco_sched_options_t options = {.size = sizeof options, .seed = seed};
    REQUIRE(xco_sched_new(&node->sched, &options) == 0);
    REQUIRE(xco_sched_set_pool_size(node->sched, 2) == 0);
    REQUIRE(xco_sched_channel_new(&node->channel, random_below(3)) == 0);
    xco_queue_init(&node->queue, node->queue_buffer, random_below(3), XCO_QUEUE_BLOCK);
    REQUIRE(xco_sched_spawn(node->sched, connect_to_next, (uintptr_t)node, NULL) == 0);
    REQUIRE(xco_sched_run(node->sched) == 0);
    /* For the thread before it, which posts and spawns here. */
    xco_sched_hold(node->sched);
}

static void node_finish(node_t *node) {
    uintptr_t message;
    while (xco_sched_channel_recv(node->channel, &message, 0) == 0) {
        note_received(CHANNEL, message);
    }
    while (xco_queue_recv(&node->queue, &message) == XCO_RECV_GOT) {
        note_received(QUEUE, message);
    }
    xco_sched_channel_free(node->channel);
    xco_sched_free(node->sched);
}

static void run_round(uint64_t seed) {
    node_t nodes[THREADS] = {0};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        nodes[i].next = &nodes[(i + 1) % THREADS];
        node_init(&nodes[i], i % 2 ? seed : 0);
    }
    for (int i = 0; i < THREADS; i++) {
        REQUIRE(pthread_create(&threads[i], NULL, node_thread, &nodes[i]) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        REQUIRE(pthread_join(threads[i], NULL) == 0);
    }
    for (int i = 0; i < THREADS; i++) {
        node_finish(&nodes[i]);
    }
}

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        count += fcntl(fd, F_GETFD) >= 0;
    }
    return count;
}

static long peak_mebibytes(void) {
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_SELF, &usage) == 0);
#ifdef __APPLE__
    usage.ru_maxrss /= 1024;
#endif
    return usage.ru_maxrss / 1024;
}

static void check_ledgers(void) {
    for (const ledger_t *ledger = ledgers; ledger < ledgers + LEDGERS; ledger++) {
        if (ledger->sent != ledger->received || ledger->checksum != 0) {
            fprintf(stderr, "%s: %" PRIu64 " sent, %" PRIu64 " received, checksum %" PRIx64 "\n",
                    ledger->name, +ledger->sent, +ledger->received, +ledger->checksum);
            exit(1);
        }
    }
}

int main(int argc, char **argv) {
    long rounds = argc == 2 ? atol(argv[1]) / ROUND_MILLISECONDS : 0;
    if (rounds < 1) {
        fprintf(stderr, "usage: %s MILLISECONDS (at least %d)\n", argv[0], ROUND_MILLISECONDS);
        return 2;
    }
    int descriptors = open_descriptors();
    for (long round = 1; round <= rounds; round++) {
        alarm(HANG_SECONDS);
        run_round((uint64_t)round);
        check_ledgers();
        REQUIRE(open_descriptors() == descriptors);
        REQUIRE(peak_mebibytes() < MOST_MEBIBYTES);
    }
    for (const ledger_t *ledger = ledgers; ledger < ledgers + LEDGERS; ledger++) {
        printf("%12" PRIu64 " %s\n", +ledger->sent, ledger->name);
        REQUIRE(ledger->sent > 0);
    }
    printf("%12" PRIu64 " cancellations\n", +cancellations);
    printf("%12" PRIu64 " timeouts\n", +timeouts);
    printf("%12ld MiB at the peak\n", peak_mebibytes());
    return 0;
}
