// C++ statics and std::call_once, whose initialisers may block and may throw. If a second fiber got
// into an initialiser, the program would hang or abort.
#include <mutex>
#include <stdexcept>

#include "cxx.hpp"

namespace {

int attempts;

int fail_every_other_time() {
    if (++attempts % 2 == 1) {
        throw std::runtime_error("not this time");
    }
    return 42;
}

int initialise_a_static() {
    require(!nap_switches(), "the initialiser of a static blocks the thread");
    return fail_every_other_time();
}

void use_a_static() {
    static int value = initialise_a_static();
    require(value == 42, "the static has its value");
}

// The other fibers call it while the first is asleep in its initialiser.
void use_call_once() {
    static std::once_flag flag;
    static int value, inside;
    xco_fiber_t *caller = xco_fiber_self();
    std::call_once(flag, [caller] {
        require(caller == xco_fiber_self(), "a fiber runs the function that it passed");
        require(++inside == 1, "one fiber at a time is in the initialiser");
        require(nap_switches(), "the initialiser of std::call_once blocks only its fiber");
        inside--;
        value = fail_every_other_time();
    });
    require(value == 42, "std::call_once returns only when an initialiser has succeeded");
}

template <void (*use)()> void initialise() {
    try {
        use();
    } catch (const std::runtime_error &) {
    }
    require(deep_nap_switches(), "after an initialiser, however it ended, only the fiber blocks");
}

} // namespace

int main() {
    for (auto body : {&initialise<use_a_static>, &initialise<use_call_once>}) {
        attempts = 0;
        run_hooked({body, body, body});
        require(attempts == 2, "the initialiser ran until it succeeded, and no more");
    }
}
