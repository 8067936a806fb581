/* No loop of hooked calls keeps the thread, and no event wakes more fibers than it can serve. */
#include "fixtures.h"

#include <linux/futex.h>
#include <netdb.h>
#include <semaphore.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* libc declares that flock runs no code of this file, so the compiler would not read it again. */
static volatile bool has_run;

FIBER(note_the_turn) {
    has_run = true;
}

#define CHECK_YIELDS_WITHIN(limit, ...)                                                            \
    do {                                                                                           \
        has_run = false;                                                                           \
        spawn(note_the_turn, 0);                                                                   \
        for (int calls = 0; !has_run; calls++) {                                                   \
            __VA_ARGS__;                                                                           \
            CHECK(calls < (limit));                                                                \
        }                                                                                          \
    } while (0)
#define CHECK_YIELDS(call) CHECK_YIELDS_WITHIN(40, CHECK((call) <= EBUSY))

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;

FIBER(hold_until_woken) {
    CHECK_EQ(pthread_mutex_lock(&mutex) | pthread_rwlock_wrlock(&rwlock), 0);
    CHECK_EQ(xco_fiber_park(XCO_FOREVER), 0);
    CHECK_EQ(pthread_mutex_unlock(&mutex) | pthread_rwlock_unlock(&rwlock), 0);
}

HOOKED(every_call_that_can_be_retried_counts_towards_a_yield) {
    pair_t pair = pipe_pair();
    int holder = creat(scratch_path("lock"), 0600), waiter = creat(scratch_path("lock"), 0600);
    struct flock all = {.l_type = F_WRLCK};
    struct iovec part = {&(char){0}, 1};
    struct addrinfo *list, hints = {.ai_flags = AI_NUMERICHOST};
    sigset_t mask;
    sem_t semaphore;
    CHECK_EQ(flock(holder, LOCK_EX) | fcntl(holder, F_OFD_SETLK, &all), 0);
    CHECK_EQ(sem_init(&semaphore, 0, 0) | sigemptyset(&mask), 0);
    xco_fiber_t *locker = spawn(hold_until_woken, 0);
    CHECK_EQ(xco_fiber_yield(), 0);

    CHECK_YIELDS(flock(waiter, LOCK_EX | LOCK_NB));
    CHECK_YIELDS(fcntl(waiter, F_SETLK, &all));
    CHECK_YIELDS(lockf(waiter, F_TEST, 0));
    CHECK_YIELDS(read(pair.in, part.iov_base, 0));
    CHECK_YIELDS(preadv2(pair.in, &part, 1, -1, RWF_NOWAIT));
    CHECK_YIELDS(ppoll(NULL, 0, &(struct timespec){0}, &mask));
    CHECK_YIELDS(waitpid(-1, NULL, WNOHANG));
    CHECK_YIELDS(getaddrinfo("no number", NULL, &hints, &list));
    CHECK_YIELDS(sem_trywait(&semaphore));
    CHECK_YIELDS(sem_timedwait(&semaphore, &(struct timespec){0}));
    CHECK_YIELDS(pthread_mutex_trylock(&mutex));
    CHECK_YIELDS(pthread_rwlock_tryrdlock(&rwlock));
    CHECK_YIELDS(syscall(SYS_futex, &(int){0}, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0));
    CHECK(xco_fiber_wake(locker));
}

HOOKED(polling_a_flag_under_a_mutex_lets_others_run) {
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    CHECK_YIELDS_WITHIN(10000, pthread_mutex_lock(&mutex); pthread_mutex_unlock(&mutex));
    CHECK_EQ(pthread_mutex_lock(&mutex), 0);
    CHECK_YIELDS_WITHIN(40, pthread_cond_timedwait(&condition, &mutex, &(struct timespec){0}));
    CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
}

enum { CROWD = 200 };

FIBER(read_one_byte) {
    char byte;
    CHECK_EQ(read(arg, &byte, 1), 1);
}

FIBER(accept_one) {
    CHECK_EQ(close(accept(arg, NULL, NULL)), 0);
}

static uint64_t switches(void) {
    xco_sched_counters_t counters = {.size = sizeof counters};
    CHECK_EQ(xco_sched_counters(sched, &counters), 0);
    return counters.switches;
}

HOOKED(an_event_on_a_shared_descriptor_wakes_only_the_oldest_waiter) {
    xco_sched_observe_options_t options = {.size = sizeof options,
                                           .flags = XCO_SCHED_OBSERVE_TIMES};
    CHECK_EQ(xco_sched_observe(sched, &options), 0);
    struct sockaddr_in address;
    int listener = listen_on_loopback(1, &address);
    pair_t pair = pipe_pair();
    xco_fiber_t *readers[CROWD], *acceptors[CROWD];
    for (int i = 0; i < CROWD; i++) {
        readers[i] = spawn(read_one_byte, pair.in);
        acceptors[i] = spawn(accept_one, listener);
    }
    CHECK_EQ(xco_fiber_sleep(MS), 0);
    uint64_t before = switches();
    for (int i = 0; i < CROWD; i++) {
        int client = socket(AF_INET, SOCK_STREAM, 0);
        CHECK_EQ(connect(client, (struct sockaddr *)&address, sizeof address), 0);
        CHECK_EQ(write(pair.out, "x", 1) + close(client), 1);
        join(readers[i]);
        join(acceptors[i]);
    }
    CHECK(2 * CROWD <= switches() - before && switches() - before < 10 * CROWD);
}

HOOKED(large_reads_of_a_cached_file_yield) {
    static char block[16 * KIB];
    FILE *file = tmpfile();
    CHECK_EQ(write(fileno(file), block, sizeof block), sizeof block);
    CHECK_YIELDS_WITHIN(40, CHECK_EQ(pread(fileno(file), block, sizeof block, 0), sizeof block));
    fclose(file);
}
