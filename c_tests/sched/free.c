#include "support.h"

#include <fcntl.h>
#include <sys/mman.h>

static xco_chan_t out, in;

FIBER(send_one) {
    note_result(xco_fiber_send(&out, 1, HOUR));
}

FIBER(recv_one) {
    note_result(xco_fiber_recv(&in, &(uintptr_t){0}, HOUR));
}

FIBER(join_one) {
    note_result(xco_fiber_join((xco_fiber_t *)arg, NULL, HOUR));
}

TEST(free_unparks_every_wait_and_resumes_no_fiber) {
    xco_latch_t latch;
    xco_semaphore_t semaphore;
    pipe_t wire = open_pipe();
    xco_latch_init(&latch);
    xco_semaphore_init(&semaphore, 0);
    xco_chan_init(&out);
    xco_chan_init(&in);

    xco_sched_free(NULL);
    start_virtual();
    spawn(join_one, (uintptr_t)spawn(sleep_for, HOUR));
    spawn_detached(wait_on, (uintptr_t)&latch.base);
    spawn_detached(wait_on, (uintptr_t)xco_semaphore_event(&semaphore));
    spawn_detached(send_one, 0);
    spawn_detached(recv_one, 0);
    spawn_detached(wait_readable, (uintptr_t)wire.in);
    spawn_detached(sleep_for, 0);
    one_pass();
    xco_sched_free(sched);

    CHECK_EQ(latch.waiters, NULL);
    CHECK_EQ(semaphore.head, NULL);
    CHECK_EQ(out.send_head, NULL);
    CHECK_EQ(in.recv_head, NULL);
    CHECK_STR(notes(), "");
    put_byte(wire.out);
}

TEST(free_unparks_a_wait_that_was_cancelled_but_has_not_run) {
    xco_chan_init(&in);
    start_virtual();
    spawn(recv_one, 0);
    one_pass();
    xco_sched_cancel_all(sched);
    xco_sched_free(sched);
    CHECK_EQ(in.recv_head, NULL);
}

TEST(free_discards_the_fibers_that_never_started) {
    xco_fiber_options_t options = {.discard = note_discard};
    start_virtual();
    spawn_with(sleep_for, 1, options);
    one_pass();
    spawn_with(note_arg, 2, options);
    xco_fiber_cancel(spawn_with(note_arg, 3, options));
    spawn(note_arg, 4);
    xco_sched_free(sched);
    CHECK_STR(notes(), "discard:2 discard:3");
}

static void close_channel(uintptr_t channel) {
    xco_chan_close((xco_chan_t *)channel);
}

TEST(a_discard_during_free_may_signal_what_a_fiber_waited_for) {
    xco_chan_init(&in);
    start_virtual();
    spawn(recv_one, 0);
    one_pass();
    spawn_with(note_arg, (uintptr_t)&in, (xco_fiber_options_t){.discard = close_channel});
    xco_sched_free(sched);
    CHECK(xco_chan_is_closed(&in));
    CHECK_STR(notes(), "");
}

FIBER(await_latch) {
    xco_await(xco_sched_runtime(sched), (xco_event_t *)arg);
    note("resumed");
}

TEST(free_does_not_unwind_so_a_core_await_stays_linked) {
    xco_latch_t latch;
    xco_latch_init(&latch);
    start_virtual();
    spawn(await_latch, (uintptr_t)&latch.base);
    one_pass();
    xco_sched_free(sched);
    CHECK(latch.waiters != NULL);
    CHECK_STR(notes(), "");
}

FIBER(publish_stack_address) {
    *(uintptr_t *)arg = (uintptr_t)__builtin_frame_address(0);
    xco_fiber_park(XCO_FOREVER);
}

static bool is_mapped(uintptr_t address) {
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    return msync((void *)(address / page * page), page, MS_ASYNC) == 0;
}

TEST(free_unmaps_live_and_pooled_stacks) {
    uintptr_t live = 0;
    uintptr_t pooled = 0;
    start_virtual();
    spawn(publish_stack_address, (uintptr_t)&live);
    xco_fiber_t *ending = spawn(publish_stack_address, (uintptr_t)&pooled);
    one_pass();
    CHECK(xco_fiber_wake(ending));
    one_pass();
    CHECK(is_mapped(live));
    xco_sched_free(sched);
    CHECK(!is_mapped(live));
    CHECK(!is_mapped(pooled));
}

static int count_fds(int lacking_flags) {
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        int flags = fcntl(fd, F_GETFD);
        count += flags >= 0 && (flags & lacking_flags) == 0;
    }
    return count;
}

TEST(a_scheduler_leaks_no_fd_past_exec_or_free) {
    pipe_t wire = open_pipe();
    int open_before = count_fds(0);
    int inherited_before = count_fds(FD_CLOEXEC);
    start_real();
    spawn(wait_readable, (uintptr_t)wire.in);
    CHECK_EQ(xco_sched_run_until(sched, now() + MS), -ETIMEDOUT);
    CHECK_EQ(count_fds(FD_CLOEXEC), inherited_before);
    xco_sched_free(sched);
    CHECK_EQ(count_fds(0), open_before);
}
