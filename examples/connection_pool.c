/* Requests on two threads share a pool of at most two connections. Each request has one deadline,
 * which covers both its wait for a connection and its exchange with the server.
 *
 * The server is a fiber at the other end of a socket pair. It answers a letter with its capital,
 * and never answers anything else. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <xco_sched.h>

#define MS UINT64_C(1000000)

enum { THREADS = 2, CONNECTIONS = 2, REQUESTS = 3 };

/* The locks are ready when they are zeroed. */
static struct {
    xco_sched_semaphore_t permits; /* one for each connection that may still be borrowed */
    xco_sched_mutex_t mutex;       /* guards the rest */
    int idle[CONNECTIONS], idle_count, threads_done;
} pool;

typedef struct {
    char question;
    uint64_t patience;
    char answer;
    bool timed_out;
} request_t;

static request_t requests[THREADS][REQUESTS] = {
    {{'a', .patience = 5000 * MS}, {'?', .patience = 50 * MS}, {'b', .patience = 5000 * MS}},
    {{'!', .patience = 50 * MS}, {'c', .patience = 5000 * MS}, {'d', .patience = 5000 * MS}},
};

static uintptr_t serve(xco_task_t *task, uintptr_t fd) {
    (void)task;
    for (unsigned char byte; xco_io_read((int)fd, &byte, 1, XCO_FOREVER) == 1;) {
        if (isalpha(byte)) {
            xco_io_write((int)fd, &(char){(char)toupper(byte)}, 1, XCO_FOREVER);
        }
    }
    return (uintptr_t)xco_io_close((int)fd);
}

/* A real program calls xco_io_connect here. */
static int open_connection(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0) {
        return -errno;
    }
    int error = xco_sched_spawn(xco_sched_self(), serve, (uintptr_t)ends[1], NULL);
    if (error < 0) {
        xco_io_close(ends[0]);
        xco_io_close(ends[1]);
    }
    return error < 0 ? error : ends[0];
}

/* The other thread may hold the mutex for a moment. Behind a shield, that wait cannot fail. */
static void lock_pool(void) {
    xco_fiber_shield();
    xco_sched_mutex_lock(&pool.mutex, XCO_FOREVER);
    xco_fiber_unshield();
}

/* Returns a connection, or an error if it has taken nothing. */
static int borrow(void) {
    int error = xco_sched_semaphore_acquire(&pool.permits, XCO_FOREVER);
    if (error < 0) {
        return error;
    }
    lock_pool();
    int fd = pool.idle_count > 0 ? pool.idle[--pool.idle_count] : -1;
    xco_sched_mutex_unlock(&pool.mutex);
    if (fd < 0 && (fd = open_connection()) < 0) {
        xco_sched_semaphore_release(&pool.permits, 1);
    }
    return fd;
}

/* A connection whose exchange failed is closed, or its next user might get the late answer. */
static void give_back(int fd, bool is_reusable) {
    if (is_reusable) {
        lock_pool();
        pool.idle[pool.idle_count++] = fd;
        xco_sched_mutex_unlock(&pool.mutex);
    } else {
        xco_io_close(fd);
    }
    xco_sched_semaphore_release(&pool.permits, 1);
}

static int ask(void *arg) {
    request_t *request = arg;
    xco_fiber_deadline_t limit;
    xco_fiber_push_deadline(&limit, xco_fiber_deadline(request->patience));
    int fd = borrow();
    if (fd >= 0) {
        bool is_answered = xco_io_write(fd, &request->question, 1, XCO_FOREVER) == 1 &&
                           xco_io_read(fd, &request->answer, 1, XCO_FOREVER) == 1;
        give_back(fd, is_answered);
    }
    request->timed_out = xco_fiber_pop_deadline(&limit);
    return 0;
}

static int run(void *unused) {
    (void)unused;
    xco_fiber_scope_t *scope;
    int error = xco_fiber_scope_open(&scope, NULL);
    if (error == 0) {
        for (int i = 0; error == 0 && i < REQUESTS; i++) {
            error = xco_fiber_scope_spawn(scope, ask, &requests[xco_sched_index()][i], NULL);
        }
        int closed = xco_fiber_scope_close(scope);
        error = error < 0 ? error : closed;
    }
    /* The last thread to finish closes the connections, which ends their servers. */
    lock_pool();
    if (++pool.threads_done == THREADS) {
        while (pool.idle_count > 0) {
            xco_io_close(pool.idle[--pool.idle_count]);
        }
    }
    xco_sched_mutex_unlock(&pool.mutex);
    return error;
}

int main(void) {
    xco_sched_semaphore_release(&pool.permits, CONNECTIONS);
    int error = xco_sched_main(run, NULL, THREADS, NULL);
    for (int i = 0; i < THREADS * REQUESTS; i++) {
        const request_t *request = &requests[i / REQUESTS][i % REQUESTS];
        printf("thread %d, %c: ", i / REQUESTS, request->question);
        if (request->answer != 0) {
            printf("%c\n", request->answer);
        } else {
            puts(request->timed_out ? "timed out" : "failed");
        }
    }
    return error < 0;
}
