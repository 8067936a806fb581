/* Crowds on one descriptor, and in one pass. If each operation walked the crowd, a case would take
 * minutes where it now takes about a second, and run into the harness's time limit. */
#include "../support.h"

enum { CROWD = 100000 };

static int quiet[2], active[2];
static size_t served;

static void spawn_crowd(xco_cotask_fn body) {
    start_real();
    CHECK_EQ(xco_io_pipe(quiet), 0);
    CHECK_EQ(xco_io_pipe(active), 0);
    for (uintptr_t i = 0; i < CROWD; i++) {
        if (xco_sched_spawn(sched, body, i, NULL) == -ENOMEM) {
            test_skip("needs MADV_GUARD_INSTALL (Linux 6.13) or a higher vm.max_map_count");
        }
    }
    one_pass();
}

FIBER(read_and_pass_on) {
    char byte;
    CHECK_EQ(xco_io_read(active[0], &byte, 1, XCO_FOREVER), 1);
    CHECK_EQ(served++, arg);
    put_byte(active[1]);
}

TEST(a_crowd_of_readers_on_one_pipe_is_served_one_at_a_time_in_order) {
    spawn_crowd(read_and_pass_on);
    put_byte(active[1]);
    finish();
    CHECK_EQ(served, CROWD);
}

static int expected;

FIBER(wait_until_readable) {
    CHECK_EQ(xco_fiber_wait_fd(quiet[0], XCO_READABLE, XCO_FOREVER), expected);
    served++;
}

TEST(a_crowd_of_waits_on_one_pipe_all_see_one_event) {
    expected = XCO_READABLE;
    spawn_crowd(wait_until_readable);
    put_byte(quiet[1]);
    finish();
    CHECK_EQ(served, CROWD);
}

TEST(a_crowd_of_waits_on_one_pipe_can_be_cancelled) {
    expected = -ECANCELED;
    spawn_crowd(wait_until_readable);
    xco_sched_cancel_all(sched);
    finish();
    CHECK_EQ(served, CROWD);
}

/* Every read has the ops of all the fibers before it pending, since the pass has not ended. */
FIBER(submit_then_read_elsewhere) {
    char byte;
    xco_io_op_t io = {.op.kind = XCO_IO_READ, .fd = quiet[0], .buffer = &byte, .length = 1};
    xco_op_submit(xco_sched_runtime(sched), &io.op);
    for (int i = 0; i < 2; i++) {
        put_byte(active[1]);
        CHECK_EQ(xco_io_read(active[0], &byte, 1, XCO_FOREVER), 1);
    }
    CHECK_EQ(xco_fiber_wait(&io.op.done.base, NULL, XCO_FOREVER), 0);
    CHECK_EQ(io.result, -EBADF);
    served++;
}

TEST(a_crowd_of_ops_submitted_in_one_pass_does_not_hold_up_other_reads) {
    spawn_crowd(submit_then_read_elsewhere);
    CHECK_EQ(xco_io_close(quiet[0]), 0);
    finish();
    CHECK_EQ(served, CROWD);
}
