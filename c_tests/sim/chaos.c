/* What xco_sim_chaos leaves as the test has set it. */
#include "support.h"

PROGRAM(tell_the_date) {
    for (;; nap(SECOND)) {
        seen.time = (uint64_t)time(NULL);
    }
}

SIM_TEST(chaos_returns_a_clock_to_what_the_test_had_set) {
    boot("a", tell_the_date);
    OK(xco_sim_set_clock("a", (int64_t)HOUR, 0));
    OK(xco_sim_chaos(XCO_SIM_CLOCKS, 10 * SECOND));
    nap(20 * SECOND);
    long ahead = (long)seen.time - time(NULL);
    CHECK(ahead > 3595 && ahead < 3605);
}

PROGRAM(count_boots) {
    seen.count++;
    stay();
}

/* In many seeds, chaos has the host down already. */
SIM_TEST(chaos_does_not_restart_a_host_that_the_test_has_stopped) {
    boot("a", count_boots);
    OK(xco_sim_chaos(XCO_SIM_KILLS | XCO_SIM_CRASHES, 10 * SECOND));
    nap(5 * SECOND);
    OK(xco_sim_random() % 2 ? xco_sim_kill("a") : xco_sim_crash("a"));
    long boots = seen.count;
    nap(10 * SECOND);
    CHECK_EQ(seen.count, boots);
}
