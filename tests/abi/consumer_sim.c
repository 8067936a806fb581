/* consumer.c's counterpart for the simulator: valid C11 and C++11. It ends soon only if the sleep
 * is simulated. */

#include <stdio.h>
#include <unistd.h>

#include "xco.h" /* first, in case the program has its own */
#include "xco_sim.h"

static int sleep_long(void *arg) {
    (void)arg;
    return (int)sleep(1000) + 7;
}

int main(void) {
    alarm(30);
    if (xco_sim_run(sleep_long, NULL, NULL, NULL) != 7) {
        fputs("broken\n", stderr);
        return 1;
    }
    return 0;
}
