/* The scheduler under the tools. */
#include "support.h"
#include "xco_sched.h"

#include <errno.h>
#include <pthread.h>

static xco_sched_t *sched;

static void spawn(xco_cotask_fn body, uintptr_t argument) {
    if (!sched) {
        CHECK_EQ(xco_sched_new(&sched, NULL), 0);
    }
    CHECK_EQ(xco_sched_spawn(sched, body, argument, NULL), 0);
}

static void free_scheduler(void) {
    xco_sched_free(sched);
    sched = NULL;
}

static void run_and_free(void) {
    CHECK_EQ(xco_sched_run(sched), 0);
    free_scheduler();
}

/* Sleeps below frames with red zones on both the real stack and the fake one. */
FRAME void sleep_below(size_t depth, uint64_t duration) {
    char local[40];
    memset(local, (int)depth, sizeof local);
    use(local);
    use(__builtin_alloca(depth + 1));
    if (depth > 0) {
        sleep_below(depth - 1, duration);
    } else {
        CHECK_EQ(xco_fiber_sleep(duration), 0);
    }
    CHECK_EQ(local[sizeof local - 1], depth);
}

static uintptr_t take_turns(xco_task_t *task, uintptr_t duration) {
    use(task);
    use(memset(__builtin_alloca(8192), 1, 8192));
    for (size_t depth = 10; depth < 13; depth++) {
        sleep_below(depth, duration);
    }
    return 0;
}

TEST(fibers_take_turns_on_pooled_stacks) {
    for (int round = 0; round < 3; round++) {
        for (uintptr_t i = 0; i < 8; i++) {
            spawn(take_turns, i % 2 * 1000);
        }
        CHECK_EQ(xco_sched_run(sched), 0);
    }
    free_scheduler();
}

/* The next mapping tends to get the addresses of the last. */
TEST(freeing_a_scheduler_clears_the_stacks_of_its_parked_fibers) {
    enum { LENGTH = 4 << 20 };
    spawn(take_turns, 0);
    spawn(take_turns, 0);
    CHECK_EQ(xco_sched_run_until(sched, 0), -ETIMEDOUT);
    spawn(take_turns, 0);
    free_scheduler();
    for (int i = 0; i < 8; i++) {
        void *memory = mmap(NULL, LENGTH, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
        CHECK(memory != MAP_FAILED);
        use(memset(memory, 1, LENGTH));
    }
}

FRAME void allocate_for_fiber(void **slot) {
    *slot = malloc(2345);
}

FRAME uintptr_t hold_while_asleep(xco_task_t *task, uintptr_t duration) {
    void *block;
    use(task);
    allocate_for_fiber(&block);
    scrub_stack();
    xco_fiber_sleep(duration);
    use(&block);
    return 0;
}

TEST(memory_held_by_a_parked_fiber_is_no_leak) {
    spawn(hold_while_asleep, XCO_FOREVER);
    xco_sched_hold(sched);
    CHECK_EQ(xco_sched_run_until(sched, 0), -ETIMEDOUT);
    spawn(hold_while_asleep, (uintptr_t)malloc(1));
    scrub_stack();
}

/* The scheduler stays, and with it the pooled stack that has the stale pointer. */
TEST(planted_fiber_leak) {
    spawn(hold_while_asleep, 0);
    CHECK_EQ(xco_sched_run(sched), 0);
    scrub_stack();
}

FRAME void write_past(char *bytes, size_t size) {
    use(bytes);
    bytes[size] = 1;
}

FRAME uintptr_t overflow_in_a_fiber(xco_task_t *task, uintptr_t size) {
    use(task);
    char *block = malloc(size);
    xco_fiber_yield();
    write_past(block, size);
    free(block);
    return 0;
}

TEST(planted_fiber_overflow) {
    spawn(take_turns, 0);
    spawn(overflow_in_a_fiber, 16);
    run_and_free();
}

typedef struct {
    xco_waiter_t waiter;
    int payload;
} letter_t;

static int letters_read;
static int counter;

static void read_letter(xco_waiter_t *waiter, uintptr_t unused) {
    letters_read += ((letter_t *)waiter)->payload + (int)unused;
    free(waiter);
}

static void *post_and_release(void *target) {
    letter_t *letter = malloc(sizeof *letter);
    xco_waiter_init(&letter->waiter, read_letter);
    letter->payload = 1;
    xco_sched_post(target, &letter->waiter);
    counter++;
    xco_sched_release(target);
    return NULL;
}

/* The thread is joined last, so that only the scheduler orders anything. */
TEST(a_post_and_a_release_happen_before_run_returns) {
    for (int round = 1; round <= 20; round++) {
        pthread_t thread;
        spawn(take_turns, 0);
        xco_sched_hold(sched);
        CHECK_EQ(pthread_create(&thread, NULL, post_and_release, sched), 0);
        CHECK_EQ(xco_sched_run(sched), 0);
        CHECK_EQ(letters_read, round);
        CHECK_EQ(counter, round);
        free_scheduler();
        pthread_join(thread, NULL);
    }
}

static uintptr_t double_in_place(uintptr_t number) {
    *(int *)number *= 2;
    return 0;
}

static uintptr_t offload_thrice(xco_task_t *task, uintptr_t start) {
    use(task);
    int number = (int)start;
    for (int round = 0; round < 3; round++) {
        number += 1;
        CHECK_EQ(xco_io_offload(double_in_place, (uintptr_t)&number, NULL, XCO_FOREVER), 0);
    }
    CHECK_EQ(number, 54);
    return 0;
}

TEST(data_shared_with_the_pool_is_no_race) {
    spawn(offload_thrice, 5);
    run_and_free();
}

static int ends[2];

static uintptr_t read_early(xco_task_t *task, uintptr_t unused) {
    use(task);
    int *number = malloc(sizeof *number);
    CHECK_EQ(xco_io_read(ends[0], number, sizeof *number, XCO_FOREVER), sizeof *number);
    CHECK_EQ(*number, 5);
    free(number);
    CHECK_EQ(xco_io_close(ends[0]), 0);
    return unused;
}

static uintptr_t write_late(xco_task_t *task, uintptr_t value) {
    use(task);
    int number = (int)value;
    CHECK_EQ(xco_fiber_sleep(1000000), 0);
    CHECK_EQ(xco_io_write(ends[1], &number, sizeof number, XCO_FOREVER), sizeof number);
    CHECK_EQ(xco_io_close(ends[1]), 0);
    return 0;
}

static uintptr_t connect_two_fibers(xco_task_t *task, uintptr_t unused) {
    use(task);
    CHECK_EQ(xco_io_pipe(ends), 0);
    spawn(read_early, 0);
    spawn(write_late, 5);
    return unused;
}

TEST(data_from_the_kernel_is_defined) {
    spawn(connect_two_fibers, 0);
    run_and_free();
}
