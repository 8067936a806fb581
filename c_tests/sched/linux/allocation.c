/* Stands in front of glibc's allocator, to count allocations and to make them fail. */
#include "../support.h"

#include <limits.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void __libc_free(void *block);

/* Volatile, since compilers assume that the allocator touches no variable of the program. */
static volatile long attempts, live;
static volatile long first_failure = LONG_MAX;

static bool refuse(void) {
    return attempts++ >= first_failure;
}

static void *track(void *block) {
    live += block != NULL;
    return block;
}

void *malloc(size_t size) {
    return refuse() ? NULL : track(__libc_malloc(size));
}

void *calloc(size_t count, size_t size) {
    return refuse() ? NULL : track(__libc_calloc(count, size));
}

void *realloc(void *block, size_t size) {
    if (block == NULL) {
        return malloc(size);
    }
    return refuse() ? NULL : __libc_realloc(block, size);
}

int posix_memalign(void **out, size_t alignment, size_t size) {
    *out = refuse() ? NULL : track(__libc_memalign(alignment, size));
    return *out == NULL ? ENOMEM : 0;
}

void free(void *block) {
    live -= block != NULL;
    __libc_free(block);
}

enum { PAIRS = 50, ROUNDS = 20 };

static struct {
    xco_chan_t channel;
    xco_fiber_t *receiver;
} pairs[PAIRS];

FIBER(chatty_receiver) {
    for (uintptr_t round = 0; round < ROUNDS; round++) {
        uintptr_t value = ROUNDS;
        CHECK_EQ(xco_fiber_park(xco_fiber_deadline(HOUR)), 0);
        CHECK_EQ(xco_fiber_recv(&pairs[arg].channel, &value, xco_fiber_deadline(HOUR)), 0);
        CHECK_EQ(value, round);
    }
}

FIBER(chatty_sender) {
    for (uintptr_t round = 0; round < ROUNDS; round++) {
        CHECK_EQ(xco_fiber_sleep(10 * US), 0);
        while (!xco_fiber_wake(pairs[arg].receiver)) {
            CHECK_EQ(xco_fiber_yield(), 0);
        }
        if (round % 2) {
            CHECK_EQ(xco_fiber_yield(), 0);
        }
        CHECK_EQ(xco_fiber_send(&pairs[arg].channel, round, xco_fiber_deadline(HOUR)), 0);
    }
}

static void check_chat_allocates_nothing(xco_sched_options_t options) {
    long before = attempts;
    start_with(options);
    for (uintptr_t i = 0; i < PAIRS; i++) {
        xco_chan_init(&pairs[i].channel);
        pairs[i].receiver = spawn(chatty_receiver, i);
        spawn(chatty_sender, i);
    }
    CHECK(attempts > before); /* the library does come through here */

    before = attempts;
    run();
    CHECK_EQ(attempts - before, 0);
    finish();
}

TEST(yield_wake_sleep_send_and_recv_allocate_nothing) {
    check_chat_allocates_nothing((xco_sched_options_t){.clock = XCO_CLOCK_REAL});
    check_chat_allocates_nothing((xco_sched_options_t){.clock = XCO_CLOCK_VIRTUAL});
    check_chat_allocates_nothing((xco_sched_options_t){.clock = XCO_CLOCK_VIRTUAL, .seed = 1});
}

static int refusals;

static bool accepted(int result) {
    if (result < 0) {
        CHECK_EQ(result, -ENOMEM);
        refusals++;
    }
    return result >= 0;
}

static int unfinished;

FIBER(wait_writable) {
    accepted(xco_fiber_wait_fd((int)arg, XCO_WRITABLE, XCO_FOREVER));
    unfinished--;
}

FIBER(time_out_on_fd) {
    int result = xco_fiber_wait_fd((int)arg, XCO_READABLE, xco_fiber_deadline(MS));
    CHECK(result == -ETIMEDOUT || !accepted(result));
    unfinished--;
}

static void live_a_whole_life(pipe_t wire) {
    xco_sched_options_t options = {.size = sizeof options, .clock = XCO_CLOCK_VIRTUAL, .seed = 1};
    if (!accepted(xco_sched_new(&sched, &options))) {
        return;
    }
    for (size_t i = 1; i <= 10; i++) {
        xco_fiber_options_t sized = {.size = sizeof sized, .stack_size = i * 32 * KIB, .name = "x"};
        xco_fiber_t *kept;
        unfinished += accepted(xco_sched_spawn_with(sched, time_out_on_fd, wire.in, &sized, &kept));
        unfinished += accepted(xco_sched_spawn(sched, wait_writable, wire.out, NULL));
    }
    finish();
    CHECK_EQ(unfinished, 0);
}

TEST(allocation_failure_at_any_point_is_enomem_and_leaks_nothing) {
    pipe_t wire = open_pipe();
    live_a_whole_life(wire); /* for what a process sets up once */
    long live_before = live;
    long budget = 0;
    do {
        refusals = 0;
        first_failure = attempts + budget++;
        live_a_whole_life(wire);
        CHECK_EQ(live, live_before);
    } while (refusals > 0);
    first_failure = LONG_MAX;
    CHECK(budget > 1);
}

TEST(the_first_scheduler_of_a_process_survives_allocation_failure_too) {
    pipe_t wire = open_pipe();
    first_failure = attempts;
    live_a_whole_life(wire);
    first_failure = LONG_MAX;
    CHECK_EQ(refusals, 1);
}

TEST(a_deadlock_without_memory_for_its_report_is_still_edeadlk) {
    start_with((xco_sched_options_t){0});
    spawn(park_until, XCO_FOREVER);
    CHECK(freopen("/dev/null", "w", stderr) != NULL);
    first_failure = attempts;
    int result = xco_sched_run(sched);
    first_failure = LONG_MAX;
    CHECK_EQ(result, -EDEADLK);
    xco_sched_free(sched);
}

TEST(fibers_that_come_and_go_leave_no_allocation_behind) {
    long settled = 0;
    start_virtual();
    for (int round = 0; round < 20; round++) {
        for (int i = 0; i < 100; i++) {
            spawn_detached(return_arg, 0);
            xco_fiber_release(spawn(return_arg, 0));
        }
        xco_fiber_t *outliving = spawn(return_arg, 0);
        run();
        xco_fiber_release(outliving);
        if (round == 1) {
            settled = live;
        }
    }
    CHECK_EQ(live, settled);
    finish();
}
