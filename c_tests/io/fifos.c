/* Opening a FIFO waits for its other end. */
#include "support.h"

#include <sys/stat.h>

CALLER(open_fifo) {
    return xco_io_open(scratch_path(), (int)arg, 0, XCO_FOREVER);
}

static void check_gives_up(int flags) {
    OK(mkfifo(scratch_path(), 0600));
    int before = open_descriptors();
    uint64_t deadline = after(20 * MS);
    CHECK_EQ(xco_io_open(scratch_path(), flags, 0, deadline), -ETIMEDOUT);
    CHECK(now() >= deadline);
    xco_fiber_deadline_t frame;
    xco_fiber_push_deadline(&frame, after(5 * MS));
    CHECK_EQ(xco_io_open(scratch_path(), flags, 0, XCO_FOREVER), -ETIMEDOUT);
    xco_fiber_pop_deadline(&frame);
    xco_fiber_t *opener = blocked(open_fifo, (uintptr_t)flags);
    check_idle();
    CHECK(!xco_fiber_wake(opener));
    xco_fiber_cancel(opener);
    CHECK_EQ(outcome(opener), -ECANCELED);
    CHECK_EQ(open_descriptors(), before);
    CHECK_EQ(xco_io_open(scratch_path(), O_WRONLY | O_NONBLOCK, 0, patiently()), -ENXIO);
}

FIBER_TEST(opening_a_fifo_to_write_ends_by_deadline_or_cancel) {
    check_gives_up(O_WRONLY | O_CREAT | O_TRUNC);
}

FIBER_TEST(opening_a_fifo_to_write_waits_for_a_reader) {
    OK(mkfifo(scratch_path(), 0600));
    xco_fiber_t *opener = blocked(open_fifo, O_WRONLY);
    int in = OK(xco_io_open(scratch_path(), O_RDONLY | O_NONBLOCK, 0, patiently()));
    int out = OK(outcome(opener));
    say(out, "through");
    hear(in, "through");
    xco_fiber_t *reader = blocked(read_byte, in);
    check_idle();
    OK(xco_io_close(out));
    CHECK_EQ(outcome(reader), 0);
}

FIBER_TEST(writer_to_a_full_fifo_learns_that_the_reader_has_gone) {
    OK(mkfifo(scratch_path(), 0600));
    int in = OK(open(scratch_path(), O_RDONLY | O_NONBLOCK));
    int out = OK(xco_io_open(scratch_path(), O_WRONLY, 0, patiently()));
    fill(out);
    xco_fiber_t *writer = blocked(write_byte, out);
    OK(close(in));
    CHECK_EQ(outcome(writer), -EPIPE);
}

/* Only Linux can tell that a FIFO has a writer without taking data from it. */
#if defined(__linux__) && !defined(XNU_STAND_IN)
FIBER_TEST(opening_a_fifo_to_read_ends_by_deadline_or_cancel) {
    check_gives_up(O_RDONLY);
}

/* Waits until the reader's descriptor exists. */
static int open_writing_end(void) {
    uint64_t deadline = patiently();
    int out;
    while ((out = open(scratch_path(), O_WRONLY | O_NONBLOCK)) < 0) {
        CHECK(now() < deadline);
        settle();
    }
    return out;
}

FIBER_TEST(opening_a_fifo_to_read_sees_a_writer_that_came_and_went) {
    OK(mkfifo(scratch_path(), 0600));
    xco_fiber_t *opener = blocked(open_fifo, O_RDONLY);
    OK(close(open_writing_end()));
    int in = OK(outcome(opener));
    hear_end(in);
    OK(xco_io_close(in));

    opener = blocked(open_fifo, O_RDONLY);
    int out = open_writing_end();
    put_byte(out);
    OK(close(out));
    hear(OK(outcome(opener)), "x");
}

FIBER_TEST(fifo_that_is_being_opened_keeps_no_pool_thread) {
    OK(mkfifo(scratch_path(), 0600));
    OK(xco_sched_set_pool_size(sched, 1));
    xco_fiber_t *opener = blocked(open_fifo, O_RDONLY);
    OK(xco_io_open(scratch_path(), O_WRONLY, 0, patiently()));
    OK(outcome(opener));
}

TEST(free_closes_a_fifo_that_is_being_opened) {
    OK(mkfifo(scratch_path(), 0600));
    int before = open_descriptors();
    start_real();
    spawn_detached(open_fifo, O_RDONLY);
    CHECK_EQ(xco_sched_run_until(sched, now() + 50 * MS), -ETIMEDOUT);
    xco_sched_free(sched);
    CHECK_EQ(open_descriptors(), before);
}
#endif
