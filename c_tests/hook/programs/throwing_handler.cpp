// Signal handlers that are left by an exception.
#include <csignal>

#include "cxx.hpp"

namespace {

// The compiler takes a direct call of raise for one that cannot throw.
int (*volatile send_signal)(int) = std::raise;

void throw_number(int number) {
    require(!nap_switches(), "a handler blocks the thread");
    throw number;
}

void catch_from_a_handler() {
    try {
        send_signal(SIGUSR1);
        require(false, "the handler throws");
    } catch (int number) {
        require(number == SIGUSR1, "the handler's exception arrives");
    }
}

void catch_inside_a_handler(int) {
    catch_from_a_handler();
    require(!nap_switches(), "the outer handler still blocks the thread");
}

void leave_handlers() {
    catch_from_a_handler();
    require(deep_nap_switches(), "after the exception, only the fiber blocks");
    send_signal(SIGUSR2);
    require(deep_nap_switches(), "after the outer handler, only the fiber blocks");
}

void handle(int number, void (*handler)(int)) {
    struct sigaction action = {};
    action.sa_handler = handler;
    // An exception does not restore the signal mask.
    action.sa_flags = SA_NODEFER;
    require(sigaction(number, &action, nullptr) == 0, "the handler is installed");
}

} // namespace

int main() {
    handle(SIGUSR1, throw_number);
    handle(SIGUSR2, catch_inside_a_handler);
    run_hooked({leave_handlers});
    run_hooked({leave_handlers});
}
