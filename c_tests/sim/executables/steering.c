/* xco_sim_maybe and xco_sim_goal in a host's executable. */
#include "support.h"

static int run_to_its_end(void *command) {
    OK(xco_sim_program("p", command, NULL));
    return xco_sim_wait("p", NULL, XCO_FOREVER);
}

static const char *explore(const char *const *command, int result) {
    capture_errors();
    const int actual = xco_sim_explore(run_to_its_end, (void *)command, NULL, 20, NULL);
    const char *report = captured_errors();
    CHECK_EQ(actual, result);
    return report;
}

TEST(a_program_has_goals) {
    CHECK_STR(explore(LIST("./steered"), -ENODATA),
              "xco-sim: no seed of 20 reached the goal \"had an argument\"\n");
}

TEST(a_program_takes_rare_branches_only_as_a_host) {
    CHECK_CONTAINS(explore(LIST("./steered", "give up"), -EIO), "p: takes the rare branch \"give up\"");
    CHECK_EQ(system("./steered 'give up'"), 0);
}
