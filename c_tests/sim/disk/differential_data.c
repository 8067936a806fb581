/* Random calls on the contents of a few files must give the results of the real disk: mappings,
 * holes, copies, O_DIRECT, locks and FIFOs. */
#include "compare.h"

#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/uio.h>

enum { PAGES = 24, EXT4 = 0xef53 };

#define PAGE ((size_t)getpagesize())
#define READ_WRITE (PROT_READ | PROT_WRITE)

static void describe(char *line, const char *what, int slot, long offset, long size, long result) {
    snprintf(line, LINE, "%.50s, slot %d, offset %ld, size %ld: %ld, errno %d", what, slot, offset,
             size, result, result < 0 ? errno : 0);
}

static long open_one(int *slot, int flags) {
    const int mode = PICK(O_RDWR, O_RDWR, O_RDWR, O_RDWR, O_RDONLY, O_WRONLY);
    return reopen(slot, below(3) ? "a" : "b", mode | O_CREAT | flags);
}

static long length_of(int fd) {
    struct stat status;
    return fstat(fd, &status) < 0 ? -1 : status.st_size;
}

/* Other file systems lack some modes of fallocate, and have other rules for O_DIRECT. */
static bool is_on_ext4(void) {
    struct statfs system;
    OK(statfs("/tmp", &system));
    if (system.f_type != EXT4) {
        fprintf(stderr, "not compared: /tmp is not on ext4\n");
    }
    return system.f_type == EXT4;
}

/* All mappings lie in one reserved area, so that they meet and replace each other in the same way
 * in both runs. */
static char *area;

static char *reserve(char *at, size_t size) {
    return mmap(at, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
}

static void free_the_area(void) {
    OK(munmap(area, PAGES * PAGE));
    area = NULL;
}

static long map(char *at, size_t size, int protection, int fd, size_t page) {
    const off_t offset = (off_t)(page * PAGE);
    return mmap(at, size, protection, MAP_SHARED | MAP_FIXED, fd, offset) == at ? 0 : -1;
}

static sigjmp_buf after_fault;

static void on_fault(int number) {
    siglongjmp(after_fault, number);
}

/* Reads some bytes, after storing them if `byte` is not negative. A fault gives its signal. */
static long touch(volatile char *at, size_t size, int byte) {
    const struct sigaction catch = {.sa_handler = on_fault, .sa_flags = SA_NODEFER};
    struct sigaction segv, bus;
    sigaction(SIGSEGV, &catch, &segv), sigaction(SIGBUS, &catch, &bus);
    volatile long result = sigsetjmp(after_fault, 0);
    for (size_t i = 0; result != SIGSEGV && result != SIGBUS && i < size; i++) {
        if (byte >= 0) {
            at[i] = (char)byte;
        }
        result = 100 + (result * 31 + (unsigned char)at[i]) % 1000003;
    }
    sigaction(SIGSEGV, &segv, NULL), sigaction(SIGBUS, &bus, NULL);
    return result;
}

/* What becomes of a store behind the end of a file's last page depends on the time of the next
 * write-back, so the files here are always whole pages long. */
static long in_whole_pages(int fd, long result) {
    const int error = errno;
    const size_t length = (size_t)length_of(fd);
    if (result >= 0 && length % PAGE != 0) {
        OK(ftruncate(fd, (off_t)(length - length % PAGE + PAGE)));
    }
    errno = error;
    return result;
}

/* Moves one page of a file to elsewhere, where it may grow. The reserve is left alone. */
static long move(char *from, char *to, size_t size) {
    const bool is_apart = from < to || from >= to + size;
    if (!is_apart || touch(from, 1, -1) == SIGSEGV) {
        return 0;
    }
    CHECK(mremap(from, PAGE, size, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to);
    return reserve(from, PAGE) == from;
}

static void call_on_mappings(char *line) {
    static char bytes[1 << 21];
    area = area ? area : reserve(NULL, PAGES * PAGE);
    const int slot = (int)below(SLOTS), fd = fds[slot], other = fds[below(SLOTS)];
    const size_t first = below(PAGES), span = (1 + below((unsigned)(PAGES - first))) * PAGE;
    const size_t page = below(8), size = 1 + below(2 * (unsigned)PAGE);
    const size_t inside = below((unsigned)span);
    const size_t reach = size < span - inside ? size : span - inside;
    const int byte = (int)below(256), protection = PICK(PROT_READ, READ_WRITE, READ_WRITE);
    off_t offset = below(20 * (unsigned)PAGE), target = below(20 * (unsigned)PAGE);
    const int mode =
        PICK(0, FALLOC_FL_KEEP_SIZE) | PICK(0, FALLOC_FL_PUNCH_HOLE, FALLOC_FL_ZERO_RANGE);
    char *const at = area + first * PAGE;
    memset(bytes, byte, size);

    const char *what;
    long result;
    switch (below(24)) {
        CALL(0, open_one(&fds[slot], 0));
        CALL(1, open_one(&fds[slot], PICK(0, 0, O_APPEND, O_TRUNC)));
        CALL(2, map(at, span, protection, fd, page));
        CALL(3, map(at, span, protection, fd, 0));
        CALL(4, reserve(at, PAGE) == at);
        CALL(5, munmap(at, PAGE) < 0 ? -1 : reserve(at, PAGE) == at);
        CALL(6, touch(at, 1, -1) == SIGSEGV ? 0 : mprotect(at, PAGE, protection));
        CALL(7, msync(at + PICK(0, 0, 1), span, PICK(MS_ASYNC, MS_SYNC | MS_ASYNC, MS_SYNC)));
        CALL(8, madvise(at, span, PICK(MADV_DONTNEED, MADV_RANDOM)));
        CALL(9, touch(at, 1, -1) == SIGSEGV ? 0 : madvise(at, PAGE, MADV_REMOVE));
        CALL(10, move(area + page * PAGE, at, span));
        CALL(11, ftruncate(fd, (off_t)(first * PAGE)));
        CALL(12, in_whole_pages(fd, pwrite(fd, bytes, size, offset)));
        CALL(13, in_whole_pages(fd, fallocate(fd, mode, offset, (off_t)size)));
        CALL(14, in_whole_pages(other, copy_file_range(fd, &offset, other, &target, size, 0)));
        CALL(15, hash(bytes, pread(fd, bytes, size, offset)));
        CALL(16, hash(bytes, pread(fd, bytes, sizeof bytes, 0)));
        CALL(17, length_of(fd));
        CALL(18, flock(fd, LOCK_NB | PICK(LOCK_SH, LOCK_EX, LOCK_UN)));
        CALL(19, touch(at + inside, reach, -1));
        CALL(20, touch(at, span, -1));
    default:
        what = "store", result = touch(at + inside, reach, byte);
    }
    describe(line, what, slot, offset, (long)size, result);
}

TEST(random_calls_on_mappings_give_the_results_of_the_real_disk) {
    if (is_on_ext4()) {
        compare_with_the_real_disk(call_on_mappings, free_the_area);
    }
}

/* ext4 looks at the alignment of a read only where the file has data, so this one has no holes. */
static long open_filled(int *slot) {
    static const char filling[8192] = "filling";
    if (access("a", F_OK) < 0) {
        const int fd = put("a", "");
        CHECK_EQ(write(fd, filling, sizeof filling), sizeof filling);
        OK(close(fd));
    }
    const int flags = PICK(O_RDWR, O_RDWR, O_RDONLY) | PICK(0, O_DIRECT, O_DIRECT);
    return reopen(slot, below(8) ? "a" : ".", flags);
}

static void call_directly(char *line) {
    static _Alignas(4096) char memory[16384];
    const int slot = (int)below(SLOTS), fd = fds[slot];
    /* One thing at most is out of line. It is never the memory, for which the kernel's version and
     * the device decide whether that is an error. */
    const unsigned fault = below(8);
    char *const bytes = memory + 512 * below(2);
    const size_t size = 512 * (1 + below(3)) + (fault == 1 ? 100 : 0);
    const off_t offset = 512 * below(8) + (fault == 2 ? 100 : 0);
    const struct iovec parts[] = {{bytes, size}, {memory + 8192, 512}};
    memset(memory, (int)below(256), sizeof memory);

    const char *what;
    long result;
    switch (below(6)) {
        CALL(0, pwrite(fd, bytes, size, offset));
        CALL(1, hash(bytes, pread(fd, bytes, size, offset)));
        CALL(2, pwritev(fd, parts, 2, offset));
        CALL(3, preadv(fd, parts, 2, offset) < 0 ? -1 : hash(memory, sizeof memory));
    default:
        what = "open", result = open_filled(&fds[slot]);
    }
    describe(line, what, slot, offset, (long)size, result);
}

TEST(random_direct_transfers_give_the_results_of_the_real_disk) {
    struct statx status;
    FILE *const probe = tmpfile();
    OK(statx(fileno(probe), "", AT_EMPTY_PATH, STATX_DIOALIGN, &status));
    fclose(probe);
    const bool has_our_sectors =
        status.stx_dio_offset_align == 512 && status.stx_dio_mem_align <= 512;
    if (is_on_ext4() && has_our_sectors) {
        compare_with_the_real_disk(call_directly, NULL);
    }
}

/* Which of several locks in the way is reported is up to the kernel, so only one byte is tested. */
static long is_locked(int fd, int command, struct flock range) {
    range.l_len = 1;
    return fcntl(fd, command, &range) < 0 ? -1 : range.l_type;
}

static void call_on_locks(char *line) {
    const int slot = (int)below(SLOTS), fd = fds[slot], whence = PICK(SEEK_SET, SEEK_CUR, SEEK_END);
    const off_t start = (off_t)below(40) - 2, length = (off_t)below(20) - 4;
    const int kind = PICK(F_RDLCK, F_RDLCK, F_WRLCK, F_UNLCK);
    struct flock range = {(short)kind, (short)whence, start, length, 0};

    const char *what;
    long result;
    switch (below(12)) {
        CALL(0, open_one(&fds[slot], PICK(0, 0, 0, O_PATH)));
        CALL(1, write(fd, "abc", 3));
        CALL(2, kind == F_UNLCK ? 0 : is_locked(fd, F_GETLK, range));
        CALL(3, kind == F_UNLCK ? 0 : is_locked(fd, F_OFD_GETLK, range));
        CALL(4, flock(fd, LOCK_NB | PICK(LOCK_SH, LOCK_EX, LOCK_UN)));
        CALL(5, fcntl(fd, F_SETLK, &range));
        CALL(6, fcntl(fd, F_SETLK, &range));
    default:
        what = "F_OFD_SETLK", result = fcntl(fd, F_OFD_SETLK, &range);
    }
    describe(line, what, slot, start, length, result);
}

TEST(random_locks_give_the_results_of_the_real_disk) {
    compare_with_the_real_disk(call_on_locks, NULL);
}

static long events(int fd) {
    struct pollfd entry = {fd, POLLIN | POLLOUT, 0};
    return poll(&entry, 1, 0) < 0 ? -1 : entry.revents;
}

static long close_slot(int *slot) {
    const int fd = *slot;
    *slot = -1;
    return close(fd);
}

static void call_on_fifos(char *line) {
    const int slot = (int)below(SLOTS), fd = fds[slot];
    const size_t size = below(4) ? below(200) : 0;
    const int mode = PICK(O_RDONLY, O_RDONLY, O_WRONLY, O_WRONLY | O_TRUNC, O_RDWR);
    char bytes[200];
    int unread;
    memset(bytes, (int)below(256), sizeof bytes);

    const char *what;
    long result;
    switch (below(14)) {
        CALL(0, mkfifo("p", 0666));
        CALL(1, below(8) ? mkfifo("p", 0666) : unlink("p"));
        CALL(2, close_slot(&fds[slot]));
        CALL(3, write(fd, bytes, size));
        CALL(4, hash(bytes, read(fd, bytes, size)));
        CALL(5, events(fd));
        CALL(6, events(fd));
        CALL(7, ioctl(fd, FIONREAD, &unread) < 0 ? -1 : unread);
        CALL(8, below(2) ? lseek(fd, 0, SEEK_SET) : pread(fd, bytes, size, 0));
        CALL(9, below(2) ? fsync(fd) : ftruncate(fd, 0));
        CALL(10, fallocate(fd, 0, 0, 1));
    default:
        what = "open";
        result = reopen(&fds[slot], "p", O_NONBLOCK | mode);
    }
    describe(line, what, slot, 0, (long)size, result);
}

TEST(random_calls_on_a_fifo_give_the_results_of_the_real_disk) {
    compare_with_the_real_disk(call_on_fifos, NULL);
}
