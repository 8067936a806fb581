#!/bin/sh
# ASan, LSan and TSan, of gcc and of clang, on the libraries as they were built.
# Cases: core sched io tools sched-tools
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need gcc clang llvm-symbolizer

export ASAN_OPTIONS=detect_stack_use_after_return=1
export TSAN_OPTIONS=atexit_sleep_ms=0

planted_leak() {
    check "$1: a leak is reported" reports "$2" planted_leak "1234 byte(s) leaked" \
        "allocate_into lose_a_block"
}

planted_address() {
    check "$1: an overflow of a local is reported" reports "$2" planted_local_overflow \
        stack-buffer-overflow "write_at overflow_a_local"
    check "$1: an overflow of a block is reported" reports "$2" planted_block_overflow \
        heap-buffer-overflow "write_at overflow_a_block" overflow_a_block
    check "$1: a use after free is reported" reports "$2" planted_use_after_free \
        heap-use-after-free "write_at use_a_freed_block" "release_block use_a_freed_block"
    check "$1: a use after return is reported" reports "$2" planted_use_after_return \
        stack-use-after-return "write_at use_a_returned_frame"
    planted_leak "$@"
    with ASAN_OPTIONS=detect_stack_use_after_return=0 \
        check_silent "$1: correct programs are silent without fake stacks too" "$(basename "$2")"
}

planted_thread() {
    check "$1: a race is reported" reports "$2" planted_race "data race" \
        "bump_shared race_from_a_coroutine" "bump_shared race_from_a_thread"
}

planted_in_fibers() {
    [ "$sanitizer" != thread ] || return 0
    check "$1: a fiber's leak is reported" reports "$2" planted_fiber_leak "2345 byte(s) leaked" \
        "allocate_for_fiber hold_while_asleep"
    [ "$sanitizer" = address ] || return 0
    check "$1: an overflow in a fiber is reported" reports "$2" planted_fiber_overflow \
        heap-buffer-overflow "write_past overflow_in_a_fiber"
}

# on_library LIBRARY PROGRAM
on_library() {
    for kind in a:static so:shared; do
        label="$compiler $sanitizer, lib$1.${kind%:*}"
        check_silent "$label: correct programs are silent" "$2+$variants+${kind#*:}"
        "planted_$sanitizer" "$label" "$program"
        [ "$1" != xco-sched ] || planted_in_fibers "$label" "$program"
    done
}

# use address|thread|leak
use() {
    sanitizer=$1
    variants=$compiler+$(echo "$1" | cut -c 1)san+O1
}

with_compiler() {
    compiler=$1
    use "$([ "$compiler" = gcc ] && echo address || echo thread)"
    check_silent "$compiler $sanitizer: the core's tests are silent" "core+xco-mt+$variants" \
        -million -small_stack
    # Left out are those that overflow a stack on purpose or take minutes under a sanitizer, one
    # that forks in a fiber, after which TSan no longer follows switches, and those that call
    # pthread_exit in a fiber, which TSan forbids.
    cases "$compiler $sanitizer, scheduler" "sched+$variants" \
        -stack -ten_thousand -no_schedule_loses -that_a_fiber_forked -pthread_exit
    # Left out are the largest, two that count threads or forbid new ones, and one that leaves a
    # sanitizer no stack.
    cases "$compiler $sanitizer, I/O" "io+$variants" \
        -ten_thousand -can_start_no_thread -start_on_demand -needs_no_room

    for each in address thread leak; do
        use "$each"
        # By itself LSan follows frame pointers on a thread's own stack only, and it ignores a
        # block whose allocation it could not trace.
        [ "$each" != leak ] || export LSAN_OPTIONS=fast_unwind_on_malloc=0
        on_library xco tools
        on_library xco-sched sched-tools
    done
}

together with_compiler gcc clang
