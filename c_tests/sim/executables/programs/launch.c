/* Runs a command as a host for some seeds, each of them twice, and prints their digests.
 *
 *     launch SEEDS PROGRAM ARGUMENT...
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "xco_sim.h"

static int run_command(void *command) {
    int result = xco_sim_program("p", command, NULL);
    return result < 0 ? result : xco_sim_wait("p", NULL, XCO_FOREVER);
}

int main(int argc, char **argv) {
    xco_sim_options_t options = {.size = sizeof options};
    for (; argc > 2 && options.seed < strtoull(argv[1], NULL, 10); options.seed++) {
        uint64_t first, second;
        if (xco_sim_run(run_command, argv + 2, &options, &first) != 0 ||
            xco_sim_run(run_command, argv + 2, &options, &second) != 0) {
            return 1;
        }
        if (first != second) {
            fprintf(stderr, "two runs of seed %" PRIu64 " differ\n", options.seed);
            return 1;
        }
        printf("%016" PRIx64 "\n", first);
    }
    return options.seed == 0;
}
