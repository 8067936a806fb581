#!/bin/sh
# xco-hook against libc itself, and in each way that a program may be built and loaded.
# Cases: hook old-versions old-waits allocating denied sched
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need c++ nm
# shellcheck source=tests/hook.sh
. tests/hook.sh

: "${DIFFERENTIAL_SEEDS:=40}"

matches_libc() {
    programs differential differential+on-fibers+hooked+shared
    "$OUT/differential" 1 "$DIFFERENTIAL_SEEDS" "$SCRATCH" >"$OUT/on-threads.log" &
    timeout 600 "$program" 1 "$DIFFERENTIAL_SEEDS" "$SCRATCH" >"$OUT/on-fibers.log"
    wait $!
    grep -qx "seed $DIFFERENTIAL_SEEDS" "$OUT/on-threads.log"
    diff -U4 -F '^seed' "$OUT/on-threads.log" "$OUT/on-fibers.log" >"$OUT/differences" ||
        { head -n 40 "$OUT/differences" && return 1; }
}

uses_other_spellings() {
    nm -u "$program" >"$OUT/imports"
    for name in __read_chk __recv_chk __poll_chk __pread64_chk __open64_2 __longjmp_chk fcntl64; do
        grep -w "$name" "$OUT/imports"
    done
}

# passes PROGRAM ARGUMENT...
passes() {
    programs "$1"
    shift
    timeout 60 "$program" "$@"
}

passes_as_plugin() {
    programs "$1+unlinked+loadable"
    passes cxx-host "$program"
}

# check_cxx NAME PROGRAM
check_cxx() {
    check "$1, shared" passes "$2+shared"
    check "$1, static" passes "$2"
    check "$1, with a static C++ runtime" passes "$2+static-runtime"
    check "$1, in a plug-in of a C program" passes_as_plugin "$2"
}

# says LINE PROGRAM ARGUMENT...
says() {
    line=$1
    shift
    passes "$@" | grep -xF "$line"
}

# defined FILE: the names that a program can link to.
defined() {
    case $1 in
    *.so) nm -D --defined-only "$1" ;;
    *) nm -g --defined-only "$1" ;;
    esac | awk 'NF == 3 && $2 != "A" && $3 !~ /^xco__inlined_/ { print $3 }' |
        sed 's/@.*//' | sort
}

exports_are_recorded() {
    { defined "$LIBDIR/libxco-sched.so" && cut -d' ' -f2 tests/abi/xco-hook.manifest; } |
        sort >"$OUT/wanted"
    defined "$1" | grep '^xco_' | diff "$OUT/wanted" -
}

# Other spellings of a name are left out of the manual.
manual_names_every_hook() {
    defined "$1" | grep -Ev '^(xco_|_)|64' >"$OUT/hooks"
    grep -qx read "$OUT/hooks"
    grep -o "\`[a-z_0-9]*\`" docs/hook.md | tr -d '`' | sort -u | comm -13 - "$OUT/hooks" |
        grep -Ev '^(pthread_(mutex|rwlock|spin)|mtx)_' | diff /dev/null -
}

# own_calls_that_are_hooked LIST: the scheduler's calls of libc that would come back to the hooks,
# given the file that lists those which go past them. src/hook/real.rs says why three need not.
own_calls_that_are_hooked() {
    defined "$LIBDIR/libxco-hook.so" | grep -vxE 'sigaction|signal|syscall' >"$OUT/hooks"
    sed -n '/use crate::hook::real::/,/;/p; s/.* unsafe fn \(\w*\)(.*/\1/p' "$1" |
        grep -oE '\w+' >"$OUT/exempt"
    { grep -rhoE '\bc::\w+[(,)]' src/sched && grep -oE 'fn \w+' src/sched/sys/plain.rs; } |
        grep -oE '\w+' | sort -u | grep -xFf "$OUT/hooks" | grep -vxFf "$OUT/exempt"
}

goes_past_the_hooks() {
    ! own_calls_that_are_hooked "$1" | grep .
}

check "the scheduler's own calls go past the hooks" goes_past_the_hooks src/hook/real.rs
sed 's/ epoll_wait,//' src/hook/real.rs >"$OUT/real.rs"
check_fails "one that does not is found" epoll_wait goes_past_the_hooks "$OUT/real.rs"
check "seeded calls give the same results on fibers as on threads with no hooks" matches_libc

cases "fortified, --as-needed" hook+O2+fortified+shared+as-needed
check "the fortified build calls the other spellings" uses_other_spellings
cases static hook
if XCO_IO_BACKEND=io_uring "$program" sched_yield >/dev/null 2>&1; then
    with XCO_IO_BACKEND=io_uring cases io_uring hook
else
    skip "the cases on io_uring" "io_uring does not work here"
fi

nm -D --defined-only "$($CC -print-file-name=libc.so.6)" | grep -oE 'GLIBC_[0-9.]+' | sort -uV |
    sed 's/.*/"&",/' | update "$OUT/versions.h"
cases "xco-hook with the dlsym of glibc 2.35" old-versions+xco-hook
cases "xco-sim with the dlsym of glibc 2.35" old-versions+xco-sim
cases "with the dlsym of glibc 2.35" old-waits wait_for_the_disk condition
cases "a shared allocator before the hooks" allocating+shared-allocator+shared
cases "a lazily bound allocator" allocating+lazy-allocator
cases "a static allocator, shared hooks" allocating+own-allocator+shared
cases "a static allocator, static hooks" allocating+own-allocator
cases "where a lock that is taken gives EACCES" denied
cases "as xco-sched" sched+hooked+shared+O0

check_cxx "C++ initialisers" initialisers
check_cxx "std::future blocks only the fiber" futures
check_cxx "an exception ends a signal handler" throwing_handler
check "xco_hook_enable gives -ENOSYS if only a library links the hooks" \
    says "enable: ENOSYS, sleep: 0" unhooked
check "xco_hook_enable gives -ENOSYS after a late dlopen" says ENOSYS late "$LIBDIR/libxco-hook.so"
check "a dependency on libxco-sched.so shares the scheduler, shared" \
    says "enable: 0, sleep: 0" dependent+shared
check "a dependency on libxco-sched.so shares the scheduler, static" \
    says "enable: 0, sleep: 0" dependent
check "xco_hook_enable gives -ENOSYS if libxco-sched.so comes first" \
    says "enable: ENOSYS, sleep: 0" dependent+shared+behind-sched
for file in libxco-hook.a libxco-hook.so; do
    check "$file exports the names of xco-sched and of its manifest" \
        exports_are_recorded "$LIBDIR/$file"
    check "the manual names every hook of $file" manual_names_every_hook "$LIBDIR/$file"
done
