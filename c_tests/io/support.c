#include "support.h"

#include <stdarg.h>
#include <sys/resource.h>
#include <time.h>

atomic_int gate_arrivals;
atomic_int gate_departures;

static atomic_bool gate_is_open;
static char scratch_directory[] = "/tmp/xco-XXXXXX";
static char scratch_file[sizeof scratch_directory + sizeof "/file"];

int checked(const char *file, int line, const char *call, ssize_t result) {
    if (result < 0) {
        /* A system call's -1 leaves the reason in errno. */
        const char *reason = strerror(result == -1 ? errno : (int)-result);
        test_fail(file, line, "%s is %zd (%s)", call, result, reason);
    }
    return (int)result;
}

FIBER(call_body) {
    ((void (*)(void))arg)();
}

void run_in_fiber(void (*body)(void)) {
    spawn_detached(call_body, (uintptr_t)body);
    run();
}

uint64_t patiently(void) {
    return after(20 * SECOND);
}

uint64_t after(uint64_t duration) {
    return xco_fiber_deadline(duration);
}

void settle(void) {
    CHECK_EQ(xco_fiber_yield(), 0);
    CHECK_EQ(xco_fiber_sleep(MS), 0);
}

xco_fiber_t *blocked(xco_cotask_fn fn, uintptr_t arg) {
    xco_fiber_t *fiber = spawn(fn, arg);
    settle();
    CHECK(!has_ended(fiber));
    return fiber;
}

bool has_ended(xco_fiber_t *fiber) {
    return xco_task_finished(xco_fiber_task(fiber));
}

ssize_t outcome(xco_fiber_t *fiber) {
    uintptr_t result = 0;
    CHECK_EQ(xco_fiber_join(fiber, &result, xco_fiber_self() ? patiently() : 0), 0);
    xco_fiber_release(fiber);
    return (ssize_t)result;
}

uintptr_t read_byte(xco_task_t *task, uintptr_t fd) {
    (void)task;
    unsigned char byte = 0;
    ssize_t count = xco_io_read((int)fd, &byte, 1, XCO_FOREVER);
    return count == 1 ? byte : (uintptr_t)count;
}

uintptr_t write_byte(xco_task_t *task, uintptr_t fd) {
    (void)task;
    return (uintptr_t)xco_io_write((int)fd, "x", 1, XCO_FOREVER);
}

uintptr_t accept_one(xco_task_t *task, uintptr_t listener) {
    (void)task;
    return (uintptr_t)xco_io_accept((int)listener, NULL, XCO_FOREVER);
}

uintptr_t echo(xco_task_t *task, uintptr_t fd) {
    (void)task;
    char buffer[KIB];
    ssize_t count;
    while ((count = xco_io_read((int)fd, buffer, sizeof buffer, XCO_FOREVER)) > 0) {
        OK(xco_io_write_all((int)fd, buffer, (size_t)count, NULL, XCO_FOREVER));
    }
    OK(xco_io_close((int)fd));
    return (uintptr_t)count;
}

const char *formatted(const char *format, ...) {
    static _Thread_local char text[512];
    va_list arguments;
    va_start(arguments, format);
    CHECK(vsnprintf(text, sizeof text, format, arguments) < (int)sizeof text);
    va_end(arguments);
    return text;
}

void say(int fd, const char *text) {
    OK(xco_io_write_all(fd, text, strlen(text), NULL, patiently()));
}

void hear(int fd, const char *text) {
    char heard[KIB] = "";
    size_t length = strlen(text);
    CHECK(length < sizeof heard);
    for (size_t done = 0, count = 1; done < length && count > 0; done += count) {
        count = (size_t)OK(xco_io_read(fd, heard + done, length - done, patiently()));
    }
    CHECK_STR(heard, text);
}

void hear_end(int fd) {
    char byte;
    CHECK_EQ(xco_io_read(fd, &byte, 1, patiently()), 0);
}

static unsigned char pattern_at(size_t position) {
    return (unsigned char)(position ^ position >> 8 ^ position >> 16);
}

void make_pattern(unsigned char *bytes, size_t length, size_t position) {
    for (size_t i = 0; i < length; i++) {
        bytes[i] = pattern_at(position + i);
    }
}

void check_pattern(const unsigned char *bytes, size_t length, size_t position) {
    for (size_t i = 0; i < length; i++) {
        if (bytes[i] != pattern_at(position + i)) {
            FAIL("the stream differs at byte %zu", position + i);
        }
    }
}

uintptr_t read_pattern(xco_task_t *task, uintptr_t fd) {
    (void)task;
    unsigned char buffer[32 * KIB];
    size_t total = 0;
    int count;
    while ((count = OK(xco_io_read((int)fd, buffer, sizeof buffer, patiently()))) > 0) {
        check_pattern(buffer, (size_t)count, total);
        total += (size_t)count;
    }
    return total;
}

static void remove_scratch(void) {
    unlink(scratch_file);
    rmdir(scratch_directory);
}

const char *scratch_path(void) {
    if (scratch_file[0] == '\0') {
        CHECK(mkdtemp(scratch_directory) != NULL);
        snprintf(scratch_file, sizeof scratch_file, "%s/file", scratch_directory);
        atexit(remove_scratch);
    }
    return scratch_file;
}

void allow_descriptors(unsigned count) {
    struct rlimit limit;
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = count;
    if (setrlimit(RLIMIT_NOFILE, &limit) != 0) {
        test_skip(formatted("needs a limit of %u open files", count));
    }
}

/* Numbers are given out from the lowest, so any leak shows among the first few. */
int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < 1024; fd++) {
        count += is_open(fd);
    }
    return count;
}

int lowest_free_descriptor(void) {
    int fd = 0;
    while (is_open(fd)) {
        fd++;
    }
    return fd;
}

bool is_open(int fd) {
    return fcntl(fd, F_GETFD) >= 0;
}

bool is_nonblocking(int fd) {
    return OK(fcntl(fd, F_GETFL)) & O_NONBLOCK;
}

bool closes_on_exec(int fd) {
    return OK(fcntl(fd, F_GETFD)) & FD_CLOEXEC;
}

uint64_t cpu_time(void) {
    struct timespec time;
    CHECK_EQ(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time), 0);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

void check_idle(void) {
    settle();
    uint64_t before = cpu_time();
    CHECK_EQ(xco_fiber_sleep(80 * MS), 0);
    CHECK(cpu_time() - before < 20 * MS);
}

uintptr_t wait_at_gate(uintptr_t arg) {
    gate_arrivals++;
    while (!gate_is_open) {
        block_thread(2 * MS);
    }
    gate_departures++;
    return arg;
}

void await_arrivals(int count) {
    uint64_t deadline = patiently();
    while (gate_arrivals < count) {
        CHECK(now() < deadline);
        settle();
    }
}

void open_gate(void) {
    gate_is_open = true;
}

uintptr_t offload_gate(xco_task_t *task, uintptr_t arg) {
    (void)task;
    uintptr_t result = 0;
    int status = xco_io_offload(wait_at_gate, arg, &result, XCO_FOREVER);
    return status < 0 ? (uintptr_t)status : result;
}

xco_fiber_t *occupy_pool(void) {
    OK(xco_sched_set_pool_size(sched, 1));
    xco_fiber_t *fiber = spawn(offload_gate, 0);
    await_arrivals(1);
    return fiber;
}

static void *run_worker(void *own_sched) {
    CHECK_EQ(xco_sched_run(own_sched), 0);
    return NULL;
}

worker_t start_worker(xco_cotask_fn fn, uintptr_t arg) {
    worker_t worker;
    OK(xco_sched_new(&worker.sched, NULL));
    OK(xco_sched_spawn(worker.sched, fn, arg, NULL));
    CHECK_EQ(pthread_create(&worker.thread, NULL, run_worker, worker.sched), 0);
    return worker;
}

void finish_worker(worker_t worker) {
    CHECK_EQ(pthread_join(worker.thread, NULL), 0);
    xco_sched_free(worker.sched);
}
