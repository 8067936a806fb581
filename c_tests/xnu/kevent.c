/* kqueue and kevent, on epoll. A use that is not modelled stops the program.
 *
 * A queue's descriptor is an epoll that watches four others: an epoll for each direction, so that
 * one filter's event never brings the other's with it, a timerfd, and an eventfd for
 * EVFILT_USER. */
#include "xnu.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum { MOST_QUEUES = 64, MOST_TIMERS = 64, MOST_FDS = 1 << 15 };
enum { READERS, WRITERS, CLOCK, USER, PARTS };

typedef struct {
    atomic_int handle; /* The queue's descriptor plus 1, or 0 if this slot is free. */
    int older_handle;  /* The same for the descriptor that `handle` is a copy of. */
    int parts[PARTS];
    struct kevent user;
    struct kevent *notes[2]; /* By direction and descriptor. A filter of 0 marks an absent one. */
    struct {
        struct kevent event;
        uint64_t due;
    } timers[MOST_TIMERS];
    int timer_count;
} queue_t;

static queue_t queues[MOST_QUEUES];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void require(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "the stand-in for kevent does not model %s\n", what);
        abort();
    }
}

static int fail(int error) {
    errno = error;
    return -1;
}

static uint64_t clock_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static queue_t *find(int fd) {
    for (int i = 0; i < MOST_QUEUES; i++) {
        if (queues[i].handle == fd + 1) {
            return &queues[i];
        }
    }
    return NULL;
}

static void destroy(queue_t *queue) {
    for (int part = 0; part < PARTS; part++) {
        __real_close(queue->parts[part]);
    }
    free(queue->notes[READERS]);
    free(queue->notes[WRITERS]);
    queue->handle = 0;
}

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void release_lock(void) {
    pthread_mutex_unlock(&lock);
}

/* A child does not inherit a queue, so its number is free there. */
static void close_queues_in_child(void) {
    for (queue_t *queue = queues; queue < queues + MOST_QUEUES; queue++) {
        if (queue->handle != 0) {
            __real_close(queue->handle - 1);
            destroy(queue);
        }
    }
    release_lock();
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(take_lock, release_lock, close_queues_in_child);
}

/* Leaves the low numbers to the program, as a kernel would. */
static int out_of_the_way(int fd) {
    int moved = __real_fcntl(fd, F_DUPFD_CLOEXEC, 200);
    require(moved >= 0, "a shortage of descriptors for its own use");
    __real_close(fd);
    return moved;
}

int kqueue(void) {
    int fd = epoll_create1(0);
    if (fd < 0) {
        return -1;
    }
    take_lock();
    queue_t *queue = find(-1);
    require(queue != NULL, "so many queues");
    queue->parts[READERS] = out_of_the_way(epoll_create1(0));
    queue->parts[WRITERS] = out_of_the_way(epoll_create1(0));
    queue->parts[CLOCK] = out_of_the_way(timerfd_create(CLOCK_MONOTONIC, 0));
    queue->parts[USER] = out_of_the_way(eventfd(0, EFD_NONBLOCK));
    for (int part = 0; part < PARTS; part++) {
        epoll_ctl(fd, EPOLL_CTL_ADD, queue->parts[part], &(struct epoll_event){.events = EPOLLIN});
    }
    queue->notes[READERS] = calloc(MOST_FDS, sizeof(struct kevent));
    queue->notes[WRITERS] = calloc(MOST_FDS, sizeof(struct kevent));
    queue->timer_count = queue->older_handle = queue->user.filter = 0;
    queue->handle = fd + 1;
    release_lock();
    return fd;
}

void queues_follow_copy(int fd, int copy) {
    queue_t *queue = find(fd);
    if (queue != NULL) {
        queue->older_handle = fd + 1;
        queue->handle = copy + 1;
    }
}

/* Closing a descriptor removes its events, even if a copy keeps the file open. */
void queues_forget(int fd) {
    if (fd < 0 || fd >= MOST_FDS) {
        return;
    }
    take_lock();
    for (queue_t *queue = queues; queue < queues + MOST_QUEUES; queue++) {
        if (queue->handle == fd + 1) {
            require(queue->older_handle == 0, "closing a copy of a queue before the original");
            destroy(queue);
        } else if (queue->older_handle == fd + 1) {
            queue->older_handle = 0;
        }
        for (int side = READERS; queue->handle != 0 && side <= WRITERS; side++) {
            if (queue->notes[side][fd].filter != 0) {
                queue->notes[side][fd].filter = 0;
                epoll_ctl(queue->parts[side], EPOLL_CTL_DEL, fd, NULL);
            }
        }
    }
    release_lock();
}

/* Adding an event again replaces it, and either way the present state is reported. */
static int watch(queue_t *queue, const struct kevent *change) {
    require(change->flags == (EV_ADD | EV_CLEAR) && change->fflags == 0, "those flags");
    require(change->ident < MOST_FDS, "so high a descriptor");
    int fd = (int)change->ident, side = change->filter == EVFILT_READ ? READERS : WRITERS;
    if (is_unwatchable_device(fd)) {
        return fail(EINVAL);
    }
    struct epoll_event wanted = {.data.fd = fd};
    wanted.events = EPOLLET | (side == READERS ? EPOLLIN | EPOLLRDHUP : EPOLLOUT);
    if (epoll_ctl(queue->parts[side], EPOLL_CTL_ADD, fd, &wanted) != 0 &&
        (errno != EEXIST || epoll_ctl(queue->parts[side], EPOLL_CTL_MOD, fd, &wanted) != 0)) {
        return -1;
    }
    queue->notes[side][fd] = *change;
    return 0;
}

static void set_clock(const queue_t *queue) {
    uint64_t due = 0;
    for (int i = 0; i < queue->timer_count; i++) {
        due = i == 0 || queue->timers[i].due < due ? queue->timers[i].due : due;
    }
    struct itimerspec time = {.it_value = {(time_t)(due / 1000000000), (long)(due % 1000000000)}};
    timerfd_settime(queue->parts[CLOCK], TFD_TIMER_ABSTIME, &time, NULL);
}

static int add_timer(queue_t *queue, const struct kevent *change) {
    require(change->flags == (EV_ADD | EV_ONESHOT) && change->fflags == 0, "those flags");
    int i = 0;
    while (i < queue->timer_count && queue->timers[i].event.ident != change->ident) {
        i++;
    }
    require(i < MOST_TIMERS, "so many timers");
    queue->timer_count += i == queue->timer_count;
    queue->timers[i].event = *change;
    queue->timers[i].due = clock_now() + (uint64_t)change->data * 1000000;
    set_clock(queue);
    return 0;
}

/* It takes no lock, since a signal handler may trigger the event. */
static int change_user_event(queue_t *queue, const struct kevent *change) {
    require(change->ident == 0, "a second user event");
    if (change->flags & EV_ADD) {
        require(change->flags & EV_CLEAR, "a user event that stays set");
        queue->user = *change;
    } else if (queue->user.filter == 0) {
        return fail(ENOENT);
    }
    return change->fflags & NOTE_TRIGGER ? eventfd_write(queue->parts[USER], 1) : 0;
}

static int apply(queue_t *queue, const struct kevent *change) {
    if (change->filter == EVFILT_USER) {
        return change_user_event(queue, change);
    }
    bool is_timer = change->filter == EVFILT_TIMER;
    require(is_timer || change->filter == EVFILT_READ || change->filter == EVFILT_WRITE,
            "that filter");
    take_lock();
    int result = is_timer ? add_timer(queue, change) : watch(queue, change);
    release_lock();
    return result;
}

/* EV_OOBAND is never set, and urgent data makes no event of its own. */
static int collect_ready(queue_t *queue, int side, struct kevent *events, int room) {
    int count = 0;
    struct epoll_event ready;
    while (count < room && epoll_wait(queue->parts[side], &ready, 1, 0) == 1) {
        int seen = as_kqueue_sees(ready.data.fd, (int)ready.events);
        if (seen != 0 && queue->notes[side][ready.data.fd].filter != 0) {
            events[count] = queue->notes[side][ready.data.fd];
            events[count++].flags |= seen & (POLLHUP | POLLRDHUP) ? EV_EOF : 0;
        }
    }
    return count;
}

static int collect(queue_t *queue, struct kevent *events, int room) {
    int count = 0;
    eventfd_t rings;
    if (eventfd_read(queue->parts[USER], &rings) == 0) {
        events[count++] = queue->user;
    }
    for (int i = queue->timer_count - 1; i >= 0 && count < room; i--) {
        if (queue->timers[i].due <= clock_now()) {
            events[count++] = queue->timers[i].event;
            queue->timers[i] = queue->timers[--queue->timer_count];
            set_clock(queue);
        }
    }
    count += collect_ready(queue, WRITERS, events + count, room - count);
    return count + collect_ready(queue, READERS, events + count, room - count);
}

int kevent(int fd, const struct kevent *changes, int change_count, struct kevent *events,
           int event_count, const struct timespec *timeout) {
    queue_t *queue = fd >= 0 ? find(fd) : NULL;
    if (queue == NULL) {
        return fail(EBADF);
    }
    require(change_count == 0 || event_count == 0, "changes and events in one call");
    for (int i = 0; i < change_count; i++) {
        if (apply(queue, &changes[i]) != 0) {
            return -1;
        }
    }
    if (event_count == 0) {
        return 0;
    }
    if (timeout != NULL && (timeout->tv_sec < 0 || timeout->tv_sec > INT32_MAX)) {
        return fail(EINVAL);
    }
    if (ppoll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, timeout, NULL) < 0) {
        return -1;
    }
    take_lock();
    int count = collect(queue, events, event_count);
    release_lock();
    return count;
}
