#!/bin/sh
# Valgrind's memcheck on the libraries as they were built.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need valgrind

RUNNER='valgrind --quiet --error-exitcode=99 --leak-check=full --fair-sched=yes'
here=$ROOT/c_tests/tools

ends_at_the_entry() {
    grep -q xco_platform_entry "$1"
    ! grep -F '???' "$1"
}

planted() {
    check "$1: an overflow of a block is reported" reports "$2" planted_block_overflow \
        "0 bytes after a block of size 16" "write_at overflow_a_block" overflow_a_block
    check "$1: its stacks end at the coroutine's entry" \
        ends_at_the_entry "$2.planted_block_overflow.report"
    check "$1: a use after free is reported" reports "$2" planted_use_after_free \
        "Invalid write" "write_at use_a_freed_block" "release_block use_a_freed_block"
    check "$1: a branch on an unset local is reported" reports "$2" planted_unset_local \
        "uninitialised value" "branch_on read_an_unset_local"
    check "$1: a leak is reported" reports "$2" planted_leak \
        "1,234 bytes in 1 blocks are definitely lost" "allocate_into lose_a_block"
    check "$1: a fiber's leak is reported" reports "$2" planted_fiber_leak \
        "2,345 bytes in 1 blocks are definitely lost" "allocate_for_fiber hold_while_asleep"
    check "$1: an overflow in a fiber is reported" reports "$2" planted_fiber_overflow \
        "0 bytes after a block of size 16" "write_past overflow_in_a_fiber"
}

with_kind() {
    for name in xco xco-sched; do
        program=$OUT/$name/$1
        link "$program" "lib$name.$1" "$OUT/$name"/*.o
        check "lib$name.$1: correct programs are silent" silent "$program"
    done
    planted "lib$name.$1" "$program"
}

objects "$OUT/xco" "$here/stacks.c" "$here/leaks.c" "$here/threads.c"
objects "$OUT/xco-sched" -DXCO_MT "$here/stacks.c" "$here/leaks.c" "$here/threads.c" \
    "$here/fibers.c"
together with_kind a so

on_io_uring() {
    export XCO_IO_BACKEND=io_uring
    "$@"
}

if (on_io_uring "$OUT/xco-sched/a" from_the_kernel >/dev/null 2>&1); then
    check "what io_uring has read is defined" \
        on_io_uring silent "$OUT/xco-sched/a" from_the_kernel
else
    skip "what io_uring has read is defined" "io_uring does not work here"
fi

# One case reads a used stack, whose bytes are undefined.
link "$OUT/core" libxco-mt.a -DXCO_MT c_tests/core/*.c c_tests/test.c
check "the core's tests of coroutines are silent" \
    silent "$OUT/core" coroutine await cotask stack suspend -million -any_base_and_length
