// Exceptions are thrown and caught on fibers that take turns, and then outside them.

#include <stdexcept>
#include <string>
#include <xco_sched.h>

static int destroyed;
static int caught;

struct Counted {
    ~Counted() {
        destroyed++;
    }
};

static void yield_and_throw(uintptr_t number) {
    Counted counted;
    xco_fiber_yield();
    throw std::runtime_error(std::to_string(number));
}

static uintptr_t catch_own(xco_task_t *, uintptr_t number) {
    try {
        yield_and_throw(number);
    } catch (const std::runtime_error &error) {
        caught += error.what() == std::to_string(number);
    }
    return 0;
}

int main() {
    xco_sched_t *sched;
    if (xco_sched_new(&sched, nullptr) < 0) {
        return 1;
    }
    xco_sched_spawn(sched, catch_own, 1, nullptr);
    xco_sched_spawn(sched, catch_own, 2, nullptr);
    int error = xco_sched_run(sched);
    xco_sched_free(sched);
    catch_own(nullptr, 3);
    return error != 0 || caught != 3 || destroyed != 3;
}
