/* A file in TMPDIR, in blocks or lines of SIZE bytes. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "in_fiber.h"

static char path[32];
static char *line, *copy;

static int open_file(int flags) {
    int fd = plain ? open(path, flags, 0600) : xco_io_open(path, flags, 0600, XCO_FOREVER);
    REQUIRE(fd >= 0);
    return fd;
}

static void close_file(int fd) {
    REQUIRE((plain ? close(fd) : xco_io_close(fd)) == 0);
}

/* Makes the file with `lines` lines in it, and opens it. */
static int new_file(size_t lines) {
    const char *folder = getenv("TMPDIR");
    REQUIRE(chdir(folder ? folder : "/tmp") == 0);
    snprintf(path, sizeof path, "xco-bench-%d", getpid());
    line = memset(bench_alloc(size, 1), 'x', size);
    line[size - 1] = '\n';
    copy = bench_alloc(size + 2, 1);

    FILE *file = fopen(path, "wx");
    REQUIRE(file != NULL);
    for (size_t i = 0; i < lines; i++) {
        REQUIRE(fwrite(line, size, 1, file) == 1);
    }
    REQUIRE(fclose(file) == 0);
    return open_file(O_RDWR);
}

/* Checks that the file has `lines` lines, and removes it. */
static void remove_file(int fd, size_t lines) {
    struct stat status;
    REQUIRE(unlink(path) == 0);
    REQUIRE(fstat(fd, &status) == 0 && (size_t)status.st_size == lines * size);
    REQUIRE(pread(fd, copy, size, (off_t)((lines - 1) * size)) == (ssize_t)size);
    REQUIRE(memcmp(copy, line, size) == 0);
    close_file(fd);
}

static void file_write(void) {
    int fd = new_file(0);
    start_clock(bench_now);
    for (size_t i = 0; i < iterations; i++) {
        ssize_t count = plain ? write(fd, line, size) : xco_io_write(fd, line, size, XCO_FOREVER);
        REQUIRE(count == (ssize_t)size);
    }
    stop_clock(iterations);
    remove_file(fd, iterations);
}

static void file_read(void) {
    int fd = new_file(1);
    start_clock(bench_now);
    for (size_t i = 0; i < iterations; i++) {
        ssize_t count =
            plain ? pread(fd, copy, size, 0) : xco_io_pread(fd, copy, size, 0, XCO_FOREVER);
        REQUIRE(count == (ssize_t)size);
    }
    stop_clock(iterations);
    REQUIRE(memcmp(copy, line, size) == 0);
    remove_file(fd, 1);
}

static void file_open(void) {
    int fd = new_file(1);
    start_clock(bench_now);
    for (size_t i = 0; i < iterations; i++) {
        close_file(open_file(O_RDONLY));
    }
    stop_clock(iterations);
    remove_file(fd, 1);
}

static FILE *file;
static xco_io_stream_t *stream;

static void open_stream(int fd, const char *mode) {
    REQUIRE(plain ? (file = fdopen(dup(fd), mode)) != NULL
                  : xco_io_stream_new(&stream, fd, NULL) == 0);
}

static void close_stream(void) {
    REQUIRE((plain ? fclose(file) : xco_io_stream_flush(stream, XCO_FOREVER)) == 0);
    xco_io_stream_free(stream);
}

static void line_write(void) {
    int fd = new_file(0);
    start_clock(bench_now);
    open_stream(fd, "w");
    for (size_t i = 0; i < iterations; i++) {
        REQUIRE(plain ? fwrite(line, 1, size, file) == size
                      : xco_io_stream_write(stream, line, size, XCO_FOREVER) == 0);
    }
    close_stream();
    stop_clock(iterations);
    remove_file(fd, iterations);
}

static void line_read(void) {
    int fd = new_file(iterations);
    start_clock(bench_now);
    open_stream(fd, "r");
    for (size_t i = 0; i < iterations; i++) {
        REQUIRE(plain ? fgets(copy, (int)size + 2, file) != NULL
                      : xco_io_stream_read_line(stream, copy, size + 2, XCO_FOREVER) > 0);
        REQUIRE(copy[size - 1] == '\n');
    }
    close_stream();
    stop_clock(iterations);
    REQUIRE(memcmp(copy, line, size) == 0);
    remove_file(fd, iterations);
}

FIBER_MAIN({"file-write", file_write}, {"file-read", file_read}, {"file-open", file_open},
           {"line-write", line_write}, {"line-read", line_read})
