/* The calls on files that are made without the pool must not differ from libc's. */
#include "fixtures.h"

#include <sys/eventfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* The hooks then know the file system, and may open a relative path at once. */
static void enter_scratch_folder(void) {
    CHECK_EQ(mkdir(scratch_path("folder"), 0700) | chdir(scratch_path("folder")), 0);
    CHECK_EQ(close(creat("file", 0600)), 0);
}

static void check_opens_as_the_kernel_does(const char *path, int flags) {
    int expected = (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
    if (expected < 0) {
        int error = errno;
        CHECK_FAILS(open(path, flags, 0600), error);
        return;
    }
    int status = fcntl(expected, F_GETFL), own = fcntl(expected, F_GETFD);
    CHECK_EQ(close(expected), 0);
    CHECK_EQ(open(path, flags, 0600), expected);
    if (fcntl(expected, F_GETFL) != status || fcntl(expected, F_GETFD) != own) {
        FAIL("%s, opened with %#o, has %#o and %d in place of %#o and %d", path, flags,
             fcntl(expected, F_GETFL), fcntl(expected, F_GETFD), status, own);
    }
    CHECK_EQ(close(expected), 0);
}

HOOKED(an_opened_file_has_the_flags_that_it_would_have_without_the_hooks) {
    const int extras[] = {0,         O_APPEND, O_NONBLOCK, O_CLOEXEC, O_CREAT,
                          O_TRUNC,   O_DSYNC,  O_SYNC,     O_DIRECT,  O_NOATIME,
                          O_NOCTTY,  O_ASYNC,  O_PATH,     O_NOFOLLOW, O_DIRECTORY};
    enter_scratch_folder();
    CHECK_EQ(symlink("file", "link"), 0);
    const char *paths[] = {"file", "link", ".", scratch_path("folder/file"), "/dev/null"};
    for (size_t path = 0; path < COUNT_OF(paths); path++) {
        for (size_t i = 0; i < 3 * COUNT_OF(extras); i++) {
            int access = (int[]){O_RDONLY, O_WRONLY, O_RDWR}[i % 3];
            check_opens_as_the_kernel_does(paths[path], access | extras[i / 3]);
        }
    }
}

FIBER(write_to_the_fifo_later) {
    CHECK_EQ(xco_fiber_sleep(5 * MS), 0);
    note("opening");
    int fd = open("fifo", O_WRONLY);
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    CHECK_EQ(write(fd, "hi", 2), 2);
}

HOOKED(a_fifo_with_a_cached_path_still_waits_for_a_writer) {
    enter_scratch_folder();
    CHECK_EQ(mkfifo("fifo", 0600), 0);
    spawn(write_to_the_fifo_later, 0);
    int fd = open("fifo", O_RDONLY);
    CHECK_STR(notes(), "opening");
    CHECK_EQ(fcntl(fd, F_GETFL) & O_NONBLOCK, 0);
    CHECK_EQ(read(fd, (char[2]){0}, 2), 2);
}

/* Returns a copy of `fd` with a number that the hooks have just seen as that of a file. They would
 * forget that at the next tick of the kernel's clock, so each case tries several times. */
static int copy_to_the_number_of_a_file(int fd) {
    int number = open(scratch_path("file"), O_RDWR | O_CREAT, 0600);
    FILE *file = fdopen(number, "w");
    CHECK(file != NULL);
    CHECK_EQ(write(number, "x", 1), 1);
    CHECK_EQ(fclose(file), 0);
    CHECK_EQ(dup(fd), number);
    return number;
}

enum { TRIES = 6 };

HOOKED(a_read_waits_as_a_fiber_where_fclose_has_just_freed_the_number_of_a_file) {
    for (int i = 0; i < TRIES; i++) {
        pair_t pair = i % 2 ? pipe_pair() : unix_pair(SOCK_STREAM);
        soon_write(pair.out);
        CHECK_EQ(read(copy_to_the_number_of_a_file(pair.in), (char[8]){0}, 8), 2);
    }
}

HOOKED(a_write_waits_as_a_fiber_where_fclose_has_just_freed_the_number_of_a_file) {
    static char bytes[MIB];
    for (int i = 0; i < TRIES; i++) {
        pair_t pair = i % 2 ? pipe_pair() : unix_pair(SOCK_STREAM);
        xco_fiber_t *reader = start_draining(pair.in);
        int fd = copy_to_the_number_of_a_file(pair.out);
        CHECK_EQ(write(fd, bytes, sizeof bytes), sizeof bytes);
        CHECK_EQ(close(fd) | close(pair.out), 0);
        CHECK_EQ(result_of(reader), sizeof bytes);
    }
}

FIBER(empty_the_counter_later) {
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    CHECK_EQ(eventfd_read((int)arg, &(eventfd_t){0}), 0);
}

/* Unlike a pipe or a socket, an eventfd allows `lseek`. */
HOOKED(a_full_eventfd_blocks_only_the_fiber_where_fclose_has_just_freed_the_number_of_a_file) {
    for (int i = 0; i < TRIES; i++) {
        int counter = eventfd(0, 0);
        CHECK_EQ(eventfd_write(counter, UINT64_MAX - 1), 0);
        spawn(empty_the_counter_later, counter);
        CHECK_EQ(write(copy_to_the_number_of_a_file(counter), &(uint64_t){1}, 8), 8);
    }
}
