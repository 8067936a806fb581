/* An ordering bug that first-in, first-out scheduling hides. Seeds shuffle the order until one
 * exposes the bug, and that seed then shows it on every run. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xco_sched.h>

static int balance;
static bool verbose;

/* The bug: another fiber may change the balance between our read and our write. */
static void deposit(int amount) {
    int seen = balance;
    xco_fiber_yield(); /* stands for any call that can block */
    balance = seen + amount;
    if (verbose) {
        printf("  read %d, wrote %d\n", seen, balance);
    }
}

static uintptr_t customer(xco_task_t *self, uintptr_t errands) {
    (void)self;
    for (uintptr_t i = 0; i < errands; i++) {
        xco_fiber_yield();
    }
    deposit(10);
    return 0;
}

static int final_balance(uint64_t seed) {
    xco_sched_options_t options = {
        .size = sizeof options,
        .clock = XCO_CLOCK_VIRTUAL,
        .seed = seed,
    };
    xco_sched_t *sched;

    balance = 0;
    if (xco_sched_new(&sched, &options) < 0 || xco_sched_spawn(sched, customer, 0, NULL) < 0 ||
        xco_sched_spawn(sched, customer, 2, NULL) < 0 || xco_sched_run(sched) < 0) {
        exit(1);
    }
    xco_sched_free(sched);
    return balance;
}

int main(void) {
    printf("FIFO: balance %d\n", final_balance(0));
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        int found = final_balance(seed);
        if (found != 20) {
            printf("seed %" PRIu64 ": balance %d\n", seed, found);
            verbose = true;
            printf("replayed: balance %d\n", final_balance(seed));
            return 0;
        }
    }
    puts("no seed found the bug");
    return 1;
}
