#!/bin/sh
# XCO_INLINE_SWITCH: it behaves as the library's switch does, mixes with it, and misleads no tool.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh

case $PLATFORM-$(uname -s) in
x86_64-Linux) ;;
*)
    skip "the inlined switch" "it is written for x86-64 Linux"
    exit 0
    ;;
esac
need gcc clang gdb valgrind nm

here=$ROOT/c_tests/tools
with_frames="$CFLAGS -DXCO_INLINE_SWITCH"
optimised='-O2 -g -gdwarf-4 -DXCO_INLINE_SWITCH'

# build NAME LIBRARY ARGUMENT...: makes $program, and makes sure that the switch is in it.
build() {
    program=$OUT/$CC-$1
    archive=lib$2.a
    shift 2
    link "$program" "$archive" -Wl,-z,now "$@" c_tests/test.c
    nm "$program" | grep -q xco__inlined_landing || fail "$program lacks the inlined switch"
}

debug() {
    gdb -batch -nx -iex 'set debuginfod enabled off' -x platform/gdb/xco-gdb.py "$@" 2>&1
}

steps_are_whole() {
    debug -ex 'break switch_in_every_way' -ex "run --no-fork coroutines_switch" \
        -x "$here/step.py" "$program" | grep "every backtrace was whole"
}

suspended_is_shown() {
    debug -ex 'break stop_here' -ex 'run --no-fork coroutines' -ex 'xco bt -full suspended' \
        "$program" | tee "$program.gdb"
    [ "$(grep '^#' "$program.gdb" | stacks)" = "suspend_holding suspended_body" ]
    grep -q "sum = 4242" "$program.gdb"
}

under_valgrind() {
    RUNNER='valgrind --quiet --error-exitcode=99' silent "$program"
}

# with_library LIBRARY FLAG...
with_library() {
    name=$1
    shift
    CFLAGS=$optimised
    build core "$name" "$@" c_tests/core/*.c
    check "$CC, $name: the core's tests pass" run "$program" -million
    for syntax in att intel; do
        build mixed "$name" "$@" -masm=$syntax c_tests/ports/inlined.c "$OUT/registers.o"
        run_cases "$CC, $name, $syntax syntax" "$program"
    done
    CFLAGS=$with_frames
    build unwind "$name" "$@" "$here/unwind.c"
    run_cases "$CC, $name" "$program" every_instruction
    check "$CC, $name: gdb's backtrace is whole from every instruction" steps_are_whole
}

with_compiler() {
    CC=$1
    case $CC in
    gcc) with_library xco ;;
    clang) with_library xco-mt -DXCO_MT ;;
    esac

    build parked xco "$here/parked.c"
    check "$CC: xco bt shows a suspended coroutine and its locals" suspended_is_shown

    for sanitizer in address thread; do
        build "$sanitizer" xco-sched -DXCO_MT -fsanitize=$sanitizer "$here/stacks.c" \
            "$here/threads.c" "$here/fibers.c"
        check "$CC $sanitizer: correct programs are silent" silent "$program"
    done
    check "$CC thread: a race is reported" reports "$program" planted_race "data race" \
        "bump_shared race_from_a_coroutine"
    check "$CC address: an overflow is reported" reports "$OUT/$CC-address" \
        planted_local_overflow stack-buffer-overflow "write_at overflow_a_local"

    build valgrind xco "$here/stacks.c"
    check "$CC valgrind: correct programs are silent" under_valgrind
}

compile -c c_tests/ports/x86_64.S -o "$OUT/registers.o"
export TSAN_OPTIONS=atexit_sleep_ms=0
together with_compiler gcc clang

CFLAGS=$optimised
build fibers xco-sched -DXCO_MT -DTEST_SCHED c_tests/ports/inlined.c "$OUT/registers.o"
run_cases xco-sched "$program"

check_fails "it does not link with a shared library" needs_static_library \
    link "$OUT/shared" libxco.so "$here/unwind.c" c_tests/test.c
