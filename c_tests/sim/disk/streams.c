/* stdio on simulated descriptors. */
#include "support.h"

#include <pthread.h>
#include <stdio_ext.h>
#include <sys/socket.h>

static FILE *stream(const char *path, const char *mode) {
    FILE *file = fopen(path, mode);
    CHECK(file);
    return file;
}

SIM_TEST(stream_writes_reads_and_seeks) {
    FILE *file = stream("/f", "w+");
    char word[8];
    int number;
    fprintf(file, "%d apples\n", 12);
    CHECK_STR(text_of("/f"), "");
    CHECK_EQ(ftell(file), 10);
    rewind(file);
    CHECK_EQ(fscanf(file, "%d %7s", &number, word), 2);
    CHECK_EQ(number, 12);
    CHECK_STR(word, "apples");
    OK(fseek(file, -7, SEEK_END));
    fputs("lemons", file);
    CHECK_EQ(fclose(file), 0);
    CHECK_STR(text_of("/f"), "12 lemons\n");
}

SIM_TEST(modes_of_fopen_act_as_in_libc) {
    FAILS_NULL(fopen("/f", "r"), ENOENT);
    FAILS_NULL(fopen("/f", "?"), EINVAL);
    put("/f", "one");
    FAILS_NULL(fopen("/f", "wx"), EEXIST);

    FILE *file = stream("/f", "rbe");
    CHECK_EQ(fcntl(fileno(file), F_GETFD), FD_CLOEXEC);
    CHECK_EQ(fputc('x', file), EOF);
    fclose(file);

    file = stream("/f", "a");
    CHECK_EQ(ftell(file), 3);
    fputs(" two", file);
    fclose(file);

    file = stream("/f", "a+");
    CHECK_EQ(fgetc(file), 'o');
    OK(fseek(file, 0, SEEK_SET));
    fputs(" three", file);
    fclose(file);
    CHECK_STR(text_of("/f"), "one two three");

    fclose(stream("/f", "w"));
    CHECK_STR(text_of("/f"), "");
}

SIM_TEST(fdopen_takes_over_the_descriptor) {
    put("/f", "text");
    int fd = OK(open("/f", O_RDONLY));
    FAILS_NULL(fdopen(fd, "w"), EINVAL);
    FILE *file = fdopen(fd, "r");
    CHECK_EQ(fileno(file), fd);
    CHECK_EQ(fgetc(file), 't');
    CHECK_EQ(fclose(file), 0);
    FAILS(close(fd), EBADF);
    FAILS_NULL(fdopen(fd, "r"), EBADF);
    CHECK_EQ(fileno(stderr), 2);
}

static uintptr_t say_hello_later(xco_task_t *self, uintptr_t fd) {
    (void)self;
    FILE *out = fdopen((int)fd, "w");
    xco_fiber_sleep(5 * MS);
    fputs("hello\n", out);
    return (uintptr_t)fclose(out);
}

SIM_TEST(stream_on_a_socket_blocks_only_its_fiber) {
    int ends[2];
    char line[16];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    OK(xco_sched_spawn(xco_sched_self(), say_hello_later, (uintptr_t)ends[1], NULL));
    FILE *in = fdopen(ends[0], "r");
    CHECK(fgets(line, sizeof line, in));
    CHECK_STR(line, "hello\n");
    CHECK(!fgets(line, sizeof line, in) && feof(in));
    FAILS(fseek(in, 0, SEEK_SET), ESPIPE);
    CHECK_EQ(fclose(in), 0);
}

static uintptr_t log_lines(xco_task_t *self, uintptr_t stream) {
    (void)self;
    FILE *file = (FILE *)stream;
    for (int i = 0; i < 500; i++) {
        fprintf(file, "%s\n", "a line of the log");
        if (i % 100 == 0) {
            fflush(file);
        }
    }
    return 0;
}

SIM_TEST(fibers_that_share_a_stream_do_not_garble_it) {
    FILE *file = stream("/log", "w+");
    xco_fiber_t *loggers[4];
    char line[32];
    int lines = 0;
    for (size_t i = 0; i < COUNT_OF(loggers); i++) {
        OK(xco_sched_spawn(xco_sched_self(), log_lines, (uintptr_t)file, &loggers[i]));
    }
    for (size_t i = 0; i < COUNT_OF(loggers); i++) {
        OK(xco_fiber_join(loggers[i], NULL, XCO_FOREVER));
    }
    for (rewind(file); fgets(line, sizeof line, file); lines++) {
        CHECK_STR(line, "a line of the log\n");
    }
    CHECK_EQ(lines, 2000);
}

static void flush_everything(void) {
    fputs("theirs", stream("/f", "w"));
    CHECK_EQ(fflush(NULL), 0);
    CHECK_STR(text_of("/f"), "theirs");
}

SIM_TEST(fflush_of_all_streams_leaves_other_hosts_alone) {
    fputs("ours", stream("/f", "w"));
    on_host(flush_everything);
    CHECK_STR(text_of("/f"), "");
}

static int print_and_exit(void *boots) {
    if (++*(int *)boots == 1) {
        fputs("last words", stream("/f", "w"));
        exit(0);
    }
    CHECK_STR(text_of("/f"), "last words");
    ++*(int *)boots;
    return 0;
}

SIM_TEST(exit_flushes_the_hosts_streams) {
    int boots = 0;
    OK(xco_sim_host("h", print_and_exit, &boots));
    xco_fiber_sleep(100 * MS);
    OK(xco_sim_restart("h"));
    xco_fiber_sleep(100 * MS);
    CHECK_EQ(boots, 3);
}

static FILE *left_open;

static void leave_a_stream_open(void) {
    left_open = stream("/f", "w");
    fputs("buffered", left_open);
}

TEST(stream_that_outlives_its_simulation_fails_harmlessly) {
    simulate(leave_a_stream_open, 0);
    CHECK_EQ(fflush(NULL), 0);
    fputs("more", left_open);
    FAILS(fflush(left_open), EIO);
    fclose(left_open);
}

SIM_TEST(stream_reports_a_full_disk) {
    static char block[20000];
    OK(xco_sim_set_disk_size("test", 1024));
    FILE *file = stream("/f", "w");
    CHECK(fwrite(block, 1, sizeof block, file) < sizeof block);
    CHECK(ferror(file) && errno == ENOSPC);
    fputc('x', file);
    FAILS(fflush(file), ENOSPC);
    fputc('x', file);
    FAILS(fflush(NULL), ENOSPC);
    fputc('x', file);
    FAILS(fclose(file), ENOSPC);
}

SIM_TEST(tmpfile_has_no_name) {
    FILE *file = tmpfile();
    struct stat status;
    fputs("x", file);
    rewind(file);
    CHECK_EQ(fgetc(file), 'x');
    OK(fstat(fileno(file), &status));
    CHECK_EQ(status.st_nlink, 0);
    OK(rmdir("/tmp"));
}

/* With the shared library, AddressSanitizer allows no simulated threads. */
#ifndef __SANITIZE_ADDRESS__
static void *print_lines(void *file) {
    for (int i = 0; i < 2000; i++) {
        fputs("a line\n", file);
    }
    return NULL;
}

static void share_a_stream_on_a_pipe(void) {
    int ends[2], lines = 0;
    char line[16];
    pthread_t threads[3];
    OK(pipe(ends));
    FILE *out = fdopen(ends[1], "w"), *in = fdopen(ends[0], "r");
    setlinebuf(out);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, print_lines, out), 0);
    }
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
    for (fclose(out); fgets(line, sizeof line, in); lines++) {
        CHECK_STR(line, "a line\n");
    }
    CHECK_EQ(lines, 6000);
}

static void *wait_for_a_byte(void *file) {
    return (void *)(intptr_t)fgetc(file);
}

static void *close_stream(void *file) {
    CHECK_EQ(fclose(file), 0);
    return NULL;
}

static void use_a_stream_in_which_a_thread_waits(void) {
    int ends[2];
    pthread_t reader, closer;
    void *byte;
    OK(pipe(ends));
    FILE *in = fdopen(ends[0], "r");
    CHECK_EQ(pthread_create(&reader, NULL, wait_for_a_byte, in), 0);
    sleep(1);
    CHECK_EQ(__fsetlocking(in, FSETLOCKING_QUERY), FSETLOCKING_BYCALLER);
    CHECK(!ferror(in) && fflush(NULL) == 0 && fclose(stream("/f", "w")) == 0);
    CHECK_EQ(pthread_create(&closer, NULL, close_stream, in), 0);
    sleep(1);
    OK(write(ends[1], "x", 1));
    CHECK_EQ(pthread_join(closer, NULL), 0);
    CHECK(pthread_join(reader, &byte) == 0 && (intptr_t)byte == 'x');
}

TEST(threads_that_share_a_stream_on_a_pipe_with_room_do_not_garble_it) {
    for (uint64_t seed = 0; seed < 10; seed++) {
        simulate(share_a_stream_on_a_pipe, seed);
    }
}

TEST(thread_that_waits_in_a_stream_delays_only_its_closing) {
    simulate(use_a_stream_in_which_a_thread_waits, 0);
}
#endif
