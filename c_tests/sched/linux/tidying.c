/* What a burst of fibers or a deep call has left goes back to the system while the scheduler runs.
 * A case waits for that to happen, and runs into the harness's time limit if it never does. */
#include "../support.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/resource.h>

/* Reads a size from /proc/self/status, with no allocation. */
static size_t status_of(const char *field) {
    static char text[8 * KIB];
    int fd = open("/proc/self/status", O_RDONLY);
    ssize_t length = read(fd, text, sizeof text - 1);
    CHECK(length > 0);
    close(fd);
    text[length] = '\0';
    CHECK_CONTAINS(text, field);
    return strtoul(strstr(text, field) + strlen(field), NULL, 10) * KIB;
}

static size_t memory(void) {
    return status_of("RssAnon:") + status_of("VmPTE:");
}

static size_t mapped(void) {
    return status_of("VmSize:");
}

/* The program's heap is not the library's to trim. */
int malloc_trim(size_t pad) {
    FAIL("malloc_trim(%zu) was called", pad);
}

static xco_latch_t gate;
static size_t waiting;

FIBER(wait_at_gate) {
    waiting++;
    CHECK_EQ(xco_fiber_wait(&gate.base, NULL, XCO_FOREVER), 0);
    waiting--;
}

static void open_gate(void) {
    CHECK_EQ(xco_fiber_yield(), 0);
    xco_latch_set(&gate, 0);
    CHECK_EQ(xco_fiber_yield(), 0);
    CHECK_EQ(waiting, 0);
}

/* Few enough for the limit on mappings, where each guard takes one. */
enum { BURST = 25000 };

static void spawn_burst(void) {
    xco_latch_init(&gate);
    for (int i = 0; i < BURST; i++) {
        spawn_detached(wait_at_gate, 0);
    }
}

FIBER(burst_then_keep_busy) {
    size_t before = memory();
    spawn_burst();
    open_gate();
    while (memory() > before + 4 * MIB) {
        CHECK_EQ(xco_fiber_yield(), 0);
    }
}

TEST(a_burst_gives_back_its_memory_and_page_tables_on_a_scheduler_that_never_idles) {
    start_real();
    spawn(burst_then_keep_busy, 0);
    finish();
}

FIBER(burst) {
    spawn_burst();
    open_gate();
}

/* It would take a call of over a millisecond to unmap all of the burst at once. */
TEST(a_host_that_runs_one_pass_at_a_time_gets_the_tidying_in_slices) {
    size_t before = mapped();
    start_real();
    spawn(burst, 0);
    while (xco_sched_run_until(sched, 0) != 0) {
    }
    int slices = 0;
    for (; mapped() > before + 512 * MIB; slices++) {
        CHECK_EQ(xco_sched_run_until(sched, 0), 0);
    }
    CHECK(slices > 1);
    finish();
}

static void spawn_with_size_number(xco_cotask_fn body, size_t number) {
    xco_fiber_options_t options = {.stack_size = 64 * KIB + number * 4 * KIB};
    xco_fiber_release(spawn_with(body, 0, options));
}

FIBER(use_one_size_after_another) {
    size_t before = mapped();
    for (size_t i = 0; i < 3000; i++) {
        spawn_with_size_number(return_arg, i);
        CHECK_EQ(xco_fiber_yield(), 0);
    }
    CHECK(mapped() < before + 1024 * MIB); /* all of them would take 17 GiB */
}

TEST(stack_sizes_that_are_no_longer_used_give_way_to_new_ones) {
    start_virtual();
    spawn(use_one_size_after_another, 0);
    finish();
}

TEST(stack_sizes_that_were_used_together_are_unmapped_when_run_returns) {
    size_t before = mapped();
    start_virtual();
    for (int round = 0; round < 2; round++) {
        for (size_t i = 0; i < 3000; i++) {
            spawn_with_size_number(return_arg, i);
        }
        run();
        CHECK(mapped() < before + 300 * MIB);
    }
    finish();
}

static void limit_address_space(size_t room) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = mapped() + room;
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

static bool can_map(size_t size) {
    void *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return area != MAP_FAILED && munmap(area, size) == 0;
}

static uintptr_t same(uintptr_t value) {
    return value;
}

FIBER(fill_the_address_space) {
    xco_latch_init(&gate);
    while (xco_sched_spawn(sched, wait_at_gate, 0, NULL) == 0) {
    }
    CHECK(!can_map(MIB));
    open_gate();
    while (!can_map(150 * MIB)) {
        CHECK_EQ(xco_fiber_sleep(MS), 0);
    }
    CHECK_EQ(xco_io_offload(same, 0, NULL, XCO_FOREVER), 0);
}

TEST(a_burst_that_met_the_address_space_limit_leaves_room_for_the_pool_again) {
    start_real();
    limit_address_space(200 * MIB);
    spawn(fill_the_address_space, 0);
    finish();
}

TEST(a_burst_just_below_the_address_space_limit_has_left_room_when_run_returns) {
    start_virtual();
    limit_address_space(200 * MIB);
    for (int i = 0; i < 500; i++) {
        spawn_detached(return_arg, 0);
    }
    CHECK(!can_map(150 * MIB));
    run();
    CHECK(can_map(150 * MIB));
    finish();
}

enum { DIVERS = 200 };

static pipe_t wire;
static size_t enough;

/* What it keeps in its own frame must survive, and it must be able to go as deep again. */
FIBER(dive_then_wait) {
    volatile unsigned char kept[KIB];
    for (size_t i = 0; i < sizeof kept; i++) {
        kept[i] = (unsigned char)(arg + i);
    }
    for (int round = 0; round < 2; round++) {
        use_stack(192 * KIB);
        CHECK_EQ(xco_fiber_wait_fd(wire.in, XCO_READABLE, XCO_FOREVER), XCO_READABLE);
    }
    for (size_t i = 0; i < sizeof kept; i++) {
        CHECK_EQ(kept[i], (unsigned char)(arg + i));
    }
}

/* On a thread, so that nothing wakes the scheduler meanwhile. */
static void *write_once_memory_is_back(void *unused) {
    while (memory() > enough) {
        block_thread(20 * MS);
    }
    put_byte(wire.out);
    return unused;
}

TEST(a_fiber_that_stays_parked_gives_back_the_pages_below_its_frames) {
    pthread_t thread;
    wire = open_pipe();
    start_real();
    enough = memory() + DIVERS * 2 * (size_t)sysconf(_SC_PAGESIZE) + MIB;
    for (uintptr_t i = 0; i < DIVERS; i++) {
        spawn_detached(dive_then_wait, i);
    }
    one_pass();
    CHECK(memory() > DIVERS * 192 * KIB);
    CHECK_EQ(pthread_create(&thread, NULL, write_once_memory_is_back, NULL), 0);
    finish();
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

FIBER(dive_then_wait_at_gate) {
    use_stack(arg);
    wait_at_gate(task, 0);
}

static void fan_out(int count, size_t depth) {
    xco_latch_init(&gate);
    for (int i = 0; i < count; i++) {
        spawn_detached(dive_then_wait_at_gate, depth);
    }
    open_gate();
}

static long page_faults(void) {
    struct rusage usage;
    CHECK_EQ(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_minflt;
}

FIBER(fan_out_again_and_again) {
    fan_out(1000, KIB);
    fan_out(1000, KIB);
    long before = page_faults();
    for (int round = 0; round < 10; round++) {
        fan_out(1000, KIB);
    }
    long faults = page_faults() - before;
    if (faults > 100) {
        FAIL("10,000 fibers took %ld page faults", faults);
    }
}

TEST(a_recurring_crowd_takes_almost_no_page_faults_from_its_third_round_on) {
    start_real();
    spawn(fan_out_again_and_again, 0);
    finish();
}

FIBER(burst_then_recur_then_rest) {
    const size_t before = memory(), slack = 2 * MIB;
    fan_out(500, 224 * KIB);
    CHECK(memory() < before + 64 * MIB + slack);
    fan_out(500, 224 * KIB);
    CHECK(memory() > before + 100 * MIB);

    pthread_t thread;
    enough = before + 16 * MIB + slack;
    CHECK_EQ(pthread_create(&thread, NULL, write_once_memory_is_back, NULL), 0);
    CHECK_EQ(xco_fiber_wait_fd(wire.in, XCO_READABLE, XCO_FOREVER), XCO_READABLE);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    /* The first tidying only trims the stacks. The next one finds them unused. */
    CHECK_EQ(xco_fiber_sleep(1500 * MS), 0);
    fan_out(500, 224 * KIB);
    CHECK(memory() < before + 64 * MIB + slack);
}

TEST(a_crowd_keeps_more_than_64_mib_only_while_it_recurs) {
    wire = open_pipe();
    start_real();
    spawn(burst_then_recur_then_rest, 0);
    finish();
}

FIBER(recur_deep_then_shallow) {
    const size_t before = memory();
    for (int round = 0; round < 2; round++) {
        fan_out(500, 224 * KIB);
    }
    CHECK(memory() > before + 100 * MIB);
    while (memory() > before + 32 * MIB) {
        fan_out(500, KIB);
        CHECK_EQ(xco_fiber_sleep(20 * MS), 0);
    }
}

TEST(a_shallow_crowd_does_not_keep_the_pages_of_a_deep_one) {
    start_real();
    spawn(recur_deep_then_shallow, 0);
    finish();
}

/* With `arg`, it then waits until the memory is back. */
FIBER(recur) {
    for (int round = 0; round < 2; round++) {
        fan_out(500, 224 * KIB);
    }
    CHECK(memory() > enough + 30 * MIB);
    if (arg) {
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, write_once_memory_is_back, NULL), 0);
        CHECK_EQ(xco_fiber_wait_fd(wire.in, XCO_READABLE, XCO_FOREVER), XCO_READABLE);
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
}

static void spawn_recurring_crowd(bool waits) {
    wire = open_pipe();
    enough = memory() + 66 * MIB;
    spawn_detached(recur, waits);
}

TEST(a_crowd_goes_back_on_the_virtual_clock) {
    start_virtual();
    spawn_recurring_crowd(true);
    finish();
}

static void step_through_crowd(bool waits) {
    start_real();
    spawn_recurring_crowd(waits);
    struct pollfd watched = {.fd = xco_sched_fd(sched), .events = POLLIN};
    for (uint64_t wake_at; xco_sched_step(sched, &wake_at) > 0;) {
        uint64_t time = monotonic(), left = wake_at > time ? wake_at - time + MS : 0;
        CHECK(poll(&watched, 1, wake_at == XCO_FOREVER ? -1 : (int)(left / MS)) >= 0);
    }
    CHECK(memory() <= enough);
    finish();
}

TEST(a_crowd_goes_back_while_another_loop_sleeps) {
    step_through_crowd(true);
}

TEST(a_crowd_has_gone_back_when_the_last_step_returns) {
    step_through_crowd(false);
}
