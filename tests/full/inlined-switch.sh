#!/bin/sh
# XCO_INLINE_SWITCH: it behaves as the library's switch does, mixes with it, and misleads no tool.
# Cases: core mixed-switch unwind sched-tools stacks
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

# build PROGRAM: builds it with $compiler and the inlined switch, and sets $built to that name.
build() {
    built=$1+$compiler+inlined
    programs "$built"
    nm "$program" | grep -q xco__inlined_landing || fail "$program lacks the inlined switch"
}

suspended_is_shown() {
    debug -ex 'break stop_here' -ex 'run --no-fork coroutines' -ex 'xco bt -full suspended' \
        "$program" | tee "$program.gdb"
    [ "$(grep '^#' "$program.gdb" | stacks)" = "suspend_holding suspended_body" ]
    grep -q "sum = 4242" "$program.gdb"
}

with_compiler() {
    compiler=$1
    library=$([ "$1" = gcc ] && echo xco || echo xco-mt)
    build "core+$library+O2"
    cases "$1, $library, core" "$built" -million
    for syntax in att intel; do
        build "mixed-switch+$library+O2+$syntax"
        cases "$1, $library, $syntax syntax" "$built"
    done
    build "unwind+$library"
    cases "$1, $library" "$built" every_instruction
    check "$1, $library: gdb's backtrace is whole from every instruction" steps_are_whole "$program"

    build parked
    check "$1: xco bt shows a suspended coroutine and its locals" suspended_is_shown

    build sched-tools+asan
    check_silent "$1 address: correct programs are silent" "$built"
    check "$1 address: an overflow is reported" reports "$program" \
        planted_local_overflow stack-buffer-overflow "write_at overflow_a_local"
    build sched-tools+tsan
    check_silent "$1 thread: correct programs are silent" "$built"
    check "$1 thread: a race is reported" reports "$program" planted_race "data race" \
        "bump_shared race_from_a_coroutine"

    build stacks
    with RUNNER='valgrind --quiet --error-exitcode=99' \
        check_silent "$1 valgrind: correct programs are silent" "$built"
}

export TSAN_OPTIONS=atexit_sleep_ms=0
together with_compiler gcc clang

compiler=gcc
build mixed-switch+with-fibers+O2
cases xco-sched "$built"

check_fails "it does not link with a shared library" needs_static_library \
    programs unwind+inlined+shared
