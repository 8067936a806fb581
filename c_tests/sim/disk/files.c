/* Devices, times, mappings, locks and xco's own file calls. differential.c has the rest. */
#include "support.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <time.h>
#include <utime.h>

SIM_TEST(xco_calls_and_libc_calls_see_the_same_files) {
    char text[8] = "";
    int fd = OK(xco_io_open("/f", O_CREAT | O_RDWR, 0600, XCO_FOREVER));
    CHECK_EQ(xco_io_write(fd, "ab", 2, XCO_FOREVER), 2);
    CHECK_EQ(write(fd, "cd", 2), 2);
    CHECK_EQ(xco_io_pread(fd, text, sizeof text, 1, XCO_FOREVER), 3);
    CHECK_STR(text, "bcd");
    CHECK_EQ(lseek(OK(dup(fd)), 0, SEEK_CUR), 4);
    CHECK_EQ(xco_io_close(fd), 0);
    CHECK_EQ(xco_io_open("/g", O_RDONLY, 0, XCO_FOREVER), -ENOENT);
}

SIM_TEST(file_may_be_huge_if_it_is_sparse) {
    struct stat status;
    int fd = put("/f", "");
    CHECK_EQ(pwrite(fd, "x", 1, INT64_MAX - 1), 1);
    FAILS(pwrite(fd, "xy", 2, INT64_MAX - 1), EFBIG);
    OK(fstat(fd, &status));
    CHECK(status.st_size == INT64_MAX && status.st_blocks == 1);
}

SIM_TEST(calls_for_files_refuse_other_descriptors) {
    int ends[2];
    char byte;
    struct stat status;
    OK(pipe(ends));
    FAILS(lseek(ends[0], 0, SEEK_SET), ESPIPE);
    FAILS(pread(ends[0], &byte, 1, 0), ESPIPE);
    FAILS(fsync(ends[1]), EINVAL);
    FAILS(openat(ends[0], "f", O_RDONLY), ENOTDIR);
    OK(fstat(ends[0], &status));
    CHECK(S_ISFIFO(status.st_mode));
}

static uint64_t drawn;

static void use_devices(void) {
    char byte = 'x';
    CHECK_EQ(write(OK(open("/dev/null", O_WRONLY | O_CREAT | O_TRUNC, 0666)), "abc", 3), 3);
    CHECK_STR(text_of("/dev/null"), "");
    CHECK(read(OK(open("/dev/zero", O_RDONLY)), &byte, 1) == 1 && byte == 0);
    FAILS(write(OK(open("/dev/full", O_WRONLY)), "x", 1), ENOSPC);
    CHECK_EQ(read(OK(open("/dev/urandom", O_RDONLY)), &drawn, sizeof drawn), sizeof drawn);
    FAILS(unlink("/dev/null"), EACCES);
}

TEST(devices_work_and_urandom_draws_from_the_seed) {
    simulate(use_devices, 1);
    const uint64_t first = drawn;
    simulate(use_devices, 1);
    CHECK(drawn == first);
    simulate(use_devices, 2);
    CHECK(drawn != first);
}

static time_t modified(const char *path) {
    struct statx status;
    OK(statx(AT_FDCWD, path, 0, STATX_BASIC_STATS, &status));
    return status.stx_mtime.tv_sec;
}

SIM_TEST(files_are_stamped_with_simulated_time) {
    int fd = put("/f", "");
    const time_t created = modified("/f");
    CHECK_EQ(created, time(NULL));
    sleep(100);
    OK(write(fd, "x", 1));
    CHECK_EQ(modified("/f"), created + 100);
    OK(utime("/f", &(struct utimbuf){1, 2}));
    CHECK_EQ(modified("/f"), 2);
    OK(utimes("/f", (struct timeval[]){{3, 0}, {4, 0}}));
    OK(futimens(fd, (struct timespec[]){{5, 0}, {6, UTIME_OMIT}}));
    CHECK_EQ(modified("/f"), 4);
    OK(utimensat(AT_FDCWD, "/f", NULL, 0));
    CHECK_EQ(modified("/f"), created + 100);
}

SIM_TEST(mode_is_kept_and_the_owner_is_not) {
    struct stat status;
    put("/f", "");
    OK(chmod("/f", 0400));
    OK(chown("/f", 12345, 12345));
    FAILS(chown("/g", 0, 0), ENOENT);
    OK(stat("/f", &status));
    CHECK_EQ(status.st_mode, S_IFREG | 0400);
    CHECK_EQ(status.st_uid, geteuid());
}

SIM_TEST(private_mapping_is_a_copy) {
    int fd = put("/f", "text");
    char *copy = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
    CHECK_STR(copy, "text");
    copy[0] = 'n';
    CHECK_STR(text_of("/f"), "text");
    OK(madvise(copy, 4, MADV_DONTNEED));
    CHECK_STR(copy, "text");
    OK(munmap(copy, 4));
    CHECK(mmap(NULL, 4, PROT_READ, MAP_PRIVATE, fd, 1) == MAP_FAILED && errno == EINVAL);
}

SIM_TEST(sendfile_moves_the_offset_or_else_the_position) {
    int fd = put("/f", "abcdef"), ends[2];
    char text[8] = "";
    off_t offset = 4;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(lseek(fd, 1, SEEK_SET));
    CHECK_EQ(sendfile(ends[0], fd, &offset, 100), 2);
    CHECK_EQ(sendfile(ends[0], fd, NULL, 2), 2);
    CHECK(offset == 6 && lseek(fd, 0, SEEK_CUR) == 3);
    CHECK_EQ(recv(ends[1], text, 4, MSG_WAITALL), 4);
    CHECK_STR(text, "efbc");
}

static uintptr_t close_later(xco_task_t *self, uintptr_t fd) {
    (void)self;
    sleep(5);
    return (uintptr_t)close((int)fd);
}

SIM_TEST(waiting_for_a_lock_ends_when_its_holder_closes) {
    struct flock all = {.l_type = F_WRLCK};
    for (int by_range = 0; by_range < 2; by_range++) {
        const int holder = put("/f", ""), waiter = put("/f", "");
        const time_t start = time(NULL);
        OK(by_range ? fcntl(holder, F_OFD_SETLK, &all) : flock(holder, LOCK_EX));
        OK(xco_sched_spawn(xco_sched_self(), close_later, (uintptr_t)holder, NULL));
        OK(by_range ? fcntl(waiter, F_SETLKW, &all) : flock(waiter, LOCK_SH));
        CHECK_EQ(time(NULL) - start, 5);
    }
}

SIM_TEST(process_loses_its_locks_when_it_closes_any_descriptor_of_the_file) {
    const int fd = put("/f", "abc"), other = put("/f", "abc");
    struct flock asked = {.l_type = F_RDLCK};
    OK(lockf(fd, F_TLOCK, -2));
    OK(lockf(other, F_TEST, -2));
    OK(fcntl(other, F_OFD_GETLK, &asked));
    CHECK(asked.l_type == F_WRLCK && asked.l_start == 1 && asked.l_len == 2);
    CHECK_EQ(asked.l_pid, getpid());
    OK(close(OK(dup(other))));
    asked.l_pid = 0;
    OK(fcntl(other, F_OFD_GETLK, &asked));
    CHECK_EQ(asked.l_type, F_UNLCK);
}

static void lock_file(void) {
    int fd = put("/lock", "");
    OK(flock(fd, LOCK_EX | LOCK_NB));
    OK(fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}));
    FAILS(flock(put("/lock", ""), LOCK_EX | LOCK_NB), EWOULDBLOCK);
}

SIM_TEST(locks_belong_to_a_host_and_die_with_its_process) {
    lock_file();
    on_host(lock_file);
    OK(xco_sim_kill("h"));
    on_host(lock_file);
}

SIM_TEST(pathconf_asks_the_simulated_disk) {
    const int fd = put("/only-simulated", "");
    CHECK_EQ(pathconf("/only-simulated", _PC_NAME_MAX), 255);
    CHECK_EQ(fpathconf(fd, _PC_PATH_MAX), 4096);
    FAILS(pathconf("/proc", _PC_NAME_MAX), ENOENT);
    FAILS(fpathconf(fd + 1, _PC_NAME_MAX), EBADF);
    FAILS(fpathconf(fd, -1), EINVAL);
    errno = 0;
    CHECK_EQ(fpathconf(fd, _PC_SYMLINK_MAX), -1);
    CHECK_EQ(errno, 0);
}

SIM_TEST(seeking_finds_data_and_holes_by_blocks) {
    const int fd = put("/f", "x");
    OK(pwrite(fd, "y", 1, 3 * 4096 + 600));
    CHECK_EQ(lseek(fd, 0, SEEK_HOLE), 4096);
    CHECK_EQ(lseek(fd, 4096, SEEK_DATA), 3 * 4096);
    CHECK_EQ(lseek(fd, 3 * 4096, SEEK_HOLE), 3 * 4096 + 601);
    FAILS(lseek(fd, 3 * 4096 + 601, SEEK_DATA), ENXIO);
    FAILS(lseek(fd, -1, SEEK_HOLE), ENXIO);
    OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4096));
    CHECK_EQ(lseek(fd, 0, SEEK_DATA), 3 * 4096);
}

SIM_TEST(room_that_is_reserved_beyond_the_end_is_taken_until_a_truncation) {
    const int fd = put("/f", ""), other = put("/g", "");
    OK(xco_sim_set_disk_size("test", 4096));
    OK(fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, 4096));
    CHECK_EQ(lseek(fd, 0, SEEK_END), 0);
    FAILS(write(other, "x", 1), ENOSPC);
    CHECK_EQ(write(fd, "x", 1), 1);
    OK(ftruncate(fd, 1));
    CHECK_EQ(write(other, "x", 1), 1);
}

SIM_TEST(direct_transfer_needs_aligned_memory_offset_and_length) {
    static _Alignas(512) char bytes[2048];
    const int fd = OK(open("/f", O_CREAT | O_RDWR | O_DIRECT, 0600));
    FAILS(write(fd, bytes + 8, 512), EINVAL);
    FAILS(write(fd, bytes, 500), EINVAL);
    FAILS(pwrite(fd, bytes, 512, 8), EINVAL);
    FAILS(writev(fd, (struct iovec[]){{bytes, 256}, {bytes + 512, 256}}, 2), EINVAL);
    CHECK_EQ(writev(fd, (struct iovec[]){{bytes, 512}, {bytes + 1024, 512}}, 2), 1024);
    CHECK_EQ(xco_io_pread(fd, bytes + 8, 512, 0, XCO_FOREVER), -EINVAL);
}

static uintptr_t write_to_the_fifo_later(xco_task_t *self, uintptr_t unused) {
    (void)self, (void)unused;
    sleep(5);
    FILE *out = fopen("/p", "w");
    sleep(5);
    fputs("hi", out);
    return (uintptr_t)fclose(out);
}

SIM_TEST(opening_a_fifo_waits_for_the_other_end_each_time) {
    OK(mkfifo("/p", 0600));
    for (int round = 0; round < 2; round++) {
        const time_t start = time(NULL);
        char text[4];
        OK(xco_sched_spawn(xco_sched_self(), write_to_the_fifo_later, 0, NULL));
        const int fd = OK(open("/p", O_RDONLY));
        CHECK_EQ(time(NULL) - start, 5);
        CHECK_EQ(read(fd, text, sizeof text), 2);
        CHECK_EQ(read(fd, text, sizeof text), 0);
        OK(close(fd));
    }
}
