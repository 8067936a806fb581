/* What a back end must not do to the rest of the program, and errors that only a kernel under
 * stress gives. accept4 and syscall are replaced in the whole test program to inject those. */
#include "support.h"

#ifdef __linux__
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static long (*system_call)(long, ...);
static const int *accept_errors;
static int ring_refusals;

__attribute__((constructor)) static void find_system_call(void) {
    system_call = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
}

int accept4(int fd, __SOCKADDR_ARG address, socklen_t *length, int flags) {
    if (accept_errors != NULL && *accept_errors != 0) {
        errno = *accept_errors++;
        return -1;
    }
    return (int)system_call(SYS_accept4, fd, address, length, flags);
}

__attribute__((no_sanitize_address)) long syscall(long number, ...) {
    if (number == SYS_io_uring_enter && ring_refusals > 0) {
        ring_refusals--;
        errno = EAGAIN;
        return -1;
    }
    long word[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) {
        word[i] = va_arg(arguments, long);
    }
    va_end(arguments);
    if (system_call == NULL) {
        find_system_call();
    }
    return system_call(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}

FIBER_TEST(accept_passes_over_connections_that_failed_in_the_queue) {
    static const int errors[] = {
        ECONNABORTED, ENETDOWN,   EPROTO,      ENOPROTOOPT, EHOSTDOWN, ENONET,
        EHOSTUNREACH, EOPNOTSUPP, ENETUNREACH, 0,
    };
    int listener = listen_on_loopback();
    say(connect_to(listener), "sound");
    accept_errors = errors;
    hear(OK(xco_io_accept(listener, NULL, patiently())), "sound");
    CHECK_EQ(*accept_errors, 0);
    int datagrams = OK(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, patiently()));
    CHECK_EQ(xco_io_accept(datagrams, NULL, patiently()), -EOPNOTSUPP);
}

FIBER_TEST(ring_that_is_short_of_memory_is_entered_again) {
    pair_t pair = tcp_pair();
    ring_refusals = 3;
    say(pair.near, "late");
    hear(pair.far, "late");
    CHECK_EQ(ring_refusals, strcmp(xco_sched_backend(sched), "io_uring") == 0 ? 0 : 3);
}

/* Ends with fibers waiting on a listener and on a datagram socket, whose ports it reports. */
static _Noreturn void serve_and_end(int report) {
    start_real();
    int fds[] = {listen_on_loopback(), OK(xco_io_listen("127.0.0.1:0", XCO_IO_DATAGRAM, 0))};
    spawn_detached(accept_one, fds[0]);
    spawn_detached(read_byte, fds[1]);
    CHECK_EQ(xco_sched_run_until(sched, now() + 2 * MS), -ETIMEDOUT);
    const int ports[] = {port_of(fds[0]), port_of(fds[1])};
    _exit(write(report, ports, sizeof ports) != sizeof ports);
}

TEST(ports_are_free_as_soon_as_the_process_has_ended) {
    int ends[2], ports[2], status;
    OK(pipe(ends));
    for (int i = 0; i < 10; i++) {
        pid_t child = OK(fork());
        if (child == 0) {
            serve_and_end(ends[1]);
        }
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
        CHECK_EQ(read(ends[0], ports, sizeof ports), sizeof ports);
        OK(xco_io_listen(formatted("127.0.0.1:%d", ports[0]), 0, 0));
        OK(xco_io_listen(formatted("127.0.0.1:%d", ports[1]), XCO_IO_DATAGRAM, 0));
    }
}

static pair_t quiet;

static void *write_soon(void *unused) {
    block_thread(10 * MS);
    put_byte(quiet.near);
    return unused;
}

FIBER_TEST(data_for_a_waiting_fiber_does_not_interrupt_the_programs_own_epoll_wait) {
    quiet = tcp_pair();
    xco_fiber_t *reader = blocked(read_byte, quiet.far);
    int own = OK(epoll_create1(0));
    pthread_t writer;
    struct epoll_event event;
    CHECK_EQ(pthread_create(&writer, NULL, write_soon, NULL), 0);
    CHECK_EQ(epoll_wait(own, &event, 1, 60), 0);
    CHECK_EQ(pthread_join(writer, NULL), 0);
    CHECK_EQ(outcome(reader), 'x');
}

/* The number of the system call that the main thread sleeps in, or -1 while it runs. */
static long call_of_main_thread(void) {
    FILE *file = fopen(formatted("/proc/self/task/%d/syscall", (int)getpid()), "r");
    long number = -1;
    if (file == NULL) {
        test_skip("needs /proc/self/task/*/syscall");
    }
    if (fscanf(file, "%ld", &number) != 1) {
        number = -1;
    }
    fclose(file);
    return number;
}

static void *observe_the_sleep(void *unused) {
    for (int seen = 0; seen < 5; block_thread(2 * MS)) {
        long number = call_of_main_thread();
        CHECK(number != SYS_io_uring_enter);
        seen += number >= 0;
    }
    put_byte(quiet.near);
    return unused;
}

/* The kernel counts a sleep in io_uring_enter as waiting for a disk. The machine's own count of
 * that includes other processes, so the case looks at where the thread sleeps. */
FIBER_TEST(idle_scheduler_does_not_sleep_where_that_counts_as_iowait) {
    quiet = tcp_pair();
    xco_fiber_t *reader = blocked(read_byte, quiet.far);
    pthread_t observer;
    CHECK_EQ(pthread_create(&observer, NULL, observe_the_sleep, NULL), 0);
    CHECK_EQ(outcome(reader), 'x');
    CHECK_EQ(pthread_join(observer, NULL), 0);
}
#endif
