/* xco.hpp, beside the C calls that it wraps. */
#include <vector>

#include "in_fiber.h"
#include "xco.hpp"

static uint64_t sum;

static int add(void *value) {
    sum += reinterpret_cast<uintptr_t>(value);
    return 0;
}

/* A batch is SIZE operations, each of which adds its index to `sum`. */
template <class Batch> static void time_batches(Batch batch) {
    start_clock(bench_now);
    for (size_t left = share(); left > 0; left--) {
        sum = 0;
        batch();
        REQUIRE(sum == bench_sum_below(size));
    }
    stop_clock(size * share());
}

/* Each scope has SIZE members. */
static void scopes() {
    time_batches([] {
        if (plain) {
            return in_fibers(size, add);
        }
        xco::scope scope;
        for (size_t i = 0; i < size; i++) {
            REQUIRE(scope.spawn([i] { sum += i; }) == 0);
        }
        REQUIRE(scope.close() == 0);
    });
}

/* SIZE mutexes are used in turn. */
static void locks() {
    std::vector<xco::mutex> mutexes(size);
    time_batches([&] {
        for (size_t i = 0; i < size; i++) {
            if (plain) {
                REQUIRE(xco_sched_mutex_lock(mutexes[i].native_handle(), XCO_FOREVER) == 0);
                sum += i;
                xco_sched_mutex_unlock(mutexes[i].native_handle());
            } else {
                std::lock_guard<xco::mutex> held(mutexes[i]);
                sum += i;
            }
        }
    });
}

static void push_deadlines(size_t count, uint64_t time) {
    if (count == 0) {
        return;
    }
    sum += count - 1;
    if (plain) {
        xco_fiber_deadline_t frame;
        xco_fiber_push_deadline(&frame, time);
        push_deadlines(count - 1, time - 1);
        REQUIRE(!xco_fiber_pop_deadline(&frame));
    } else {
        xco::deadline frame(time);
        push_deadlines(count - 1, time - 1);
        REQUIRE(!frame.pop());
    }
}

/* They are nested SIZE deep, and each is earlier than the one before. */
static void deadlines() {
    uint64_t time = xco_fiber_deadline(FAR_AWAY);
    time_batches([time] { push_deadlines(size, time); });
}

FIBER_MAIN({"hpp-scope", scopes}, {"hpp-lock", locks}, {"hpp-deadline", deadlines})
