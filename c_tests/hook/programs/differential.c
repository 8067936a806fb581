/* Makes a seeded random sequence of calls, and prints each one's result, errno and data.
 *
 *     differential FIRST_SEED COUNT FOLDER
 *
 * With -DON_FIBERS it runs on hooked fibers. Without, it runs on threads and has no xco in it. The
 * two outputs must be equal. No call waits for ever: sockets have time-outs, and a partner (a
 * second fiber or thread) ends the other waits. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <termios.h>
#include <unistd.h>

#include "partner.h"

#define REQUIRE(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PICK(...) ((int[]){__VA_ARGS__}[below(COUNT_OF(((int[]){__VA_ARGS__})))])
/* errno starts as a value that no call sets, to show that a success leaves it alone. */
#define LOG(call) (errno = EDOM, log_result(#call, call))

enum { PIPE, UNIX_STREAM, TCP, UNIX_DATAGRAM, UNIX_PACKETS, UDP, FILES, KINDS };
enum { STEPS = 250, CORNERS = 50, BULK = 700000, NEVER_OPEN = 900 };

static int pairs[KINDS][2];
static unsigned char pattern[BULK], received[BULK];
static const char *folder;
static uint64_t state;
static volatile sig_atomic_t broken_pipes;

static size_t below(size_t limit) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 33) % limit;
}

static void count_broken_pipe(int number) {
    (void)number;
    broken_pipes++;
}

static void log_result(const char *call, long result) {
    int error = errno;
    uint32_t sum = 0;
    for (size_t i = 0; i < 512; i++) {
        sum = sum * 31 + received[i];
    }
    printf("  %s = %ld, errno %d, data %x, SIGPIPE %d\n", call, result, error, sum, broken_pipes);
}

static int bound_socket(int type, struct sockaddr_in *address) {
    *address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof *address;
    int fd = socket(AF_INET, type, 0);
    REQUIRE(bind(fd, (void *)address, size) == 0 && getsockname(fd, (void *)address, &size) == 0);
    return fd;
}

static void open_pair(int kind, int *fds) {
    struct sockaddr_in first, second;
    char path[256];
    if (kind == PIPE) {
        REQUIRE(pipe(fds) == 0);
    } else if (kind == TCP) {
        int listener = bound_socket(SOCK_STREAM, &first);
        fds[1] = socket(AF_INET, SOCK_STREAM, 0);
        REQUIRE(listen(listener, 1) == 0 && connect(fds[1], (void *)&first, sizeof first) == 0);
        fds[0] = accept(listener, NULL, NULL);
        close(listener);
        for (int end = 0; end < 2; end++) {
            REQUIRE(setsockopt(fds[end], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0);
        }
    } else if (kind == UDP) {
        fds[0] = bound_socket(SOCK_DGRAM, &first);
        fds[1] = bound_socket(SOCK_DGRAM, &second);
        REQUIRE(connect(fds[0], (void *)&second, sizeof second) == 0);
        REQUIRE(connect(fds[1], (void *)&first, sizeof first) == 0);
    } else if (kind == FILES) {
        snprintf(path, sizeof path, "%s/differential-%d", folder, (int)getpid());
        fds[0] = open(path, O_RDWR | O_CREAT, 0600);
        fds[1] = open(path, PICK(O_RDONLY, O_WRONLY, O_RDWR, O_RDWR | O_APPEND));
        REQUIRE(unlink(path) == 0);
    } else {
        int types[] = {[UNIX_STREAM] = SOCK_STREAM, [UNIX_DATAGRAM] = SOCK_DGRAM, SOCK_SEQPACKET};
        REQUIRE(socketpair(AF_UNIX, types[kind], 0, fds) == 0);
    }
}

static void close_pair(const int *fds) {
    close(fds[0]);
    close(fds[1]);
}

static void open_impatient_pair(int kind, int *fds) {
    open_pair(kind, fds);
    struct timeval brief = {.tv_usec = 1};
    for (int end = 0; end < 2; end++) {
        setsockopt(fds[end], SOL_SOCKET, SO_RCVTIMEO, &brief, sizeof brief);
        setsockopt(fds[end], SOL_SOCKET, SO_SNDTIMEO, &brief, sizeof brief);
    }
}

static void renew(int kind) {
    close_pair(pairs[kind]);
    open_impatient_pair(kind, pairs[kind]);
}

static void some_read(int fd) {
    size_t length = PICK(0, 1, 7, 100, 400), cut = below(length + 1);
    struct iovec parts[] = {{received, cut}, {received + cut, length - cut}};
    struct mmsghdr many[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 2}},
                             {.msg_hdr = {.msg_iov = parts + 1, .msg_iovlen = 1}}};
    int flags = PICK(0, 0, MSG_PEEK, MSG_WAITALL, MSG_WAITALL | MSG_PEEK, MSG_DONTWAIT, MSG_TRUNC);
    int count = PICK(2, 2, 2, 1, 0, -1), offset = PICK(0, 5, 300, 100000, -1);
    int many_flags = PICK(0, MSG_WAITFORONE, MSG_DONTWAIT);
    printf("  length %zu, flags %#x, count %d, offset %d\n", length, flags, count, offset);
    switch (below(8)) {
    case 0: LOG(readv(fd, parts, count)); break;
    case 1: LOG(recv(fd, received, length, flags)); break;
    case 2: LOG(recvmsg(fd, &many[0].msg_hdr, flags)); LOG(many[0].msg_hdr.msg_flags); break;
    case 3: LOG(pread(fd, received, length, offset)); break;
    case 4: LOG(preadv2(fd, parts, count, offset, 0)); break;
    case 5: LOG(recvmmsg(fd, many, 1, many_flags, NULL)); LOG(many[0].msg_len); break;
    default: LOG(read(fd, received, length));
    }
}

static void some_write(int fd) {
    size_t length = PICK(0, 1, 7, 100), cut = below(length + 1);
    unsigned char *bytes = pattern + below(1000);
    struct iovec parts[] = {{bytes, cut}, {bytes + cut, length - cut}};
    struct mmsghdr many[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 2}},
                             {.msg_hdr = {.msg_iov = parts + 1, .msg_iovlen = 1}}};
    int flags = PICK(0, 0, MSG_NOSIGNAL, MSG_DONTWAIT);
    int count = PICK(2, 2, 2, 1, 0, -1), offset = PICK(0, 5, 300, 100000, -1);
    printf("  length %zu, flags %#x, count %d, offset %d\n", length, flags, count, offset);
    switch (below(8)) {
    case 0: LOG(writev(fd, parts, count)); break;
    case 1: LOG(send(fd, bytes, length, flags)); break;
    case 2: LOG(sendmsg(fd, &many[0].msg_hdr, flags)); break;
    case 3: LOG(pwrite(fd, bytes, length, offset)); break;
    case 4: LOG(pwritev2(fd, parts, count, offset, 0)); break;
    case 5: LOG(sendmmsg(fd, many, 2, flags)); LOG(many[1].msg_len); break;
    default: LOG(write(fd, bytes, length));
    }
}

static void some_wait(int fd) {
    struct pollfd entry = {fd, PICK(POLLIN, POLLOUT, POLLIN | POLLRDHUP, POLLPRI), 0};
    int milliseconds = below(2), which = below(3);
    fd_set set;
    FD_ZERO(&set);
    FD_SET(fd, &set);
    fd_set *sets[3] = {NULL};
    sets[which] = &set;
    struct timeval time = {.tv_usec = 1000 * milliseconds};
    /* The kernel ignores numbers beyond its table, whose size differs between the two programs. */
    if (below(2) || fd == NEVER_OPEN) {
        LOG(poll(&entry, 1, milliseconds));
        LOG(entry.revents);
    } else {
        LOG(select(fd + 1, sets[0], sets[1], sets[2], &time));
        LOG(FD_ISSET(fd, &set));
    }
}

static void some_control(int *fd) {
    int how = PICK(SHUT_RD, SHUT_WR), lock = PICK(LOCK_SH, LOCK_EX, LOCK_UN);
    switch (below(12)) {
    case 0: LOG(shutdown(*fd, how)); break;
    case 1: LOG(close(*fd)); *fd = NEVER_OPEN; break;
    case 2: LOG(fdatasync(*fd)); break;
    case 3: LOG(flock(*fd, lock | LOCK_NB)); break;
    case 4: LOG(accept(*fd, NULL, NULL)); break;
    case 5: LOG(dup2(*fd, *fd) == *fd); break;
    case 6: LOG(fcntl(*fd, F_SETFL, O_NONBLOCK)); break;
    case 7: case 8: LOG(fcntl(*fd, F_SETFL, 0)); break;
    default: LOG(fcntl(*fd, F_GETFL));
    }
}

static void write_late(int fd) {
    usleep(300);
    REQUIRE(write(fd, pattern, 50) == 50);
}

/* A blocking read of an empty pipe has no time-out, so the partner ends it. */
static void read_pipe(void) {
    struct pollfd entry = {pairs[PIPE][0], POLLIN, 0};
    if (poll(&entry, 1, 0) == 1 || (fcntl(entry.fd, F_GETFL) & O_NONBLOCK)) {
        some_read(entry.fd);
    } else {
        start_partner(write_late, pairs[PIPE][1]);
        LOG(read(entry.fd, received, 100));
        join_partner();
    }
}

static void receive_bulk(int fd) {
    size_t total = 0;
    for (ssize_t count; (count = read(fd, received + total, BULK - total)) > 0;) {
        total += count;
    }
}

static void send_bulk(int fd) {
    REQUIRE(write(fd, pattern, BULK) == BULK);
}

/* Moves more through a new stream than its buffers hold. */
static void bulk(void) {
    int kind = PICK(PIPE, UNIX_STREAM, TCP), fds[2], file[2];
    size_t cut = below(BULK), form = below(kind == PIPE ? 3 : 6);
    open_pair(kind, fds);
    setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &(int){100000}, sizeof(int));
    memset(received, 0, BULK);
    unsigned char *bytes = form == 5 ? received : pattern;
    struct iovec parts[] = {{bytes, cut}, {bytes, 0}, {bytes + cut, BULK - cut}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
    long result;
    start_partner(form == 5 ? send_bulk : receive_bulk, fds[form == 5]);
    switch (form) {
    case 0: result = write(fds[1], pattern, BULK); break;
    case 1: result = writev(fds[1], parts, 3); break;
    case 2:
        open_pair(FILES, file);
        REQUIRE(pwritev(file[0], parts, 3, 0) == BULK);
        for (result = 0; result < BULK;) {
            result += sendfile(fds[1], file[0], NULL, BULK);
        }
        REQUIRE(lseek(file[0], 0, SEEK_CUR) == BULK && (close(file[0]) | close(file[1])) == 0);
        break;
    case 3: result = send(fds[1], pattern, BULK, 0); break;
    case 4: result = sendmsg(fds[1], &message, 0); break;
    default: result = recvmsg(fds[0], &message, MSG_WAITALL);
    }
    join_partner();
    bool is_intact = memcmp(pattern, received, BULK) == 0;
    printf("  bulk %zu on %d = %ld, intact %d\n", form, kind, result, is_intact);
    close_pair(fds);
}

/* Each of the following corners makes its own descriptors, and leaves none open. */

/* Shows what has arrived, and any error that was kept for the next call. */
static void log_arrivals(int fd) {
    fcntl(fd, F_SETFL, O_NONBLOCK);
    for (int i = 0; i < 3; i++) {
        LOG(read(fd, received, BULK));
    }
}

/* Leaves `fds[1]` as it is, or in some state that makes a transfer fail. */
static void maybe_spoil(int *fds) {
    int choice = below(12);
    printf("  spoiling %d\n", choice);
    switch (choice) {
    case 0: shutdown(fds[1], SHUT_WR); break;
    case 1: fcntl(fds[1], F_SETFL, O_NONBLOCK); break;
    case 2: fcntl(fds[1], F_SETFL, O_APPEND); break;
    case 3: close(fds[0]); fds[0] = NEVER_OPEN; break;
    }
}

static void sendfile_corner(void) {
    int sink_kind = below(KINDS), source_kind = below(2) ? FILES : (int)below(KINDS);
    int sink[2], source[2], length = PICK(0, 1, 100, 3000, 100000), has_offset = below(2);
    off_t offset = PICK(0, 5, 2990, 100000, -1);
    printf("  from %d to %d, length %d, offset %ld, given %d\n", source_kind, sink_kind, length,
           (long)offset, has_offset);
    open_impatient_pair(sink_kind, sink);
    open_impatient_pair(source_kind, source);
    maybe_spoil(sink);
    if (source_kind == FILES) {
        REQUIRE(pwrite(source[0], pattern, 3000, 0) == 3000);
        lseek(source[0], PICK(0, 0, 7, 3000), SEEK_SET);
    } else if (below(3)) {
        REQUIRE(write(source[1], pattern, 3000) == 3000);
    }
    int from = source[below(8) == 0];
    LOG(sendfile(sink[1], from, has_offset ? &offset : NULL, length));
    LOG(offset);
    LOG(lseek(from, 0, SEEK_CUR));
    log_arrivals(sink[0]);
    close_pair(sink);
    close_pair(source);
}

static void batch_corner(void) {
    int kind = PICK(UNIX_STREAM, TCP, UNIX_DATAGRAM, UNIX_PACKETS, UDP), fds[2];
    struct iovec parts[4];
    struct mmsghdr many[4];
    open_impatient_pair(kind, fds);
    maybe_spoil(fds);
    for (int is_receiving = 0; is_receiving < 2; is_receiving++) {
        int count = PICK(0, 1, 2, 3, 4, 4), bad = below(12), time = below(5);
        int flags = is_receiving ? PICK(0, 0, MSG_WAITFORONE, MSG_DONTWAIT, MSG_PEEK, MSG_WAITALL)
                                 : PICK(0, 0, MSG_NOSIGNAL, MSG_DONTWAIT);
        /* The kernel keeps a bad message's error for the next call, which the hooks cannot make it
         * do after a message that has waited. On TCP, one with no room waits and then succeeds. */
        if (is_receiving && (kind == TCP || (kind == UNIX_STREAM && flags == MSG_WAITALL))) {
            bad = -1;
        }
        printf("  batch on %d, count %d, bad %d, flags %#x, time %d\n", kind, count, bad, flags,
               time);
        for (int i = 0; i < 4; i++) {
            parts[i] = (struct iovec){(is_receiving ? received : pattern) + 100 * i, 0};
            parts[i].iov_len = PICK(0, 7, 7, 100, 100);
            /* No message may have this many parts. */
            size_t length = i == bad ? UIO_MAXIOV + 1 : 1;
            many[i] = (struct mmsghdr){{.msg_iov = parts + i, .msg_iovlen = length}, 999};
        }
        struct timespec times[] = {{0, 0}, {3600, 0}, {0, -1}};
        if (is_receiving) {
            LOG(recvmmsg(fds[0], many, count, flags, time < 3 ? times + time : NULL));
        } else {
            LOG(sendmmsg(fds[1], many, count, flags));
            if (below(4) == 0) {
                LOG(shutdown(fds[1], SHUT_WR));
            }
        }
        for (int i = 0; i < 4; i++) {
            printf("  length %u, flags %#x\n", many[i].msg_len, many[i].msg_hdr.msg_flags);
        }
    }
    log_arrivals(fds[0]);
    close_pair(fds);
}

static void log_readiness(int fd, short events) {
    LOG(poll(&(struct pollfd){fd, events, 0}, 1, 0));
}

static void read_late(int fd) {
    static unsigned char sink[8192];
    usleep(300);
    REQUIRE(read(fd, sink, sizeof sink) > 0);
}

/* To poll, a pipe is full once its last page is in use. A write that fits there still ends. */
static void nearly_full_pipe(void) {
    int fds[2], is_named = below(2), room = PICK(1, 100, 4000), length = PICK(1, 100, 2000);
    char path[256];
    if (is_named) {
        snprintf(path, sizeof path, "%s/fifo-%d", folder, (int)getpid());
        REQUIRE(mkfifo(path, 0600) == 0);
        fds[0] = open(path, O_RDWR);
        fds[1] = open(path, PICK(O_WRONLY, O_RDWR));
        REQUIRE(unlink(path) == 0);
    } else {
        open_pair(PIPE, fds);
    }
    printf("  pipe: named %d, room %d, length %d\n", is_named, room, length);
    int filled = fcntl(fds[1], F_SETPIPE_SZ, 8192) - room;
    for (int done = 0; done < filled; done += 4096) {
        REQUIRE(write(fds[1], pattern, filled - done < 4096 ? filled - done : 4096) > 0);
    }
    log_readiness(fds[1], POLLOUT);
    if (length > room) {
        start_partner(read_late, fds[0]);
    }
    LOG(write(fds[1], pattern, length));
    if (length > room) {
        join_partner();
    }
    close_pair(fds);
}

/* poll wants three quarters of a Unix socket's buffer free, and SO_RCVLOWAT bytes on TCP. */
static void unready_socket(void) {
    int fds[2];
    open_pair(PICK(UNIX_STREAM, UNIX_PACKETS), fds);
    REQUIRE(setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &(int){20000}, sizeof(int)) == 0);
    REQUIRE(write(fds[1], pattern, 15000) == 15000);
    log_readiness(fds[1], POLLOUT);
    LOG(write(fds[1], pattern, 100));
    close_pair(fds);
    open_pair(TCP, fds);
    REQUIRE(setsockopt(fds[0], SOL_SOCKET, SO_RCVLOWAT, &(int){100}, sizeof(int)) == 0);
    REQUIRE(write(fds[1], pattern, 50) == 50);
    log_readiness(fds[0], POLLIN);
    LOG(read(fds[0], received, 1 + below(50)));
    close_pair(fds);
}

/* A read of a terminal ends with VMIN bytes or a full buffer, whatever poll says. Those settings
 * mean nothing to the master. VTIME is either too long to run out, or is what ends the read. */
static void terminal_corner(void) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE(master >= 0 && unlockpt(master) == 0);
    int fds[] = {master, open(ptsname(master), O_RDWR | O_NOCTTY)}, reader = below(4) != 0;
    int minimum = PICK(0, 1, 5, 5, 5), early = PICK(0, 2, 3, 8), length = PICK(1, 3, 5, 20);
    int needed = !reader || minimum == 0 ? 1 : minimum < length ? minimum : length;
    bool runs_out = reader && 0 < early && early < needed && below(4) == 0;
    bool needs_partner = early < needed && !runs_out;
    struct termios settings;
    REQUIRE(tcgetattr(fds[1], &settings) == 0);
    cfmakeraw(&settings);
    settings.c_cc[VMIN] = minimum;
    settings.c_cc[VTIME] = runs_out ? 1 : reader && minimum == 0 ? 200 : PICK(0, 200);
    REQUIRE(tcsetattr(fds[1], TCSANOW, &settings) == 0);
    printf("  terminal: slave %d, VMIN %d, VTIME %d, early %d, length %d\n", reader, minimum,
           settings.c_cc[VTIME], early, length);
    REQUIRE(write(fds[!reader], pattern, early) == early);
    /* The kernel passes the bytes on in the background. */
    for (int arrived = 0; ioctl(fds[reader], FIONREAD, &arrived) == 0 && arrived < early;) {
        usleep(100);
    }
    log_readiness(fds[reader], POLLIN);
    if (needs_partner) {
        start_partner(write_late, fds[!reader]);
    }
    LOG(read(fds[reader], received, length));
    if (needs_partner) {
        join_partner();
    }
    close_pair(fds);
}

static void corner(void) {
    void (*const corners[])(void) = {
        sendfile_corner, sendfile_corner,  sendfile_corner, batch_corner,    batch_corner,
        batch_corner,    nearly_full_pipe, unready_socket,  terminal_corner,
    };
    corners[below(COUNT_OF(corners))]();
}

static void step(void) {
    int kind = below(KINDS), end = below(2), choice = below(100);
    int *fd = &pairs[kind][end];
    printf("kind %d, end %d\n", kind, end);
    if (choice < 30) {
        kind == PIPE && end == 0 ? read_pipe() : some_read(*fd);
    } else if (choice < 70) {
        some_write(*fd);
    } else if (choice < 80) {
        some_wait(*fd);
    } else if (choice < 95) {
        some_control(fd);
    } else if (choice < 99) {
        renew(kind);
    } else {
        bulk();
    }
}

static uint64_t first_seed, seeds;

static void run_seeds(int unused) {
    (void)unused;
    for (uint64_t seed = first_seed; seed < first_seed + seeds; seed++) {
        printf("seed %lu\n", (unsigned long)seed);
        state = seed;
        for (int kind = 0; kind < KINDS; kind++) {
            renew(kind);
        }
        for (int i = 0; i < STEPS; i++) {
            step();
        }
        for (int i = 0; i < CORNERS && !getenv("NO_CORNERS"); i++) {
            corner();
        }
    }
}

int main(int argc, char **argv) {
    REQUIRE(argc == 4);
    first_seed = strtoull(argv[1], NULL, 10);
    seeds = strtoull(argv[2], NULL, 10);
    folder = argv[3];
    for (size_t i = 0; i < BULK; i++) {
        pattern[i] = below(256);
    }
    for (int kind = 0; kind < KINDS; kind++) {
        pairs[kind][0] = pairs[kind][1] = NEVER_OPEN;
    }
    signal(SIGPIPE, count_broken_pipe);
    run_first(run_seeds);
    return 0;
}
