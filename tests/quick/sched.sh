#!/bin/sh
# The scheduler's C tests, on the static and the shared library.

# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# The reports are checked for file and line, so -g is not left to CFLAGS.
compile_objects() {
    for source; do
        compile -g -DXCO_MT -Iinclude -c "$source" -o "$OUT/obj/$(basename "$source" .c).o"
    done
}

# link_both NAME OBJECT...: makes NAME-static and NAME-shared.
link_both() {
    program=$OUT/$1
    shift
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile "$@" "$LIBDIR/libxco-sched.a" $SCHED_LIBS -pthread -o "$program-static"
    compile "$@" -L"$LIBDIR" -Wl,-rpath,"$LIBDIR" -lxco-sched -pthread -o "$program-shared"
}

# run_both NAME
run_both() {
    run_cases static "$OUT/$1-static"
    run_cases shared "$OUT/$1-shared"
}

# run_with_mprotect NAME
run_with_mprotect() (
    export XCO_STACK_GUARD=mprotect
    run_cases "static, mprotect guards" "$OUT/$1-static" stack
    run_cases "shared, mprotect guards" "$OUT/$1-shared" stack
)

unset XCO_STACK_GUARD XCO_IO_BACKEND
rm -rf "$OUT/obj"
mkdir "$OUT/obj"

check_fails "the header says that it needs XCO_MT" XCO_MT \
    compile -Iinclude -fsyntax-only examples/hello.c

compile_objects c_tests/test.c c_tests/sched/*.c
link_both sched "$OUT"/obj/*.o
run_both sched
run_with_mprotect sched

if [ "$(uname -s)" = Linux ]; then
    (
        export XCO_IO_BACKEND=io_uring
        if run "$OUT/sched-static" run_with_nothing_to_do >/dev/null 2>&1; then
            run_cases "static, io_uring" "$OUT/sched-static" -stack
        else
            skip io_uring "no scheduler could be made with it"
        fi
    )
fi

# Programs of their own, because they measure or replace the allocator of the whole process.
if getconf GNU_LIBC_VERSION >/dev/null 2>&1; then
    for name in memory scope_memory allocation; do
        compile_objects "c_tests/sched/linux/$name.c"
        link_both "$name" "$OUT/obj/test.o" "$OUT/obj/support.o" "$OUT/obj/$name.o"
        run_both "$name"
    done
    run_with_mprotect memory
    for name in tidying inner_stacks; do
        compile_objects "c_tests/sched/linux/$name.c"
        link_both "$name" "$OUT/obj/test.o" "$OUT/obj/support.o" "$OUT/obj/$name.o"
        run_cases static "$OUT/$name-static"
    done
else
    skip "memory and allocation" "these tests need Linux and glibc"
fi
