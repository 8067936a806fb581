/* The same random calls on the real file system and on the simulated one must give the same
 * results. Every path stays below the working directory. */
#include "compare.h"

#include <dirent.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/uio.h>

/* The first five are also the targets of symbolic links. */
static const char *const paths[] = {"a",   "b",   "c",     "a/b", "b/a", "a",   "b",   "c",
                                    "a/a", "c/b", "a/b/c", "a/",  "b/",  "a/.", "./b", "a/../c"};

/* File systems differ in the size and link count of a directory. */
static long summary(int result, const struct stat *status) {
    if (result < 0 || S_ISDIR(status->st_mode)) {
        return result < 0 ? result : (long)status->st_mode;
    }
    return (status->st_size * 100 + (long)status->st_nlink) * 1000000 + (long)status->st_mode;
}

static long listing(const char *path) {
    DIR *directory = opendir(path);
    if (!directory) {
        return -1;
    }
    long sum = 0;
    for (struct dirent *entry; (entry = readdir(directory));) {
        sum += hash(entry->d_name, (long)strlen(entry->d_name)) * entry->d_type;
    }
    OK(closedir(directory));
    return sum;
}

static long resolved(const char *path) {
    char *here = getcwd(NULL, 0), *full = realpath(path, NULL);
    const long result = full ? hash(full + strlen(here), (long)(strlen(full) - strlen(here))) : -1;
    const int error = errno;
    free(here), free(full);
    errno = error;
    return result;
}

static long lock(int fd, int kind, off_t start, off_t length) {
    struct flock range = {.l_type = (short)kind, .l_start = start, .l_len = length};
    return fcntl(fd, F_OFD_SETLK, &range);
}

/* Where a directory ends, and how far it can be sought, is up to each file system. */
static long seek(int fd, off_t offset, int whence) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISDIR(status.st_mode) ? 0 : lseek(fd, offset, whence);
}

static long walked;

static int add_to_walk(const char *path, const struct stat *status, int kind, struct FTW *at) {
    walked += hash(path, (long)strlen(path)) + summary(0, status) + kind * 7 + at->base * at->level;
    return 0;
}

static long walk(const char *path, int flags) {
    walked = 0;
    return nftw(path, add_to_walk, 8, FTW_PHYS | flags) < 0 ? -1 : walked;
}

/* The size of all the entries, whose order is up to each file system. */
static long entries(int fd) {
    char buffer[4096];
    const long size = getdents64(fd, buffer, sizeof buffer);
    if (size >= 0) {
        OK(lseek(fd, 0, SEEK_SET));
    }
    return size;
}

static bool is_odd(const char *path) {
    return strchr("/.", path[strlen(path) - 1]);
}

static void call_one(char *line) {
    const char *path = paths[below(COUNT_OF(paths))], *other = paths[below(COUNT_OF(paths))];
    const int access_mode = PICK(O_RDONLY, O_WRONLY, O_RDWR, O_RDWR);
    const int flags = access_mode | O_NONBLOCK |
                      PICK(0, 0, O_PATH, O_CREAT, O_CREAT, O_CREAT | O_EXCL, O_CREAT | O_TRUNC,
                           O_APPEND, O_NOFOLLOW, O_DIRECTORY);
    int *slot = &fds[below(SLOTS)];
    const int fd = *slot, offset = (int)below(2000) - 50;
    const size_t size = 1 + below(1500);
    char bytes[1501];
    const struct iovec halves[] = {{bytes, size / 2}, {bytes + size / 2, size - size / 2}};
    const struct timespec times[] = {{1, PICK(0, -1, UTIME_OMIT)},
                                     {2, PICK(0, UTIME_NOW, UTIME_OMIT)}};
    struct stat status;
    memset(bytes, (int)below(256), sizeof bytes);

    const char *what;
    long result;
    switch (below(41)) {
        CALL(0, mkdir(path, 0777));
        CALL(1, mkdir(path, 0750));
        CALL(2, rmdir(path));
        CALL(3, unlink(path));
        CALL(4, remove(path));
        CALL(5, rename(path, other));
        CALL(6, renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_NOREPLACE));
        CALL(7, renameat2(AT_FDCWD, path, AT_FDCWD, other, RENAME_EXCHANGE));
        CALL(8, link(path, other));
        CALL(9, symlink(paths[below(5)], path));
        CALL(10, hash(bytes, readlink(path, bytes, size)));
        CALL(11, summary(stat(path, &status), &status));
        CALL(12, summary(lstat(path, &status), &status));
        CALL(13, summary(fstat(fd, &status), &status));
        CALL(14, summary(fstatat(fd, "a", &status, AT_SYMLINK_NOFOLLOW), &status));
        CALL(15, access(path, R_OK | X_OK));
        CALL(16, listing(path));
        CALL(17, resolved(path));
        CALL(18, truncate(path, offset));
        CALL(19, ftruncate(fd, offset));
        CALL(20, write(fd, bytes, size));
        CALL(21, pwritev(fd, halves, 2, offset));
        CALL(22, hash(bytes, read(fd, bytes, size)));
        CALL(23, hash(bytes, preadv(fd, halves, 2, offset)));
        CALL(24, seek(fd, offset - 500, PICK(SEEK_SET, SEEK_CUR, SEEK_END)));
        CALL(25, flock(fd, LOCK_NB | PICK(LOCK_SH, LOCK_EX, LOCK_UN)));
        CALL(26, lock(fd, PICK(F_RDLCK, F_WRLCK, F_UNLCK), offset, (off_t)size - 200));
        CALL(27, fchmod(fd, (mode_t)PICK(0700, 0755)));
        CALL(28, pwritev2(fd, halves, 2, PICK(-1, offset), PICK(0, RWF_DSYNC)));
        CALL(29, hash(bytes, preadv2(fd, halves, 2, PICK(-1, offset), 0)));
        CALL(30, fcntl(fd, F_GETFL));
        CALL(31, mknod(path, (mode_t)PICK(S_IFIFO, S_IFIFO, 0, S_IFSOCK, S_IFLNK) | 0666, 0));
        CALL(32, walk(paths[below(5)], PICK(0, FTW_DEPTH)));
        CALL(33, entries(fd));
        CALL(34, fsync(fd));
        CALL(35, utimensat(AT_FDCWD, path, times, PICK(0, AT_SYMLINK_NOFOLLOW)));
    default:
        what = "open", result = reopen(slot, path, flags);
    }
    /* Kernels differ in which error they report for two paths that are wrong in two ways. */
    const bool vague = strstr(what, "other") && (is_odd(path) || is_odd(other));
    const int error = result >= 0 ? 0 : vague ? -1 : errno;
    snprintf(line, LINE, "%.40s, path %s, other %s, flags %o: %ld, errno %d", what, path, other,
             flags, result, error);
}

TEST(random_calls_give_the_results_of_the_real_disk) {
    compare_with_the_real_disk(call_one, NULL);
}
