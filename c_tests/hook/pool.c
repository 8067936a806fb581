/* Files and names. */
#include "fixtures.h"

#include "programs/resolver.h"

#include <netdb.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/resource.h>

static char text[16];
/* Not constants, so that a fortified build calls the checking functions. */
static volatile size_t room = sizeof text;
static volatile int for_reading = O_RDONLY;

HOOKED(calls_that_may_wait_for_the_disk_let_other_fibers_run) {
    int fd;
    CHECK_SWITCHES(true, CHECK((fd = creat(scratch_path("file"), 0600)) >= 0));
    CHECK_EQ(fcntl(fd, F_GETFD), 0);
    int synchronous = open(scratch_path("file"), O_WRONLY | O_DSYNC);
    CHECK_SWITCHES(true, CHECK_EQ(write(synchronous, "abc", 3), 3));
    CHECK_SWITCHES(true, CHECK_EQ(pwritev2(fd, &(struct iovec){"de", 2}, 1, 3, RWF_DSYNC), 2));
    CHECK_SWITCHES(true, CHECK_EQ(fsync(fd), 0));
    CHECK_SWITCHES(true, CHECK_EQ(fdatasync(fd), 0));
    CHECK((fd = open(scratch_path("file"), for_reading)) >= 0);
    CHECK_EQ(pread(fd, text, room, 1), 4);
    CHECK_STR(text, "bcde");
    CHECK_FAILS(open(scratch_path("missing"), for_reading), ENOENT);
}

static void write_many_lines(int fd) {
    for (int line = 0; line < 200; line++) {
        CHECK_EQ(write(fd, "line\n", 5) + pwrite(fd, "l", 1, 0), 6);
        CHECK_EQ(writev(fd, &(struct iovec){"line\n", 5}, 1), 5);
    }
}

HOOKED(buffered_writes_to_a_local_file_never_switch) {
    int fd = creat(scratch_path("log"), 0600), memory = memfd_create("log", 0);
    CHECK_SWITCHES(false, write_many_lines(fd); write_many_lines(memory));
}

HOOKED(open_uses_the_directory_of_the_calling_thread) {
    CHECK_EQ(close(creat(scratch_path("file"), 0600)), 0);
    if (unshare(CLONE_FS) != 0) {
        test_skip("unshare is refused here");
    }
    CHECK_EQ(chdir(getenv("SCRATCH")), 0);
    CHECK(open(strrchr(scratch_path("file"), '/') + 1, for_reading) >= 0);
}

/* Without root the user cannot change, so then the file stays readable. */
HOOKED(open_uses_the_file_system_user_of_the_calling_thread) {
    CHECK_EQ(close(creat(scratch_path("secret"), 0600)), 0);
    uid_t own = setfsuid(65534);
    CHECK_SWITCHES(false, CHECK_EQ(open(scratch_path("secret"), for_reading) < 0, own == 0));
    setfsuid(own);
    CHECK(open(scratch_path("secret"), for_reading) >= 0);
    struct addrinfo *list;
    CHECK_EQ(getaddrinfo("unknown.test", NULL, NULL, &list), EAI_NONAME);
}

HOOKED(a_read_of_a_partly_cached_file_is_not_short) {
    static char written[4 * MIB], back[4 * MIB];
    for (size_t i = 0; i < sizeof written; i++) {
        written[i] = (char)(i % 251);
    }
    int fd = open(scratch_path("file"), O_RDWR | O_CREAT, 0600);
    CHECK_EQ(pwrite(fd, written, sizeof written, 0), sizeof written);
    CHECK_EQ(fdatasync(fd) | posix_fadvise(fd, 2 * MIB, 0, POSIX_FADV_DONTNEED), 0);
    struct iovec parts[] = {{back, 3 * MIB}, {back + 3 * MIB, MIB}};
    CHECK_EQ(readv(fd, parts, 2), sizeof back);
    CHECK_EQ(memcmp(written, back, sizeof back), 0);
}

static volatile sig_atomic_t is_too_large;

static void note_too_large(int number) {
    is_too_large = number == SIGXFSZ;
}

HOOKED(a_write_past_the_size_limit_signals_the_caller) {
    int fd = creat(scratch_path("file"), 0600);
    signal(SIGXFSZ, note_too_large);
    CHECK_EQ(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024 * MIB, 1024 * MIB}), 0);
    CHECK_FAILS(pwrite(fd, "x", 1, 1024 * MIB), EFBIG);
    /* ThreadSanitizer holds a signal back until the next call that it intercepts. */
    CHECK_EQ(close(fd), 0);
    CHECK(is_too_large);
}

static void wait_until_begun(int count) {
    while (resolver_begun < count) {
        CHECK_EQ(xco_fiber_sleep(MS), 0);
    }
}

FIBER(open_the_gate) {
    wait_until_begun(1);
    resolver_gate_is_open = true;
}

HOOKED(getaddrinfo_lets_other_fibers_run) {
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *list;
    spawn(open_the_gate, 0);
    CHECK_EQ(getaddrinfo("slow.test", "80", &hints, &list), 0);
    CHECK_EQ(list->ai_socktype, SOCK_STREAM);
    char host[64], service[16];
    CHECK_SWITCHES(true, CHECK_EQ(getnameinfo(list->ai_addr, list->ai_addrlen, host, sizeof host,
                                              service, sizeof service, NI_NUMERICSERV), 0));
    CHECK_STR(host, "127.0.0.1");
    CHECK_STR(service, "80");
    freeaddrinfo(list);
    CHECK_EQ(getaddrinfo("unknown.test", NULL, &hints, &list), EAI_NONAME);
}

HOOKED(a_numeric_address_needs_no_pool) {
    struct addrinfo *list;
    CHECK_SWITCHES(false, CHECK_EQ(getaddrinfo("127.0.0.1", "80", NULL, &list), 0));
    freeaddrinfo(list);
}

HOOKED(gethostbyname_r_leaves_its_answer_in_the_callers_buffer) {
    static _Alignas(16) char buffer[512];
    struct hostent entry, *found;
    int reason = 0;
    spawn(open_the_gate, 0);
    CHECK_EQ(gethostbyname_r("slow.test", &entry, buffer, sizeof buffer, &found, &reason), 0);
    CHECK_EQ(found, &entry);
    char *pointers[] = {entry.h_name, (char *)entry.h_aliases, (char *)entry.h_addr_list,
                        entry.h_addr_list[0]};
    for (size_t i = 0; i < COUNT_OF(pointers); i++) {
        CHECK(buffer <= pointers[i] && pointers[i] < buffer + sizeof buffer);
    }
    CHECK_EQ(memcmp(entry.h_addr_list[0], "\177\0\0\1", 4), 0);

    CHECK_EQ(gethostbyname_r("unknown.test", &entry, buffer, sizeof buffer, &found, &reason), 0);
    CHECK(found == NULL && reason == HOST_NOT_FOUND);
}

FIBER(cancel_during_the_look_up) {
    wait_until_begun(1);
    xco_fiber_cancel((xco_fiber_t *)arg);
}

HOOKED(a_cancel_leaves_a_look_up_behind) {
    struct addrinfo *list = NULL;
    spawn(cancel_during_the_look_up, (uintptr_t)xco_fiber_self());
    CHECK_EQ(getaddrinfo("slow.test", NULL, NULL, &list), EAI_SYSTEM);
    CHECK_EQ(errno, ECANCELED);
    CHECK(list == NULL && resolver_ended == 0);
    resolver_gate_is_open = true;
}
