#include "faults.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANG_SECONDS = 10, MOST_REPORTS = 5 };

typedef struct {
    long blocks;
    long mapped_bytes;
    long descriptors;
    long threads;
    long blocked_signals;
} holdings_t;

/* One process's orders and findings, in memory that it shares with its parent. */
typedef struct {
    long target; /* the call to fail, counted from 1, or 0 */
    bool interrupt;
    const char *struck;
    bool interruptible;
    holdings_t holdings;
} trial_t;

static trial_t *trial;
static atomic_long calls_to_go;
static atomic_bool has_struck;

bool fault_has_struck(void) {
    return has_struck;
}

bool strikes(const char *name, int error, bool interruptible) {
    if (--calls_to_go != 0) {
        return false;
    }
    trial->struck = name;
    trial->interruptible = interruptible;
    has_struck = true;
    errno = trial->interrupt && interruptible ? EINTR : error;
    return true;
}

static long open_descriptors(void) {
    DIR *directory = opendir("/proc/self/fd");
    CHECK(directory);
    long count = 0;
    while (readdir(directory)) {
        count++;
    }
    closedir(directory);
    return count;
}

static long blocked_signals(void) {
    sigset_t mask;
    CHECK_EQ(sigprocmask(SIG_SETMASK, NULL, &mask), 0);
    long count = 0;
    for (int signal = 1; signal < NSIG; signal++) {
        count += sigismember(&mask, signal) == 1;
    }
    return count;
}

static _Noreturn void play(void (*scenario)(void)) {
    const struct rlimit no_core_file = {0, 0};
    setrlimit(RLIMIT_CORE, &no_core_file);
    alarm(HANG_SECONDS);

    calls_to_go = trial->target;
    scenario();
    calls_to_go = 0;
    has_struck = false;
    scenario();

    trial->holdings = (holdings_t){
        live_blocks, mapped_bytes, open_descriptors(), unjoined_threads, blocked_signals(),
    };
    _exit(0);
}

/* NULL, or what went wrong. */
static const char *run_trial(void (*scenario)(void), long target, bool interrupt) {
    *trial = (trial_t){.target = target, .interrupt = interrupt};
    fflush(NULL);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        play(scenario);
    }
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (WIFSIGNALED(status)) {
        return WTERMSIG(status) == SIGALRM ? "it hangs" : strsignal(WTERMSIG(status));
    }
    return status == 0 ? NULL : "a check fails";
}

static const char *leak(holdings_t now, holdings_t usual, bool allows_losses) {
    bool excused = allows_losses && trial->struck && strstr(trial->struck, "alloc");
    if (!excused && now.blocks > usual.blocks) {
        return "memory leaks";
    }
    if (!excused && now.mapped_bytes > usual.mapped_bytes) {
        return "a mapping leaks";
    }
    if (now.descriptors > usual.descriptors + excused) {
        return "a descriptor leaks";
    }
    if (now.threads != usual.threads) {
        return "a thread leaks";
    }
    return now.blocked_signals != usual.blocked_signals ? "a signal stays blocked" : NULL;
}

/* The suite counts these lines, and checks that the scenarios reach each hook. */
static void log_fault(void) {
    const char *path = getenv("FAULT_LOG");
    if (path) {
        FILE *log = fopen(path, "a");
        CHECK(log);
        fprintf(log, "%s\n", trial->struck);
        fclose(log);
    }
}

static void sweep_with(void (*scenario)(void), bool allows_losses) {
    trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    CHECK(trial != MAP_FAILED);
    const char *problem = run_trial(scenario, 0, false);
    if (problem) {
        FAIL("without a fault, %s", problem);
    }
    holdings_t usual = trial->holdings;

    int problems = 0;
    long target = 1;
    bool interrupt = false;
    while (problems < MOST_REPORTS) {
        problem = run_trial(scenario, target, interrupt);
        problem = problem ? problem : leak(trial->holdings, usual, allows_losses);
        if (problem) {
            fprintf(stderr, "when call %ld, %s, %s: %s\n", target,
                    trial->struck ? trial->struck : "which is never made",
                    interrupt ? "is interrupted" : "fails", problem);
            problems++;
        }
        if (!trial->struck) {
            break;
        }
        log_fault();
        interrupt = trial->interruptible && !interrupt;
        target += !interrupt;
    }
    CHECK_EQ(problems, 0);
    CHECK(target > 1);
}

void sweep(void (*scenario)(void)) {
    sweep_with(scenario, false);
}

void sweep_allowing_losses(void (*scenario)(void)) {
    sweep_with(scenario, true);
}
