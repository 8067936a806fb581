/* Runs shell commands, a few at once, and kills the shell of each one that takes too long.
 *
 *     job_runner 4 1500 'make -C a' 'make -C b'      four at once, 1500 ms each
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xco_sched.h>

static int at_once, milliseconds;

static int run_job(void *command) {
    xco_io_process_t *job;
    int status = 0;
    int error = xco_io_process_start(&job, (const char *[]){"sh", "-c", command, NULL}, NULL);
    if (error == 0) {
        uint64_t deadline = xco_fiber_deadline(milliseconds * UINT64_C(1000000));
        error = xco_io_process_wait(job, &status, deadline);
        xco_io_process_free(job); /* kills it if it is still running */
    }
    printf("%s: %s\n", (char *)command, error ? strerror(-error) : status ? "failed" : "ok");
    fflush(stdout);
    return error || status ? -1 : 0;
}

static int run_all(void *commands) {
    xco_fiber_scope_options_t options = {sizeof options, (size_t)at_once, XCO_FIBER_KEEP_GOING};
    xco_fiber_scope_t *jobs;
    int error = xco_fiber_scope_open(&jobs, &options);
    if (error < 0) {
        return error;
    }
    for (char **command = commands; error == 0 && *command; command++) {
        error = xco_fiber_scope_spawn(jobs, run_job, *command, NULL); /* waits at the limit */
    }
    return xco_fiber_scope_close(jobs) < 0 ? -1 : error;
}

int main(int argc, char **argv) {
    if (argc < 3 || (at_once = atoi(argv[1])) < 1 || (milliseconds = atoi(argv[2])) < 1) {
        fputs("usage: job_runner AT_ONCE MILLISECONDS COMMAND...\n", stderr);
        return 2;
    }
    return xco_sched_main(run_all, argv + 3, 1, NULL) < 0;
}
