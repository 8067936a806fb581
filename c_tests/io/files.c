#include "support.h"

#include <sys/stat.h>

static int create_file(void) {
    return OK(xco_io_open(scratch_path(), O_CREAT | O_EXCL | O_RDWR, 0600, patiently()));
}

static off_t size_of(int fd) {
    struct stat status;
    OK(fstat(fd, &status));
    return status.st_size;
}

FIBER_TEST(open_passes_on_flags_mode_and_errors) {
    struct stat status;
    CHECK_EQ(xco_io_open(scratch_path(), O_RDONLY, 0, patiently()), -ENOENT);
    umask(0);
    int fd = OK(xco_io_open(scratch_path(), O_CREAT | O_RDONLY, 0640, patiently()));
    OK(fstat(fd, &status));
    CHECK_EQ(status.st_mode & 0777, 0640);
    CHECK_EQ(xco_io_write(fd, "x", 1, patiently()), -EBADF);
    CHECK_EQ(xco_io_open(scratch_path(), O_CREAT | O_EXCL | O_RDWR, 0600, patiently()), -EEXIST);
    CHECK_EQ(xco_io_close(fd), 0);
}

FIBER_TEST(stream_calls_on_a_file_move_its_position) {
    const int files[] = {create_file(), OK(open(scratch_path(), O_RDWR))};
    const struct iovec parts[] = {{"two ", 4}, {"three ", 6}};
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        OK(ftruncate(files[i], 0));
        CHECK_EQ(xco_io_write(files[i], "one ", 4, patiently()), 4);
        CHECK_EQ(xco_io_writev(files[i], parts, 2, patiently()), 10);
        say(files[i], "four");
        CHECK_EQ(lseek(files[i], 0, SEEK_CUR), 18);
        OK(lseek(files[i], 0, SEEK_SET));
        hear(files[i], "one two ");
        hear(files[i], "three four");
        hear_end(files[i]);
    }
}

FIBER_TEST(pread_and_pwrite_leave_the_position_alone) {
    const uint64_t far_out = (UINT64_C(1) << 32) + 1;
    int fd = create_file();
    char buffer[8] = "";
    CHECK_EQ(xco_io_pwrite(fd, "tail", 4, far_out, patiently()), 4);
    CHECK_EQ(xco_io_fsync(fd, patiently()), 0);
    CHECK_EQ(size_of(fd), far_out + 4);
    CHECK_EQ(xco_io_pread(fd, buffer, sizeof buffer, far_out + 1, patiently()), 3);
    CHECK_STR(buffer, "ail");
    CHECK_EQ(xco_io_pread(fd, buffer, sizeof buffer, far_out + 4, patiently()), 0);
    CHECK_EQ(lseek(fd, 0, SEEK_CUR), 0);
}

FIBER_TEST(file_calls_report_bad_offsets_and_kinds) {
    int fd = create_file();
    char byte = 0;
    CHECK_EQ(xco_io_pwrite(fd, &byte, 1, UINT64_MAX, patiently()), -EINVAL);
    CHECK_EQ(xco_io_pread(fd, &byte, 1, UINT64_MAX, patiently()), -EINVAL);
    CHECK_EQ(xco_io_pread(io_pipe().in, &byte, 1, 0, patiently()), -ESPIPE);
    int directory = OK(xco_io_open(".", O_RDONLY, 0, patiently()));
    CHECK_EQ(xco_io_read(directory, &byte, 1, patiently()), -EISDIR);
}

FIBER_TEST(large_file_comes_back_intact) {
    static unsigned char bytes[MIB + 1];
    int fd = create_file();
    make_pattern(bytes, sizeof bytes, 0);
    OK(xco_io_write_all(fd, bytes, sizeof bytes, NULL, patiently()));
    OK(lseek(fd, 0, SEEK_SET));
    CHECK_EQ(outcome(spawn(read_pattern, fd)), sizeof bytes);
}

FIBER_TEST(file_write_waits_for_the_pool) {
    int fd = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    occupy_pool();
    xco_fiber_t *writer = blocked(write_byte, fd);
    CHECK_EQ(size_of(fd), 0);
    open_gate();
    CHECK_EQ(outcome(writer), 1);
    CHECK_EQ(size_of(fd), 1);
}

FIBER_TEST(file_call_with_a_past_deadline_does_nothing) {
    CHECK_EQ(xco_io_open(scratch_path(), O_CREAT | O_RDWR, 0600, 0), -ETIMEDOUT);
    int fd = create_file();
    CHECK_EQ(xco_io_write(fd, "x", 1, 0), -ETIMEDOUT);
    CHECK_EQ(xco_io_pwrite(fd, "x", 1, 0, 0), -ETIMEDOUT);
    OK(xco_io_fsync(fd, patiently()));
    CHECK_EQ(size_of(fd), 0);
}

FIBER_TEST(queued_file_write_never_lands_in_a_reused_number) {
    int old = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    OK(unlink(scratch_path()));
    occupy_pool();
    xco_fiber_t *writer = blocked(write_byte, old);
    OK(xco_io_close(old));
    int new = OK(open(scratch_path(), O_CREAT | O_RDWR, 0600));
    open_gate();
    CHECK_EQ(outcome(writer), -EBADF);
    CHECK_EQ(size_of(new), 0);
}

CALLER(open_for_reading) {
    return xco_io_open(scratch_path(), O_RDONLY, 0, XCO_FOREVER);
}

/* Opening a FIFO blocks until its other end is opened too. */
FIBER_TEST(open_that_blocks_stalls_no_other_fiber) {
    OK(mkfifo(scratch_path(), 0600));
    xco_fiber_t *opener = blocked(open_for_reading, 0);
    int out = OK(xco_io_open(scratch_path(), O_WRONLY, 0, patiently()));
    int in = OK(outcome(opener));
    char byte;
    CHECK_EQ(xco_io_read(in, &byte, 1, after(MS)), -ETIMEDOUT);
    xco_fiber_t *reader = blocked(read_byte, in);
    say(out, "f");
    CHECK_EQ(outcome(reader), 'f');
}
