/* The responder on xco, with a fiber for each connection. XCO_IO_BACKEND picks the back end. */
#include <xco_sched.h>

#include "bench.h"
#include "responder.h"

static uintptr_t serve(xco_task_t *task, uintptr_t connection) {
    (void)task;
    int fd = (int)connection;
    responder_t responder = {0};
    char bytes[HTTP_BUFFER_SIZE];
    ssize_t length;
    int error = 0;
    while (error == 0 && (length = xco_io_read(fd, bytes, sizeof bytes, XCO_FOREVER)) > 0) {
        size_t owed = responder_feed(&responder, bytes, length);
        for (; error == 0 && owed > 0; owed--) {
            error = xco_io_write_all(fd, HTTP_REPLY, HTTP_REPLY_SIZE, NULL, XCO_FOREVER);
        }
    }
    xco_io_close(fd);
    return 0;
}

__attribute__((noreturn)) static uintptr_t keep_accepting(xco_task_t *task, uintptr_t listener) {
    (void)task;
    REQUIRE(xco_io_adopt((int)listener) == 0);
    for (;;) {
        int fd = xco_io_accept((int)listener, NULL, XCO_FOREVER);
        REQUIRE(fd >= 0);
        REQUIRE(xco_sched_spawn(xco_sched_self(), serve, fd, NULL) == 0);
    }
}

static void run_http(size_t size, size_t iterations) {
    xco_sched_t *sched;
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    REQUIRE(xco_sched_spawn(sched, keep_accepting, responder_listen(size, iterations), NULL) == 0);
    REQUIRE(xco_sched_run(sched) == 0);
}

/* Fails where the kernel refuses the back end, as many containers do io_uring. */
static void run_probe(size_t size, size_t iterations) {
    (void)size;
    (void)iterations;
    xco_sched_t *sched;
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    xco_sched_free(sched);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"http", run_http},
        {"probe", run_probe},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
