// Each fiber has its own C++ exceptions. The argument is the scheduler's seed.
#include "xco_sched.h"

#include <cstdio>
#include <cstdlib>
#include <exception>

namespace {

void require(bool condition, const char *what) {
    if (!condition) {
        std::printf("wrong: %s\n", what);
        std::exit(1);
    }
}

// Even numbers wait in the scheduler, and odd ones through the core. Lower ones wait for longer, so
// the handlers end in no nested order.
void wait_a_while(uintptr_t number) {
    if (number % 2 == 0) {
        xco_fiber_sleep(10 - number % 3);
    } else {
        xco_yield(xco_sched_runtime(xco_sched_self()));
    }
}

struct WaitsWhileUnwinding {
    uintptr_t number;
    ~WaitsWhileUnwinding() {
        wait_a_while(number);
        require(std::uncaught_exceptions() == 1, "the count of exceptions in flight");
    }
};

uintptr_t throw_and_wait(xco_task_t *, uintptr_t number) {
    require(!std::current_exception() && std::uncaught_exceptions() == 0, "a new fiber has none");
    try {
        try {
            WaitsWhileUnwinding guard{number};
            throw number;
        } catch (...) {
            wait_a_while(number);
            wait_a_while(number + 1);
            throw;
        }
    } catch (uintptr_t caught) {
        require(caught == number, "the exception that is thrown again");
    }
    wait_a_while(number);
    require(!std::current_exception(), "none is left after the handler");
    std::printf(".");
    return 0;
}

} // namespace

int main(int, char **argv) {
    xco_sched_options_t options{};
    options.size = sizeof options;
    options.clock = XCO_CLOCK_VIRTUAL;
    options.seed = std::strtoull(argv[1], nullptr, 10);
    xco_sched_t *sched;
    require(xco_sched_new(&sched, &options) == 0, "xco_sched_new");
    for (uintptr_t number = 0; number < 6; number++) {
        require(xco_sched_spawn(sched, throw_and_wait, number, nullptr) == 0, "xco_sched_spawn");
    }
    try {
        try {
            throw "the caller's own";
        } catch (...) {
            require(xco_sched_run(sched) == 0, "xco_sched_run");
            throw;
        }
    } catch (const char *text) {
        std::printf("%s", text);
    }
    xco_sched_free(sched);
}
