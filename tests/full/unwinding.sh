#!/bin/sh
# What walks or cuts a stack: backtrace(3), frame pointers, C++ exceptions and longjmp. Also the
# notes that tell the loader which protections the libraries can bear.
# Cases: unwind
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
. tests/exceptions.sh
need g++ clang++ readelf nm

# exceptions LABEL VARIANTS
exceptions() {
    programs "exceptions+$2"
    check_exceptions "$1" "$program"
}

# fiber_exceptions LABEL VARIANTS
fiber_exceptions() {
    programs "fiber-exceptions+$2"
    for seed in 0 1 2; do
        check "$1, seed $seed: each fiber has its own exceptions" \
            prints "......the caller's own" "$program" "$seed"
    done
}

longjmp_is_fortified() {
    nm "$1" | grep __longjmp_chk
    silent "$1" longjmp
}

# marks FILE...: the protections that an object claims once it is linked with the files.
marks() {
    $CC -r -nostdlib "$OUT/protected.o" "$@" -o "$OUT/merged.o"
    readelf -n "$OUT/merged.o" >"$OUT/notes"
    grep -Eo 'SHSTK|IBT' "$OUT/notes" | xargs
}

shared_library_claims_nothing() {
    readelf -n "$1" >"$OUT/notes"
    ! grep -E 'SHSTK|IBT' "$OUT/notes"
}

exceptions "g++ libxco.a" gcc
exceptions "clang++ libxco.so" clang+shared
exceptions "g++ libxco-sched.so -DXCO_MT -fsanitize=address" gcc+xco-sched+shared+asan
fiber_exceptions "g++ libxco-sched.a -static-libstdc++" gcc+static-runtime
fiber_exceptions "clang++ libxco-sched.so" clang+shared

programs stacks+O2+fortified
check "longjmp works under _FORTIFY_SOURCE" longjmp_is_fortified "$program"

if [ "$PLATFORM" != x86_64 ]; then
    skip "backtraces from every instruction, and CET notes" "they are written for x86-64"
    exit 0
fi

for pair in xco:xco xco-mt:xco-mt xco-sched:with-fibers; do
    cases "lib${pair%:*}.a" "unwind+${pair#*:}" every_instruction
    cases "lib${pair%:*}.so" "unwind+${pair#*:}+shared" every_instruction
done

# The switch has no shadow stack, and Rust's functions have no landing pads.
echo 'int protected(void) { return 0; }' >"$OUT/protected.c"
compile -fcf-protection=full -c "$OUT/protected.c" -o "$OUT/protected.o"
check "an object by itself keeps its CET marks" prints "IBT SHSTK" marks
for archive in "$LIBDIR"/libxco*.a; do
    name=$(basename "$archive" .a)
    check "$name.a takes the CET marks off a program" prints "" marks -Wl,-u,xco_step "$archive"
    check "$name.so claims no CET support" shared_library_claims_nothing "$LIBDIR/$name.so"
done
