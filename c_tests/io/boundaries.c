/* On Linux a read of a Unix stream may stop short although more has arrived. No further event tells
 * of the rest, so the next read must not wait for one. */
#include "support.h"

#if defined(__linux__) && !defined(XNU_STAND_IN)
/* Each read has room for more than there is. */
static void hear_in_pieces(int fd, const char *text) {
    char heard[64] = "";
    for (size_t done = 0; done < strlen(text);) {
        int count = OK(xco_io_read(fd, heard + done, 32, after(5 * SECOND)));
        CHECK(count > 0);
        done += (size_t)count;
    }
    CHECK_STR(heard, text);
}

/* The poller reports the text either to a read that waits for it, or before the first read. */
static void check_all_arrives(void (*send_text)(pair_t), const char *text) {
    for (int is_reported_first = 0; is_reported_first <= 1; is_reported_first++) {
        pair_t pair = unix_pair();
        char byte;
        CHECK_EQ(xco_io_read(pair.near, &byte, 1, after(MS)), -ETIMEDOUT);
        send_text(pair);
        if (is_reported_first) {
            settle();
        }
        hear_in_pieces(pair.near, text);
        close_pair(pair);
    }
}

static void send_plainly(int fd, const char *text) {
    CHECK_EQ(send(fd, text, strlen(text), 0), strlen(text));
}

static void send_with_control(int fd, char *text, int type, const void *data, size_t size) {
    struct cmsghdr control[4] = {
        {.cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = type}};
    memcpy(&control[1], data, size);
    struct iovec part = {text, strlen(text)};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = control};
    message.msg_controllen = CMSG_SPACE(size);
    CHECK_EQ(sendmsg(fd, &message, 0), strlen(text));
}

static void turn_on(int fd, int option) {
    OK(setsockopt(fd, SOL_SOCKET, option, &(int){1}, sizeof(int)));
}

static void send_descriptors(pair_t pair) {
    int fd = open_pipe().in;
    send_plainly(pair.far, "a");
    send_with_control(pair.far, "b", SCM_RIGHTS, &fd, sizeof fd);
    send_with_control(pair.far, "c", SCM_RIGHTS, &fd, sizeof fd);
    send_plainly(pair.far, "d");
}

FIBER_TEST(unix_read_that_stops_at_descriptors_hides_nothing) {
    check_all_arrives(send_descriptors, "abcd");
}

/* What is sent before anybody asks for credentials has none, so it counts as another writer's. */
static void send_credentials(pair_t pair) {
    const struct ucred own = {getpid(), getuid(), getgid()};
    send_plainly(pair.far, "a");
    send_with_control(pair.far, "b", SCM_CREDENTIALS, &own, sizeof own);
    send_plainly(pair.far, "c");
    turn_on(pair.near, SO_PASSCRED);
}

FIBER_TEST(unix_read_that_stops_at_other_credentials_hides_nothing) {
    check_all_arrives(send_credentials, "abc");
}

static void send_urgent_byte(pair_t pair) {
    send_plainly(pair.far, "a");
    if (send(pair.far, "!", 1, MSG_OOB) < 0) {
        test_skip("needs MSG_OOB on Unix sockets (Linux 5.15)");
    }
    send_plainly(pair.far, "b");
}

static void send_urgent_byte_in_line(pair_t pair) {
    turn_on(pair.near, SO_OOBINLINE);
    send_urgent_byte(pair);
}

FIBER_TEST(unix_read_that_stops_at_urgent_data_hides_nothing) {
    check_all_arrives(send_urgent_byte, "ab");
    check_all_arrives(send_urgent_byte_in_line, "a!b");
}

/* The poller then has no urgent data to report, but a read still stops where it was. */
static void send_and_take_urgent_byte(pair_t pair) {
    char byte;
    send_urgent_byte(pair);
    CHECK_EQ(recv(pair.near, &byte, 1, MSG_OOB), 1);
}

FIBER_TEST(unix_read_that_stops_at_urgent_data_already_taken_hides_nothing) {
    check_all_arrives(send_and_take_urgent_byte, "ab");
}
#endif
