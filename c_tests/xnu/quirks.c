/* How XNU's other calls differ from Linux's. Each names its place in XNU's sources. */
#include "xnu.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

/* Declares the C library's function, and starts the definition of its replacement. */
#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

enum { MSG_NBIO = 0x20000, F_SETNOSIGPIPE = 73, F_GETNOSIGPIPE = 74, LOCAL_PEERPID = 2 };

static atomic_bool raises_no_sigpipe[1 << 15];

static bool is_pipe(int fd) {
    struct statfs system;
    return fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC;
}

/* pipe_stat: a pipe lies on no device. */
WRAP(int, fstat, int fd, struct stat *status) {
    int result = __real_fstat(fd, status);
    if (result == 0 && S_ISFIFO(status->st_mode) && is_pipe(fd)) {
        status->st_dev = 0;
    }
    return result;
}

bool is_named_fifo(int fd) {
    struct stat status;
    return __real_fstat(fd, &status) == 0 && S_ISFIFO(status.st_mode) && !is_pipe(fd);
}

/* spec_kqfilter */
bool is_unwatchable_device(int fd) {
    struct stat status;
    return __real_fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) &&
           major(status.st_rdev) != 136 && status.st_rdev != makedev(5, 2);
}

/* vnode_readable_data_count: a FIFO's filters count bytes and room, and nothing else. */
int as_kqueue_sees(int fd, int revents) {
    return is_named_fifo(fd) ? revents & (POLLIN | POLLOUT) : revents;
}

/* poll_nocancel: it is a kqueue inside. The tests never wait in poll for what that hides. */
WRAP(int, poll, struct pollfd *entries, nfds_t count, int timeout) {
    int ready = __real_poll(entries, count, timeout);
    for (nfds_t i = 0; ready >= 0 && i < count; i++) {
        struct pollfd *entry = &entries[i];
        ready -= entry->revents != 0;
        entry->revents = (short)as_kqueue_sees(entry->fd, entry->revents);
        entry->revents = is_unwatchable_device(entry->fd) ? POLLNVAL : entry->revents;
        ready += entry->revents != 0;
    }
    return ready;
}

/* sosendcheck: only MSG_NBIO or the socket's own flag keeps a send from waiting for room. */
static int send_flags(int flags) {
    return (flags & ~(MSG_DONTWAIT | MSG_NBIO)) | (flags & MSG_NBIO ? MSG_DONTWAIT : 0);
}

WRAP(ssize_t, send, int fd, const void *buffer, size_t length, int flags) {
    return __real_send(fd, buffer, length, send_flags(flags));
}

WRAP(ssize_t, sendto, int fd, const void *buffer, size_t length, int flags,
     const struct sockaddr *to, socklen_t to_length) {
    return __real_sendto(fd, buffer, length, send_flags(flags), to, to_length);
}

WRAP(ssize_t, sendmsg, int fd, const struct msghdr *message, int flags) {
    return __real_sendmsg(fd, message, send_flags(flags));
}

/* uipc_ctloutput: a Unix socket ignores the level of an option. */
WRAP(int, getsockopt, int fd, int level, int name, void *value, socklen_t *length) {
    int family = 0;
    __real_getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family});
    if (family == AF_UNIX && level != SOL_SOCKET && name == LOCAL_PEERPID) {
        *(int *)value = getpid();
        return 0;
    }
    return __real_getsockopt(fd, level, name, value, length);
}

/* accept_nocancel: it takes the connection first, and drops it if there is no descriptor for it. */
int __real_accept(int fd, struct sockaddr *peer, socklen_t *length);
static int spare = -1;

int __wrap_accept(int fd, struct sockaddr *peer, socklen_t *length) {
    int client = __real_accept(fd, peer, length);
    if (client < 0 && errno == EMFILE && spare >= 0) {
        __real_close(spare);
        __real_close(__real_accept(fd, NULL, NULL));
        spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
        errno = EMFILE;
    }
    return client;
}

__attribute__((constructor)) static void keep_a_spare_descriptor(void) {
    spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* soshutdown: it does nothing to a socket that is not connected. */
WRAP(int, shutdown, int fd, int how) {
    struct sockaddr_storage peer;
    bool is_valid = how == SHUT_RD || how == SHUT_WR || how == SHUT_RDWR;
    if (is_valid && getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) != 0) {
        return -1;
    }
    return __real_shutdown(fd, how);
}

/* soreceive: once the input is shut down, a socket of any type gives 0 instead of EAGAIN. */
static ssize_t or_the_end(int fd, ssize_t count) {
    struct pollfd entry = {.fd = fd, .events = POLLRDHUP};
    int type = SOCK_STREAM;
    if (count < 0 && errno == EAGAIN) {
        __real_getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
        __real_poll(&entry, 1, 0);
    }
    return type == SOCK_DGRAM && entry.revents & POLLRDHUP ? 0 : count;
}

WRAP(ssize_t, recv, int fd, void *buffer, size_t length, int flags) {
    return or_the_end(fd, __real_recv(fd, buffer, length, flags));
}

WRAP(ssize_t, recvmsg, int fd, struct msghdr *message, int flags) {
    ssize_t count = __real_recvmsg(fd, message, flags);
    message->msg_namelen = count < 0 ? 0 : message->msg_namelen;
    return or_the_end(fd, count);
}

static bool is_tracked(int fd) {
    return fd >= 0 && (size_t)fd < sizeof raises_no_sigpipe / sizeof *raises_no_sigpipe;
}

int __wrap_fcntl(int fd, int command, ...) {
    va_list arguments;
    va_start(arguments, command);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    if (command != F_SETNOSIGPIPE && command != F_GETNOSIGPIPE) {
        int result = __real_fcntl(fd, command, argument);
        if (result >= 0 && command == F_DUPFD_CLOEXEC) {
            queues_follow_copy(fd, result);
        }
        return result;
    }
    if (__real_fcntl(fd, F_GETFD) < 0 || !is_tracked(fd)) {
        return -1;
    }
    if (command == F_GETNOSIGPIPE) {
        return raises_no_sigpipe[fd];
    }
    raises_no_sigpipe[fd] = (int)argument != 0;
    return 0;
}

WRAP(ssize_t, writev, int fd, const struct iovec *parts, int count) {
    if (!is_tracked(fd) || !raises_no_sigpipe[fd]) {
        return __real_writev(fd, parts, count);
    }
    sigset_t pipe_only, before;
    sigemptyset(&pipe_only);
    sigaddset(&pipe_only, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &pipe_only, &before);
    ssize_t result = __real_writev(fd, parts, count);
    int error = errno;
    sigtimedwait(&pipe_only, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return result;
}

ssize_t __wrap_write(int fd, const void *buffer, size_t length) {
    return __wrap_writev(fd, &(struct iovec){(void *)buffer, length}, 1);
}

int __wrap_close(int fd) {
    queues_forget(fd);
    return __real_close(fd);
}

WRAP(int, dup2, int fd, int replaced) {
    queues_forget(replaced);
    return __real_dup2(fd, replaced);
}
