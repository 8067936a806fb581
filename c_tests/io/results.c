/* Results that a caller could mistake for something else, and waits that have to end. */
#include "support.h"

#include "resolver.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/stat.h>

static void send_across_an_urgent_mark(pair_t pair) {
    char urgent = 0;
    CHECK_EQ(send(pair.near, "before", 6, 0), 6);
    CHECK_EQ(send(pair.near, "U", 1, MSG_OOB), 1);
    CHECK_EQ(send(pair.near, "after", 5, 0), 5);
    CHECK_EQ(poll(&(struct pollfd){.fd = pair.far, .events = POLLPRI}, 1, 20000), 1);
    CHECK_EQ(recv(pair.far, &urgent, 1, MSG_OOB), 1);
}

CALLER(note_two_reads) {
    for (int i = 0; i < 2; i++) {
        char buffer[32] = "";
        OK(xco_io_read((int)arg, buffer, sizeof buffer, XCO_FOREVER));
        note("%s", buffer);
    }
    return 0;
}

FIBER_TEST(read_that_stops_at_an_urgent_mark_hides_nothing_behind_it) {
    pair_t pair = tcp_pair();
    xco_fiber_t *reader = blocked(note_two_reads, pair.far);
    send_across_an_urgent_mark(pair);
    outcome(reader);

    send_across_an_urgent_mark(pair);
    settle();
    outcome(spawn(note_two_reads, pair.far));
    CHECK_STR(notes(), "before after before after");
}

FIBER_TEST(socket_that_is_given_back_gets_no_control_messages) {
    pair_t pair = tcp_pair();
    say(pair.near, "x");
    OK(xco_io_disown(pair.far));
    char byte;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1}, .msg_iovlen = 1};
    CHECK_EQ(recvmsg(pair.far, &message, 0), 1);
    CHECK_EQ(message.msg_flags & MSG_CTRUNC, 0);
}

FIBER_TEST(shutdown_ends_an_accept_now_and_later) {
    const char *const addresses[] = {"127.0.0.1:0", formatted("unix:%s", scratch_path())};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        int listener = OK(xco_io_listen(addresses[i], 0, patiently()));
        xco_fiber_t *first = blocked(accept_one, listener);
        xco_fiber_t *second = blocked(accept_one, listener);
        CHECK_EQ(xco_io_shutdown(listener, SHUT_RDWR), 0);
        CHECK_EQ(outcome(first), -EINVAL);
        CHECK_EQ(outcome(second), -EINVAL);
        CHECK_EQ(xco_io_accept(listener, NULL, patiently()), -EINVAL);
    }
}

CALLER(receive_datagram) {
    char byte;
    xco_io_address_t from;
    ssize_t count = xco_io_recvfrom((int)arg, &byte, 1, &from, XCO_FOREVER);
    CHECK(count != 0 || from.length == 0);
    return count;
}

FIBER_TEST(shutdown_ends_a_wait_for_a_datagram_now_and_later) {
    int bound = OK(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, patiently()));
    const int sockets[] = {
        OK(xco_io_connect(name_of(bound), XCO_IO_DATAGRAM, patiently())),
        bound,
        OK(xco_io_listen(formatted("unix:%s", scratch_path()), XCO_IO_DATAGRAM, patiently())),
    };
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        xco_fiber_t *receiver = blocked(receive_datagram, sockets[i]);
        xco_fiber_t *reader = blocked(read_byte, sockets[i]);
        CHECK_EQ(xco_io_shutdown(sockets[i], SHUT_RDWR), 0);
        CHECK_EQ(outcome(receiver), 0);
        CHECK_EQ(outcome(reader), 0);
        hear_end(sockets[i]);
    }
}

CALLER(wait_for_input) {
    return xco_fiber_wait_fd((int)arg, XCO_READABLE, patiently());
}

CALLER(poll_for_input) {
    struct pollfd entry = {.fd = (int)arg, .events = POLLIN};
    OK(xco_io_poll(&entry, 1, patiently()));
    return entry.revents & (POLLIN | POLLHUP);
}

FIBER_TEST(shutdown_ends_a_poll_and_the_try_that_follows_finds_the_end) {
    char byte;
    int listener = OK(xco_io_listen(formatted("unix:%s", scratch_path()), 0, patiently()));
    int bound = OK(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, patiently()));
    const int sockets[] = {listener, bound};
    for (size_t i = 0; i < COUNT_OF(sockets); i++) {
        xco_fiber_t *waiter = blocked(wait_for_input, sockets[i]);
        xco_fiber_t *poller = blocked(poll_for_input, sockets[i]);
        CHECK_EQ(xco_io_shutdown(sockets[i], SHUT_RDWR), 0);
        CHECK_EQ(outcome(waiter), XCO_READABLE);
        CHECK(outcome(poller) > 0);
        CHECK_EQ(xco_fiber_wait_fd(sockets[i], XCO_READABLE, 0), XCO_READABLE);
    }
    CHECK_EQ(xco_io_accept(listener, NULL, 0), -EINVAL);
    CHECK_EQ(xco_io_read(bound, &byte, 1, 0), 0);
    CHECK_EQ(xco_io_recvfrom(bound, &byte, 1, NULL, 0), 0);
}

FIBER(await_the_end) {
    CHECK_EQ(xco_io_accept((int)arg, NULL, patiently()), -EINVAL);
}

TEST(shutdown_ends_an_accept_on_another_thread) {
    int listener = OK(xco_io_listen(formatted("unix:%s", scratch_path()), 0, 0));
    worker_t worker = start_worker(await_the_end, listener);
    block_thread(20 * MS);
    CHECK_EQ(xco_io_shutdown(listener, SHUT_RDWR), 0);
    finish_worker(worker);
}

static void check_datagram(int fd, size_t room, ssize_t count, bool was_cut) {
    char buffer[8];
    bool truncated = !was_cut;
    CHECK_EQ(xco_io_recv_datagram(fd, buffer, room, NULL, &truncated, patiently()), count);
    CHECK_EQ(truncated, was_cut);
    CHECK(memcmp(buffer, "12345", (size_t)count) == 0);
}

FIBER(send_five_datagrams) {
    for (int i = 0; i < 5; i++) {
        settle();
        say((int)arg, "12345");
    }
}

FIBER_TEST(recv_datagram_tells_a_cut_datagram_from_one_that_just_fits) {
    const char *const addresses[] = {"127.0.0.1:0", formatted("unix:%s", scratch_path())};
    for (size_t i = 0; i < COUNT_OF(addresses); i++) {
        int server = OK(xco_io_listen(addresses[i], XCO_IO_DATAGRAM, patiently()));
        int client = OK(xco_io_connect(name_of(server), XCO_IO_DATAGRAM, patiently()));
        spawn_detached(send_five_datagrams, client);
        check_datagram(server, 4, 4, true);
        check_datagram(server, 5, 5, false);
        check_datagram(server, 6, 5, false);
        char buffer[2];
        xco_io_address_t from;
        CHECK_EQ(xco_io_recvfrom(server, buffer, 2, NULL, patiently()), 2);
        CHECK_EQ(xco_io_recv_datagram(server, buffer, 2, &from, NULL, patiently()), 2);
        CHECK(i > 0 || strcmp(text_of(&from), name_of(client)) == 0);
    }
}

CALLER(look_up_slowly) {
    xco_io_address_t address;
    return xco_io_resolve("slow.test:80", 0, &address, 1, XCO_FOREVER);
}

FIBER_TEST(look_ups_that_hang_hold_up_no_file) {
    for (int i = 0; i < 20; i++) {
        spawn_detached(look_up_slowly, 0);
    }
    await_arrivals(8);
    int fd = OK(xco_io_open(scratch_path(), O_CREAT | O_RDWR, 0600, patiently()));
    say(fd, "written");
    OK(xco_io_fsync(fd, patiently()));
    CHECK_EQ(gate_departures, 0);
    open_gate();
}

FIBER_TEST(look_up_without_descriptors_is_emfile) {
    xco_io_address_t address;
    allow_descriptors(64);
    while (dup(STDERR_FILENO) >= 0) {
    }
    CHECK_EQ(xco_io_resolve("unknown.test:80", 0, &address, 1, patiently()), -EMFILE);
    CHECK_EQ(xco_io_resolve("127.0.0.1:unknown", 0, &address, 1, patiently()), -EMFILE);
    CHECK_EQ(xco_io_resolve("127.0.0.1:80", 0, &address, 1, patiently()), 1);
}

#if defined(__linux__) && !defined(XNU_STAND_IN)
FIBER_TEST(any_kind_of_file_can_be_opened_as_a_path_only) {
    OK(mkfifo(scratch_path(), 0600));
    const char *const paths[] = {"/dev/null", ".", scratch_path()};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        char byte;
        int fd = OK(xco_io_open(paths[i], O_PATH, 0, patiently()));
        CHECK(closes_on_exec(fd));
        CHECK_EQ(xco_io_read(fd, &byte, 1, patiently()), -EBADF);
        CHECK_EQ(xco_io_adopt(fd), 0);
        CHECK_EQ(xco_io_close(fd), 0);
    }
}

enum { CACHED = 2 << 20 };

/* In /var/tmp, since /tmp may be in memory, where everything is always cached. */
static int half_cached_file(unsigned char *bytes) {
    char name[] = "/var/tmp/xco-XXXXXX";
    int fd = OK(mkstemp(name));
    OK(unlink(name));
    make_pattern(bytes, 2 * CACHED, 0);
    CHECK_EQ(pwrite(fd, bytes, 2 * CACHED, 0), 2 * CACHED);
    OK(fsync(fd));
    CHECK_EQ(posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM), 0);
    CHECK_EQ(posix_fadvise(fd, CACHED, CACHED, POSIX_FADV_DONTNEED), 0);
    memset(bytes, 0, 2 * CACHED);
    return fd;
}

FIBER_TEST(read_of_a_partly_cached_file_is_short_only_at_the_end) {
    static unsigned char bytes[2 * CACHED + 1];
    int fd = half_cached_file(bytes);
    CHECK_EQ(xco_io_read(fd, bytes, sizeof bytes, patiently()), 2 * CACHED);
    check_pattern(bytes, 2 * CACHED, 0);
    hear_end(fd);
    fd = half_cached_file(bytes);
    CHECK_EQ(xco_io_pread(fd, bytes, sizeof bytes, 0, patiently()), 2 * CACHED);
    check_pattern(bytes, 2 * CACHED, 0);
}

#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
static int pretended_device = -1;
static int (*next_fstat)(int, struct stat *);

__attribute__((constructor)) static void find_next_fstat(void) {
    next_fstat = (int (*)(int, struct stat *))dlsym(RTLD_NEXT, "fstat");
}

/* Only root can make a block device, so a file passes for one. */
int fstat(int fd, struct stat *status) {
    if (next_fstat == NULL) {
        find_next_fstat();
    }
    int result = next_fstat(fd, status);
    if (result == 0 && fd == pretended_device) {
        status->st_mode = S_IFBLK | 0600;
        status->st_size = 0;
    }
    return result;
}

FIBER_TEST(block_device_is_read_as_a_partly_cached_file_is) {
    static unsigned char bytes[2 * CACHED + 1];
    pretended_device = half_cached_file(bytes);
    CHECK_EQ(xco_io_read(pretended_device, bytes, sizeof bytes, patiently()), 2 * CACHED);
    check_pattern(bytes, 2 * CACHED, 0);
    hear_end(pretended_device);
}
#endif

FIBER_TEST(late_read_of_a_partly_cached_file_takes_all_or_nothing) {
    static unsigned char bytes[2 * CACHED];
    int fd = half_cached_file(bytes);
    ssize_t count = xco_io_read(fd, bytes, sizeof bytes, 0);
    CHECK(count == -ETIMEDOUT || count == 2 * CACHED);
    CHECK_EQ(lseek(fd, 0, SEEK_CUR), count < 0 ? 0 : count);
}
#endif
