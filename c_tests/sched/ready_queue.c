/* The thread of an event may read a posted waker's `prev`, so the ready queue must not write it. */
#include "support.h"

#include <sys/mman.h>

static xco_step_result_t note_step(xco_mach_t *mach, uintptr_t value) {
    (void)mach;
    note("%d", (int)value);
    return (xco_step_result_t){0, XCO_STEP_DEAD};
}

TEST(ready_queue_writes_only_the_next_of_a_waker_that_it_steps) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    CHECK(pages != MAP_FAILED);
    xco_waker_t *waker = (xco_waker_t *)(pages + page - offsetof(xco_waker_t, base.prev));
    xco_mach_t mach = {note_step, XCO_STEP_INIT};
    xco_runtime_t rt;
    xco_rt_init(&rt);
    xco_waker_init(waker, &rt, &mach);
    xco_waiter_fire(&waker->base, 5);
    CHECK_EQ(mprotect(pages + page, page, PROT_READ), 0);
    xco_rt_run(&rt, 0);
    CHECK_STR(notes(), "5");
}
