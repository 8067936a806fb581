#include "compare.h"

#include <signal.h>

enum { CALLS = 300 };

int fds[SLOTS];

static struct {
    uint64_t state;
    char (*log)[LINE];
    void (*call_one)(char *line);
    void (*end_round)(void);
} run;

unsigned below(unsigned limit) {
    run.state = run.state * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(run.state >> 33) % limit;
}

long hash(const void *bytes, long count) {
    uint32_t sum = (uint32_t)count;
    for (long i = 0; i < count; i++) {
        sum = sum * 31 + ((const unsigned char *)bytes)[i];
    }
    return count < 0 ? count : (long)sum;
}

long reopen(int *slot, const char *path, int flags) {
    int fd = open(path, flags, 0666);
    if (fd >= 0) {
        close(*slot);
        *slot = fd;
    }
    return fd < 0 ? -1 : 0;
}

static void call_many(void) {
    char name[24];
    snprintf(name, sizeof name, "%ju", (uintmax_t)run.state);
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    OK(mkdir(name, 0777));
    OK(chdir(name));
    memset(fds, -1, sizeof fds);
    for (int i = 0; i < CALLS; i++) {
        run.call_one(run.log[i]);
    }
    if (run.end_round) {
        run.end_round();
    }
    for (int i = 0; i < SLOTS; i++) {
        close(fds[i]);
    }
    OK(chdir(".."));
}

void compare_with_the_real_disk(void (*call_one)(char *line), void (*end_round)(void)) {
    static char real[CALLS][LINE], simulated[CALLS][LINE];
    const int rounds = getenv("DISK_ROUNDS") ? atoi(getenv("DISK_ROUNDS")) : 40;
    int successes = 0;
    run.call_one = call_one, run.end_round = end_round;
    enter_real_scratch();
    for (int round = 0; round < rounds; round++) {
        run.state = (uint64_t)round, run.log = real;
        call_many();
        run.state = (uint64_t)round, run.log = simulated;
        simulate(call_many, 0);
        for (int i = 0; i < CALLS; i++) {
            if (strcmp(simulated[i], real[i]) != 0) {
                for (int before = i < 10 ? 0 : i - 10; before < i; before++) {
                    fprintf(stderr, "%s\n", real[before]);
                }
                FAIL("round %d\n     real: %s\nsimulated: %s", round, real[i], simulated[i]);
            }
            successes += strstr(real[i], "errno 0") != NULL;
        }
    }
    CHECK(successes > rounds * CALLS / 6);
}
