/* What the tests of exploring share. Each exploration has a process of its own. */
#ifndef SIM_EXPLORING_H
#define SIM_EXPLORING_H

#include "support.h"

/* Checks that exploring gives `result`, and returns what it printed, valid until the next call. */
const char *explored(xco_fiber_fn test, xco_sim_options_t options, uint64_t count, int result);
/* Runs the command that a report has printed, with the test and options of the last exploration. */
test_child_t replayed(const char *report);
/* How many faults that command has in XCO_SIM_FAULTS, or -1 if it lacks the variable. */
int faults_in(const char *report);
/* Zeros that the processes of all seeds share. */
void *shared_page(void);

#endif
