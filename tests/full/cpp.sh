#!/bin/sh
# xco.hpp, under both compilers.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need g++ clang++

# compile_cpp COMPILER ARGUMENT...
compile_cpp() {
    "$@" -Wall -Wextra -Wpedantic -Wshadow -Werror -DXCO_MT -Iinclude -Ic_tests \
        -I"platform/$PLATFORM"
}

compile -c c_tests/test.c -o "$OUT/test.o"
for compiler in 'g++ -std=c++17' 'clang++ -std=c++20'; do
    # shellcheck disable=SC2086 # lists of words
    compile_cpp $compiler -g c_tests/cpp/header.cpp "$OUT/test.o" "$LIBDIR/libxco-sched.a" \
        $SCHED_LIBS -o "$OUT/header"
    run_cases "${compiler%% *}" "$OUT/header" "$@"
done

echo '#include <xco.hpp>' >"$OUT/old.cpp"
check_fails "an older standard is refused by name" "needs C++17" \
    compile_cpp g++ -std=c++14 -fsyntax-only "$OUT/old.cpp"

printf '#include <xco.hpp>\nint main() { return xco::run([] { return true; }); }\n' >"$OUT/bool.cpp"
check_fails "a body with another result is refused" "returns void or int" \
    compile_cpp g++ -std=c++17 -fsyntax-only "$OUT/bool.cpp"
