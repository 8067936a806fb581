/* Fibers inside a GLib loop. A fiber serves an echo, while GLib sleeps for both and handles
 * SIGTERM. When nothing happens, nothing wakes up.      inside_glib 127.0.0.1:7000 */
#define _GNU_SOURCE /* for glib-unix.h */
#include <glib-unix.h>
#include <stdio.h>
#include <xco_sched.h>

#define MILLISECOND UINT64_C(1000000)

static xco_sched_t *sched;
static GMainLoop *loop;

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

/* GLib calls this each time before it sleeps, and then sleeps for at most `*timeout` ms. */
static gboolean step(GSource *source, gint *timeout) {
    (void)source;
    *timeout = -1;
    uint64_t wake_at;
    if (xco_sched_step(sched, &wake_at) <= 0) {
        g_main_loop_quit(loop); /* the fibers have ended */
    } else if (wake_at != XCO_FOREVER) {
        uint64_t now = xco_sched_now(sched);
        uint64_t ms = wake_at > now ? (wake_at - now - 1) / MILLISECOND + 1 : 0; /* rounded up */
        *timeout = (gint)MIN(ms, G_MAXINT);
    }
    return FALSE;
}

/* The descriptor need only end GLib's sleep: the next turn of its loop then calls `step`. */
static gboolean wake_for_input(GSource *source, GSourceFunc callback, gpointer data) {
    (void)source, (void)callback, (void)data;
    return G_SOURCE_CONTINUE;
}

static gboolean stop(gpointer unused) {
    (void)unused;
    xco_sched_cancel_all(sched);
    return G_SOURCE_CONTINUE;
}

int main(int argc, char **argv) {
    int listener = argc == 2 ? xco_io_listen(argv[1], 0, XCO_FOREVER) : -1;
    if (listener < 0) {
        fputs("usage: inside_glib FREE_ADDRESS\n", stderr);
        return 2;
    }
    int fd;
    if (xco_sched_new(&sched, NULL) < 0 || xco_sched_spawn(sched, echo_late, listener, NULL) < 0 ||
        (fd = xco_sched_fd(sched)) < 0) {
        return 1;
    }
    static GSourceFuncs functions = {.prepare = step, .dispatch = wake_for_input};
    GSource *fibers = g_source_new(&functions, sizeof *fibers);
    g_source_add_unix_fd(fibers, fd, G_IO_IN);
    g_source_attach(fibers, NULL);
    g_unix_signal_add(SIGTERM, stop, NULL);

    loop = g_main_loop_new(NULL, FALSE);
    g_main_loop_run(loop);
    g_main_loop_unref(loop);
    g_source_destroy(fibers);
    g_source_unref(fibers);
    xco_sched_free(sched);
    return 0;
}
