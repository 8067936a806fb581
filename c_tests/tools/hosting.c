/* Runs its arguments as a program on two hosts at once, and then again on the second. */
#include <xco_sim.h>

static int test(void *arguments) {
    int failed = xco_sim_program("first", arguments, NULL) || xco_fiber_sleep(500000000) ||
                 xco_sim_program("second", arguments, NULL) ||
                 xco_sim_wait("first", NULL, XCO_FOREVER) ||
                 xco_sim_wait("second", NULL, XCO_FOREVER) || xco_sim_restart("second") ||
                 xco_sim_wait("second", NULL, XCO_FOREVER);
    return -failed;
}

int main(int argc, char **argv) {
    return argc < 2 || xco_sim_explore(test, argv + 1, NULL, 1, NULL) != 0;
}
