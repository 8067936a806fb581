/* Hosts: what each has of its own, and how they stop and start. */
#include "support.h"

#include <netdb.h>

SIM_TEST(bad_hosts_are_refused) {
    static const char *const names[] = {NULL, "", "localhost", "a b", "a:1", "127.0.0.1"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        CHECK_EQ(xco_sim_host(names[i], idle, NULL), -EINVAL);
    }
    CHECK_EQ(xco_sim_host("a", NULL, NULL), -EINVAL);
    CHECK_EQ(xco_sim_host("test", idle, NULL), -EEXIST);
    CHECK_EQ(xco_sim_kill("nobody"), -ENOENT);
    CHECK_EQ(xco_sim_partition("test", "nobody"), -ENOENT);
    CHECK_EQ(xco_sim_crash("test"), -EINVAL);
    CHECK_EQ(xco_sim_restart("test"), -EBUSY);
}

PROGRAM(look_around) {
    char name[16];
    OK(gethostname(name, sizeof name));
    CHECK_STR(name, "a");
    CHECK_STR(xco_sim_host_name(), "a");
    seen.other = getpid();
    CHECK_ERRNO(access("/tmp/mine", F_OK), ENOENT);
    CHECK_ERRNO(fcntl(seen.fd, F_GETFD), EBADF);
    CHECK_ERRNO(dial("localhost", 7), ECONNREFUSED);
    OK(xco_io_listen(":7", 0, XCO_FOREVER));
    seen.flag = true;
}

SIM_TEST(each_host_has_its_own_name_pid_ports_files_and_descriptors) {
    seen.fd = OK(xco_io_listen(":7", 0, XCO_FOREVER));
    OK(creat("/tmp/mine", 0600));
    boot("a", look_around);
    nap(SECOND);
    CHECK(seen.flag && seen.other != getpid());
}

SIM_TEST(name_of_a_host_resolves_to_its_address_and_back) {
    char text[64];
    boot("a", idle);
    struct sockaddr_in address = address_of("a", 80);
    CHECK_STR(inet_ntoa(address.sin_addr), "127.1.0.2");
    CHECK_EQ(memcmp(gethostbyname("a")->h_addr_list[0], &address.sin_addr, 4), 0);
    CHECK_EQ(getnameinfo((void *)&address, sizeof address, text, sizeof text, NULL, 0, 0), 0);
    CHECK_STR(text, "a");
    CHECK_EQ(getaddrinfo("nobody", "80", NULL, &(struct addrinfo *){0}), EAI_NONAME);
    CHECK_EQ(gethostbyname("nobody"), NULL);
    CHECK_EQ(xco_io_connect("nobody:80", 0, XCO_FOREVER), -ENOENT);
    CHECK_EQ(xco_io_connect("127.1.0.99:80", 0, XCO_FOREVER), -EHOSTUNREACH);
}

static int cancel_own_fibers(void *arg) {
    (void)arg;
    go(sleep_for, HOUR);
    nap(MS);
    xco_fiber_shield();
    xco_sched_cancel_all(xco_sched_self());
    nap(MS);
    return -ECANCELED;
}

SIM_TEST(cancel_all_reaches_one_host_only_and_is_no_failure) {
    go(sleep_for, 10 * MS);
    boot("a", cancel_own_fibers);
    nap(SECOND);
    CHECK_STR(notes(), "ECANCELED 0");
}

static int fail_soon(void *arg) {
    nap(MS);
    if (arg) {
        exit(3);
    }
    return -ENOSPC;
}

static int watch_a_host_fail(void *arg) {
    OK(xco_sim_host("a", fail_soon, arg));
    return idle(NULL);
}

TEST(host_that_fails_ends_the_run) {
    const xco_sim_options_t options = {.size = sizeof options, .flags = XCO_SIM_QUIET};
    CHECK_EQ(xco_sim_run(watch_a_host_fail, NULL, &options, NULL), -ENOSPC);
    CHECK_EQ(xco_sim_run(watch_a_host_fail, "by exit", &options, NULL), -EIO);
}

FIBER(tick) {
    for (;; seen.count++) {
        nap(MS);
    }
}

PROGRAM(accept_one_and_end) {
    go(tick, 0);
    OK(xco_io_accept(OK(xco_io_listen(":7", 0, XCO_FOREVER)), NULL, XCO_FOREVER));
    if (seen.other++ == 1) {
        exit(0);
    } else if (seen.other == 3) {
        xco_sim_kill("a");
        FAIL("it outlived its own kill");
    }
}

SIM_TEST(return_exit_and_suicide_stop_the_host_as_a_kill_does) {
    char byte;
    boot("a", accept_one_and_end);
    for (int way = 0; way < 3; way++) {
        CHECK_EQ(read(OK(dial("a", 7)), &byte, 1), 0);
        long ticks = seen.count;
        CHECK_ERRNO(dial("a", 7), ECONNREFUSED);
        nap(SECOND);
        CHECK_EQ(seen.count, ticks);
        OK(xco_sim_restart("a"));
        CHECK_EQ(xco_sim_restart("a"), -EBUSY);
    }
}

SIM_TEST(kill_resets_a_connection_that_has_unread_data) {
    char byte;
    boot("a", deaf_server);
    int fd = OK(dial("a", 7));
    OK(write(fd, "x", 1));
    nap(SECOND);
    OK(xco_sim_kill("a"));
    CHECK_ERRNO(read(fd, &byte, 1), ECONNRESET);
}

SIM_TEST(after_a_crash_peers_hear_nothing_until_they_send_to_the_restarted_host) {
    char byte;
    boot("a", echo_server);
    int quiet = OK(dial("a", 7)), talker = OK(dial("a", 7));
    round_trip(quiet);
    round_trip(talker);
    OK(xco_sim_crash("a"));
    OK(write(talker, "x", 1));
    CHECK_EQ(xco_io_read(talker, &byte, 1, in(60 * SECOND)), -ETIMEDOUT);
    CHECK_EQ(xco_io_connect("a:7", 0, in(60 * SECOND)), -ETIMEDOUT);
    OK(xco_sim_restart("a"));
    CHECK_ERRNO(read(talker, &byte, 1), ECONNRESET);
    CHECK_EQ(xco_io_read(quiet, &byte, 1, in(60 * SECOND)), -ETIMEDOUT);
    OK(write(quiet, "x", 1));
    CHECK_ERRNO(read(quiet, &byte, 1), ECONNRESET);
    round_trip(OK(dial("a", 7)));
}

FIBER(crash_and_restart) {
    nap(SECOND);
    OK(xco_sim_crash("a"));
    nap(SECOND);
    OK(xco_sim_restart("a"));
}

SIM_TEST(writer_that_waits_for_room_learns_of_a_restart) {
    static char lots[MIB];
    boot("a", deaf_server);
    int fd = OK(dial("a", 7));
    go(crash_and_restart, 0);
    CHECK_EQ(xco_io_write_all(fd, lots, sizeof lots, NULL, XCO_FOREVER), -ECONNRESET);
    CHECK(uptime() > 2 * SECOND);
}

static xco_queue_t queue;

PROGRAM(receive_from_the_queue) {
    uintptr_t value;
    while (xco_fiber_recv(&queue, &value, XCO_FOREVER) == 0) {
        seen.count += (long)value;
    }
}

SIM_TEST(event_reaches_another_host_but_never_a_killed_one) {
    xco_chan_init(&queue);
    boot("a", receive_from_the_queue);
    OK(xco_fiber_send(&queue, 5, 0));
    nap(US);
    CHECK_EQ(seen.count, 5);
    OK(xco_sim_kill("a"));
    CHECK_EQ(xco_fiber_send(&queue, 1, 0), -ETIMEDOUT);
}

static int serve_in_a_team(void *arg) {
    seen.other++;
    return xco_sched_index() == 0 ? echo_server(arg) : xco_fiber_sleep(HOUR);
}

static int program_with_main(void *arg) {
    go(tick, 0);
    return xco_sched_main(serve_in_a_team, NULL, (size_t)arg, NULL);
}

SIM_TEST(sched_main_blocks_only_its_caller_and_dies_with_its_host) {
    OK(xco_sim_host("a", program_with_main, (void *)0));
    OK(xco_sim_host("b", program_with_main, (void *)3));
    nap(10 * MS + US);
    CHECK(seen.other == 1 + 3 && seen.count == 2 * 10);
    round_trip(OK(dial("a", 7)));
    round_trip(OK(dial("b", 7)));
    OK(xco_sim_kill("b"));
    CHECK_ERRNO(dial("b", 7), ECONNREFUSED);
}

static int sleep_in_a_team(void *arg) {
    (void)arg;
    seen.count++;
    return xco_sched_index() == 2 ? -ENOSPC : xco_fiber_sleep(HOUR);
}

SIM_TEST(sched_main_returns_when_its_threads_have_ended) {
    CHECK_EQ(xco_sched_main(sleep_in_a_team, NULL, 3, NULL), -ENOSPC);
    CHECK(seen.count == 3 && uptime() < SECOND);
}

static uintptr_t talk_to_a(uintptr_t arg) {
    CHECK_EQ(xco_fiber_self(), NULL);
    CHECK_STR(xco_sim_host_name(), "test");
    round_trip(OK(dial("a", 7)));
    return arg;
}

static void talk_in_a_callback(xco_waiter_t *waiter, uintptr_t value) {
    (void)waiter;
    seen.flag = talk_to_a(value);
}

SIM_TEST(offloaded_functions_and_callbacks_may_block) {
    uintptr_t result = 0;
    boot("a", echo_server);
    OK(xco_io_offload(talk_to_a, 9, &result, XCO_FOREVER));
    CHECK_EQ(result, 9);
    xco_waiter_t waiter = {.fire = talk_in_a_callback, .value = 1};
    xco_sched_post(xco_sched_self(), &waiter);
    nap(SECOND);
    CHECK(seen.flag);
}

static uintptr_t sleep_and_count(uintptr_t arg) {
    sleep(1);
    return (uintptr_t)++seen.count + arg;
}

static int offload_a_sleep(void *arg) {
    (void)arg;
    return xco_io_offload(sleep_and_count, 0, NULL, XCO_FOREVER);
}

SIM_TEST(kill_stops_an_offloaded_function) {
    boot("a", offload_a_sleep);
    nap(xco_sim_random() % MS);
    OK(xco_sim_kill("a"));
    nap(5 * SECOND);
    CHECK_EQ(seen.count, 0);
}

static int member_of_a_team(void *channel) {
    uintptr_t value = 0;
    int fd;
    switch (xco_sim_random() % 4) {
    case 0: xco_sched_channel_recv(channel, &value, in(3 * MS)); break;
    case 1: xco_sched_channel_send(channel, 1, in(3 * MS)); break;
    case 2: xco_io_close(xco_io_connect("a:7", 0, in(2 * MS))); break;
    default:
        /* The deadline often passes while the disk is at work. */
        fd = xco_io_open("/file", O_CREAT | O_RDWR, 0600, XCO_FOREVER);
        xco_io_fsync(fd, in(100 * US));
        xco_io_close(fd);
    }
    seen.count++;
    return 0;
}

static int open_scopes_for_ever(void *channel) {
    const xco_fiber_scope_options_t options = {sizeof options, 3, XCO_FIBER_SPREAD};
    for (xco_fiber_scope_t *scope; xco_fiber_scope_open(&scope, &options) == 0; nap(MS)) {
        for (int i = 0; i < 8; i++) {
            xco_fiber_scope_spawn(scope, member_of_a_team, channel, NULL);
        }
        xco_fiber_scope_close(scope);
    }
    return -ENOMEM;
}

static int run_a_team(void *channel) {
    return xco_sched_main(open_scopes_for_ever, channel, 3, NULL);
}

SIM_TEST(busy_team_dies_with_its_host_at_any_moment) {
    xco_sched_channel_t *channel;
    OK(xco_sched_channel_new(&channel, 0));
    OK(xco_sim_host("a", run_a_team, channel));
    for (int i = 0; i < 10; i++) {
        nap(xco_sim_random() % (10 * MS));
        OK(xco_sim_crash("a"));
        long before = seen.count;
        nap(10 * MS);
        CHECK_EQ(seen.count, before);
        OK(xco_sim_restart("a"));
    }
    CHECK(seen.count > 0);
}

FIBER(keep_busy) {
    while (seen.count < 2) {
        OK(xco_fiber_yield());
    }
}

/* With a case of its own thread in each select, neither may decide for the other while it runs. */
static int meet_on_the_channel(void *channel) {
    xco_latch_t never;
    xco_latch_init(&never);
    int kind = seen.other++ ? XCO_FIBER_CHANNEL_SEND : XCO_FIBER_CHANNEL_RECV;
    xco_fiber_case_t cases[] = {{.kind = XCO_FIBER_EVENT, .object = &never.base},
                                {.kind = kind, .object = channel}};
    go(keep_busy, 0);
    CHECK_EQ(xco_fiber_select(cases, COUNT_OF(cases), XCO_FOREVER), 1);
    seen.count++;
    return 0;
}

SIM_TEST(selects_on_two_busy_schedulers_meet_on_a_channel) {
    xco_sched_channel_t *channel;
    OK(xco_sched_channel_new(&channel, 0));
    CHECK_EQ(xco_sched_main(meet_on_the_channel, channel, 2, NULL), 0);
    xco_sched_channel_free(channel);
}

SIM_TEST(paused_host_answers_only_afterwards_but_its_kernel_accepts) {
    boot("a", echo_server);
    OK(xco_sim_pause("a", 5 * SECOND));
    int fd = OK(dial("a", 7));
    CHECK(uptime() < SECOND);
    round_trip(fd);
    CHECK(uptime() > 5 * SECOND && uptime() < 6 * SECOND);
    OK(xco_sim_pause("test", SECOND));
    CHECK(uptime() > 6 * SECOND);
}

PROGRAM(sleep_ten_seconds) {
    nap(10 * SECOND);
    seen.time = uptime();
    seen.other = time(NULL);
}

SIM_TEST(clock_can_be_off_and_drift) {
    time_t start = time(NULL);
    boot("a", sleep_ten_seconds);
    OK(xco_sim_set_clock("a", -100 * (int64_t)SECOND, 250000));
    nap(7990 * MS);
    CHECK_EQ(seen.time, 0);
    nap(20 * MS);
    CHECK(seen.time >= 10 * SECOND && seen.other == start - 90);
    CHECK_EQ(xco_sim_set_clock("a", 0, -1000000), -EINVAL);
}

PROGRAM(count_boots_and_echo) {
    seen.other++;
    echo_server(arg);
}

static long all_boots;

PROGRAM(survive_chaos) {
    boot("a", count_boots_and_echo);
    boot("b", count_boots_and_echo);
    OK(xco_sim_partition("test", "b"));
    CHECK_EQ(xco_sim_chaos(1 << 20, SECOND), -EINVAL);
    OK(xco_sim_chaos(XCO_SIM_ALL_FAULTS, 60 * SECOND));
    nap(60 * SECOND);
    round_trip(OK(dial("a", 7)));
    CHECK(uptime() < 61 * SECOND);
    CHECK_EQ(xco_sim_restart("b"), -EBUSY);
    CHECK_EQ(xco_io_connect("b:7", 0, in(60 * SECOND)), -ETIMEDOUT);
    all_boots += seen.other;
}

TEST(chaos_ends_at_its_time_and_leaves_the_partitions_of_the_test) {
    pass_seeds(survive_chaos, (xco_sim_options_t){0}, 200);
    CHECK(all_boots > 200 * 4);
}

SIM_TEST(signal_reaches_only_the_host_that_raises_it) {
    int signals = OK(xco_io_catch_signals((int[]){SIGTERM}, 1));
    OK(kill(getpid(), SIGTERM));
    CHECK_EQ(xco_io_wait_signal(signals, XCO_FOREVER), SIGTERM);
    CHECK_ERRNO(kill(getpid() + 1, 0), ESRCH);
}
