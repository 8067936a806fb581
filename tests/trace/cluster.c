/* Usage: cluster SEED [abort [explore]]. A client talks to a server that loses power. Prints the
 * digest. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "xco_sim.h"

#define MS UINT64_C(1000000)

static int serve(void *arg) {
    char text[5];
    int fd = xco_io_accept(xco_io_listen(":7", 0, XCO_FOREVER), arg, XCO_FOREVER);
    for (ssize_t count; (count = xco_io_read(fd, text, sizeof text, XCO_FOREVER)) > 0;) {
        xco_io_write_all(fd, text, (size_t)count, NULL, XCO_FOREVER);
    }
    return 0;
}

static int jostle(void *arg) {
    (void)arg;
    for (int i = 0; i < 2000; i++) xco_fiber_yield();
    return xco_fiber_park(XCO_FOREVER);
}

static int test(void *should_abort) {
    char byte;
    xco_sched_counters_t counters = {.size = sizeof counters};
    assert(xco_sim_host("server", serve, NULL) == 0 && xco_sim_host("other", jostle, NULL) == 0);
    xco_fiber_sleep(20 * MS);
    int fd = xco_io_connect("server:7", 0, XCO_FOREVER);
    for (int i = 0; i < 3; i++) {
        /* What is sent goes into the digest, so the counters must not betray a trace. */
        assert(xco_sched_counters(xco_sched_self(), &counters) == 0);
        byte = (char)(counters.switches + counters.busy + counters.idle + counters.delay);
        assert(xco_io_write(fd, &byte, 1, XCO_FOREVER) == 1);
        assert(xco_io_read(fd, &byte, 1, XCO_FOREVER) == 1);
    }
    assert(xco_sim_crash("server") == 0);
    xco_fiber_sleep(20 * MS);
    assert(xco_sim_restart("server") == 0);
    if (should_abort) abort();
    return xco_fiber_sleep(20 * MS);
}

int main(int argc, char **argv) {
    uint64_t digest;
    xco_sim_options_t options = {.size = sizeof options, .seed = strtoull(argv[1], NULL, 10)};
    if (argc > 3) return xco_sim_explore(test, argv[2], &options, 4, NULL) < 0;
    assert(xco_sim_run(test, argc > 2 ? argv[2] : NULL, &options, &digest) == 0);
    printf("%016" PRIx64 "\n", digest);
    return 0;
}
