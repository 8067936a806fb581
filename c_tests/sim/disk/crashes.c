/* What a kill and a power cut leave of what libc's calls and xco's did. */
#include "support.h"

#include <sys/uio.h>

static const char *file_f(void) {
    return text_of("/f");
}

/* /f holds "old", safely, and is open. */
static int old_file(void) {
    int fd = put("/f", "old");
    sync();
    return fd;
}

static void overwrite(void) {
    OK(pwrite(old_file(), "new", 3, 0));
}

TEST(power_cut_may_lose_an_unsynced_write) {
    CHECK_STR(outcomes(overwrite, xco_sim_crash, file_f), "new|old");
}

TEST(kill_keeps_an_unsynced_write) {
    CHECK_STR(outcomes(overwrite, xco_sim_kill, file_f), "new");
}

static void do_nothing(void) {}

static int kill_restart_and_crash(const char *host) {
    CHECK_EQ(xco_sim_kill(host), 0);
    on_host(do_nothing);
    return xco_sim_crash(host);
}

TEST(kill_syncs_nothing) {
    CHECK_STR(outcomes(overwrite, kill_restart_and_crash, file_f), "new|old");
}

static int kill_and_crash(const char *host) {
    CHECK_EQ(xco_sim_kill(host), 0);
    return xco_sim_crash(host);
}

TEST(power_cut_reaches_a_host_whose_process_is_dead) {
    CHECK_STR(outcomes(overwrite, kill_and_crash, file_f), "new|old");
}

static int way;

static void append_and_sync(void) {
    int fd = old_file();
    if (way >= 4) {
        fd = OK(open("/f", O_WRONLY | O_APPEND | (way == 4 ? O_SYNC : O_DSYNC)));
    }
    CHECK_EQ(way == 3 ? xco_io_pwrite(fd, "er", 2, 3, XCO_FOREVER) : write(fd, "er", 2), 2);
    int (*const syncs[])(int) = {fsync, fdatasync, syncfs};
    CHECK_EQ(way < 3 ? syncs[way](fd) : way == 3 ? xco_io_fsync(fd, XCO_FOREVER) : 0, 0);
}

TEST(every_way_to_sync_saves_the_bytes_and_the_length) {
    for (way = 0; way < 6; way++) {
        CHECK_STR(outcomes(append_and_sync, xco_sim_crash, file_f), "older");
    }
}

static void overwrite_and_start_write_back(void) {
    overwrite();
    OK(sync_file_range(OK(open("/f", O_WRONLY)), 0, 0, SYNC_FILE_RANGE_WRITE));
}

TEST(sync_file_range_saves_nothing) {
    CHECK_STR(outcomes(overwrite_and_start_write_back, xco_sim_crash, file_f), "new|old");
}

static bool syncs_file, syncs_directory;

static void replace(void) {
    old_file();
    int fd = put("/g", "new");
    CHECK(!syncs_file || fsync(fd) == 0);
    OK(rename("/g", "/f"));
    CHECK(!syncs_directory || fdatasync(OK(open("/", O_RDONLY))) == 0);
}

TEST(replacing_a_file_needs_both_syncs) {
    syncs_file = false, syncs_directory = true;
    CHECK_STR(outcomes(replace, xco_sim_crash, file_f), "|new");
    syncs_file = true, syncs_directory = false;
    CHECK_STR(outcomes(replace, xco_sim_crash, file_f), "new|old");
    syncs_file = true, syncs_directory = true;
    CHECK_STR(outcomes(replace, xco_sim_crash, file_f), "new");
}

static void create_and_sync(void) {
    OK(fsync(put("/f", "new")));
}

TEST(synced_file_may_lose_its_name) {
    CHECK_STR(outcomes(create_and_sync, xco_sim_crash, file_f), "-|new");
}

static FILE *kept;

static void print_without_flushing(void) {
    CHECK((kept = fopen("/f", "w")));
    fputs("flushed", kept);
    CHECK_EQ(fflush(kept), 0);
    fputs(" buffered", kept);
}

static const char *file_f_after_using_the_old_stream(void) {
    /* It takes the number that the stream's descriptor had. */
    OK(open("/f", O_WRONLY));
    fputs(" late", kept);
    CHECK_EQ(fclose(kept), EOF);
    return file_f();
}

TEST(kill_loses_a_streams_buffer_and_the_stream_stays_dead) {
    CHECK_STR(outcomes(print_without_flushing, xco_sim_kill, file_f_after_using_the_old_stream),
              "flushed");
}

static int write_digits(void *unused) {
    (void)unused;
    int fd = put("/f", "");
    for (const char *digit = "123"; *digit; digit++) {
        OK(write(fd, digit, 1));
    }
    return 0;
}

static uintptr_t write_digits_fiber(xco_task_t *self, uintptr_t unused) {
    (void)self, (void)unused;
    xco_fiber_sleep(2 * MS);
    return (uintptr_t)write_digits(NULL);
}

static void start_writing_digits(void) {
    OK(xco_sched_spawn(xco_sched_self(), write_digits_fiber, 0, NULL));
}

static int kill_at_some_time(const char *host) {
    xco_fiber_sleep(MS + xco_sim_random() % (MS / 2));
    return xco_sim_kill(host);
}

TEST(kill_can_fall_between_any_two_calls) {
    CHECK_STR(outcomes(start_writing_digits, kill_at_some_time, file_f), "|-|1|12|123");
}

static dev_t devices[3];

static void note_device(void) {
    static size_t count;
    struct stat status;
    OK(stat("/tmp", &status));
    devices[count++] = status.st_dev;
}

SIM_TEST(each_boot_of_each_host_has_its_own_device_number) {
    note_device();
    on_host(note_device);
    CHECK_EQ(xco_sim_kill("h"), 0);
    on_host(note_device);
    CHECK(devices[0] != devices[1] && devices[1] != devices[2] && devices[0] != devices[2]);
}

static void change_directory_and_mask(void) {
    CHECK_STR(text_of("/mine"), "-");
    char path[16];
    CHECK_STR(getcwd(path, sizeof path), "/");
    CHECK_EQ(umask(077), 022);
    OK(chdir("/tmp"));
}

SIM_TEST(files_belong_to_a_host_and_the_working_directory_to_a_boot) {
    put("/mine", "x");
    on_host(change_directory_and_mask);
    CHECK_EQ(xco_sim_kill("h"), 0);
    on_host(change_directory_and_mask);
    CHECK_STR(text_of("mine"), "x");
}

static char written = 'a';

static void write_crash_and_look(void) {
    OK(pwrite(put("/f", ""), &written, 1, 0));
    on_host(replace);
    CHECK_EQ(xco_sim_crash("h"), 0);
    on_host(overwrite);
}

TEST(digest_follows_the_seed_and_the_bytes_but_not_the_device_number) {
    const uint64_t first = simulate(write_crash_and_look, 1);
    CHECK(simulate(write_crash_and_look, 1) == first);
    CHECK(simulate(write_crash_and_look, 2) != first);
    written = 'b';
    CHECK(simulate(write_crash_and_look, 1) != first);
}

static const char *first_byte_and_last(void) {
    static char text[16];
    char first, last;
    const int fd = OK(open("/f", O_RDONLY));
    const off_t length = OK(lseek(fd, 0, SEEK_END));
    CHECK(pread(fd, &first, 1, 0) == 1 && pread(fd, &last, 1, length - 1) == 1);
    snprintf(text, sizeof text, "%c%c", first ? first : '0', last ? last : '0');
    return text;
}

static void write_plainly_then_safely(void) {
    const int flags[] = {O_DSYNC, O_SYNC, 0, 0, O_APPEND};
    const int each[] = {0, 0, RWF_DSYNC, RWF_SYNC, RWF_DSYNC};
    const int fd = old_file();
    OK(pwrite(fd, "n", 1, 0));
    OK(ftruncate(fd, 8192));
    const int other = OK(open("/f", O_WRONLY | flags[way]));
    OK(pwritev2(other, &(struct iovec){"x", 1}, 1, way == 4 ? 0 : 8192, each[way]));
}

TEST(synchronous_write_saves_only_its_own_range_and_length) {
    for (way = 0; way < 5; way++) {
        CHECK_STR(outcomes(write_plainly_then_safely, xco_sim_crash, first_byte_and_last), "nx|ox");
    }
}

static void truncate_and_write_synchronously(void) {
    OK(pwrite(old_file(), "n", 1, 0));
    OK(pwrite(OK(open("/f", O_WRONLY | O_TRUNC | O_DSYNC)), "x", 1, 8192));
}

TEST(synchronous_write_saves_the_truncation_before_it) {
    CHECK_STR(outcomes(truncate_and_write_synchronously, xco_sim_crash, first_byte_and_last), "0x");
}

static void write_directly(void) {
    static _Alignas(512) const char sector[512] = "new";
    old_file();
    OK(write(OK(open("/f", O_WRONLY | O_DIRECT)), sector, sizeof sector));
}

TEST(direct_write_is_not_safe_without_a_sync) {
    CHECK_STR(outcomes(write_directly, xco_sim_crash, file_f), "new|old");
}

static void leave_bytes_in_a_fifo(void) {
    OK(mkfifo("/f", 0600));
    OK(write(OK(open("/f", O_RDWR)), "x", 1));
    sync();
}

static const char *what_the_fifo_holds(void) {
    char byte;
    return read(OK(open("/f", O_RDONLY | O_NONBLOCK)), &byte, 1) == 0 ? "nothing" : "something";
}

TEST(fifo_survives_its_host_and_its_bytes_do_not) {
    CHECK_STR(outcomes(leave_bytes_in_a_fifo, xco_sim_kill, what_the_fifo_holds), "nothing");
}

static uint64_t order;

static void append_twice(void) {
    CHECK_EQ(xco_sim_set_disk_order("h", order), 0);
    int fd = old_file();
    OK(write(fd, "e", 1));
    OK(write(fd, "r", 1));
}

static const char *file_f_and_its_length(void) {
    static char text[32];
    struct stat status;
    OK(stat("/f", &status));
    snprintf(text, sizeof text, "%.8s %d", file_f(), (int)status.st_size);
    return text;
}

TEST(ordered_appends_leave_no_zeros) {
    order = XCO_SIM_ORDERED_NAMES;
    CHECK_CONTAINS(outcomes(append_twice, xco_sim_crash, file_f_and_its_length), "old 5");
    order = XCO_SIM_ORDERED_APPENDS;
    CHECK_STR(outcomes(append_twice, xco_sim_crash, file_f_and_its_length), "old 3|olde 4|older 5");
}

static void truncate_and_write_in_order(void) {
    CHECK_EQ(xco_sim_set_disk_order("h", XCO_SIM_ORDERED_APPENDS), 0);
    old_file();
    put("/f", "n");
}

TEST(ordered_appends_do_not_mix_a_truncated_file_with_the_old_one) {
    CHECK_STR(outcomes(truncate_and_write_in_order, xco_sim_crash, file_f_and_its_length),
              " 0|n 1|old 3");
}

static void make_two_names(void) {
    CHECK_EQ(xco_sim_set_disk_order("h", order), 0);
    int fd = old_file();
    OK(mkdir("/a", 0777));
    put("/tmp/b", "");
    CHECK(!syncs_file || fsync(fd) == 0);
}

static const char *two_names(void) {
    static const char *const answers[] = {"-", "a", "b", "ab"};
    return answers[(access("/a", F_OK) == 0) + 2 * (access("/tmp/b", F_OK) == 0)];
}

TEST(ordered_names_survive_in_order_and_any_sync_saves_them) {
    order = XCO_SIM_ORDERED_APPENDS, syncs_file = true;
    CHECK_STR(outcomes(make_two_names, xco_sim_crash, two_names), "-|a|ab|b");
    order = XCO_SIM_ORDERED_NAMES;
    CHECK_STR(outcomes(make_two_names, xco_sim_crash, two_names), "ab");
    syncs_file = false;
    CHECK_STR(outcomes(make_two_names, xco_sim_crash, two_names), "-|a|ab");
}

SIM_TEST(disk_order_refuses_unknown_hosts_and_bits) {
    CHECK_EQ(xco_sim_set_disk_order("nobody", 0), -ENOENT);
    CHECK_EQ(xco_sim_set_disk_order("test", 4), -EINVAL);
}
