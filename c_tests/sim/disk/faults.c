/* A full disk, and reads, writes and syncs that fail. */
#include "support.h"

#include <sys/statvfs.h>

static long free_bytes(void) {
    struct statvfs space;
    OK(statvfs("/", &space));
    return (long)(space.f_bavail * space.f_frsize);
}

SIM_TEST(full_disk_takes_what_fits_and_has_room_again_after_a_removal) {
    static char block[10000];
    OK(xco_sim_set_disk_size("test", 8192));
    const int big = put("/big", ""), other = put("/other", "");
    CHECK_EQ(free_bytes(), 8192);
    CHECK_EQ(write(big, block, sizeof block), 8192);
    CHECK_EQ(free_bytes(), 0);
    FAILS(write(other, "x", 1), ENOSPC);
    CHECK_EQ(xco_io_write(other, "x", 1, XCO_FOREVER), -ENOSPC);
    OK(unlink("/big"));
    FAILS(write(other, "x", 1), ENOSPC);
    OK(close(big));
    CHECK_EQ(write(other, "x", 1), 1);
}

SIM_TEST(allocated_space_can_be_written_on_a_full_disk) {
    const int fd = put("/f", "");
    CHECK_EQ(posix_fallocate(fd, 0, 4096), 0);
    OK(xco_sim_set_disk_size("test", 0));
    CHECK_EQ(posix_fallocate(fd, 0, 4097), ENOSPC);
    CHECK_EQ(pwrite(fd, "xy", 2, 4095), 1);
}

SIM_TEST(each_kind_of_call_fails_at_its_own_rate) {
    const int fd = put("/f", "x");
    int reads = 0, writes = 0, syncs = 0;
    char byte;
    OK(xco_sim_set_disk_errors("test", 0, 250000, 1000000));
    for (int i = 0; i < 1000; i++) {
        reads += pread(fd, &byte, 1, 0) < 0;
        writes += pwrite(fd, "y", 1, 0) < 0 && errno == EIO;
        syncs += fsync(fd) < 0 && errno == EIO;
    }
    CHECK(reads == 0 && writes > 180 && writes < 320 && syncs == 1000);
    OK(xco_sim_set_disk_errors("test", 1000000, 0, 0));
    CHECK_EQ(xco_io_pread(fd, &byte, 1, 0, XCO_FOREVER), -EIO);
    CHECK_EQ(read(OK(open("/dev/zero", O_RDONLY)), &byte, 1), 1);
    OK(fsync(fd));
}

static void retry_a_failed_sync(void) {
    const int fd = put("/f", "old");
    sync();
    OK(pwrite(fd, "new", 3, 0));
    OK(xco_sim_set_disk_errors("h", 0, 0, 1000000));
    FAILS(fsync(fd), EIO);
    OK(xco_sim_set_disk_errors("h", 0, 0, 0));
    OK(fsync(fd));
    CHECK_STR(text_of("/f"), "new");
}

static const char *file_f(void) {
    return text_of("/f");
}

TEST(second_sync_does_not_make_up_for_a_failed_one) {
    CHECK_STR(outcomes(retry_a_failed_sync, xco_sim_crash, file_f), "new|old");
}

SIM_TEST(fault_calls_check_their_arguments) {
    CHECK_EQ(xco_sim_set_disk_size("nobody", 0), -ENOENT);
    CHECK_EQ(xco_sim_set_disk_size(NULL, 0), -EINVAL);
    CHECK_EQ(xco_sim_set_disk_errors("nobody", 0, 0, 0), -ENOENT);
    CHECK_EQ(xco_sim_set_disk_errors("test", 0, 1000001, 0), -EINVAL);
}

TEST(disk_calls_need_a_simulation) {
    CHECK_EQ(xco_sim_set_disk_size("test", 0), -EPERM);
    CHECK_EQ(xco_sim_set_disk_errors("test", 0, 0, 0), -EPERM);
    CHECK_EQ(xco_sim_copy_in("test", "/", "/"), -EPERM);
}
