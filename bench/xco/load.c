/* Operations whose cost must not depend on how much else the scheduler holds. SIZE is that load.
 * Times are processor time, since none of this waits. */
#include <errno.h>
#include <unistd.h>
#include <xco_sched.h>

#include "bench.h"

static xco_sched_t *sched;
static size_t load, operations, done;
static int quiet[2], active[2];

static xco_fiber_t **spawn_crowd(xco_cotask_fn body) {
    xco_fiber_t **crowd = bench_alloc(load, sizeof *crowd);
    for (size_t i = 0; i < load; i++) {
        REQUIRE(xco_sched_spawn(sched, body, i, &crowd[i]) == 0);
    }
    REQUIRE(xco_fiber_yield() == 0);
    return crowd;
}

static size_t round_count(void) {
    return (operations + load - 1) / load;
}

static uintptr_t keep_reading(xco_task_t *task, uintptr_t leader) {
    (void)task;
    char byte;
    while (xco_io_read(active[0], &byte, 1, XCO_FOREVER) == 1) {
        if (++done < operations) {
            REQUIRE(write(active[1], "x", 1) == 1);
        } else {
            xco_fiber_wake((xco_fiber_t *)leader);
        }
    }
    return 0;
}

/* One byte goes round the readers of one pipe. */
static void wake_readers(void) {
    for (size_t i = 0; i < load; i++) {
        REQUIRE(xco_sched_spawn(sched, keep_reading, (uintptr_t)xco_fiber_self(), NULL) == 0);
    }
    REQUIRE(xco_fiber_yield() == 0);
    uint64_t started = bench_cpu_now();
    REQUIRE(write(active[1], "x", 1) == 1);
    REQUIRE(xco_fiber_park(XCO_FOREVER) == 0);
    REQUIRE(done == operations);
    bench_report("time", bench_cpu_now() - started, operations);
}

static void wake_all(xco_fiber_t **crowd) {
    for (size_t i = 0; i < load; i++) {
        REQUIRE(xco_fiber_wake(crowd[i]));
    }
    REQUIRE(xco_fiber_yield() == 0);
}

/* Times rounds in which each of a crowd of parked fibers is woken, and does one operation. */
static void time_rounds(xco_cotask_fn body, int wakes_per_operation) {
    xco_fiber_t **crowd = spawn_crowd(body);
    uint64_t started = bench_cpu_now();
    for (size_t round = 1; round <= round_count(); round++) {
        for (int i = 0; i < wakes_per_operation; i++) {
            wake_all(crowd);
        }
        while (done < round * load) {
            REQUIRE(xco_fiber_yield() == 0);
        }
    }
    bench_report("time", bench_cpu_now() - started, done);
}

static uintptr_t keep_waiting(xco_task_t *task, uintptr_t unused) {
    (void)task;
    while (xco_fiber_park(XCO_FOREVER) == 0) {
        done += xco_fiber_wait_fd(quiet[0], XCO_READABLE, XCO_FOREVER) == -EINTR;
    }
    return unused;
}

static void start_waits(void) {
    time_rounds(keep_waiting, 2);
}

static uintptr_t keep_submitting(xco_task_t *task, uintptr_t unused) {
    (void)task;
    char byte;
    while (xco_fiber_park(XCO_FOREVER) == 0) {
        xco_io_op_t io = {.op.kind = XCO_IO_READ, .fd = quiet[0], .buffer = &byte, .length = 1};
        xco_op_submit(xco_sched_runtime(sched), &io.op);
        REQUIRE(write(active[1], "x", 1) == 1);
        REQUIRE(xco_io_read(active[0], &byte, 1, XCO_FOREVER) == 1);
        REQUIRE(xco_fiber_yield() == 0);
        xco_op_cancel(&io.op);
        done += xco_await(xco_sched_runtime(sched), &io.op.done.base) == XCO_OP_CANCELLED;
    }
    return unused;
}

static void read_beside_ops(void) {
    time_rounds(keep_submitting, 1);
}

static uintptr_t count_self(xco_task_t *task, uintptr_t unused) {
    (void)task;
    done++;
    return unused;
}

static void use_many_sizes(void) {
    size_t count = round_count() * load;
    uint64_t started = bench_cpu_now();
    for (size_t i = 0; i < count; i++) {
        xco_fiber_options_t options = {.size = sizeof options, .stack_size = (4 + i % load) << 14};
        REQUIRE(xco_sched_spawn_with(sched, count_self, 0, &options, NULL) == 0);
        REQUIRE(xco_fiber_yield() == 0);
    }
    REQUIRE(done == count);
    bench_report("time", bench_cpu_now() - started, count);
}

static uintptr_t lead(xco_task_t *task, uintptr_t workload) {
    (void)task;
    ((void (*)(void))workload)();
    xco_sched_cancel_all(sched);
    return 0;
}

static void run(void (*workload)(void), size_t size, size_t iterations) {
    load = size;
    operations = iterations;
    REQUIRE(xco_sched_new(&sched, NULL) == 0);
    REQUIRE(xco_io_pipe(quiet) == 0 && xco_io_pipe(active) == 0);
    REQUIRE(xco_sched_spawn(sched, lead, (uintptr_t)workload, NULL) == 0);
    REQUIRE(xco_sched_run(sched) == 0);
}

static void run_readers(size_t size, size_t iterations) {
    run(wake_readers, size, iterations);
}

static void run_waits(size_t size, size_t iterations) {
    run(start_waits, size, iterations);
}

static void run_ops(size_t size, size_t iterations) {
    run(read_beside_ops, size, iterations);
}

static void run_sizes(size_t size, size_t iterations) {
    run(use_many_sizes, size, iterations);
}

int main(int argc, char **argv) {
    static const bench_workload_t workloads[] = {
        {"load-readers", run_readers},
        {"load-waits", run_waits},
        {"load-ops", run_ops},
        {"load-sizes", run_sizes},
        {NULL, NULL},
    };
    return bench_main(argc, argv, workloads);
}
