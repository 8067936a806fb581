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

names_are_readable() {
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile_cpp g++ -std=c++17 -g c_tests/observe/names.cpp "$LIBDIR/libxco-sched.a" $SCHED_LIBS \
        -o "$OUT/names"
    "$OUT/names" | tee "$OUT/dump"
    grep -F 'in shop::till<long>::open(long) (' "$OUT/dump"
    grep -F 'in f (' "$OUT/dump"
    ! grep -e _Z -e 'xco::sched' "$OUT/dump"
}
check "a report demangles C++, and shows none of the library's own frames" names_are_readable

echo '#include <xco.hpp>' >"$OUT/old.cpp"
check_fails "an older standard is refused by name" "needs C++17" \
    compile_cpp g++ -std=c++14 -fsyntax-only "$OUT/old.cpp"

printf '#include <xco.hpp>\nint main() { return xco::run([] { return true; }); }\n' >"$OUT/bool.cpp"
check_fails "a body with another result is refused" "returns void or int" \
    compile_cpp g++ -std=c++17 -fsyntax-only "$OUT/bool.cpp"
