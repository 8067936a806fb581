// C++ statics and std::call_once, whose initialisers may block and may throw. It exits with 0 if
// all is well; if a second fiber got into an initialiser, it would hang or abort.
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <stdexcept>
#include <thread>

#include "xco_hook.h"

namespace {

int attempts, turns;

void require(bool condition, const char *what) {
    if (!condition) {
        std::fprintf(stderr, "not so: %s\n", what);
        std::exit(1);
    }
}

// Whether another fiber ran during a sleep.
bool nap_switches() {
    int before = turns;
    xco_sched_spawn(
        xco_sched_self(), [](xco_task_t *, uintptr_t) -> uintptr_t { return ++turns; }, 0, nullptr);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return turns != before;
}

int fail_every_other_time() {
    require(!nap_switches(), "an initialiser blocks the thread");
    if (++attempts % 2 == 1) {
        throw std::runtime_error("not this time");
    }
    return 42;
}

void use_a_static() {
    static int value = fail_every_other_time();
    require(value == 42, "the static has its value");
}

void use_call_once() {
    static std::once_flag flag;
    std::call_once(flag, fail_every_other_time);
}

// The stack is deeper here than it was in the initialiser.
__attribute__((noinline)) bool deep_nap_switches() {
    volatile char frame[16384];
    frame[0] = nap_switches();
    return frame[0];
}

uintptr_t initialise(xco_task_t *, uintptr_t use) {
    try {
        reinterpret_cast<void (*)()>(use)();
    } catch (const std::runtime_error &) {
    }
    require(deep_nap_switches(), "after an initialiser, however it ended, only the fiber blocks");
    return 0;
}

} // namespace

int main() {
    xco_sched_t *sched;
    require(xco_sched_new(&sched, nullptr) == 0 && xco_hook_enable(sched) == 0, "it starts");
    for (auto use : {use_a_static, use_call_once}) {
        for (int fiber = 0; fiber < 3; fiber++) {
            xco_sched_spawn(sched, initialise, reinterpret_cast<uintptr_t>(use), nullptr);
        }
        require(xco_sched_run(sched) == 0, "it runs to the end");
    }
    require(attempts == 4, "each initialiser ran until it succeeded, and no more");
    xco_sched_free(sched);
}
