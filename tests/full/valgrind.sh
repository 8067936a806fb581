#!/bin/sh
# Valgrind's memcheck on the libraries as they were built.
# Cases: tools sched-tools core
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/tools.sh
need valgrind

RUNNER='valgrind --quiet --error-exitcode=99 --leak-check=full --fair-sched=yes'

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

# with_kind a|so
with_kind() {
    linkage=$([ "$1" = a ] && echo static || echo shared)
    check_silent "libxco.$1: correct programs are silent" "tools+$linkage"
    check_silent "libxco-sched.$1: correct programs are silent" "sched-tools+$linkage"
    planted "libxco-sched.$1" "$program"
}

together with_kind a so

if XCO_IO_BACKEND=io_uring "$OUT/sched-tools+static" from_the_kernel >/dev/null 2>&1; then
    with XCO_IO_BACKEND=io_uring \
        check_silent "what io_uring has read is defined" sched-tools+static from_the_kernel
else
    skip "what io_uring has read is defined" "io_uring does not work here"
fi

# One case reads a used stack, whose bytes are undefined.
check_silent "the core's tests of coroutines are silent" core+xco-mt+O1+frames \
    coroutine await cotask stack suspend -million -any_base_and_length
