/* Counts in an unchanged redis-server, and cuts its power after each increment that it has
 * acknowledged. The argument is Redis's appendfsync: "no" loses writes, and "always" does not.
 * docs/simulation-tutorial.md goes through it.
 *
 *     cc -g redis_cuts.c $(pkg-config --cflags --libs xco-sim) -o redis_cuts
 */
#include <errno.h>
#include <stdio.h>
#include <xco_sim.h>

#define SECOND UINT64_C(1000000000)

/* Returns the counter's new value, or -1 if Redis does not give one. */
static int increment(void) {
    char reply[32] = "";
    int value, fd = xco_io_connect("redis:6379", 0, XCO_FOREVER);
    if (fd < 0) {
        return -1;
    }
    xco_io_write_all(fd, "INCR n\r\n", 8, NULL, XCO_FOREVER);
    for (char *next = reply; next < reply + sizeof reply - 1; next++) {
        if (xco_io_read(fd, next, 1, XCO_FOREVER) != 1 || *next == '\n') {
            break;
        }
    }
    xco_io_close(fd);
    return sscanf(reply, ":%d", &value) == 1 ? value : -1;
}

static int test(void *policy) {
    const char *redis[] = {"redis-server", "--protected-mode", "no", "--save", "",
                           "--appendonly", "yes", "--appendfsync", policy, NULL};
    xco_sim_program_options_t options = {.size = sizeof options, .flags = XCO_SIM_MAY_FAIL};
    int error = xco_sim_program("redis", redis, &options);
    for (int count = 1; count <= 3 && error == 0; count++) {
        xco_fiber_sleep(SECOND); /* Redis starts, and reads its log */
        if (increment() != count) {
            xco_sim_log("an acknowledged write is lost");
            return -EPROTO;
        }
        xco_sim_crash("redis");
        error = xco_sim_restart("redis");
    }
    return error;
}

int main(int argc, char **argv) {
    return xco_sim_explore(test, argc > 1 ? argv[1] : "no", NULL, 100, NULL) != 0;
}
