#include "support.h"

#include <fcntl.h>
#include <stdarg.h>
#include <time.h>

xco_sched_t *sched;

static char log_text[8192];

void start_with(xco_sched_options_t options) {
    options.size = sizeof options;
    CHECK_EQ(xco_sched_new(&sched, &options), 0);
}

void start_virtual(void) {
    start_seeded(0);
}

void start_seeded(uint64_t seed) {
    start_with((xco_sched_options_t){
        .clock = XCO_CLOCK_VIRTUAL,
        .seed = seed,
        .flags = XCO_SCHED_QUIET,
    });
}

void start_real(void) {
    start_with((xco_sched_options_t){.flags = XCO_SCHED_QUIET});
}

xco_fiber_t *spawn(xco_cotask_fn fn, uintptr_t arg) {
    xco_fiber_t *fiber = NULL;
    CHECK_EQ(xco_sched_spawn(sched, fn, arg, &fiber), 0);
    CHECK(fiber != NULL);
    return fiber;
}

xco_fiber_t *spawn_with(xco_cotask_fn fn, uintptr_t arg, xco_fiber_options_t options) {
    xco_fiber_t *fiber = NULL;
    options.size = sizeof options;
    CHECK_EQ(xco_sched_spawn_with(sched, fn, arg, &options, &fiber), 0);
    CHECK(fiber != NULL);
    return fiber;
}

void spawn_detached(xco_cotask_fn fn, uintptr_t arg) {
    CHECK_EQ(xco_sched_spawn(sched, fn, arg, NULL), 0);
}

void one_pass(void) {
    xco_sched_hold(sched);
    CHECK_EQ(xco_sched_run_until(sched, 0), -ETIMEDOUT);
    xco_sched_release(sched);
}

void run(void) {
    CHECK_EQ(xco_sched_run(sched), 0);
}

void finish(void) {
    run();
    xco_sched_free(sched);
    sched = NULL;
}

uint64_t now(void) {
    return xco_sched_now(sched);
}

uint64_t monotonic(void) {
    struct timespec time;
    CHECK_EQ(clock_gettime(CLOCK_MONOTONIC, &time), 0);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

bool timer_armed(void) {
    return xco_timers_peek(xco_sched_runtime(sched)->timers) != UINT64_MAX;
}

void block_thread(uint64_t duration) {
    struct timespec left = {(time_t)(duration / SECOND), (long)(duration % SECOND)};
    while (nanosleep(&left, &left) != 0) {
        CHECK_EQ(errno, EINTR);
    }
}

void note(const char *format, ...) {
    size_t length = strlen(log_text);
    CHECK(length + 64 < sizeof log_text);
    if (length > 0) {
        log_text[length++] = ' ';
    }
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(log_text + length, sizeof log_text - length, format, arguments);
    va_end(arguments);
}

void note_result(int result) {
    static const struct {
        int code;
        const char *name;
    } names[] = {
        {EBADF, "EBADF"}, {ECANCELED, "ECANCELED"}, {EDEADLK, "EDEADLK"}, {EINTR, "EINTR"},
        {EPERM, "EPERM"}, {ETIMEDOUT, "ETIMEDOUT"}, {EPIPE, "EPIPE"},     {ESRCH, "ESRCH"},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (result == -names[i].code) {
            note("%s", names[i].name);
            return;
        }
    }
    note("%d", result);
}

const char *notes(void) {
    return log_text;
}

void clear_notes(void) {
    log_text[0] = '\0';
}

uintptr_t return_arg(xco_task_t *task, uintptr_t arg) {
    (void)task;
    return arg;
}

uintptr_t note_arg(xco_task_t *task, uintptr_t arg) {
    (void)task;
    note("%d", (int)arg);
    return arg;
}

uintptr_t sleep_for(xco_task_t *task, uintptr_t duration) {
    (void)task;
    note_result(xco_fiber_sleep(duration));
    return duration;
}

uintptr_t park_until(xco_task_t *task, uintptr_t deadline) {
    (void)task;
    note_result(xco_fiber_park(deadline));
    return 0;
}

uintptr_t wait_on(xco_task_t *task, uintptr_t event) {
    (void)task;
    uintptr_t payload = 0;
    note_result(xco_fiber_wait((xco_event_t *)event, &payload, XCO_FOREVER));
    return payload;
}

uintptr_t wait_readable(xco_task_t *task, uintptr_t fd) {
    (void)task;
    note_result(xco_fiber_wait_fd((int)fd, XCO_READABLE, XCO_FOREVER));
    return 0;
}

void note_discard(uintptr_t arg) {
    note("discard:%d", (int)arg);
}

pipe_t open_pipe(void) {
    int ends[2];
    CHECK_EQ(pipe(ends), 0);
    CHECK_EQ(fcntl(ends[0], F_SETFL, O_NONBLOCK), 0);
    CHECK_EQ(fcntl(ends[1], F_SETFL, O_NONBLOCK), 0);
    return (pipe_t){.in = ends[0], .out = ends[1]};
}

void put_byte(int fd) {
    CHECK_EQ(write(fd, "x", 1), 1);
}

void fill(int fd) {
    static const char block[4096];
    while (write(fd, block, sizeof block) > 0) {
    }
    CHECK_EQ(errno, EAGAIN);
}

void drain(int fd) {
    static char block[4096];
    while (read(fd, block, sizeof block) > 0) {
    }
    CHECK_EQ(errno, EAGAIN);
}

const char *dump(void) {
    static char text[64 * KIB];
    FILE *file = tmpfile();
    CHECK(file != NULL);
    CHECK(xco_sched_dump(sched, fileno(file)) >= 0);
    ssize_t length = pread(fileno(file), text, sizeof text - 1, 0);
    CHECK(length >= 0);
    text[length] = '\0';
    fclose(file);
    return text;
}

void use_stack(size_t bytes) {
    volatile char area[bytes];
    for (size_t left = bytes; left >= KIB; left -= KIB) {
        area[left - 1] = 1;
    }
    CHECK_EQ(area[bytes - 1], 1);
}

uint32_t random_below(uint64_t *state, uint32_t bound) {
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(*state >> 33) % bound;
}
