/* Starting and ending a run, its time, and its scheduling. */
#include "support.h"

#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/time.h>

static const xco_sim_options_t quiet = {.flags = XCO_SIM_QUIET};

static int return_number(void *number) {
    return (int)(intptr_t)number;
}

TEST(run_returns_the_result_of_the_test) {
    const xco_sim_options_t options = {.size = sizeof options, .flags = XCO_SIM_QUIET};
    CHECK_EQ(xco_sim_run(return_number, (void *)7, NULL, NULL), 7);
    CHECK_EQ(xco_sim_run(return_number, (void *)-EPIPE, &options, NULL), -EPIPE);
}

TEST(bad_options_are_einval) {
    CHECK_EQ(xco_sim_run(NULL, NULL, NULL, NULL), -EINVAL);
    CHECK_EQ(xco_sim_run(idle, NULL, &(xco_sim_options_t){.size = 8}, NULL), -EINVAL);
    CHECK_EQ(run_seed(idle, (xco_sim_options_t){.latency_min = 2}, NULL), -EINVAL);
    CHECK_EQ(run_seed(idle, (xco_sim_options_t){.loss_ppm = 1000001}, NULL), -EINVAL);
    CHECK_EQ(run_seed(idle, (xco_sim_options_t){.flags = 1 << 20}, NULL), -EINVAL);
}

TEST(calls_outside_a_simulation_are_eperm) {
    CHECK_EQ(xco_sim_host("a", idle, NULL), -EPERM);
    CHECK_EQ(xco_sim_partition(NULL, NULL), -EPERM);
    CHECK_EQ(xco_sim_heal(NULL, NULL), -EPERM);
    CHECK_EQ(xco_sim_kill("a"), -EPERM);
    CHECK_EQ(xco_sim_crash("a"), -EPERM);
    CHECK_EQ(xco_sim_restart("a"), -EPERM);
    CHECK_EQ(xco_sim_pause("a", 1), -EPERM);
    CHECK_EQ(xco_sim_chaos(XCO_SIM_ALL_FAULTS, 1), -EPERM);
    CHECK_EQ(xco_sim_host_name(), NULL);
}

SIM_TEST(simulations_do_not_nest) {
    CHECK_EQ(xco_sim_run(idle, NULL, NULL, NULL), -EBUSY);
    CHECK_EQ(xco_sim_explore(idle, NULL, NULL, 1, NULL), -EBUSY);
}

PROGRAM(talk) {
    boot("server", echo_server);
    round_trip(OK(dial("server", 7)));
}

FIBER(simulate_and_sleep) {
    xco_fiber_t *self = xco_fiber_self();
    CHECK_EQ(xco_sim_run(talk, NULL, NULL, NULL), 0);
    CHECK(xco_fiber_self() == self && xco_sched_self() == sched);
    nap(MS);
}

TEST(real_fiber_may_run_a_simulation) {
    start_real();
    spawn_detached(simulate_and_sleep, 0);
    finish();
}

PROGRAM(run_the_real_scheduler) {
    CHECK_EQ(xco_sched_run(sched), -EPERM);
}

TEST(scheduler_from_outside_cannot_run_inside) {
    start_real();
    CHECK_EQ(run_seed(run_the_real_scheduler, quiet, NULL), 0);
    finish();
}

PROGRAM(listen_and_connect) {
    int listener = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    for (int i = 0; i < 20; i++) {
        int client = OK(xco_io_connect("test:7", 0, XCO_FOREVER));
        OK(xco_io_close(OK(xco_io_accept(listener, NULL, XCO_FOREVER))));
        OK(xco_io_close(client));
        nap(xco_sim_random() % SECOND);
    }
}

static void *digest_many(void *sum) {
    for (uint64_t seed = 0, digest; seed < 100; seed++) {
        const xco_sim_options_t options = {.size = sizeof options, .seed = seed};
        CHECK_EQ(xco_sim_run(listen_and_connect, NULL, &options, &digest), 0);
        *(uint64_t *)sum += digest;
    }
    return NULL;
}

TEST(threads_run_simulations_side_by_side) {
    uint64_t sums[2] = {0};
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, digest_many, &sums[0]), 0);
    digest_many(&sums[1]);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK_EQ(sums[0], sums[1]);
}

static int wait_on_latch(void *latch) {
    return xco_fiber_wait(&((xco_latch_t *)latch)->base, NULL, XCO_FOREVER);
}

SIM_TEST(others_may_still_wait_on_the_locals_of_the_test_when_it_returns) {
    xco_latch_t never;
    xco_latch_init(&never);
    OK(xco_sim_host("a", wait_on_latch, &never));
    go(wait_on, (uintptr_t)&never);
    nap(MS);
}

SIM_TEST(every_clock_shows_the_simulated_time) {
    const time_t first_day = 1893456000;
    struct timespec now;
    struct timeval day;
    CHECK_EQ(sleep(1800), 0);
    OK(usleep(250000));
    CHECK_EQ(uptime(), 1800250 * MS);
    CHECK_EQ(xco_sched_now(xco_sched_self()), monotonic());
    CHECK_EQ(time(NULL), first_day + 1800);
    OK(gettimeofday(&day, NULL));
    CHECK(day.tv_sec == first_day + 1800 && day.tv_usec == 250000);
    CHECK_EQ(timespec_get(&now, TIME_UTC), TIME_UTC);
    now.tv_sec++;
    CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &now, NULL), 0);
    CHECK_EQ(uptime(), 1801250 * MS);
    CHECK(clock() < CLOCKS_PER_SEC);
}

SIM_TEST(cancel_and_pushed_deadline_end_the_waits_of_libc) {
    char byte;
    int ends[2];
    xco_fiber_deadline_t frame;
    OK(pipe(ends));
    xco_fiber_push_deadline(&frame, in(SECOND));
    CHECK_ERRNO(read(ends[0], &byte, 1), ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    CHECK_EQ(uptime(), SECOND);
    xco_fiber_cancel(xco_fiber_self());
    CHECK(sleep(5) == 5 && errno == ECANCELED);
}

SIM_TEST(after_a_cancel_only_transfers_on_connections_fail_although_they_could_proceed) {
    int ends[2], goodbyes = 0;
    OK(pipe(ends));
    boot("server", echo_server);
    int fd = OK(dial("server", 7));
    xco_fiber_cancel(xco_fiber_self());
    while (write(fd, "x", 1) == 1) {
        CHECK(++goodbyes <= 64);
    }
    CHECK_EQ(errno, ECONNRESET);
    CHECK(goodbyes > 32);
    for (int i = 0; i < 200; i++) {
        CHECK_EQ(write(ends[1], "x", 1), 1);
    }
}

/* Each waits without a time-out for one descriptor to be readable, and returns what its call does.
 * Where the call can show an error on the descriptor, it must. */

static int wait_in_poll(int fd) {
    struct pollfd entry = {.fd = fd, .events = POLLIN};
    int count = poll(&entry, 1, -1);
    CHECK(count < 0 || entry.revents == (POLLIN | POLLERR | POLLHUP));
    return count;
}

static int wait_in_select(int fd) {
    fd_set reads;
    FD_ZERO(&reads);
    FD_SET(fd, &reads);
    int count = select(fd + 1, &reads, NULL, NULL, NULL);
    CHECK(count < 0 || FD_ISSET(fd, &reads));
    return count;
}

static int wait_in_epoll(int fd) {
    int instance = OK(epoll_create1(0));
    struct epoll_event event = {0};
    OK(epoll_ctl(instance, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}}));
    int count = epoll_wait(instance, &event, 1, -1);
    CHECK(count < 0 || (event.data.fd == fd && event.events == (EPOLLIN | EPOLLERR | EPOLLHUP)));
    return count;
}

static int (*const polls[])(int) = {wait_in_poll, wait_in_select, wait_in_epoll};

SIM_TEST(polls_report_a_connection_as_reset_until_the_deadline_is_popped) {
    char byte;
    xco_fiber_deadline_t frame;
    boot("server", echo_server);
    int fd = OK(dial("server", 7));
    for (size_t i = 0; i < COUNT_OF(polls); i++) {
        uint64_t deadline = in(SECOND);
        xco_fiber_push_deadline(&frame, deadline);
        CHECK_EQ(polls[i](fd), 1);
        CHECK(in(0) >= deadline);
        CHECK_ERRNO(recv(fd, &byte, 1, MSG_DONTWAIT), ECONNRESET);
        CHECK(xco_fiber_pop_deadline(&frame));
        CHECK_ERRNO(recv(fd, &byte, 1, MSG_DONTWAIT), EAGAIN);
        round_trip(fd);
    }
}

SIM_TEST(polls_with_no_connection_are_eintr_after_a_deadline) {
    int ends[2];
    xco_fiber_deadline_t frame;
    OK(pipe(ends));
    int listener = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    for (size_t i = 0; i < COUNT_OF(polls); i++) {
        uint64_t deadline = in(SECOND);
        xco_fiber_push_deadline(&frame, deadline);
        CHECK_ERRNO(polls[i](ends[0]), EINTR);
        CHECK(in(0) >= deadline);
        CHECK_ERRNO(polls[i](listener), EINTR);
        CHECK(xco_fiber_pop_deadline(&frame));
    }
}

SIM_TEST(time_passes_for_code_that_only_polls_or_yields) {
    for (uint64_t end = uptime() + MS; uptime() < end;) {
    }
    for (uint64_t end = in(MS); in(0) < end;) {
        OK(xco_fiber_yield());
    }
}

SIM_TEST(other_hosts_run_while_one_polls) {
    char byte;
    OK(xco_sim_set_latency(NULL, NULL, 100 * US, 200 * US));
    boot("server", echo_server);
    int fd = OK(xco_io_connect("server:7", 0, XCO_FOREVER));
    OK(write(fd, "a", 1));
    while (xco_io_read(fd, &byte, 1, 0) == -ETIMEDOUT) {
    }
    OK(write(fd, "b", 1));
    while (recv(fd, &byte, 1, MSG_DONTWAIT) < 0) {
    }
    CHECK_EQ(byte, 'b');
}

PROGRAM(sleep_in_a_loop) {
    for (;; seen.count++) {
        nap(60 * SECOND);
    }
}

PROGRAM(read_the_clock_for_ever) {
    for (;;) {
        seen.time = uptime();
    }
}

TEST(time_limit_is_etimedout) {
    CHECK_EQ(run_seed(sleep_in_a_loop, quiet, NULL), -ETIMEDOUT);
    CHECK_EQ(seen.count, 60);
    xco_sim_options_t brief = {.time_limit = 10 * MS, .flags = XCO_SIM_QUIET};
    CHECK_EQ(run_seed(read_the_clock_for_ever, brief, NULL), -ETIMEDOUT);
    CHECK(seen.time > 9 * MS && seen.time <= 10 * MS);
}

PROGRAM(wait_for_an_answer_that_never_comes) {
    char byte;
    boot("server", echo_server);
    int fd = OK(dial("server", 7));
    /* A deadline that was not reached is no reason to go on. */
    OK(write(fd, "a", 1));
    OK(xco_io_read(fd, &byte, 1, in(2 * HOUR)));
    CHECK_EQ(read(fd, &byte, 1), 0);
}

TEST(nothing_pending_is_edeadlk_even_with_waits_on_descriptors) {
    CHECK_EQ(run_seed(wait_for_an_answer_that_never_comes, quiet, NULL), -EDEADLK);
}

FIBER(note_twice) {
    note("%d", (int)arg);
    OK(xco_fiber_yield());
    note("%d", (int)arg);
}

PROGRAM(three_fibers) {
    for (uintptr_t i = 1; i <= 3; i++) {
        go(note_twice, i);
    }
    nap(MS);
}

TEST(seed_picks_the_order_unless_the_flag_forbids_it) {
    int in_order = 0;
    for (uint64_t seed = 0; seed < 50; seed++) {
        OK(run_seed(three_fibers, (xco_sim_options_t){.seed = seed}, NULL));
        in_order += strcmp(notes(), "1 2 3 1 2 3") == 0;
        const xco_sim_options_t options = {.seed = seed, .flags = XCO_SIM_IN_ORDER};
        OK(run_seed(three_fibers, options, NULL));
        CHECK_STR(notes(), "1 2 3 1 2 3");
    }
    CHECK(in_order < 10);
}

FIBER(set_flag) {
    seen.flag = true;
}

PROGRAM(set_flag_on_a_host) {
    seen.flag = true;
}

static bool is_on_another_host;

PROGRAM(count_yields_until_the_other_runs) {
    if (is_on_another_host) {
        OK(xco_sim_host("other", set_flag_on_a_host, NULL));
    } else {
        go(set_flag, 0);
    }
    for (; !seen.flag; seen.count++) {
        OK(xco_fiber_yield());
    }
}

TEST(some_seeds_hold_a_fiber_back_for_long_but_none_for_ever) {
    for (int i = 0; i < 2; i++, is_on_another_host = true) {
        int held_back = 0;
        for (uint64_t seed = 0; seed < 200; seed++) {
            const xco_sim_options_t options = {.seed = seed};
            OK(run_seed(count_yields_until_the_other_runs, options, NULL));
            held_back += seen.count > 200;
        }
        CHECK(held_back >= 5 && held_back <= 100);
    }
}

static uint64_t drawn[4];

PROGRAM(draw) {
    drawn[0] = xco_sim_random();
    CHECK_EQ(getrandom(&drawn[1], 8, 0), 8);
    OK(getentropy(&drawn[2], 8));
    CHECK_EQ(read(OK(open("/dev/urandom", O_RDONLY)), &drawn[3], 8), 8);
}

TEST(all_chance_comes_from_the_seed) {
    uint64_t first[COUNT_OF(drawn)];
    OK(run_seed(draw, quiet, NULL));
    memcpy(first, drawn, sizeof drawn);
    for (uint64_t seed = 0; seed < 2; seed++) {
        OK(run_seed(draw, (xco_sim_options_t){.seed = seed}, NULL));
        for (size_t i = 0; i < COUNT_OF(drawn); i++) {
            CHECK_EQ(drawn[i] == first[i], seed == 0);
        }
    }
}

static const char *message;

PROGRAM(send_the_message) {
    int ends[2];
    OK(pipe(ends));
    OK(write(ends[1], message, strlen(message)));
}

TEST(digest_sees_a_single_byte) {
    uint64_t digests[3];
    for (size_t i = 0; i < COUNT_OF(digests); i++) {
        message = i < 2 ? "the same length" : "the same lengtH";
        OK(run_seed(send_the_message, quiet, &digests[i]));
    }
    CHECK(digests[0] == digests[1] && digests[1] != digests[2]);
}
