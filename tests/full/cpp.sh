#!/bin/sh
# xco.hpp, under both compilers.
# Cases: wrappers
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need g++ clang++

cases g++ wrappers+gcc+cxx17 "$@"
cases clang++ wrappers+clang+cxx20 "$@"

# parse ARGUMENT...
parse() {
    g++ -fsyntax-only -Wall -Wextra -Werror -DXCO_MT -Iinclude -I"platform/$PLATFORM" "$@"
}

names_are_readable() {
    programs names+gcc
    "$program" | tee "$OUT/dump"
    grep -F 'in shop::till<long>::open(long) (' "$OUT/dump"
    grep -F 'in f (' "$OUT/dump"
    ! grep -e _Z -e 'xco::sched' "$OUT/dump"
}
check "a report demangles C++, and shows none of the library's own frames" names_are_readable

echo '#include <xco.hpp>' >"$OUT/old.cpp"
check_fails "an older standard is refused by name" "needs C++17" parse -std=c++14 "$OUT/old.cpp"

printf '#include <xco.hpp>\nint main() { return xco::run([] { return true; }); }\n' >"$OUT/bool.cpp"
check_fails "a body with another result is refused" "returns void or int" \
    parse -std=c++17 "$OUT/bool.cpp"
