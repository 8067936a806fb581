#include <stdio.h>
#include <xco_sched.h>

static uintptr_t count_down(xco_task_t *self, uintptr_t channel) {
    (void)self;
    for (uintptr_t n = 3; n > 0; n--) {
        xco_fiber_send((xco_chan_t *)channel, n, XCO_FOREVER);
        xco_fiber_sleep(100 * 1000 * 1000); /* 100 ms; only this fiber waits */
    }
    xco_chan_close((xco_chan_t *)channel);
    return 0;
}

static uintptr_t announce(xco_task_t *self, uintptr_t channel) {
    (void)self;
    for (uintptr_t n; xco_fiber_recv((xco_chan_t *)channel, &n, XCO_FOREVER) == 0;)
        printf("%d...\n", (int)n);
    puts("lift-off");
    return 0;
}

int main(void) {
    xco_sched_t *sched;
    xco_chan_t channel;
    if (xco_sched_new(&sched, NULL) < 0)
        return 1;
    xco_chan_init(&channel);
    xco_sched_spawn(sched, count_down, (uintptr_t)&channel, NULL);
    xco_sched_spawn(sched, announce, (uintptr_t)&channel, NULL);
    int result = xco_sched_run(sched); /* until both fibers have returned */
    xco_sched_free(sched);
    return result < 0;
}
