#include "support.h"

#include <ftw.h>
#include <sys/syscall.h>

long succeeded(const char *file, int line, const char *call, long result) {
    if (result < 0) {
        test_fail(file, line, "%s is %ld, with errno %d", call, result, errno);
    }
    return result;
}

static void (*simulated)(void);
static bool finished;

/* A write to no descriptor, which tests/full/sim-disk.sh looks for in the output of strace. */
static void mark(const char *text) {
    syscall(SYS_write, -1, text, strlen(text));
}

static int run_simulated(void *unused) {
    (void)unused;
    simulated();
    finished = true;
    return 0;
}

uint64_t simulate(void (*body)(void), uint64_t seed) {
    const xco_sim_options_t options = {.size = sizeof options, .seed = seed};
    uint64_t digest;
    simulated = body;
    finished = false;
    mark("simulation begins");
    CHECK_EQ(xco_sim_run(run_simulated, NULL, &options, &digest), 0);
    mark("simulation ends");
    CHECK(finished);
    return digest;
}

static void (*hosted)(void);

static int boot(void *unused) {
    (void)unused;
    hosted();
    hosted = NULL;
    return xco_fiber_sleep(XCO_FOREVER);
}

void on_host(void (*body)(void)) {
    hosted = body;
    int result = xco_sim_restart("h");
    CHECK_EQ(result == -ENOENT ? xco_sim_host("h", boot, NULL) : result, 0);
    while (hosted) {
        xco_fiber_sleep(MS);
    }
}

static struct {
    void (*before)(void);
    int (*stop)(const char *);
    const char *(*after)(void);
    char answers[200][32];
    uint64_t seed;
} trial;

static void keep_answer(void) {
    snprintf(trial.answers[trial.seed], sizeof trial.answers[0], "%s", trial.after());
}

static void run_trial(void) {
    on_host(trial.before);
    CHECK_EQ(trial.stop("h"), 0);
    on_host(keep_answer);
}

static int compare_text(const void *one, const void *other) {
    return strcmp(one, other);
}

const char *outcomes(void (*before)(void), int (*stop)(const char *), const char *(*after)(void)) {
    static char joined[sizeof trial.answers];
    trial.before = before, trial.stop = stop, trial.after = after;
    for (trial.seed = 0; trial.seed < COUNT_OF(trial.answers); trial.seed++) {
        simulate(run_trial, trial.seed);
    }
    qsort(trial.answers, COUNT_OF(trial.answers), sizeof trial.answers[0], compare_text);
    char *end = stpcpy(joined, trial.answers[0]);
    for (size_t i = 1; i < COUNT_OF(trial.answers); i++) {
        if (strcmp(trial.answers[i], trial.answers[i - 1]) != 0) {
            end = stpcpy(stpcpy(end, "|"), trial.answers[i]);
        }
    }
    return joined;
}

int put(const char *path, const char *text) {
    int fd = OK(open(path, O_RDWR | O_CREAT | O_TRUNC, 0666));
    CHECK_EQ(write(fd, text, strlen(text)), strlen(text));
    return fd;
}

const char *text_of(const char *path) {
    static char text[256];
    int fd = open(path, O_RDONLY);
    if (fd < 0) {
        CHECK_EQ(errno, ENOENT);
        return "-";
    }
    text[OK(read(fd, text, sizeof text - 1))] = '\0';
    OK(close(fd));
    return text;
}

static char scratch[] = "/tmp/xco-sim-disk-XXXXXX";

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *where) {
    (void)status, (void)kind, (void)where;
    return remove(path);
}

static void remove_scratch(void) {
    nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

void enter_real_scratch(void) {
    CHECK(mkdtemp(scratch));
    atexit(remove_scratch);
    OK(chdir(scratch));
}
