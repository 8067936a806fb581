/* A descriptor that goes back to the program, and a scheduler that goes to another thread. */
#include "support.h"

FIBER_TEST(disowned_descriptor_is_blocking_and_may_be_closed_by_anyone) {
    pair_t pair = tcp_pair();
    xco_fiber_t *reader = blocked(read_byte, (uintptr_t)pair.near);
    CHECK_EQ(xco_io_disown(pair.near), -EBUSY);
    say(pair.far, "ab");
    CHECK_EQ(outcome(reader), 'a');
    CHECK_EQ(xco_io_disown(pair.near), 0);
    CHECK(!is_nonblocking(pair.near) && closes_on_exec(pair.near));
    hear(pair.near, "b");

    /* The number comes to mean a blocking pipe, behind the library's back. */
    int ends[2];
    OK(pipe(ends));
    OK(dup2(ends[0], pair.near));
    reader = blocked(read_byte, (uintptr_t)pair.near);
    OK(write(ends[1], "c", 1));
    CHECK_EQ(outcome(reader), 'c');
}

TEST(disown_changes_only_what_the_library_can_give_back) {
    pipe_t foreign = open_pipe();
    CHECK_EQ(xco_io_disown(foreign.in), 0);
    CHECK(is_nonblocking(foreign.in));
    CHECK_EQ(xco_io_disown(-1), -EBADF);
    CHECK_EQ(xco_io_disown(lowest_free_descriptor()), -EBADF);
    CHECK_EQ(xco_io_disown(OK(xco_io_catch_signals((int[]){SIGUSR1}, 1))), -EINVAL);
}

static atomic_bool is_in_callback, has_run;

static void linger_in_callback(xco_waiter_t *waiter, uintptr_t status) {
    (void)waiter;
    (void)status;
    is_in_callback = true;
    block_thread(30 * MS);
    CHECK(!has_run);
}

FIBER(note_run) {
    has_run = true;
}

static void *take_over(void *unused) {
    while (!is_in_callback) {
        block_thread(MS);
    }
    run();
    return unused;
}

static void submit_read(xco_io_op_t *io, int fd, xco_waiter_t *waiter) {
    static char byte;
    *io = (xco_io_op_t){.op.kind = XCO_IO_READ, .fd = fd, .buffer = &byte, .length = 1};
    xco_op_submit(xco_sched_runtime(sched), &io->op);
    CHECK(!xco_event_poll(&io->op.done.base, NULL, waiter));
}

TEST(thread_that_takes_a_scheduler_over_waits_for_a_close_on_the_first) {
    start_real();
    pair_t pair = unix_pair();
    xco_io_op_t io;
    xco_waiter_t waiter;
    xco_waiter_init(&waiter, linger_in_callback);
    submit_read(&io, pair.near, &waiter);
    one_pass();
    spawn_detached(note_run, 0);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, take_over, NULL), 0);
    OK(xco_io_close(pair.near));
    CHECK_EQ(pthread_join(thread, NULL), 0);
    CHECK(has_run);
    CHECK_EQ(io.result, -EBADF);
    finish();
}

static void free_scheduler(xco_waiter_t *waiter, uintptr_t status) {
    (void)waiter;
    (void)status;
    xco_sched_free(sched);
    note("freed");
}

TEST(callback_of_a_close_may_free_the_scheduler) {
    start_real();
    pair_t pair = unix_pair();
    xco_io_op_t first, second;
    xco_waiter_t waiter;
    xco_waiter_init(&waiter, free_scheduler);
    submit_read(&first, pair.near, &waiter);
    submit_read(&second, pair.near, NULL);
    one_pass();
    OK(xco_io_close(pair.near));
    CHECK_STR(notes(), "freed");
    CHECK_EQ(second.result, -EBADF);
}

/* An event whose unpark steps other fibers, as a callback may. */
static xco_mach_t *suspended[2];

static bool never_ready(xco_event_t *event, uintptr_t *out, xco_waiter_t *waiter) {
    (void)event, (void)out, (void)waiter;
    return false;
}

static void step_the_others(xco_event_t *event, xco_waiter_t *waiter) {
    (void)event, (void)waiter;
    xco_step(suspended[0], 0);
    xco_step(suspended[1], 0);
}

FIBER(suspend_then_wait) {
    xco_suspend(0);
    if (arg != 0) {
        xco_fiber_wait((xco_event_t *)arg, NULL, XCO_FOREVER);
    }
}

TEST(free_copes_with_a_callback_that_ends_one_fiber_and_blocks_another) {
    static const xco_event_vtable_t vtable = {never_ready, step_the_others};
    xco_event_t event = {&vtable};
    xco_latch_t late, last;
    xco_latch_init(&late);
    xco_latch_init(&last);
    start_real();
    xco_fiber_t *before = spawn(suspend_then_wait, (uintptr_t)&late.base);
    spawn(wait_on, (uintptr_t)&event);
    xco_fiber_t *after = spawn(suspend_then_wait, 0);
    spawn(wait_on, (uintptr_t)&last.base);
    suspended[0] = xco_fiber_task(before)->mach;
    suspended[1] = xco_fiber_task(after)->mach;
    CHECK_EQ(xco_sched_run(sched), -EDEADLK);
    xco_sched_free(sched);
    CHECK_EQ(late.waiters, NULL);
    CHECK_EQ(last.waiters, NULL);
}
