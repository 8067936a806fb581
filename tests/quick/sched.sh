#!/bin/sh
# The scheduler's C tests, on the static and the shared library.
# Cases: sched memory scope_memory allocation tidying inner_stacks
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# on_both PROGRAM LABEL_END [FILTER...]
on_both() {
    name=$1 label_end=$2
    shift 2
    cases "static$label_end" "$name" "$@"
    cases "shared$label_end" "$name+shared" "$@"
}

unset XCO_STACK_GUARD XCO_IO_BACKEND

check_fails "the header says that it needs XCO_MT" XCO_MT \
    compile -Iinclude -fsyntax-only examples/hello.c

on_both sched ''
with XCO_STACK_GUARD=mprotect on_both sched ", mprotect guards" stack

if [ "$(uname -s)" = Linux ]; then
    if with XCO_IO_BACKEND=io_uring run "$OUT/sched" run_with_nothing_to_do >/dev/null 2>&1; then
        with XCO_IO_BACKEND=io_uring cases "static, io_uring" sched -stack
    else
        skip io_uring "no scheduler could be made with it"
    fi
fi

# Programs of their own, because they measure or replace the allocator of the whole process.
need_glibc
on_both memory ''
on_both scope_memory ''
on_both allocation ''
with XCO_STACK_GUARD=mprotect on_both memory ", mprotect guards" stack
cases static tidying
cases static inner_stacks
