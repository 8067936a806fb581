/* Which system calls the library makes on Linux, and on which thread. This program replaces three
 * of libc's functions with ones that keep count, and can be slow or refuse. */
#include "../support.h"

#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

static _Thread_local bool is_scheduler_thread;
static atomic_int watched = -1, writes, pool_writes;
static _Atomic uint64_t write_delay, write_work;
static int reads, failed_reads, flagged_writes, refusal;

ssize_t write(int fd, const void *bytes, size_t length) {
    if (fd == watched) {
        writes++;
        pool_writes += !is_scheduler_thread;
        if (write_delay > 0) {
            block_thread(write_delay);
        }
        for (uint64_t end = monotonic() + write_work; monotonic() < end;) {
        }
    }
    return syscall(SYS_write, fd, bytes, length);
}

ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags) {
    flagged_writes++;
    if (refusal != 0) {
        errno = refusal;
        return -1;
    }
    return syscall(SYS_pwritev2, fd, parts, count, offset, 0L, flags);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    ssize_t count = syscall(SYS_recvmsg, fd, message, flags);
    reads++;
    failed_reads += count < 0;
    return count;
}

static _Alignas(4096) unsigned char bytes[256 * KIB + 1];

enum { TMPFS = 0x01021994, OVERLAYFS = 0x794c7630 };

/* Moves to the scratch folder, where "file" is the scratch file. Returns its file system type. */
static uint32_t enter_scratch_folder(void) {
    const char *path = scratch_path();
    OK(chdir(formatted("%.*s", (int)(strrchr(path, '/') - path), path)));
    is_scheduler_thread = true;
    struct statfs system;
    OK(statfs(".", &system));
    uint32_t type = (uint32_t)system.f_type;
    if (type == 0x6969 || type == 0x65735546 || type == 0x01021997) {
        test_skip("needs a local /tmp, and not NFS, FUSE or 9P");
    }
    return type;
}

static void watch_new_file(int flags) {
    enter_scratch_folder();
    int fd = xco_io_open("file", O_CREAT | O_RDWR | flags, 0600, patiently());
    if (fd == -EINVAL && flags == O_DIRECT) {
        test_skip("needs a /tmp that allows O_DIRECT");
    }
    watched = OK(fd);
}

static bool write_uses_the_pool(size_t length) {
    int before = pool_writes;
    CHECK_EQ(xco_io_write(watched, bytes, length, patiently()), length);
    return pool_writes > before;
}

/* On a busy machine any write may turn out slow, so it can take more than one try. */
static void await_direct_write(size_t length) {
    for (uint64_t deadline = after(10 * SECOND); write_uses_the_pool(length);) {
        CHECK(now() < deadline);
        OK(xco_fiber_sleep(10 * MS));
    }
}

FIBER_TEST(buffered_write_needs_the_pool_only_above_256_kib) {
    watch_new_file(0);
    await_direct_write(1);
    await_direct_write(256 * KIB);
    CHECK(write_uses_the_pool(256 * KIB + 1));
}

static void check_writes_use_the_pool(int flags) {
    watch_new_file(flags);
    for (int i = 0; i < 3; i++) {
        CHECK(write_uses_the_pool(4 * KIB));
    }
}

FIBER_TEST(synchronous_writes_use_the_pool) {
    check_writes_use_the_pool(O_DSYNC);
}

FIBER_TEST(uncached_writes_use_the_pool) {
    check_writes_use_the_pool(O_DIRECT);
}

FIBER_TEST(writes_under_a_size_limit_use_the_pool_and_raise_no_signal) {
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024 * MIB, 1024 * MIB}));
    check_writes_use_the_pool(0);
    CHECK_EQ(xco_io_pwrite(watched, "x", 1, 1024 * MIB, patiently()), -EFBIG);
}

FIBER_TEST(slow_write_sends_later_ones_to_the_pool_for_a_while) {
    watch_new_file(0);
    await_direct_write(1);
    write_delay = 25 * MS;
    await_direct_write(1);
    write_delay = 0;
    CHECK(write_uses_the_pool(1));
    await_direct_write(1);
}

/* The first slow write alone would keep them there for about 100 ms. */
FIBER_TEST(writes_stay_on_the_pool_while_they_are_slow_there) {
    watch_new_file(0);
    write_delay = 10 * MS;
    await_direct_write(1);
    CHECK(write_uses_the_pool(1) || write_uses_the_pool(1) || write_uses_the_pool(1));
    for (int i = 0; i < 15; i++) {
        CHECK(write_uses_the_pool(1));
    }
}

/* To the library, that is how it looks when the thread is preempted. */
FIBER_TEST(writes_that_are_slow_without_sleeping_stay_direct) {
    watch_new_file(0);
    write_work = 3 * MS;
    for (int direct = 0, tries = 0; direct < 10; tries++) {
        await_direct_write(1);
        for (direct = 0; direct < 10 && !write_uses_the_pool(1);) {
            direct++;
        }
        CHECK(tries < 5);
    }
}

CALLER(write_too_much_for_a_direct_write) {
    return xco_io_pwrite(watched, bytes, sizeof bytes, 0, XCO_FOREVER);
}

FIBER_TEST(small_write_does_not_wait_on_the_thread_for_a_large_one) {
    watch_new_file(0);
    await_direct_write(1);
    xco_fiber_t *large = spawn(write_too_much_for_a_direct_write, 0);
    OK(xco_fiber_yield());
    CHECK(has_ended(large) || write_uses_the_pool(1));
    CHECK_EQ(outcome(large), sizeof bytes);
    await_direct_write(1);
}

FIBER_TEST(size_limit_that_is_set_later_is_noticed) {
    watch_new_file(0);
    await_direct_write(1);
    OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024 * MIB, 1024 * MIB}));
    block_thread(70 * MS);
    CHECK_EQ(xco_io_pwrite(watched, "x", 1, 1024 * MIB, patiently()), -EFBIG);
}

FIBER_TEST(cached_read_of_over_1_mib_lets_other_fibers_run) {
    static char large[2 * MIB];
    watch_new_file(0);
    CHECK_EQ(xco_io_pwrite(watched, large, sizeof large, 0, patiently()), sizeof large);
    settle();
    xco_fiber_t *witness = spawn(return_arg, 0);
    CHECK_EQ(xco_io_pread(watched, large, sizeof large, 0, patiently()), sizeof large);
    CHECK(has_ended(witness));
}

FIBER_TEST(writes_of_a_fiber_land_in_order_although_some_use_the_pool) {
    watch_new_file(0);
    size_t total = 0;
    for (size_t i = 0; i < 20 || pool_writes == writes; i++) {
        size_t length = i < 20 && i % 4 == 1 ? sizeof bytes : 100 + i;
        make_pattern(bytes, length, total);
        CHECK_EQ(xco_io_write(watched, bytes, length, patiently()), length);
        total += length;
        settle();
    }
    CHECK(pool_writes >= 5);
    OK(lseek(watched, 0, SEEK_SET));
    CHECK_EQ(outcome(spawn(read_pattern, watched)), total);
}

FIBER_TEST(stream_on_a_file_writes_64_kib_at_a_time) {
    watch_new_file(0);
    xco_io_stream_t *stream;
    OK(xco_io_stream_new(&stream, watched, NULL));
    for (size_t total = 0; total < 4 * 64 * KIB; total += 64) {
        OK(xco_io_stream_write(stream, bytes, 64, patiently()));
    }
    OK(xco_io_stream_flush(stream, patiently()));
    CHECK_EQ(writes, 4);
    CHECK_EQ(lseek(watched, 0, SEEK_END), 4 * 64 * KIB);
    xco_io_stream_free(stream);
}

static bool kernel_opens_from_its_cache(void) {
    enum { OPENAT2 = 437, CACHED = 0x20 };
    const uint64_t how[] = {O_PATH, 0, CACHED};
    int fd = (int)syscall(OPENAT2, AT_FDCWD, "file", how, sizeof how);
    return fd >= 0 && close(fd) == 0;
}

static bool open_switches(const char *path, int flags) {
    settle();
    xco_fiber_t *witness = spawn(return_arg, 0);
    int fd = OK(xco_io_open(path, flags, 0600, patiently()));
    bool has_switched = has_ended(witness);
    CHECK(closes_on_exec(fd));
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    OK(xco_io_close(fd));
    return has_switched;
}

/* Before Linux 6.8, the library forgets once a second what kind of file system this is. */
static bool open_needs_the_pool(const char *path, int flags) {
    return open_switches(path, flags) && open_switches(path, flags) && open_switches(path, flags);
}

FIBER_TEST(open_of_a_cached_path_needs_the_pool_only_to_truncate_or_copy) {
    watch_new_file(0);
    if (!kernel_opens_from_its_cache()) {
        test_skip("needs RESOLVE_CACHED (Linux 5.12) on the file system of /tmp");
    }
    CHECK(!open_needs_the_pool("file", O_RDONLY));
    bool may_copy = enter_scratch_folder() == OVERLAYFS;
    CHECK_EQ(open_needs_the_pool(scratch_path(), O_RDWR), may_copy);
    CHECK_EQ(open_needs_the_pool("file", O_WRONLY | O_CREAT | O_APPEND), may_copy);
    CHECK(open_needs_the_pool("file", O_WRONLY | O_TRUNC));
}

CALLER(open_file) {
    return xco_io_open("file", (int)arg, 0, XCO_FOREVER);
}

static bool mounts_have_unique_numbers(void) {
    enum { UNIQUE_MOUNT = 0x4000 };
    uint32_t status[64] = {0};
    syscall(SYS_statx, AT_FDCWD, ".", 0, UNIQUE_MOUNT, status);
    return status[0] & UNIQUE_MOUNT;
}

/* Where the open is sure to be made directly, an occupied pool proves that it was. */
FIBER_TEST(fifo_with_a_cached_path_still_waits_for_its_other_end) {
    bool is_on_disk = enter_scratch_folder() != TMPFS;
    OK(mkfifo("file", 0600));
    open_switches(".", O_RDONLY);
    CHECK_EQ(xco_io_open("file", O_WRONLY, 0, after(5 * MS)), -ETIMEDOUT);
    if (is_on_disk && kernel_opens_from_its_cache() && mounts_have_unique_numbers()) {
        occupy_pool();
    }
    int before = open_descriptors();
    CHECK_EQ(xco_io_open("file", O_RDONLY, 0, after(5 * MS)), -ETIMEDOUT);
    CHECK_EQ(open_descriptors(), before);
    xco_fiber_t *reader = blocked(open_file, O_RDONLY);
    say(OK(xco_io_open("file", O_WRONLY, 0, patiently())), "through");
    hear(OK(outcome(reader)), "through");
    open_gate();
}

FIBER_TEST(request_and_reply_over_tcp_make_no_failing_read) {
    pair_t pair = tcp_pair();
    blocked(echo, pair.far);
    for (int round = -2; round < 100; round++) {
        if (round == 0) {
            reads = failed_reads = 0;
        }
        say(pair.near, "request");
        CHECK_EQ(xco_io_read(pair.near, bytes, KIB, patiently()), 7);
    }
    CHECK_EQ(failed_reads, 0);
    CHECK_EQ(reads, 200);
    OK(xco_io_close(pair.near));
}

static void check_no_sigpipe(int error) {
    refusal = error;
    sigset_t signals;
    sigemptyset(&signals);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &signals, NULL), 0);
    signal(SIGPIPE, SIG_DFL);
    pipe_t ends = io_pipe();
    say(ends.out, "once");
    hear(ends.in, "once");
    fill(ends.out);
    xco_fiber_t *writer = blocked(write_byte, ends.out);
    OK(xco_io_close(ends.in));
    CHECK_EQ(outcome(writer), -EPIPE);
    CHECK_EQ(xco_io_writev(ends.out, &(struct iovec){"x", 1}, 1, patiently()), -EPIPE);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, NULL, &signals), 0);
    CHECK(!sigismember(&signals, SIGPIPE));
}

FIBER_TEST(pipe_write_raises_no_sigpipe_where_the_kernel_has_a_flag_for_that) {
    enum { NO_SIGNAL = 0x100 };
    bool has_flag = pwritev2(open_pipe().out, &(struct iovec){"x", 1}, 1, -1, NO_SIGNAL) == 1;
    flagged_writes = 0;
    check_no_sigpipe(0);
    CHECK(has_flag ? flagged_writes >= 4 : flagged_writes == 1);
}

FIBER_TEST(pipe_write_raises_no_sigpipe_where_that_flag_is_refused) {
    check_no_sigpipe(EOPNOTSUPP);
    CHECK_EQ(flagged_writes, 1);
}
