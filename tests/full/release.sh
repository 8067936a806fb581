#!/bin/sh
# Programs built with the headers of release 1.0.0 work with today's shared libraries. The programs
# are that release's own tests and examples. They come from git, so that no edit can adapt them.
# Cases: core sched io
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need git readelf

commit=5c903c0
old=$OUT/1.0.0
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    skip "release 1.0.0" "its commit, $commit, is not here (try git fetch --unshallow)"
    exit 0
fi
rm -rf "$old"
mkdir "$old"
git archive "$commit" c_tests examples include platform tests/abi | tar -x -C "$old"
cd "$old"

# build PROGRAM LIBRARY ARGUMENT...: compiles with none of today's files in reach. The library is
# named as an old program names it, and every symbol must be found at start-up.
build() {
    program=$1
    library=$2
    shift 2
    [ "$library" = xco ] || set -- -DXCO_MT "$@"
    # shellcheck disable=SC2086 # CC is a list of words.
    $CC -std=c11 -g -Iinclude -I"platform/$PLATFORM" -Ic_tests "$@" -pthread -o "$program" \
        -L"$LIBDIR" -Wl,-rpath,"$LIBDIR",-z,now -l:"lib$library.so.1" -lm
}

# still_exports LIBRARY MANIFEST...
still_exports() {
    readelf -W --dyn-syms "$LIBDIR/lib$1.so.1" | awk '$7 != "UND" { print $8 }' >exported
    shift
    awk '$1 == "function" || $1 == "object" { print $2 }' "$@" >promised
    [ -s promised ]
    ! grep -vxFf exported promised
}

check "xco exports all that it did" still_exports xco tests/abi/xco.manifest
check "xco-mt exports all that it did" still_exports xco-mt tests/abi/xco-mt.manifest
check "xco-sched exports all that it did" \
    still_exports xco-sched tests/abi/xco-mt.manifest tests/abi/xco-sched.manifest

# With optimisation, so that the old header's inline functions work on today's structs.
for library in xco xco-mt xco-sched; do
    build "core-$library" "$library" -O1 c_tests/test.c c_tests/core/*.c
    run_cases "$library, core" "./core-$library" -million
done

# The cases that required one of that release's faults are left out.
outdated=$(sed -n 's/^\([a-z0-9_][a-z0-9_]*\).*/-\1/p' "$ROOT/tests/abi/outdated-1.0.0.txt")

unset XCO_STACK_GUARD XCO_IO_BACKEND
build probe xco-sched c_tests/io/programs/probe.c
build sched xco-sched -O1 c_tests/test.c c_tests/sched/*.c
build io xco-sched c_tests/test.c c_tests/sched/support.c c_tests/io/*.c
# shellcheck disable=SC2086 # outdated is a list of words.
run_cases "xco-sched" ./sched $outdated
for XCO_IO_BACKEND in epoll io_uring; do
    export XCO_IO_BACKEND
    if refusal=$(run ./probe); then
        # shellcheck disable=SC2086
        run_cases "xco-sched, $XCO_IO_BACKEND" ./io $outdated
    else
        skip "$XCO_IO_BACKEND" "refused here: $refusal"
    fi
done
unset XCO_IO_BACKEND

# prints_the_same EXAMPLE LIBRARY
prints_the_same() {
    build example "$2" -O2 "examples/$1.c"
    run ./example >printed
    diff -u "examples/expected/$1.out" printed
}

for example in generator:xco poll_host:xco state_machine:xco task_group:xco worker_thread:xco-mt \
    hello:xco-sched pipeline:xco-sched; do
    check "examples/${example%:*}.c prints what it did" \
        prints_the_same "${example%:*}" "${example#*:}"
done
