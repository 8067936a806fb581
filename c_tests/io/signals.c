#include "support.h"

static volatile sig_atomic_t handled;

static int catch_one(int number) {
    return OK(xco_io_catch_signals(&number, 1));
}

static void send_signal(int number) {
    OK(kill(getpid(), number));
}

static void count_signal(int number) {
    (void)number;
    handled++;
}

CALLER(wait_for_signal) {
    return xco_io_wait_signal((int)arg, XCO_FOREVER);
}

FIBER_TEST(signal_wakes_the_fiber_that_waits_for_it) {
    const int numbers[] = {SIGTERM, SIGINT};
    int fd = OK(xco_io_catch_signals(numbers, 2));
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        xco_fiber_t *waiter = blocked(wait_for_signal, fd);
        send_signal(numbers[i]);
        CHECK_EQ(outcome(waiter), numbers[i]);
    }
    CHECK_EQ(xco_io_wait_signal(fd, 0), -ETIMEDOUT);
}

TEST(signal_that_comes_before_any_scheduler_is_kept) {
    int fd = catch_one(SIGTERM);
    send_signal(SIGTERM);
    start_real();
    xco_fiber_t *waiter = spawn(wait_for_signal, fd);
    run();
    CHECK_EQ(outcome(waiter), SIGTERM);
    finish();
}

FIBER_TEST(each_descriptor_gets_the_signals_that_it_asked_for) {
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGUSR1};
    int both = OK(xco_io_catch_signals(numbers, 3));
    int second_only = catch_one(SIGUSR2);
    send_signal(SIGUSR1);
    send_signal(SIGUSR2);
    CHECK_EQ(xco_io_wait_signal(both, patiently()), SIGUSR1);
    CHECK_EQ(xco_io_wait_signal(both, patiently()), SIGUSR2);
    CHECK_EQ(xco_io_wait_signal(second_only, patiently()), SIGUSR2);
    CHECK_EQ(xco_io_wait_signal(both, 0), -ETIMEDOUT);
    CHECK_EQ(xco_io_wait_signal(second_only, 0), -ETIMEDOUT);
}

FIBER(expect_sigterm) {
    CHECK_EQ(xco_io_wait_signal((int)arg, patiently()), SIGTERM);
    OK(xco_io_close((int)arg));
}

TEST(one_signal_reaches_every_thread_that_asked) {
    worker_t workers[4];
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = start_worker(expect_sigterm, catch_one(SIGTERM));
    }
    send_signal(SIGTERM);
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        finish_worker(workers[i]);
    }
}

FIBER_TEST(closing_the_last_descriptor_restores_the_old_handler) {
    signal(SIGUSR1, count_signal);
    int before = open_descriptors();
    int first = catch_one(SIGUSR1);
    int second = catch_one(SIGUSR1);
    OK(xco_io_close(first));
    send_signal(SIGUSR1);
    CHECK_EQ(xco_io_wait_signal(second, patiently()), SIGUSR1);
    CHECK_EQ(handled, 0);
    OK(xco_io_close(second));
    send_signal(SIGUSR1);
    CHECK_EQ(handled, 1);
    CHECK_EQ(open_descriptors(), before);
}

FIBER_TEST(closing_a_signal_descriptor_wakes_its_waiter) {
    int fd = catch_one(SIGUSR1);
    xco_fiber_t *waiter = blocked(wait_for_signal, fd);
    OK(xco_io_close(fd));
    CHECK_EQ(outcome(waiter), -EBADF);
}

TEST(signal_that_cannot_be_waited_for_is_einval_and_changes_nothing) {
    static const int bad[] = {0, -1, 1000, SIGKILL, SIGSTOP, SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    signal(SIGUSR1, count_signal);
    int before = open_descriptors();
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        const int numbers[] = {SIGUSR1, bad[i]};
        CHECK_EQ(xco_io_catch_signals(numbers, 2), -EINVAL);
    }
    CHECK_EQ(xco_io_catch_signals(bad, -1), -EINVAL);
    send_signal(SIGUSR1);
    CHECK_EQ(handled, 1);
    CHECK_EQ(open_descriptors(), before);
}

FIBER_TEST(flood_of_one_signal_blocks_nothing_and_hides_no_other) {
    const int numbers[] = {SIGUSR1, SIGTERM};
    int fd = OK(xco_io_catch_signals(numbers, 2));
    errno = EDOM;
    for (int i = 0; i < 70000; i++) {
        raise(SIGUSR1);
    }
    CHECK_EQ(errno, EDOM);
    raise(SIGTERM);
    bool seen[2] = {false, false};
    for (int number; (number = xco_io_wait_signal(fd, 0)) > 0;) {
        seen[number == SIGTERM] = true;
    }
    CHECK(seen[0]);
    CHECK(seen[1]);
}

static void raise_sigterm(void) {
    raise(SIGTERM);
}

FIBER_TEST(signal_to_a_forked_child_does_not_reach_the_parent) {
    int fd = catch_one(SIGTERM);
    test_run_child(raise_sigterm);
    CHECK_EQ(xco_io_wait_signal(fd, after(MS)), -ETIMEDOUT);
}

static pthread_t main_thread;

FIBER(interrupt_then_write) {
    for (int i = 0; i < 10; i++) {
        CHECK_EQ(pthread_kill(main_thread, SIGUSR1), 0);
        settle();
    }
    say((int)arg, "x");
}

FIBER_TEST(programs_own_handler_does_not_interrupt_a_read) {
    const struct sigaction without_restart = {.sa_handler = count_signal};
    OK(sigaction(SIGUSR1, &without_restart, NULL));
    main_thread = pthread_self();
    pipe_t ends = io_pipe();
    worker_t worker = start_worker(interrupt_then_write, ends.out);
    hear(ends.in, "x");
    finish_worker(worker);
    CHECK(handled > 0);
}
