/* What a report says that a power cut has lost, the size of sectors, and copying files out. */
#include "support.h"

#include <glob.h>

static void (*work)(void);

static int cut_and_fail(void *arg) {
    (void)arg;
    on_host(work);
    OK(xco_sim_crash("h"));
    return -EPROTO;
}

static void report_some_seeds(void) {
    for (uint64_t seed = 0; seed < 12; seed++) {
        xco_sim_run(cut_and_fail, NULL, &(xco_sim_options_t){sizeof(xco_sim_options_t), .seed = seed}, NULL);
    }
}

static const char *reports_after(void (*what)(void)) {
    static test_child_t child;
    work = what;
    child = test_run_child(report_some_seeds);
    return child.errors;
}

static int synced_file(void) {
    OK(mkdir("/d", 0700));
    const int fd = put("/d/f", "old");
    sync();
    return fd;
}

static void append_three_times(void) {
    const int fd = synced_file();
    for (int i = 0; i < 3; i++) {
        OK(write(fd, "12345", 5));
    }
}

static void change_names(void) {
    OK(close(synced_file()));
    OK(rename("/d/f", "/g"));
    OK(rmdir("/d"));
}

static void cut_the_file(void) {
    const int fd = synced_file();
    OK(ftruncate(fd, 0));
    OK(ftruncate(fd, 3));
}

static void sync_everything(void) {
    append_three_times();
    sync();
}

TEST(report_names_the_ranges_and_names_that_are_lost_and_their_calls) {
    CHECK_CONTAINS(reports_after(append_three_times),
                   "h: lost bytes 3 to 17 of /d/f, from write, 3 times between 0.00");
    CHECK_CONTAINS(reports_after(change_names), "h: lost the move of /d/f to /g, from rename at 0.00");
    CHECK_CONTAINS(reports_after(change_names), "h: lost the removal of /d, from rmdir at 0.00");
    CHECK_CONTAINS(reports_after(cut_the_file),
                   "h: lost the truncation of /d/f to 0 bytes, from truncate at 0.00");
    CHECK(strstr(reports_after(sync_everything), "lost bytes") == NULL);
}

static void write_three_versions(void) {
    const int fd = put("/f", "aaaaaaaa");
    sync();
    OK(pwrite(fd, "bbbbbbbb", 8, 0));
    OK(pwrite(fd, "cc", 2, 0));
    OK(pwrite(fd, "dd", 2, 2));
}

TEST(report_names_no_write_that_has_survived) {
    const char *reports = reports_after(write_three_versions);
    CHECK_CONTAINS(reports, "lost bytes 0 to 7 of /f, from write, 3 times");
    CHECK_CONTAINS(reports, "lost bytes 2 to 3 of /f, from write at");
    CHECK(strstr(reports, "lost bytes 0 to 7 of /f, from write, 2 times") == NULL);
}

static char block[8192];
static unsigned sector;

static void overwrite_two_blocks(void) {
    OK(xco_sim_set_disk_sector("h", sector));
    const int fd = put("/f", "");
    OK(write(fd, memset(block, 'o', sizeof block), sizeof block));
    sync();
    OK(pwrite(fd, memset(block, 'n', sizeof block), sizeof block, 0));
}

/* A letter for each half of the file, or "torn". */
static const char *two_blocks(void) {
    static char letters[3];
    CHECK_EQ(read(OK(open("/f", O_RDONLY)), block, sizeof block), sizeof block);
    letters[0] = block[0], letters[1] = block[4096];
    const bool is_whole = !memcmp(block, block + 1, 4095) && !memcmp(block + 4096, block + 4097, 4095);
    return is_whole ? letters : "torn";
}

TEST(power_cut_never_tears_a_sector_of_the_chosen_size) {
    static const struct {
        unsigned size;
        const char *outcomes;
    } disks[] = {{4096, "nn|no|on|oo"}, {8192, "nn|oo"}};
    for (size_t i = 0; i < COUNT_OF(disks); i++) {
        sector = disks[i].size;
        CHECK_STR(outcomes(overwrite_two_blocks, xco_sim_crash, two_blocks), disks[i].outcomes);
    }
    sector = 512;
    CHECK_CONTAINS(outcomes(overwrite_two_blocks, xco_sim_crash, two_blocks), "torn");
}

static void truncate_and_write_a_little(void) {
    overwrite_two_blocks();
    const int fd = put("/f", "");
    OK(write(fd, memset(block, 'x', 512), 512));
}

/* The first byte, and one that is later in the same sector. */
static const char *ends_of_a_sector(void) {
    memset(block, 0, sizeof block);
    OK(read(OK(open("/f", O_RDONLY)), block, sizeof block));
    return block[0] == 'x' && block[4000] != 0 ? "torn" : "whole";
}

TEST(small_write_replaces_all_of_a_large_sector) {
    sector = 4096;
    CHECK_STR(outcomes(truncate_and_write_a_little, xco_sim_crash, ends_of_a_sector), "whole");
}

SIM_TEST(direct_transfers_move_whole_sectors) {
    static _Alignas(512) char bytes[4096];
    CHECK_EQ(xco_sim_set_disk_sector("test", 256), -EINVAL);
    CHECK_EQ(xco_sim_set_disk_sector("test", 1000), -EINVAL);
    CHECK_EQ(xco_sim_set_disk_sector("test", 1 << 17), -EINVAL);
    OK(xco_sim_set_disk_sector("test", 4096));
    const int fd = OK(open("/f", O_CREAT | O_WRONLY | O_DIRECT, 0600));
    FAILS(write(fd, bytes, 512), EINVAL);
    CHECK_EQ(write(fd, bytes, 4096), 4096);
}

static int copy_a_tree_out(void *arg) {
    (void)arg;
    OK(pwrite(synced_file(), "end", 3, 1L << 32));
    OK(mkdir("/d/empty", 0700));
    OK(symlink("f", "/d/link"));
    OK(mkfifo("/d/fifo", 0600));
    OK(close(put("/g", "text")));
    OK(xco_sim_copy_out("test", "/d", "made/for/it/"));
    OK(xco_sim_copy_out("test", "/g", "g"));
    CHECK_EQ(xco_sim_copy_out("test", "/missing", "x"), -ENOENT);
    CHECK_EQ(xco_sim_copy_out("test", "/g", "g/below"), -ENOTDIR);
    CHECK_EQ(xco_sim_copy_out("test", "/g", NULL), -EINVAL);
    return 0;
}

/* The second run replaces the first one's copy, and is a replay so that the filter is in force. */
TEST(copying_out_gives_the_tree_with_its_holes_and_links) {
    struct stat status;
    enter_real_scratch();
    CHECK_EQ(xco_sim_run(copy_a_tree_out, NULL, NULL, NULL), 0);
    OK(unlink("g"));
    OK(setenv("XCO_SIM_SEED", "0", 1));
    CHECK_EQ(xco_sim_explore(copy_a_tree_out, NULL, NULL, 1, NULL), 0);
    CHECK_STR(text_of("g"), "text");
    CHECK_STR(text_of("made/for/it/link"), "old");
    OK(stat("made/for/it/f", &status));
    CHECK(status.st_size == (1L << 32) + 3 && status.st_blocks < 1000);
    OK(rmdir("made/for/it/empty"));
    FAILS(access("made/for/it/fifo", F_OK), ENOENT);
}

static int copy_a_name_of_its_own_and_fail(void *arg) {
    char name[32];
    snprintf(name, sizeof name, "/tmp/%u", (unsigned)xco_sim_random());
    OK(close(put(name, "")));
    OK(xco_sim_copy_out("test", "/tmp", "copy"));
    return arg ? -EPROTO : 0;
}

TEST(copying_out_while_exploring_is_done_by_the_reported_run_alone) {
    const xco_sim_options_t options = {sizeof options, .flags = XCO_SIM_QUIET | XCO_SIM_KEEP_GOING};
    glob_t found;
    enter_real_scratch();
    CHECK_EQ(xco_sim_explore(copy_a_name_of_its_own_and_fail, "fails", &options, 10, NULL), -EPROTO);
    CHECK_EQ(glob("copy/*", 0, NULL, &found), 0);
    CHECK_EQ(found.gl_pathc, 1);
    globfree(&found);
}
