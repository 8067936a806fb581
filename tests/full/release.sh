#!/bin/sh
# Programs built with the headers of an earlier commit work with today's shared libraries. The
# programs are that commit's own tests and examples. They come from git, so that no edit can adapt
# them. tests/abi/outdated-NAME.txt lists the cases that are left out.
# Cases: core sched memory scope_memory allocation tidying io figures stalls hook sim disk
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need git readelf
need_glibc

# Not under $OUT, whose path may be too long for a Unix socket.
SCRATCH=$(mktemp -d)
export SCRATCH
trap 'rm -rf "$SCRATCH"; [ ! -e "$failure_mark" ] || exit 1' EXIT
trap 'exit 1' INT TERM
unset XCO_STACK_GUARD XCO_IO_BACKEND

# The functions from here on run in the folder of one commit, with none of today's files in reach.

# old_cc LIBRARY ARGUMENT...: compiles for that library.
old_cc() {
    [ "$1" = xco ] || set -- "$@" -DXCO_MT
    shift
    # shellcheck disable=SC2086 # CC is a list of words.
    $CC -std=c11 -Iinclude -I"platform/$PLATFORM" -Ic_tests -pthread "$@"
}

# build PROGRAM LIBRARY ARGUMENT...: the library is named as an old program names it, and every
# symbol must be found at start-up.
build() {
    program=$1
    library=$2
    shift 2
    old_cc "$library" -o "$program" -L"$LIBDIR" -Wl,-rpath,"$LIBDIR",-z,now,--no-as-needed \
        -l:"lib$library.so.1" "$@" -lm
}

# build_cases PROGRAM LIBRARY ARGUMENT...: builds a program on the harness, and adds it to $suites.
build_cases() {
    build "$@" test.o
    suites="$suites $1"
}

build_suites() {
    suites=
    old_cc xco-sched -g -c c_tests/test.c c_tests/sched/support.c
    build probe xco-sched c_tests/io/programs/probe.c

    # With optimisation, so that the old header's inline functions work on today's structs.
    build_cases core-xco xco -O1 c_tests/core/*.c
    old_cc xco-mt -O1 -r -nostdlib c_tests/core/*.c -o core.o
    build_cases core-xco-mt xco-mt core.o
    build_cases core-xco-sched xco-sched core.o

    # With -g where cases look for a file and a line in a report.
    build_cases sched xco-sched -O1 -g c_tests/sched/*.c
    for name in memory scope_memory allocation tidying; do
        [ -f "c_tests/sched/linux/$name.c" ] || continue
        build_cases "$name" xco-sched -O2 support.o "c_tests/sched/linux/$name.c"
    done
    build_cases io xco-sched support.o c_tests/io/*.c
    if [ -d c_tests/observe ]; then
        build_cases observe xco-sched -g support.o c_tests/observe/*.c
    fi
    if [ -d c_tests/hook ]; then
        # The stand-in resolver lies between the library and libc.
        old_cc xco -shared -fPIC c_tests/hook/programs/resolver.c -ldl -o libresolver.so
        build_cases hook xco-hook support.o c_tests/hook/*.c "$PWD/libresolver.so"
    fi
    if [ -d c_tests/sim ]; then
        build_cases sim xco-sim -g support.o c_tests/sim/*.c
        build_cases disk xco-sim -O1 -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64 \
            c_tests/sim/disk/*.c
    fi
}

# still_exports LIBRARY MANIFEST...
still_exports() {
    readelf -W --dyn-syms "$LIBDIR/lib$1.so.1" | awk '$7 != "UND" { print $8 }' >exported
    shift
    for manifest; do
        awk '$1 == "function" || $1 == "object" { print $2 }' "tests/abi/$manifest.manifest"
    done >promised
    [ -s promised ]
    ! grep -vxFf exported promised
}

# Each library has the names of those before it, so the manifests add up.
check_exports() {
    check "$release: xco exports all that it did" still_exports xco xco
    manifests=
    for library in xco-mt xco-sched xco-hook xco-sim; do
        [ -f "tests/abi/$library.manifest" ] || continue
        manifests="$manifests $library"
        # shellcheck disable=SC2086 # a list of words
        check "$release: $library exports all that it did" still_exports "$library" $manifests
    done
}

# outdated: prints the lines of this commit's list of cases that are left out.
outdated() {
    grep '^[a-z0-9_]' "$ROOT/tests/abi/outdated-$release.txt" || true
}

# Each line names one case and quotes the changelog. A filter would also leave out a case with a
# longer name, so there must be none.
outdated_cases_are_explained() {
    for program in $suites; do
        run "./$program" --list
    done | sort -u >names
    outdated | while read -r name rest; do
        if [ "$(grep -F -e "$name" names)" != "$name" ]; then
            echo "$name is not the name of a case, or is part of another's"
            return 1
        fi
        phrase=$(printf '%s\n' "$rest" | sed -n 's/^"\([^"]*\)" .*/\1/p')
        if [ -z "$phrase" ] || ! grep -qF -e "$phrase" "$ROOT/CHANGELOG.md"; then
            echo "$name quotes no phrase of CHANGELOG.md"
            return 1
        fi
    done
}

# old_cases PROGRAM [FILTER...]
old_cases() {
    program=$1
    shift
    # shellcheck disable=SC2046 # a list of words
    run_cases "$release, $program${XCO_IO_BACKEND:+, $XCO_IO_BACKEND}" "./$program" "$@" \
        $(outdated | awk '{ print "-" $1 }')
}

io_cases() {
    export XCO_IO_BACKEND="$1"
    if refusal=$(run ./probe); then
        old_cases io
    else
        skip "$release, $1" "refused here: $refusal"
    fi
}

run_suites() {
    for program in $suites; do
        case $program in
        core-*) old_cases "$program" -million ;;
        io) together io_cases epoll io_uring ;;
        *) old_cases "$program" ;;
        esac
    done
}

# behaves EXAMPLE: an example that has files in examples/expected/ does what they say, as in
# tests/quick/examples.sh. Any other must link.
behaves() {
    expected=examples/expected/$1
    if grep -q '^#include [<"]xco_' "examples/$1.c"; then
        library=xco-sched
    elif grep -q '^#ifndef XCO_MT' "examples/$1.c"; then
        library=xco-mt
    else
        library=xco
    fi
    build example "$library" -O2 -g "examples/$1.c"
    [ -f "$expected.out" ] || [ -f "$expected.match" ] || return 0

    status=0
    run ./example >printed 2>errors || status=$?
    cat printed errors
    if [ -f "$expected.signal" ]; then
        [ "$status" -gt 128 ]
        [ "$(kill -l "$status")" = "$(cat "$expected.signal")" ]
    else
        [ "$status" -eq 0 ]
    fi
    [ ! -f "$expected.out" ] || diff -u "$expected.out" printed
    [ ! -f "$expected.match" ] || awk 'NR == FNR { patterns[++count] = $0; next }
        found < count && $0 ~ patterns[found + 1] { found++ }
        END { exit found < count }' "$expected.match" printed errors
}

# simulate ARGUMENT...: runs ./example. Shrinking a failure would only take time.
simulate() {
    with XCO_SIM_SHRINK=0 run ./example "$@"
}

check_examples() {
    for file in examples/*.c; do
        check "$release: $file works as it did" behaves "$(basename "$file" .c)"
    done
    if [ -d examples/kv ]; then
        check "$release: examples/kv builds" build example xco-sim -O2 \
            examples/kv/client.c examples/kv/message.c examples/kv/server.c examples/kv/simulate.c
        check "$release: examples/kv passes 20 seeds" simulate none 20
        for bug in early-reply stale-leader no-directory-sync; do
            check_fails "$release: examples/kv finds its bug $bug" "wrong answer" \
                simulate "$bug" 10000
        done
    fi
    if [ -d examples/sim ]; then
        check "$release: examples/sim builds" build example xco-sim examples/sim/deposits.c
        check_fails "$release: examples/sim finds its bug" "To replay it: XCO_SIM_SEED=" simulate
        check "$release: examples/sim builds with its fix" \
            build example xco-sim -DFIXED examples/sim/deposits.c
        check "$release: examples/sim passes with its fix" simulate
    fi
}

# test_release NAME:COMMIT
test_release() (
    release=${1%:*}
    commit=${1#*:}
    if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
        skip "$release" "commit $commit is not here (try git fetch --unshallow)"
        return
    fi
    # The two commits run at once, so each has its own folders.
    SCRATCH=$SCRATCH/$release
    OUT=$OUT/$release
    rm -rf "$OUT"
    mkdir "$OUT" "$SCRATCH"
    git archive "$commit" c_tests examples include platform tests/abi | tar -x -C "$OUT"
    cd "$OUT"

    build_suites
    check_exports
    check "$release: the changelog explains each case that is left out" outdated_cases_are_explained
    check_examples
    run_suites
)

together test_release 1.0.0:5c903c0 a0fcf58:a0fcf58
