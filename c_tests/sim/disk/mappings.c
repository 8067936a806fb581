/* Shared mappings, and what kills and power cuts do to them. differential_data.c has the rest. */
#include "support.h"

#include <sys/mman.h>

#define PAGE ((size_t)getpagesize())

static char *map(int fd, size_t size) {
    char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

static char byte_at(int fd, size_t offset) {
    char byte;
    CHECK_EQ(pread(fd, &byte, 1, (off_t)offset), 1);
    return byte;
}

/* So far from the first byte that a sync of both asks which pages were touched. */
#define FAR (100 * PAGE)

static char *mapped;
static int mapped_fd;

/* /f safely has an "o" at 0 and at FAR, and then gets an "n" stored in both places. */
static void store_twice(void) {
    mapped_fd = put("/f", "o");
    OK(pwrite(mapped_fd, "o", 1, (off_t)FAR));
    sync();
    mapped = map(mapped_fd, 2 * FAR);
    mapped[0] = mapped[FAR] = 'n';
}

static const char *both_bytes(void) {
    static char text[3];
    const int fd = OK(open("/f", O_RDONLY));
    text[0] = byte_at(fd, 0), text[1] = byte_at(fd, FAR);
    return text;
}

TEST(kill_keeps_every_store_and_a_power_cut_may_lose_any) {
    CHECK_STR(outcomes(store_twice, xco_sim_kill, both_bytes), "nn");
    CHECK_STR(outcomes(store_twice, xco_sim_crash, both_bytes), "nn|no|on|oo");
}

static enum {
    MSYNC, FSYNC, SYNC, OTHER_MAPPING, AFTER_MUNMAP, AFTER_MPROTECT, AFTER_MADVISE, AFTER_MREMAP,
    AFTER_GROWTH, AFTER_PUNCH, WAYS
} way;

static void store_and_sync(void) {
    store_twice();
    switch (way) {
    case MSYNC: OK(msync(mapped, 2 * FAR, MS_SYNC)); return;
    case SYNC: sync(); return;
    case OTHER_MAPPING: OK(msync(map(mapped_fd, 2 * FAR), 2 * FAR, MS_SYNC)); return;
    case AFTER_MUNMAP: OK(munmap(mapped, FAR)); break;
    case AFTER_MPROTECT: OK(mprotect(mapped, FAR, PROT_READ)); break;
    case AFTER_MADVISE: OK(madvise(mapped, 2 * FAR, MADV_DONTNEED)); break;
    case AFTER_MREMAP: CHECK(mremap(mapped, 2 * FAR, 4 * FAR, MREMAP_MAYMOVE) != MAP_FAILED); break;
    case AFTER_GROWTH: OK(ftruncate(mapped_fd, (off_t)(3 * FAR))); break;
    case AFTER_PUNCH:
        OK(fallocate(mapped_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 1, 9));
        break;
    default: break;
    }
    OK(fsync(mapped_fd));
}

TEST(every_way_to_sync_saves_the_stores) {
    for (way = 0; way < WAYS; way++) {
        CHECK_STR(outcomes(store_and_sync, xco_sim_crash, both_bytes), "nn");
    }
}

static void store_and_sync_the_first_page(void) {
    store_twice();
    OK(msync(mapped, 2 * FAR, MS_ASYNC));
    OK(msync(mapped, 1, MS_SYNC));
}

TEST(msync_saves_only_its_range_and_only_with_ms_sync) {
    CHECK_STR(outcomes(store_and_sync_the_first_page, xco_sim_crash, both_bytes), "nn|no");
}

static void store_again_after_a_sync(void) {
    store_twice();
    OK(fsync(mapped_fd));
    mapped[0] = mapped[FAR] = 'x';
    OK(fsync(mapped_fd));
    mapped[FAR] = 'y';
}

TEST(store_after_a_sync_is_noticed_again) {
    CHECK_STR(outcomes(store_again_after_a_sync, xco_sim_crash, both_bytes), "xx|xy");
}

static const char *both_bytes_after_using_the_old_mapping(void) {
    CHECK_EQ(mapped[0], 0);
    mapped[0] = 'z';
    OK(msync(mapped, PAGE, MS_SYNC));
    CHECK_EQ(map(OK(open("/f", O_RDWR)), 1)[0], 'n');
    OK(munmap(mapped, 2 * FAR));
    return both_bytes();
}

TEST(stopped_hosts_mapping_can_be_touched_but_no_longer_shows_the_file) {
    CHECK_STR(outcomes(store_twice, xco_sim_kill, both_bytes_after_using_the_old_mapping), "nn");
}

static void map_a_terabyte(void) {
    map(put("/f", "x"), (size_t)1 << 40)[0] = 'y';
}

/* There is not enough address space for all of them. */
SIM_TEST(stopped_hosts_mappings_do_not_pile_up) {
    for (int boot = 0; boot < 300; boot++) {
        on_host(map_a_terabyte);
        OK(xco_sim_crash("h"));
    }
}

static void map_many_files(void) {
    char name[16];
    for (int i = 0; i < 1100; i++) {
        snprintf(name, sizeof name, "/%d", i);
        const int fd = put(name, name);
        CHECK_STR(map(fd, 1), name);
        OK(close(fd));
    }
}

static int lowest_real_descriptor(void) {
    const int fd = OK(dup(2));
    OK(close(fd));
    return fd;
}

TEST(more_files_can_be_mapped_than_there_are_real_descriptors_and_none_stays_open) {
    const int before = lowest_real_descriptor();
    simulate(map_many_files, 0);
    CHECK_EQ(lowest_real_descriptor(), before);
}

TEST(memory_that_replaces_a_stopped_hosts_mapping_is_left_alone) {
    simulate(store_twice, 0);
    OK(munmap(mapped, 2 * FAR));
    CHECK(mmap(mapped, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == mapped);
    mapped[0] = 'm';
    simulate(map_many_files, 0);
    CHECK_EQ(mapped[0], 'm');
}

SIM_TEST(store_behind_the_end_is_no_part_of_the_file) {
    const int fd = put("/f", "abcd");
    char *bytes = map(fd, PAGE);
    bytes[4] = 'x';
    CHECK_STR(text_of("/f"), "abcd");
    OK(ftruncate(fd, 8));
    CHECK(bytes[4] == 0 && byte_at(fd, 4) == 0);
    bytes[1] = 'B';
    OK(ftruncate(fd, 2));
    CHECK_STR(bytes, "aB");
    CHECK_STR(text_of("/f"), "aB");
}

SIM_TEST(mremap_grows_in_place_only_if_there_is_room) {
    const int fd = put("/f", "a");
    OK(pwrite(fd, "b", 1, (off_t)PAGE));
    char *bytes = map(fd, 3 * PAGE);
    CHECK(mremap(bytes, PAGE, 2 * PAGE, 0) == MAP_FAILED && errno == ENOMEM);
    CHECK(mremap(bytes, 3 * PAGE, PAGE, 0) == bytes);
    FAILS(mprotect(bytes, 2 * PAGE, PROT_READ | PROT_WRITE), ENOMEM);
    CHECK(mremap(bytes, PAGE, 2 * PAGE, 0) == bytes);
    CHECK_EQ(bytes[PAGE], 'b');
    OK(mprotect(bytes, PAGE, PROT_READ));
    CHECK(mremap(bytes, 2 * PAGE, 4 * PAGE, MREMAP_MAYMOVE) == MAP_FAILED && errno == EFAULT);
}

SIM_TEST(mapping_outlives_its_descriptor_and_the_name) {
    const int fd = put("/f", "text");
    char *one = map(fd, 4), *other = map(fd, 4);
    CHECK(close(fd) == 0 && unlink("/f") == 0);
    one[0] = 'n';
    CHECK_STR(other, "next");
}

SIM_TEST(msync_reports_a_failing_or_full_disk) {
    const int fd = put("/f", "");
    OK(ftruncate(fd, (off_t)FAR));
    char *bytes = map(fd, FAR);
    OK(xco_sim_set_disk_errors("test", 0, 0, 1000000));
    FAILS(msync(bytes, FAR, MS_SYNC), EIO);
    OK(xco_sim_set_disk_errors("test", 0, 0, 0));
    OK(xco_sim_set_disk_size("test", PAGE));
    memset(bytes, 'x', FAR);
    FAILS(msync(bytes, FAR, MS_SYNC), ENOSPC);
    OK(xco_sim_set_disk_size("test", FAR));
    OK(msync(bytes, FAR, MS_SYNC));
}

static void store_crash_and_read(void) {
    on_host(store_again_after_a_sync);
    OK(xco_sim_crash("h"));
    on_host(store_twice);
}

TEST(run_with_mappings_replays) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        CHECK(simulate(store_crash_and_read, seed) == simulate(store_crash_and_read, seed));
    }
}
