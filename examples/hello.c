#include <stdio.h>
#include <xco_sched.h>

static int count_down(void *channel) {
    for (uintptr_t n = 3; n > 0; n--) {
        xco_fiber_send(channel, n, XCO_FOREVER);
        xco_fiber_sleep(100 * 1000 * 1000); /* 100 ms; only this fiber waits */
    }
    xco_chan_close(channel);
    return 0;
}

static int announce(void *channel) {
    xco_fiber_scope_t *scope;
    if (xco_fiber_scope_open(&scope, NULL) < 0)
        return -1;
    if (xco_fiber_scope_spawn(scope, count_down, channel, NULL) == 0)
        for (uintptr_t n; xco_fiber_recv(channel, &n, XCO_FOREVER) == 0;)
            printf("%d...\n", (int)n);
    puts("lift-off");
    return xco_fiber_scope_close(scope); /* waits until count_down has returned */
}

int main(void) {
    xco_chan_t channel;
    xco_chan_init(&channel);
    return xco_sched_main(announce, &channel, 1, NULL) < 0;
}
