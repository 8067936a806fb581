/* A program as it would ship, with xco-sched. It fails if it takes its rare branch. */
#include <xco_sched.h>

int main(int argc, char **argv) {
    xco_sim_goal("started", true);
    xco_sim_goal("had an argument", argc > 1);
    for (int i = 0; i < 100 && argc > 1; i++) {
        if (xco_sim_maybe(argv[1])) {
            return 3;
        }
    }
    return 0;
}
