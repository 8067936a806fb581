/* The hooks: every function of libc that the library calls and that can fail. */
#include "faults.h"

#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

atomic_long live_blocks;
atomic_long mapped_bytes;
atomic_long unjoined_threads;
atomic_bool page_cache_is_cold;

#define FAILS(name, error) strikes(#name, error, false)
#define FAILS_OR_IS_INTERRUPTED(name, error) strikes(#name, error, true)

/* For a function that gives -1 and sets errno. */
#define HOOK(type, name, fault, error, parameters, arguments)                                      \
    type hooked_##name parameters {                                                                \
        return fault(name, error) ? -1 : name arguments;                                           \
    }

typedef struct sockaddr address_t;

HOOK(int, socket, FAILS, EMFILE, (int a, int b, int c), (a, b, c))
HOOK(int, bind, FAILS, ENOBUFS, (int a, address_t *b, socklen_t c), (a, b, c))
HOOK(int, listen, FAILS, EADDRINUSE, (int a, int b), (a, b))
HOOK(int, connect, FAILS, ENOBUFS, (int a, address_t *b, socklen_t c), (a, b, c))
HOOK(int, shutdown, FAILS, ENOBUFS, (int a, int b), (a, b))
HOOK(int, getsockname, FAILS, ENOBUFS, (int a, address_t *b, socklen_t *c), (a, b, c))
HOOK(int, getpeername, FAILS, ENOBUFS, (int a, address_t *b, socklen_t *c), (a, b, c))
HOOK(int, getsockopt, FAILS, ENOMEM, (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e))
HOOK(int, setsockopt, FAILS, ENOMEM, (int a, int b, int c, void *d, socklen_t e), (a, b, c, d, e))
HOOK(int, accept4, FAILS_OR_IS_INTERRUPTED, EMFILE, (int a, address_t *b, socklen_t *c, int d),
     (a, b, c, d))
HOOK(ssize_t, recv, FAILS_OR_IS_INTERRUPTED, ENOMEM, (int a, void *b, size_t c, int d),
     (a, b, c, d))
HOOK(ssize_t, send, FAILS_OR_IS_INTERRUPTED, ENOBUFS, (int a, void *b, size_t c, int d),
     (a, b, c, d))
HOOK(ssize_t, sendmsg, FAILS_OR_IS_INTERRUPTED, ENOBUFS, (int a, struct msghdr *b, int c),
     (a, b, c))
HOOK(ssize_t, recvmsg, FAILS_OR_IS_INTERRUPTED, ENOMEM, (int a, struct msghdr *b, int c), (a, b, c))
HOOK(ssize_t, sendto, FAILS_OR_IS_INTERRUPTED, ENOBUFS,
     (int a, void *b, size_t c, int d, address_t *e, socklen_t f), (a, b, c, d, e, f))

HOOK(int, open, FAILS_OR_IS_INTERRUPTED, EMFILE, (char *a, int b, mode_t c), (a, b, c))
HOOK(int, openat, FAILS_OR_IS_INTERRUPTED, EMFILE, (int a, char *b, int c, mode_t d), (a, b, c, d))
HOOK(int, fstatfs, FAILS, ENOMEM, (int a, struct statfs *b), (a, b))
HOOK(int, pipe2, FAILS, EMFILE, (int *a, int b), (a, b))
HOOK(int, fcntl, FAILS, ENOMEM, (int a, int b, long c), (a, b, c))
HOOK(int, fstat, FAILS, ENOMEM, (int a, struct stat *b), (a, b))
HOOK(int, fstatat, FAILS, ENOMEM, (int a, char *b, struct stat *c, int d), (a, b, c, d))
HOOK(int, unlink, FAILS, ENOMEM, (char *a), (a))
HOOK(off_t, lseek, FAILS, EIO, (int a, off_t b, int c), (a, b, c))
HOOK(ssize_t, tee, FAILS, ENOMEM, (int a, int b, size_t c, unsigned d), (a, b, c, d))
HOOK(int, fsync, FAILS_OR_IS_INTERRUPTED, EIO, (int a), (a))
HOOK(ssize_t, read, FAILS_OR_IS_INTERRUPTED, EIO, (int a, void *b, size_t c), (a, b, c))
HOOK(ssize_t, writev, FAILS_OR_IS_INTERRUPTED, EIO, (int a, struct iovec *b, int c), (a, b, c))
HOOK(ssize_t, pread, FAILS_OR_IS_INTERRUPTED, EIO, (int a, void *b, size_t c, off_t d),
     (a, b, c, d))
HOOK(ssize_t, pwrite, FAILS_OR_IS_INTERRUPTED, ENOSPC, (int a, void *b, size_t c, off_t d),
     (a, b, c, d))

HOOK(int, eventfd, FAILS, EMFILE, (unsigned a, int b), (a, b))
HOOK(int, epoll_create1, FAILS, EMFILE, (int a), (a))
HOOK(int, epoll_ctl, FAILS, ENOSPC, (int a, int b, int c, struct epoll_event *d), (a, b, c, d))
HOOK(int, epoll_wait, FAILS_OR_IS_INTERRUPTED, ENOMEM,
     (int a, struct epoll_event *b, int c, int d), (a, b, c, d))
HOOK(int, poll, FAILS_OR_IS_INTERRUPTED, ENOMEM, (struct pollfd *a, nfds_t b, int c), (a, b, c))
HOOK(int, ppoll, FAILS_OR_IS_INTERRUPTED, ENOMEM,
     (struct pollfd *a, nfds_t b, struct timespec *c, sigset_t *d), (a, b, c, d))

HOOK(int, madvise, FAILS, ENOMEM, (void *a, size_t b, int c), (a, b, c))
HOOK(int, mprotect, FAILS, ENOMEM, (void *a, size_t b, int c), (a, b, c))
HOOK(int, sigaltstack, FAILS, ENOMEM, (stack_t *a, stack_t *b), (a, b))

/* For a function that returns its error. */
#define SPAWN_HOOK(name, error, parameters, arguments)                                             \
    int hooked_##name parameters {                                                                 \
        return FAILS(name, error) ? error : name arguments;                                        \
    }

typedef posix_spawn_file_actions_t actions_t;

SPAWN_HOOK(posix_spawnattr_init, ENOMEM, (posix_spawnattr_t *a), (a))
SPAWN_HOOK(posix_spawn_file_actions_init, ENOMEM, (actions_t *a), (a))
SPAWN_HOOK(posix_spawn_file_actions_adddup2, ENOMEM, (actions_t *a, int b, int c), (a, b, c))
SPAWN_HOOK(posix_spawn_file_actions_addchdir_np, ENOMEM, (actions_t *a, char *b), (a, b))
SPAWN_HOOK(posix_spawn_file_actions_addopen, ENOMEM,
           (actions_t *a, int b, char *c, int d, mode_t e), (a, b, c, d, e))
SPAWN_HOOK(posix_spawnp, EAGAIN,
           (pid_t *a, char *b, actions_t *c, posix_spawnattr_t *d, char **e, char **f),
           (a, b, c, d, e, f))

/* A wait for one's own child can only be interrupted. */
pid_t hooked_waitpid(pid_t child, int *status, int flags) {
    return FAILS(waitpid, EINTR) ? -1 : waitpid(child, status, flags);
}

/* Rust's standard library makes these, to read debug information. */
HOOK(int, open64, FAILS_OR_IS_INTERRUPTED, EMFILE, (char *a, int b, mode_t c), (a, b, c))
HOOK(int, stat64, FAILS, ENOMEM, (char *a, struct stat64 *b), (a, b))
HOOK(int, fstat64, FAILS, ENOMEM, (int a, struct stat64 *b), (a, b))
HOOK(int, statx, FAILS, ENOMEM, (int a, char *b, int c, unsigned d, struct statx *e),
     (a, b, c, d, e))
HOOK(off64_t, lseek64, FAILS, EIO, (int a, off64_t b, int c), (a, b, c))
HOOK(ssize_t, readlink, FAILS, ENOMEM, (char *a, char *b, size_t c), (a, b, c))

ssize_t hooked_preadv2(int fd, struct iovec *parts, int count, off_t offset, int flags) {
    if (page_cache_is_cold && flags & RWF_NOWAIT) {
        errno = EAGAIN;
        return -1;
    }
    return FAILS_OR_IS_INTERRUPTED(preadv2, EIO) ? -1 : preadv2(fd, parts, count, offset, flags);
}

HOOK(ssize_t, pwritev2, FAILS_OR_IS_INTERRUPTED, EIO,
     (int a, struct iovec *b, int c, off_t d, int e), (a, b, c, d, e))

/* A write to an eventfd fails only once 2^64 of them are unread. */
static bool is_eventfd(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && (status.st_mode & S_IFMT) == 0;
}

/* The handler writes to its own pipe, which fails when that is full and so wakes the reader. */
static bool is_in_signal_handler(void) {
    sigset_t mask;
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, NULL, &mask), 0);
    return sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1);
}

ssize_t hooked_write(int fd, const void *bytes, size_t length) {
    bool can_fail = !is_eventfd(fd) && !is_in_signal_handler();
    return can_fail && FAILS_OR_IS_INTERRUPTED(write, EIO) ? -1 : write(fd, bytes, length);
}

/* Linux frees the descriptor even when it reports an error. */
int hooked_close(int fd) {
    int result = close(fd);
    CHECK(result == 0);
    return FAILS_OR_IS_INTERRUPTED(close, EIO) ? -1 : result;
}

/* Putting back the default cannot fail, and nothing could be done if it did. */
int hooked_sigaction(int signal, const struct sigaction *action, struct sigaction *old) {
    bool restores = action && action->sa_handler == SIG_DFL;
    return !restores && FAILS(sigaction, EINVAL) ? -1 : sigaction(signal, action, old);
}

long hooked_syscall(long number, long a, long b, long c, long d, long e, long f) {
    bool fails = false;
    switch (number) {
    case SYS_io_uring_setup:
        fails = FAILS(io_uring_setup, ENOMEM);
        break;
    case SYS_io_uring_enter:
        fails = FAILS_OR_IS_INTERRUPTED(io_uring_enter, EAGAIN);
        break;
    case SYS_pidfd_open:
        fails = FAILS(pidfd_open, EMFILE);
        break;
    case SYS_statx:
        fails = FAILS(statx, ENOMEM);
        break;
    case SYS_openat2:
        fails = FAILS_OR_IS_INTERRUPTED(openat2, EMFILE);
        break;
    case SYS_futex: /* It needs no resource. */
        break;
    default:
        FAIL("system call %ld has no hook", number);
    }
    return fails ? -1 : syscall(number, a, b, c, d, e, f);
}

int hooked_pthread_atfork(void (*before)(void), void (*parent)(void), void (*child)(void)) {
    return FAILS(pthread_atfork, ENOMEM) ? ENOMEM : pthread_atfork(before, parent, child);
}

int hooked_pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    return FAILS(pthread_key_create, EAGAIN) ? EAGAIN : pthread_key_create(key, destructor);
}

int hooked_pthread_setspecific(pthread_key_t key, void *value) {
    return FAILS(pthread_setspecific, ENOMEM) ? ENOMEM : pthread_setspecific(key, value);
}

/* The rest also keep count of what the library holds. */

int hooked_pthread_create(pthread_t *thread, pthread_attr_t *attributes, void *(*body)(void *),
                          void *arg) {
    int error =
        FAILS(pthread_create, EAGAIN) ? EAGAIN : pthread_create(thread, attributes, body, arg);
    unjoined_threads += error == 0;
    return error;
}

int hooked_pthread_join(pthread_t thread, void **result) {
    CHECK_EQ(pthread_join(thread, result), 0);
    unjoined_threads--;
    return 0;
}

static void *counted(void *block) {
    live_blocks += block != NULL;
    return block;
}

void *hooked_malloc(size_t size) {
    return FAILS(malloc, ENOMEM) ? NULL : counted(malloc(size));
}

void *hooked_calloc(size_t count, size_t size) {
    return FAILS(calloc, ENOMEM) ? NULL : counted(calloc(count, size));
}

char *hooked_realpath(const char *path, char *buffer) {
    CHECK(buffer == NULL);
    return FAILS(realpath, ENOMEM) ? NULL : counted(realpath(path, NULL));
}

void *hooked_realloc(void *block, size_t size) {
    if (FAILS(realloc, ENOMEM)) {
        return NULL;
    }
    return block ? realloc(block, size) : counted(malloc(size));
}

int hooked_posix_memalign(void **block, size_t alignment, size_t size) {
    int error = FAILS(posix_memalign, ENOMEM) ? ENOMEM : posix_memalign(block, alignment, size);
    live_blocks += error == 0;
    return error;
}

void hooked_free(void *block) {
    live_blocks -= block != NULL;
    free(block);
}

int hooked_getaddrinfo(char *host, char *port, struct addrinfo *hints, struct addrinfo **list) {
    int error = FAILS(getaddrinfo, ENOMEM) ? EAI_MEMORY : getaddrinfo(host, port, hints, list);
    live_blocks += error == 0;
    return error;
}

void hooked_freeaddrinfo(struct addrinfo *list) {
    live_blocks--;
    freeaddrinfo(list);
}

void *hooked_mmap(void *start, size_t length, int access, int flags, int fd, off_t offset) {
    start = FAILS(mmap, ENOMEM) ? MAP_FAILED : mmap(start, length, access, flags, fd, offset);
    mapped_bytes += start == MAP_FAILED ? 0 : (long)length;
    return start;
}

void *hooked_mmap64(void *start, size_t length, int access, int flags, int fd, off64_t offset) {
    return hooked_mmap(start, length, access, flags, fd, (off_t)offset);
}

/* Nothing could be done about a failure. */
int hooked_munmap(void *start, size_t length) {
    CHECK_EQ(munmap(start, length), 0);
    mapped_bytes -= (long)length;
    return 0;
}
