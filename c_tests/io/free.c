/* xco_sched_free while requests are in the kernel, on the pool or on a channel. */
#include "support.h"

#include "resolver.h"

static char buffer[8];
static xco_sched_channel_t *channel;

static void run_until_all_wait(void) {
    CHECK_EQ(xco_sched_run_until(sched, now() + 2 * MS), -ETIMEDOUT);
}

CALLER(read_into_static_buffer) {
    return xco_io_read((int)arg, buffer, sizeof buffer, now() + HOUR);
}

TEST(free_takes_back_reads_writes_and_accepts) {
    pair_t pair = unix_pair();
    int listener = listen_on_loopback();
    int before = open_descriptors();
    fill(pair.near);
    start_real();
    spawn_detached(read_into_static_buffer, pair.near);
    spawn_detached(read_byte, pair.near);
    spawn_detached(write_byte, pair.near);
    spawn_detached(accept_one, listener);
    run_until_all_wait();
    xco_sched_free(sched);
    CHECK_EQ(open_descriptors(), before);

    xco_io_address_t address = local_address(listener);
    plain_connect(&address);
    put_byte(pair.far);
    drain(pair.far);
    block_thread(5 * MS);
    CHECK_EQ(buffer[0], 0);
    CHECK_EQ(read(pair.far, buffer, 1), -1);
    CHECK_EQ(read(pair.near, buffer, 1), 1);
    OK(accept(listener, NULL, NULL));
}

TEST(free_leaks_no_connection_accepted_for_a_fiber_that_never_resumes) {
    int listener = listen_on_loopback();
    xco_io_address_t address = local_address(listener);
    int before = open_descriptors();
    start_real();
    spawn_detached(accept_one, listener);
    run_until_all_wait();
    OK(close(plain_connect(&address)));
    block_thread(2 * MS);
    xco_sched_free(sched);
    CHECK_EQ(open_descriptors(), before);
}

TEST(descriptor_outlives_the_scheduler_that_waited_on_it) {
    pipe_t ends = io_pipe();
    start_real();
    spawn_detached(read_byte, ends.in);
    run_until_all_wait();
    xco_sched_free(sched);

    start_real();
    xco_fiber_t *reader = spawn(read_byte, ends.in);
    run_until_all_wait();
    put_byte(ends.out);
    run();
    CHECK_EQ(outcome(reader), 'x');
    finish();
    CHECK_EQ(xco_io_close(ends.in), 0);
}

TEST(free_takes_back_the_buffer_of_an_op) {
    pipe_t ends = io_pipe();
    xco_io_op_t io = {.op.kind = XCO_IO_READ, .fd = ends.in, .buffer = buffer, .length = 1};
    start_real();
    xco_op_submit(xco_sched_runtime(sched), &io.op);
    run_until_all_wait();
    xco_sched_free(sched);
    put_byte(ends.out);
    block_thread(5 * MS);
    CHECK_EQ(buffer[0], 0);
    CHECK_EQ(read(ends.in, buffer, 1), 1);
}

static uintptr_t write_to_stack_late(uintptr_t address) {
    gate_arrivals++;
    block_thread(30 * MS);
    *(volatile char *)address = 1;
    gate_departures++;
    return 0;
}

FIBER(lend_stack_to_pool) {
    char byte;
    xco_io_offload(write_to_stack_late, (uintptr_t)&byte, NULL, XCO_FOREVER);
}

static void run_until_a_job_starts(void) {
    while (gate_arrivals == 0) {
        xco_sched_run_until(sched, now() + 100 * US);
    }
}

TEST(free_waits_for_a_running_job) {
    start_real();
    spawn_detached(lend_stack_to_pool, 0);
    run_until_a_job_starts();
    xco_sched_free(sched);
    CHECK_EQ(gate_departures, 1);
}

static void *open_gate_later(void *unused) {
    block_thread(100 * MS);
    open_gate();
    return unused;
}

TEST(free_drops_queued_jobs) {
    pthread_t opener;
    start_real();
    OK(xco_sched_set_pool_size(sched, 1));
    for (int i = 0; i < 5; i++) {
        spawn_detached(offload_gate, 0);
    }
    run_until_a_job_starts();
    CHECK_EQ(pthread_create(&opener, NULL, open_gate_later, NULL), 0);
    xco_sched_free(sched);
    CHECK_EQ(pthread_join(opener, NULL), 0);
    CHECK_EQ(gate_arrivals, 1);
}

FIBER(look_up_for_ever) {
    xco_io_address_t address;
    xco_io_resolve("slow.test:80", 0, &address, 1, XCO_FOREVER);
}

TEST(free_waits_for_a_look_up_and_releases_its_answer) {
    pthread_t opener;
    start_real();
    spawn_detached(look_up_for_ever, 0);
    run_until_a_job_starts();
    CHECK_EQ(pthread_create(&opener, NULL, open_gate_later, NULL), 0);
    xco_sched_free(sched);
    CHECK_EQ(gate_departures, 1);
    CHECK_EQ(unfreed_answers, 0);
    CHECK_EQ(pthread_join(opener, NULL), 0);
}

CALLER(receive_for_ever) {
    uintptr_t value;
    return xco_sched_channel_recv(channel, &value, XCO_FOREVER);
}

CALLER(send_for_ever) {
    return xco_sched_channel_send(channel, 1, XCO_FOREVER);
}

TEST(free_takes_its_fibers_off_a_channel) {
    const xco_cotask_fn waiters[] = {receive_for_ever, send_for_ever};
    uintptr_t value;
    OK(xco_sched_channel_new(&channel, 0));
    for (size_t i = 0; i < COUNT_OF(waiters); i++) {
        start_real();
        spawn_detached(waiters[i], 0);
        run_until_all_wait();
        xco_sched_free(sched);
        CHECK_EQ(xco_sched_channel_send(channel, 1, 0), -ETIMEDOUT);
        CHECK_EQ(xco_sched_channel_recv(channel, &value, 0), -ETIMEDOUT);
    }
    xco_sched_channel_close(channel);
    xco_sched_channel_free(channel);
}

static void *close_channel(void *unused) {
    xco_sched_channel_close(channel);
    return unused;
}

TEST(free_may_race_with_a_wake_up_from_a_channel) {
    for (int round = 0; round < 100; round++) {
        pthread_t closer;
        OK(xco_sched_channel_new(&channel, 0));
        start_real();
        for (int i = 0; i < 20; i++) {
            spawn_detached(receive_for_ever, 0);
        }
        one_pass();
        CHECK_EQ(pthread_create(&closer, NULL, close_channel, NULL), 0);
        block_thread((uint64_t)round % 4 * 10 * US);
        xco_sched_free(sched);
        CHECK_EQ(pthread_join(closer, NULL), 0);
        xco_sched_channel_free(channel);
    }
}

static void *run_briefly(void *unused) {
    run_until_all_wait();
    return unused;
}

TEST(free_takes_back_requests_made_on_a_thread_that_has_ended) {
    pair_t pair = unix_pair();
    pthread_t thread;
    start_real();
    spawn_detached(read_into_static_buffer, pair.near);
    CHECK_EQ(pthread_create(&thread, NULL, run_briefly, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    xco_sched_free(sched);
    put_byte(pair.far);
    block_thread(5 * MS);
    CHECK_EQ(read(pair.near, buffer, 1), 1);
    close_pair(pair);
}
