/* A stand-in for the parts of macOS's kernel, XNU, that the library's I/O code depends on, so that
 * the kqueue back end can run on Linux. It follows kqueue(2) and XNU's sources, and is no
 * substitute for a Mac: whatever it leaves out behaves as on Linux.
 *
 * kevent.c has the queue. quirks.c has the other calls, which the linker's --wrap puts in front of
 * the C library's, for the library and the tests alike. */
#ifndef XNU_H
#define XNU_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

enum { EVFILT_READ = -1, EVFILT_WRITE = -2, EVFILT_TIMER = -7, EVFILT_USER = -10 };
enum { EV_ADD = 0x1, EV_ONESHOT = 0x10, EV_CLEAR = 0x20, EV_EOF = 0x8000 };
enum { NOTE_TRIGGER = 0x01000000 };

struct kevent {
    uintptr_t ident;
    int16_t filter;
    uint16_t flags;
    uint32_t fflags;
    intptr_t data;
    void *udata;
};

int kqueue(void);
int kevent(int queue, const struct kevent *changes, int change_count, struct kevent *events,
           int event_count, const struct timespec *timeout);

/* What the two files share. */

/* A FIFO with a name, as opposed to a pipe. */
bool is_named_fifo(int fd);
/* A device other than a pseudo-terminal, such as /dev/null or /dev/tty. */
bool is_unwatchable_device(int fd);
/* The part of poll's revents that a kqueue would report for this descriptor. */
int as_kqueue_sees(int fd, int revents);

/* To be called before a descriptor is closed, and after one has been copied. */
void queues_forget(int fd);
void queues_follow_copy(int fd, int copy);

int __real_close(int fd);
int __real_fcntl(int fd, int command, ...);

#endif
