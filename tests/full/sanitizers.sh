#!/bin/sh
# ASan, LSan and TSan, of gcc and of clang, on the libraries as they were built.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need gcc clang llvm-symbolizer

export ASAN_OPTIONS=detect_stack_use_after_return=1
export TSAN_OPTIONS=atexit_sleep_ms=0
here=$ROOT/c_tests/tools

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
    ASAN_OPTIONS=detect_stack_use_after_return=0
    check "$1: correct programs are silent without fake stacks too" silent "$2"
    ASAN_OPTIONS=detect_stack_use_after_return=1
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

# on_library SANITIZER LIBRARY FLAG...
on_library() {
    sanitizer=$1
    name=$2
    shift 2
    folder=$OUT/$CC-$sanitizer-$name
    objects "$folder" -fsanitize="$sanitizer" "$@" \
        "$here/stacks.c" "$here/leaks.c" "$here/threads.c"
    for kind in a so; do
        label="$CC $sanitizer, lib$name.$kind"
        link "$folder/$kind" "lib$name.$kind" -fsanitize="$sanitizer" "$folder"/*.o
        check "$label: correct programs are silent" silent "$folder/$kind"
        "planted_$sanitizer" "$label" "$folder/$kind"
        [ "$name" != xco-sched ] || planted_in_fibers "$label" "$folder/$kind"
    done
}

# The core's own tests, where a report fails its case.
core_tests() {
    link "$OUT/core-$1" libxco-mt.a -fsanitize="$1" -DXCO_MT c_tests/core/*.c c_tests/test.c
    check "$CC $1: the core's tests are silent" silent "$OUT/core-$1" -million -small_stack
}

# The scheduler's, less those that overflow a stack on purpose or take minutes under a sanitizer,
# one that forks in a fiber, after which TSan no longer follows switches, and those that call
# pthread_exit in a fiber, which TSan forbids.
scheduler_tests() {
    link "$OUT/sched-$1" libxco-sched.a -fsanitize="$1" -DXCO_MT c_tests/sched/*.c c_tests/test.c
    check "$CC $1: the scheduler's tests pass" \
        "$OUT/sched-$1" -stack -ten_thousand -no_schedule_loses -that_a_fiber_forked -pthread_exit
}

# Those of I/O, less the largest, two that count threads or forbid new ones, and one that leaves a
# sanitizer no stack.
io_tests() {
    link "$OUT/io-$1" libxco-sched.a -fsanitize="$1" -DXCO_MT c_tests/io/*.c \
        c_tests/sched/support.c c_tests/test.c
    check "$CC $1: the I/O tests pass" \
        "$OUT/io-$1" -ten_thousand -can_start_no_thread -start_on_demand -needs_no_room
}

with_compiler() {
    CC=$1
    case $CC in
    gcc) wide=address ;;
    clang) wide=thread ;;
    esac
    core_tests "$wide"
    scheduler_tests "$wide"
    io_tests "$wide"
    for each in address thread leak; do
        # By itself LSan follows frame pointers on a thread's own stack only, and it ignores a
        # block whose allocation it could not trace.
        [ "$each" != leak ] || export LSAN_OPTIONS=fast_unwind_on_malloc=0
        on_library "$each" xco
        on_library "$each" xco-sched -DXCO_MT "$here/fibers.c"
    done
}

together with_compiler gcc clang
