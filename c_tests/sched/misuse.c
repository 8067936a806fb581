/* Mistakes that the scheduler can see, and that would otherwise corrupt memory. */
#include "support.h"

#include "stops.h"

FIBER(free_own_scheduler) {
    xco_sched_free(sched);
}

TEST_STOPS(freeing_a_running_scheduler, "xco_sched_free", "running") {
    start_virtual();
    spawn(free_own_scheduler, 0);
    run();
}

TEST_STOPS(releasing_without_a_hold, "xco_sched_release", "not held") {
    start_virtual();
    xco_sched_release(sched);
}

FIBER(release_self) {
    xco_fiber_release(xco_fiber_self());
}

TEST_STOPS(releasing_a_borrowed_handle, "xco_fiber_release", "borrowed") {
    start_virtual();
    spawn_detached(release_self, 0);
    run();
}

TEST_STOPS(stepping_a_sleeping_fiber, "xco_step", "waiting") {
    start_virtual();
    xco_fiber_t *fiber = spawn(sleep_for, HOUR);
    one_pass();
    xco_step(xco_task_mach(xco_fiber_task(fiber)), 0);
}
