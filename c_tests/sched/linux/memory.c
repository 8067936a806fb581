/* Resident memory and its limits, as Linux accounts for them. */
#include "../support.h"

#include <sys/mman.h>
#include <sys/resource.h>

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

#define POOL_WHILE_RUNNING (64 * MIB)
#define POOL_AFTER_RUN (16 * MIB)
/* For what is not an idle stack: code paged in, and the allocator's own pages. */
#define SLACK (2 * MIB)

static size_t read_number(const char *path, const char *format) {
    size_t number = 0;
    FILE *file = fopen(path, "r");
    CHECK(file != NULL);
    CHECK_EQ(fscanf(file, format, &number), 1);
    fclose(file);
    return number;
}

static size_t page_size(void) {
    return (size_t)sysconf(_SC_PAGESIZE);
}

static size_t mapped(void) {
    return read_number("/proc/self/statm", "%zu") * page_size();
}

static size_t resident(void) {
    return read_number("/proc/self/statm", "%*u %zu") * page_size();
}

static size_t baseline;

static void check_growth(const char *when, size_t limit) {
    size_t current = resident();
    if (current > baseline + limit) {
        FAIL("%s: %zu KiB more are resident; the limit is %zu", when, (current - baseline) / KIB,
             limit / KIB);
    }
}

static bool kernel_has_guard_regions(void) {
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(page != MAP_FAILED);
    return madvise(page, page_size(), MADV_GUARD_INSTALL) == 0;
}

static size_t asleep, ended;

FIBER(doze) {
    asleep++;
    CHECK_EQ(xco_fiber_sleep(HOUR), 0);
    ended++;
}

TEST(a_hundred_thousand_sleepers_take_five_kib_each_and_give_it_back) {
    const size_t count = 100000;
    if (!kernel_has_guard_regions() || page_size() != 4 * KIB) {
        test_skip("needs 4 KiB pages and MADV_GUARD_INSTALL (Linux 6.13)");
    }
    unsetenv("XCO_STACK_GUARD");
    start_virtual();
    baseline = resident();
    for (size_t i = 0; i < count; i++) {
        spawn_detached(doze, 0);
    }
    one_pass();
    CHECK_EQ(asleep, count);
    check_growth("asleep", count * 5 * KIB);
    printf("# %zu resident bytes for each sleeping fiber\n", (resident() - baseline) / count);

    run();
    CHECK_EQ(ended, count);
    check_growth("after run", POOL_AFTER_RUN + SLACK);
    finish();
    check_growth("after free", SLACK);
}

TEST(stack_pages_are_committed_only_as_touched) {
    start_with((xco_sched_options_t){.clock = XCO_CLOCK_VIRTUAL, .stack_size = 8 * MIB});
    baseline = resident();
    for (int i = 0; i < 100; i++) {
        spawn_detached(doze, 0);
    }
    one_pass();
    check_growth("asleep", 100 * 2 * page_size() + SLACK);
    finish();
}

FIBER(dirty_stack) {
    use_stack(arg);
    CHECK_EQ(xco_fiber_sleep(MS), 0);
}

FIBER(watch_pool) {
    CHECK(resident() > baseline + 100 * MIB);
    CHECK_EQ(xco_fiber_sleep(2 * MS), 0);
    check_growth("while running", POOL_WHILE_RUNNING + SLACK);
}

TEST(stack_pool_keeps_within_its_bounds_whatever_the_sizes) {
    const size_t sizes[] = {256 * KIB, MIB, 8 * MIB};
    start_virtual();
    baseline = resident();
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        for (size_t total = 0; total < 48 * MIB; total += sizes[i]) {
            xco_fiber_options_t options = {.stack_size = sizes[i]};
            spawn_with(dirty_stack, sizes[i] - 16 * KIB, options);
        }
    }
    spawn(watch_pool, 0);
    run();
    check_growth("after run", POOL_AFTER_RUN + SLACK);
    finish();
}

/* Returns how many fit, or `limit`. */
static size_t spawn_until_refused(size_t limit) {
    for (size_t count = 0; count < limit; count++) {
        int result = xco_sched_spawn(sched, doze, 0, NULL);
        if (result != 0) {
            CHECK_EQ(result, -ENOMEM);
            return count;
        }
    }
    return limit;
}

static void limit_address_space(size_t room) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = mapped() + room;
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

TEST(stack_beyond_the_address_space_limit_is_enomem_and_the_scheduler_carries_on) {
    start_virtual();
    limit_address_space(256 * MIB);
    for (int round = 0; round < 3; round++) {
        ended = 0;
        size_t count = spawn_until_refused(2000);
        CHECK(count > 400 && count < 2000);
        run();
        CHECK_EQ(ended, count);
    }
    finish();
}

TEST(stack_pool_gives_way_to_another_size_when_memory_is_short) {
    start_virtual();
    limit_address_space(256 * MIB);
    CHECK(spawn_until_refused(2000) < 2000);
    run();
    spawn_with(doze, 0, (xco_fiber_options_t){.stack_size = 8 * MIB});
    finish();
}

TEST(running_out_of_mappings_is_enomem_and_the_scheduler_carries_on) {
    const size_t mappings = read_number("/proc/sys/vm/max_map_count", "%zu");
    const size_t room = 2000;

    /* Every other page of one reservation becomes a mapping of its own. */
    size_t fillers = (mappings - room) / 2;
    if (fillers > 1000000) {
        test_skip("vm.max_map_count is too high to exhaust");
    }
    char *area = mmap(NULL, 2 * fillers * page_size(), PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    CHECK(area != MAP_FAILED);
    for (size_t i = 0; i < fillers; i++) {
        CHECK_EQ(mprotect(area + 2 * i * page_size(), page_size(), PROT_READ), 0);
    }

    setenv("XCO_STACK_GUARD", "mprotect", 1);
    start_virtual();
    for (int round = 0; round < 3; round++) {
        ended = 0;
        size_t count = spawn_until_refused(room);
        CHECK(count > room / 4 && count <= room / 2);
        run();
        CHECK_EQ(ended, count);
    }
    finish();
}
