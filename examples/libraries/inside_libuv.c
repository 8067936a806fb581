/* Fibers inside a libuv loop. A fiber serves an echo, while libuv sleeps for both and handles
 * SIGTERM. When nothing happens, nothing wakes up.      inside_libuv 127.0.0.1:7000 */
#define _GNU_SOURCE /* for uv.h */
#include <stdio.h>
#include <uv.h>
#include <xco_sched.h>

#define MILLISECOND UINT64_C(1000000)

static xco_sched_t *sched;
static uv_prepare_t before_sleep;
static uv_poll_t on_input;
static uv_timer_t on_time;
static uv_signal_t on_signal;

/* Echoes for one client at a time, 10 ms late, until it is cancelled. */
static uintptr_t echo_late(xco_task_t *self, uintptr_t listener) {
    while (!xco_task_is_cancelled(self)) {
        int client = xco_io_accept((int)listener, NULL, XCO_FOREVER);
        if (client < 0) {
            continue;
        }
        char buffer[512];
        ssize_t count;
        while ((count = xco_io_read(client, buffer, sizeof buffer, XCO_FOREVER)) > 0 &&
               xco_fiber_sleep(10 * MILLISECOND) == 0 &&
               xco_io_write_all(client, buffer, (size_t)count, NULL, XCO_FOREVER) == 0) {
        }
        xco_io_close(client);
    }
    return (uintptr_t)xco_io_close((int)listener);
}

/* These two need only end libuv's sleep: the next turn of its loop then calls `step`. */
static void wake_for_input(uv_poll_t *handle, int status, int events) {
    (void)handle, (void)status, (void)events;
}

static void wake_for_time(uv_timer_t *handle) {
    (void)handle;
}

static void close_handle(uv_handle_t *handle, void *unused) {
    (void)unused;
    uv_close(handle, NULL);
}

static void step(uv_prepare_t *handle) {
    uint64_t wake_at;
    if (xco_sched_step(sched, &wake_at) <= 0) {
        uv_walk(handle->loop, close_handle, NULL); /* the fibers have ended, so end the loop */
    } else if (wake_at == XCO_FOREVER) {
        uv_timer_stop(&on_time);
    } else {
        uint64_t now = xco_sched_now(sched);
        uint64_t ms = wake_at > now ? (wake_at - now - 1) / MILLISECOND + 1 : 0; /* rounded up */
        uv_update_time(handle->loop);
        uv_timer_start(&on_time, wake_for_time, ms, 0);
    }
}

static void stop(uv_signal_t *handle, int number) {
    (void)handle, (void)number;
    xco_sched_cancel_all(sched);
}

int main(int argc, char **argv) {
    int listener = argc == 2 ? xco_io_listen(argv[1], 0, XCO_FOREVER) : -1;
    if (listener < 0) {
        fputs("usage: inside_libuv FREE_ADDRESS\n", stderr);
        return 2;
    }
    uv_loop_t *loop = uv_default_loop();
    if (xco_sched_new(&sched, NULL) < 0 || xco_sched_spawn(sched, echo_late, listener, NULL) < 0 ||
        uv_poll_init(loop, &on_input, xco_sched_fd(sched)) < 0) {
        return 1;
    }
    uv_poll_start(&on_input, UV_READABLE, wake_for_input);
    uv_timer_init(loop, &on_time);
    uv_prepare_init(loop, &before_sleep);
    uv_prepare_start(&before_sleep, step);
    uv_signal_init(loop, &on_signal);
    uv_signal_start(&on_signal, stop, SIGTERM);

    uv_run(loop, UV_RUN_DEFAULT);
    xco_sched_free(sched);
    return uv_loop_close(loop) != 0;
}
