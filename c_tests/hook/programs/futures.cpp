// std::future, which waits on a futex. Only another fiber of the same thread can end each wait, so
// one that blocked the thread would never end.
#include <future>

#include "cxx.hpp"

namespace {

std::promise<int> first, second, for_thread;
std::shared_future<int> shared = first.get_future().share();
int served;

void get_shared() {
    require(shared.get() == 1, "every waiter gets the value");
    served++;
}

void wait_with_limits() {
    using namespace std::chrono;
    std::future<int> future = second.get_future();
    require(future.wait_for(milliseconds(1)) == std::future_status::timeout, "a wait times out");
    first.set_value(1);
    require(future.wait_until(system_clock::now() + hours(1)) == std::future_status::ready,
            "a value ends a timed wait");
    require(future.get() == 2, "the timed waiter gets the value");
    served++;
}

void wait_for_a_thread() {
    auto sum = std::async(std::launch::async, [] { return for_thread.get_future().get() + 1; });
    require(sum.get() == 4, "the result of a plain thread arrives");
    served++;
}

void provide() {
    shared.wait();
    require(nap_switches(), "the hooks are on");
    second.set_value(2);
    for_thread.set_value(3);
}

} // namespace

int main() {
    run_hooked({get_shared, get_shared, wait_for_a_thread, wait_with_limits, provide});
    require(served == 4, "every wait has ended");
}
