/* A host sees nothing of the real machine, nor of its own last boot. */
#include "support.h"

#include <sched.h>
#include <sys/file.h>
#include <sys/timeb.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

SIM_TEST(ftime_shows_the_simulated_time) {
    struct timeb now;
    nap(1500 * MS);
    OK(ftime(&now));
    CHECK(now.time == time(NULL) && now.millitm == 500);
}

PROGRAM(ask_for_the_cpu) {
    CHECK_EQ(sched_getcpu(), 0);
}

TEST(host_runs_on_cpu_0_wherever_the_real_thread_is) {
    cpu_set_t allowed, one;
    OK(sched_getaffinity(0, sizeof allowed, &allowed));
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        CPU_ZERO(&one);
        CPU_SET(cpu, &one);
        if (CPU_ISSET(cpu, &allowed)) {
            OK(sched_setaffinity(0, sizeof one, &one));
            OK(run_seed(ask_for_the_cpu, (xco_sim_options_t){0}, NULL));
        }
    }
}

PROGRAM(lock_a_file_and_keep_syncing) {
    int fd = OK(open("/tmp/data", O_CREAT | O_RDWR, 0600));
    OK(flock(fd, LOCK_EX | LOCK_NB));
    for (seen.count++;;) {
        OK(xco_sim_random() % 2 ? fsync(fd) : xco_io_fsync(fd, XCO_FOREVER));
    }
}

SIM_TEST(lock_on_a_file_goes_with_its_process_even_during_a_sync) {
    boot("a", lock_a_file_and_keep_syncing);
    nap(10 * MS);
    OK(xco_sim_random() % 2 ? xco_sim_kill("a") : xco_sim_crash("a"));
    OK(xco_sim_restart("a"));
    nap(10 * MS);
    CHECK_EQ(seen.count, 2);
}
