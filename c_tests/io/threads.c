/* Several schedulers, one to a thread. */
#include "support.h"

enum { SPAWNERS = 3, SPAWNS_EACH = 1000, SERVERS = 2, CLIENTS = 64 };

static atomic_int ran, discarded;
static pthread_t home_thread;

static void count_discard(uintptr_t arg) {
    CHECK_EQ(arg, 7);
    discarded++;
}

static const xco_fiber_options_t counted = {.size = sizeof counted, .discard = count_discard};

FIBER(count_run) {
    CHECK_EQ(arg, 7);
    CHECK(pthread_equal(pthread_self(), home_thread));
    CHECK_EQ(xco_sched_self(), sched);
    ran++;
}

static void *spawn_many(void *unused) {
    for (int i = 0; i < SPAWNS_EACH; i++) {
        CHECK_EQ(xco_sched_spawn_remote(sched, count_run, 7, i % 2 ? &counted : NULL), 0);
    }
    xco_sched_release(sched);
    return unused;
}

TEST(remote_spawns_all_run_on_the_schedulers_thread) {
    pthread_t threads[SPAWNERS];
    home_thread = pthread_self();
    start_real();
    for (int i = 0; i < SPAWNERS; i++) {
        xco_sched_hold(sched);
        CHECK_EQ(pthread_create(&threads[i], NULL, spawn_many, NULL), 0);
    }
    run();
    for (int i = 0; i < SPAWNERS; i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
    CHECK_EQ(ran, SPAWNERS * SPAWNS_EACH);
    CHECK_EQ(discarded, 0);
    finish();
}

static void spawn_remotely(xco_cotask_fn fn, const xco_fiber_options_t *options) {
    xco_sched_hold(sched);
    CHECK_EQ(xco_sched_spawn_remote(sched, fn, 7, options), 0);
    xco_sched_release(sched);
}

TEST(remote_spawn_that_never_runs_is_discarded_by_free) {
    start_real();
    spawn_remotely(count_run, &counted);
    xco_sched_free(sched);
    CHECK_EQ(discarded, 1);
    CHECK_EQ(ran, 0);
}

TEST(remote_spawn_that_gets_no_stack_is_refused_or_discarded) {
    xco_fiber_options_t options = counted;
    options.stack_size = SIZE_MAX / 2;
    start_real();
    xco_sched_hold(sched);
    int status = xco_sched_spawn_remote(sched, count_run, 7, &options);
    xco_sched_release(sched);
    finish();
    CHECK_EQ(discarded, status == 0);
    CHECK_EQ(ran, 0);
}

TEST(remote_spawn_rejects_bad_options_and_discards_nothing) {
    xco_fiber_options_t options = counted;
    options.size = 1;
    start_real();
    xco_sched_hold(sched);
    CHECK_EQ(xco_sched_spawn_remote(sched, count_run, 7, &options), -EINVAL);
    xco_sched_release(sched);
    finish();
    CHECK_EQ(discarded, 0);
}

FIBER(use_large_stack_and_find_own_name) {
    use_stack(MIB);
    CHECK_CONTAINS(dump(), "visitor");
    ran++;
}

TEST(remote_spawn_copies_its_options) {
    char name[] = "visitor";
    xco_fiber_options_t options = {.size = sizeof options, .stack_size = 2 * MIB, .name = name};
    start_real();
    spawn_remotely(use_large_stack_and_find_own_name, &options);
    memset(name, '#', sizeof name - 1);
    memset(&options, 0, sizeof options);
    finish();
    CHECK_EQ(ran, 1);
}

static _Thread_local uintptr_t own_mark;

FIBER(keep_thread_local) {
    pair_t pair = unix_pair();
    own_mark = arg;
    OK(xco_sched_spawn(xco_sched_self(), echo, pair.far, NULL));
    for (int i = 0; i < 100; i++) {
        say(pair.near, "x");
        hear(pair.near, "x");
        OK(xco_io_offload(wait_at_gate, 0, NULL, patiently()));
        CHECK_EQ(own_mark, arg);
    }
    OK(xco_io_close(pair.near));
}

TEST(fibers_stay_on_their_threads) {
    open_gate();
    worker_t first = start_worker(keep_thread_local, 1);
    worker_t second = start_worker(keep_thread_local, 2);
    finish_worker(first);
    finish_worker(second);
}

static pair_t traveller;

FIBER(write_soon) {
    settle();
    put_byte((int)arg);
}

FIBER(wait_for_a_byte) {
    OK(xco_sched_spawn(xco_sched_self(), write_soon, traveller.far, NULL));
    hear(traveller.near, "x");
}

FIBER_TEST(descriptor_moves_between_schedulers_and_back) {
    traveller = tcp_pair();
    for (int round = 0; round < 3; round++) {
        CHECK_EQ(outcome(spawn(wait_for_a_byte, 0)), 0);
        finish_worker(start_worker(wait_for_a_byte, 0));
    }
}

FIBER(replace_traveller) {
    int number = traveller.near;
    close_pair(traveller);
    traveller = unix_pair();
    CHECK_EQ(traveller.near, number);
}

/* This thread's poller is not told of the close, and must not trust what it knew of the number. */
FIBER_TEST(number_closed_and_reused_on_another_thread_works_here) {
    traveller = unix_pair();
    for (int round = 0; round < 3; round++) {
        CHECK_EQ(outcome(spawn(wait_for_a_byte, 0)), 0);
        finish_worker(start_worker(replace_traveller, 0));
    }
}

static void *run_until_it_waits(void *unused) {
    CHECK_EQ(xco_sched_run_until(sched, now() + 2 * MS), -ETIMEDOUT);
    return unused;
}

static void *submit_and_run(void *io) {
    xco_op_submit(xco_sched_runtime(sched), io);
    return run_until_it_waits(NULL);
}

/* io_uring cancels what a thread leaves behind. */
TEST(op_outlives_the_thread_that_started_it) {
    pair_t pair = unix_pair();
    char byte = 0;
    xco_io_op_t io = {.op.kind = XCO_IO_READ, .fd = pair.far, .buffer = &byte, .length = 1};
    pthread_t thread;
    start_real();
    CHECK_EQ(pthread_create(&thread, NULL, submit_and_run, &io.op), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    run_until_it_waits(NULL);
    put_byte(pair.near);
    finish();
    CHECK_EQ(io.result, 1);
    CHECK_EQ(byte, 'x');
}

static atomic_int served[SERVERS];
static int listeners[SERVERS];
static xco_sched_channel_t *quit;

FIBER(cancel_all_on_quit) {
    uintptr_t value;
    CHECK_EQ(xco_sched_channel_recv(quit, &value, XCO_FOREVER), -EPIPE);
    xco_sched_cancel_all(xco_sched_self());
}

FIBER(greet_clients) {
    OK(xco_sched_spawn(xco_sched_self(), cancel_all_on_quit, 0, NULL));
    for (int fd; (fd = xco_io_accept(listeners[arg], NULL, XCO_FOREVER)) != -ECANCELED;) {
        served[arg]++;
        put_byte(OK(fd));
        OK(xco_io_close(fd));
    }
}

static void serve_clients_on_two_threads(void) {
    worker_t servers[SERVERS];
    OK(xco_sched_channel_new(&quit, 0));
    for (int i = 0; i < SERVERS; i++) {
        servers[i] = start_worker(greet_clients, i);
    }
    for (int i = 0; i < CLIENTS; i++) {
        int fd = connect_to(listeners[0]);
        hear(fd, "x");
        OK(xco_io_close(fd));
    }
    xco_sched_channel_close(quit);
    for (int i = 0; i < SERVERS; i++) {
        finish_worker(servers[i]);
    }
    CHECK_EQ(served[0] + served[1], CLIENTS);
}

FIBER_TEST(shared_port_is_served_by_several_threads) {
    listeners[0] = OK(xco_io_listen("127.0.0.1:0", XCO_IO_SHARED, patiently()));
    listeners[1] = OK(xco_io_listen(name_of(listeners[0]), XCO_IO_SHARED, patiently()));
    serve_clients_on_two_threads();
#ifdef __linux__
    CHECK(served[0] > 0 && served[1] > 0);
#endif
}

FIBER_TEST(one_listener_can_be_served_by_several_threads) {
    listeners[0] = listeners[1] = listen_on_loopback();
    serve_clients_on_two_threads();
}
