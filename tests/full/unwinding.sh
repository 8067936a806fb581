#!/bin/sh
# What walks or cuts a stack: backtrace(3), frame pointers, C++ exceptions and longjmp. Also the
# notes that tell the loader which protections the libraries can bear.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
. tests/exceptions.sh
need g++ clang++ readelf nm

here=$ROOT/c_tests/tools

# exceptions COMPILER FILE FLAG...
exceptions() {
    label="$*"
    compiler=$1
    file=$2
    shift 2
    program=$OUT/exceptions
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    "$compiler" -std=c++11 -O2 -Wall -Wextra -Werror -Iinclude -I"platform/$PLATFORM" "$@" \
        "$here/exceptions.cpp" "$LIBDIR/$file" -Wl,-rpath,"$LIBDIR" $SCHED_LIBS -o "$program"
    check_exceptions "$label" "$program"
}

# fiber_exceptions COMPILER FILE FLAG...
fiber_exceptions() {
    label="$*"
    compiler=$1
    file=$2
    shift 2
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    "$compiler" -std=c++17 -O2 -Wall -Wextra -Werror -Iinclude -I"platform/$PLATFORM" -DXCO_MT "$@" \
        "$here/fiber_exceptions.cpp" "$LIBDIR/$file" -Wl,-rpath,"$LIBDIR" $SCHED_LIBS -o "$OUT/fibers"
    for seed in 0 1 2; do
        check "$label, seed $seed: each fiber has its own exceptions" \
            prints "......the caller's own" "$OUT/fibers" "$seed"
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

exceptions g++ libxco.a
exceptions clang++ libxco.so
exceptions g++ libxco-sched.so -DXCO_MT -fsanitize=address
fiber_exceptions g++ libxco-sched.a -static-libstdc++
fiber_exceptions clang++ libxco-sched.so

objects "$OUT/fortified" -O2 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 "$here/stacks.c"
link "$OUT/fortified/program" libxco.a "$OUT/fortified"/*.o
check "longjmp works under _FORTIFY_SOURCE" longjmp_is_fortified "$OUT/fortified/program"

if [ "$PLATFORM" != x86_64 ]; then
    skip "backtraces from every instruction, and CET notes" "they are written for x86-64"
    exit 0
fi

objects "$OUT/xco" "$here/unwind.c"
objects "$OUT/xco-mt" -DXCO_MT "$here/unwind.c"
objects "$OUT/xco-sched" -DXCO_MT -DTEST_SCHED "$here/unwind.c"
for name in xco xco-mt xco-sched; do
    for kind in a so; do
        # The dynamic linker's lazy binding is not ours to answer for.
        link "$OUT/unwind" "lib$name.$kind" -Wl,-z,now "$OUT/$name"/*.o
        run_cases "lib$name.$kind" "$OUT/unwind" every_instruction
    done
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
