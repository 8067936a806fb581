// C++ exceptions in coroutines. The argument names the case.
#include "xco.h"

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <string>

namespace {

char stacks[2][256 * 1024];
xco_coro_t first;
xco_coro_t second;

struct Noisy {
    ~Noisy() {
        std::printf("unwound ");
    }
};

void suspend_then_throw(uintptr_t number) {
    Noisy noisy;
    xco_suspend(0);
    throw number;
}

uintptr_t catch_own(uintptr_t number) {
    try {
        suspend_then_throw(number);
    } catch (uintptr_t caught) {
        std::printf("%d ", static_cast<int>(caught));
    }
    return 0;
}

uintptr_t let_escape(uintptr_t number) {
    suspend_then_throw(number);
    return 0;
}

uintptr_t suspend_in_handler(uintptr_t number) {
    try {
        try {
            throw number;
        } catch (...) {
            xco_suspend(0);
            throw;
        }
    } catch (uintptr_t caught) {
        std::printf("%d ", static_cast<int>(caught));
    }
    return 0;
}

// The way to wait after a failure: take the exception out of the handler first.
uintptr_t suspend_after_handler(uintptr_t number) {
    std::exception_ptr failure;
    try {
        throw number;
    } catch (...) {
        failure = std::current_exception();
    }
    xco_suspend(0);
    try {
        std::rethrow_exception(failure);
    } catch (uintptr_t caught) {
        std::printf("%d ", static_cast<int>(caught));
    }
    return 0;
}

void run_two(xco_fn body, xco_coro_t &resumed_first, xco_coro_t &resumed_last) {
    xco_spawn(&first, body, stacks[0], sizeof stacks[0], 1);
    xco_spawn(&second, body, stacks[1], sizeof stacks[1], 2);
    xco_step(&resumed_first.base, 0);
    xco_step(&resumed_last.base, 0);
}

} // namespace

int main(int, char **argv) {
    std::set_terminate([] {
        std::printf("terminated ");
        std::fflush(stdout);
        std::_Exit(0);
    });
    const std::string name = argv[1];
    try {
        if (name == "caught") {
            run_two(catch_own, first, second);
        } else if (name == "escaping") {
            run_two(let_escape, first, second);
        } else if (name == "nested-handlers") {
            run_two(suspend_in_handler, second, first);
        } else if (name == "crossed-handlers") {
            run_two(suspend_in_handler, first, second);
        } else if (name == "saved") {
            run_two(suspend_after_handler, first, second);
        }
    } catch (...) {
        std::printf("the resumer caught it ");
    }
}
