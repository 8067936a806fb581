/* Reads of a socket with the kernel's TLS. Few kernels have that, so this program replaces three
 * calls with ones that treat records as net/tls/tls_sw.c does. A record is two bytes on the wire: its
 * type and its content. */
#include "../support.h"

#include <netinet/tcp.h>
#include <sys/syscall.h>

enum { LEVEL_TLS = 282, RECORD_TYPE = 2 };
#define ALERT "\x15"
#define DATA "\x17"

static int encrypted = -1;

int getsockopt(int fd, int level, int name, void *value, socklen_t *length) {
    if (fd == encrypted && level == IPPROTO_TCP && name == TCP_ULP) {
        memcpy(value, "tls", *length = 4);
        return 0;
    }
    return (int)syscall(SYS_getsockopt, fd, level, name, value, length);
}

ssize_t recvmsg(int fd, struct msghdr *message, int flags) {
    if (fd != encrypted) {
        return syscall(SYS_recvmsg, fd, message, flags);
    }
    char record[2];
    if (syscall(SYS_recvfrom, fd, record, 2, flags | MSG_PEEK, NULL, NULL) < 0) {
        return -1;
    }
    if (message->msg_controllen >= CMSG_LEN(1)) {
        struct cmsghdr *header = message->msg_control;
        *header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(1), .cmsg_level = LEVEL_TLS, .cmsg_type = RECORD_TYPE};
        memcpy(CMSG_DATA(header), record, 1);
    } else if (record[0] != DATA[0]) {
        errno = EIO;
        return -1;
    }
    memcpy(message->msg_iov->iov_base, &record[1], 1);
    return read(fd, record, 2) - 1;
}

ssize_t recv(int fd, void *buffer, size_t length, int flags) {
    struct iovec part = {buffer, length};
    return recvmsg(fd, &(struct msghdr){.msg_iov = &part, .msg_iovlen = 1}, flags);
}

static void check_read_fails(void) {
    char byte;
    CHECK_EQ(xco_io_read(encrypted, &byte, 1, patiently()), -EIO);
}

static void take_alert(void) {
    struct cmsghdr control[2];
    char byte;
    struct iovec part = {&byte, 1};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    CHECK(recvmsg(encrypted, &message, MSG_DONTWAIT) == 1 && byte == '!');
}

FIBER_TEST(control_record_fails_a_read_and_stays_for_the_program) {
    pair_t pair = tcp_pair();
    encrypted = pair.near;
    say(pair.far, ALERT "!" DATA "a");
    check_read_fails();
    take_alert();
    hear(pair.near, "a");
}

static pair_t upgraded_after_a_read(void) {
    pair_t pair = tcp_pair();
    say(pair.far, "plain");
    hear(pair.near, "plain");
    encrypted = pair.near;
    return pair;
}

FIBER_TEST(control_record_is_not_data_although_tls_began_after_the_first_read) {
    say(upgraded_after_a_read().far, ALERT "!");
    check_read_fails();
}

FIBER_TEST(control_record_stays_once_a_read_has_seen_that_tls_has_begun) {
    say(upgraded_after_a_read().far, DATA "a" ALERT "!");
    hear(encrypted, "a");
    check_read_fails();
    take_alert();
}
