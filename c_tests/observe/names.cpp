// How reports spell the names of functions.
#include <xco.hpp>

namespace shop {
template <typename T> struct till {
    __attribute__((noinline)) int open(T) { return xco_sched_dump(xco_sched_self(), 1) + 1; }
};
} // namespace shop

extern "C" __attribute__((noinline)) int f() {
    return shop::till<long>().open(1) + 1;
}

int main() {
    return xco::run([] { return f() - 2; });
}
