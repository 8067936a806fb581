/* A use after free on a host, after chaos has restarted it. The simulator makes the access. */
#include "sim/support.h"

static char *volatile block;

PROGRAM(write_a_freed_block) {
    if (seen.count++ > 0) {
        block = calloc(1, 16);
        free(block);
        xco_io_write_all(OK(open("/file", O_CREAT | O_WRONLY, 0600)), block, 16, NULL, XCO_FOREVER);
    }
    stay();
}

SIM_TEST(planted_use_after_free) {
    boot("a", write_a_freed_block);
    OK(xco_sim_chaos(XCO_SIM_ALL_FAULTS, 4 * SECOND));
    nap(5 * SECOND);
}
