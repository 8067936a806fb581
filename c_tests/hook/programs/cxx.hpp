// What the C++ programs share. Each exits with 0 if all is well.
#ifndef HOOK_CXX_HPP
#define HOOK_CXX_HPP

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <thread>

#include "xco_hook.h"

inline void require(bool condition, const char *what) {
    if (!condition) {
        std::fprintf(stderr, "not so: %s\n", what);
        std::exit(1);
    }
}

// Whether another fiber ran during a sleep.
inline bool nap_switches() {
    static int turns;
    int before = turns;
    xco_sched_spawn(
        xco_sched_self(), [](xco_task_t *, uintptr_t) -> uintptr_t { return ++turns; }, 0, nullptr);
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return turns != before;
}

// The same, where the stack is deeper than it was in any call that an exception has left.
__attribute__((noinline)) inline bool deep_nap_switches() {
    volatile char frame[16384];
    frame[0] = nap_switches();
    return frame[0];
}

// Runs each function as a fiber of one scheduler that has the hooks enabled.
inline void run_hooked(std::initializer_list<void (*)()> bodies) {
    xco_sched_t *sched;
    require(xco_sched_new(&sched, nullptr) == 0 && xco_hook_enable(sched) == 0, "it starts");
    auto call = [](xco_task_t *, uintptr_t body) -> uintptr_t {
        reinterpret_cast<void (*)()>(body)();
        return 0;
    };
    for (auto body : bodies) {
        require(xco_sched_spawn(sched, call, reinterpret_cast<uintptr_t>(body), nullptr) == 0,
                "a fiber starts");
    }
    require(xco_sched_run(sched) == 0, "it runs to the end");
    xco_sched_free(sched);
}

#endif
