#!/bin/sh
# xco-hook against libc itself, and in each way that a program may be built and loaded.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need c++ nm
# shellcheck source=tests/hook.sh
. tests/hook.sh

programs=c_tests/hook/programs
: "${DIFFERENTIAL_SEEDS:=40}"

matches_libc() {
    compile -pthread $programs/differential.c -o "$OUT/on-threads"
    link_hook on-fibers so -DON_FIBERS $programs/differential.c
    "$OUT/on-threads" 1 "$DIFFERENTIAL_SEEDS" "$SCRATCH" >"$OUT/on-threads.log" &
    timeout 600 "$OUT/on-fibers" 1 "$DIFFERENTIAL_SEEDS" "$SCRATCH" >"$OUT/on-fibers.log"
    wait $!
    grep -qx "seed $DIFFERENTIAL_SEEDS" "$OUT/on-threads.log"
    diff -U4 -F '^seed' "$OUT/on-threads.log" "$OUT/on-fibers.log" >"$OUT/differences" ||
        { head -n 40 "$OUT/differences" && return 1; }
}

uses_other_spellings() {
    nm -u "$OUT/fortified" >"$OUT/imports"
    for name in __read_chk __recv_chk __poll_chk __pread64_chk __open64_2 __longjmp_chk fcntl64; do
        grep -w "$name" "$OUT/imports"
    done
}

# cxx_passes PROGRAM a|so FLAG...
cxx_passes() {
    program=$1
    library=$LIBDIR/libxco-hook.$2
    shift 2
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    c++ "$@" "$OUT/$program.o" "$library" $SCHED_LIBS -Wl,-rpath,"$LIBDIR" -o "$OUT/$program"
    timeout 60 "$OUT/$program"
}

passes_as_plugin() {
    c++ -shared "$OUT/$1.o" -o "$OUT/$1.so"
    link_hook cxx-host so -Wl,--no-as-needed $programs/cxx_host.c
    timeout 60 "$OUT/cxx-host" "$OUT/$1.so"
}

# check_cxx NAME PROGRAM
check_cxx() {
    c++ -std=c++11 -O2 -Wall -Wextra -Werror -DXCO_MT -Iinclude -I"platform/$PLATFORM" \
        -fPIC -c "$programs/$2.cpp" -o "$OUT/$2.o"
    check "$1, shared" cxx_passes "$2" so
    check "$1, static" cxx_passes "$2" a
    check "$1, with a static C++ runtime" cxx_passes "$2" a -static-libstdc++
    check "$1, in a plug-in of a C program" passes_as_plugin "$2"
}

# with_allocator LABEL a|so ARGUMENT...: the arguments bring in allocator.c.
with_allocator() {
    label=$1
    shift
    link_hook allocating "$@" "$OUT/allocating.o" "$OUT"/support/*.o
    run_cases "$label" "$OUT/allocating"
}

refuses_behind_libc() {
    compile -DXCO_MT -Iinclude -shared -fPIC $programs/hooked_library.c -L"$LIBDIR" -lxco-hook \
        -Wl,-rpath,"$LIBDIR" -o "$OUT/libhooked.so"
    compile $programs/unhooked.c "$OUT/libhooked.so" -o "$OUT/unhooked"
    "$OUT/unhooked" | grep -xF "enable: ENOSYS, sleep: 0"
}

refuses_after_dlopen() {
    compile $programs/late.c -ldl -o "$OUT/late"
    [ "$("$OUT/late" "$LIBDIR/libxco-hook.so")" = ENOSYS ]
}

# beside_sched EXPECTED LIBRARY...: a program that has a dependency on libxco-sched.so.
beside_sched() {
    expected=$1
    shift
    set -- -DXCO_MT -Iinclude -L"$LIBDIR" -Wl,-rpath,"$LIBDIR" $programs/dependent.c \
        "$OUT/libdependency.so" "$@"
    compile -DXCO_MT -Iinclude -shared -fPIC $programs/dependency.c -L"$LIBDIR" -lxco-sched \
        -Wl,-rpath,"$LIBDIR" -o "$OUT/libdependency.so"
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile "$@" $SCHED_LIBS -o "$OUT/dependent"
    "$OUT/dependent" | grep -xF "$expected"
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
    sed -n '/for_scheduler::/,/;/p' "$1" | grep -oE '\w+' >"$OUT/exempt"
    { grep -rhoE '\bc::\w+[(,)]' src/sched && grep -oE 'fn \w+' src/sched/sys/plain.rs; } |
        grep -oE '\w+' | sort -u | grep -xFf "$OUT/hooks" | grep -vxFf "$OUT/exempt"
}

goes_past_the_hooks() {
    ! own_calls_that_are_hooked "$1" | grep .
}

check "the scheduler's own calls go past the hooks" goes_past_the_hooks src/sched/sys/c.rs
sed 's/ epoll_wait,//' src/sched/sys/c.rs >"$OUT/c.rs"
check_fails "one that does not is found" epoll_wait goes_past_the_hooks "$OUT/c.rs"
check "seeded calls give the same results on fibers as on threads with no hooks" matches_libc

link_hook fortified so -O2 -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64 -Wl,--as-needed \
    -Wno-unused-result c_tests/test.c c_tests/sched/support.c c_tests/hook/*.c
check "the fortified build calls the other spellings" uses_other_spellings
run_cases "fortified, --as-needed" "$OUT/fortified"
link_hook static a -O0 c_tests/test.c c_tests/sched/support.c c_tests/hook/*.c
run_cases static "$OUT/static"
if XCO_IO_BACKEND=io_uring "$OUT/static" sched_yield >/dev/null 2>&1; then
    (export XCO_IO_BACKEND=io_uring && run_cases io_uring "$OUT/static")
else
    skip "the cases on io_uring" "io_uring does not work here"
fi

mkdir -p "$OUT/support"
for file in $hook_support; do
    compile -O0 -DXCO_MT -Iinclude -c "$file" -o "$OUT/support/$(basename "$file" .c).o"
done

nm -D --defined-only "$($CC -print-file-name=libc.so.6)" | grep -oE 'GLIBC_[0-9.]+' | sort -uV |
    sed 's/.*/"&",/' >"$OUT/versions.h"
for library in hook sim; do
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile -DXCO_MT -Iinclude -I"$OUT" $programs/old_dlsym.c $programs/old_versions.c \
        "$OUT"/support/*.o "$LIBDIR/libxco-$library.a" $SCHED_LIBS -Wl,--wrap=dlsym \
        -o "$OUT/old-dlsym"
    run_cases "xco-$library with the dlsym of glibc 2.35" "$OUT/old-dlsym"
done
link_hook old-dlsym a -O0 -I"$OUT" "$OUT"/support/*.o c_tests/hook/pool.c \
    c_tests/hook/conditions.c $programs/old_dlsym.c -Wl,--wrap=dlsym
run_cases "with the dlsym of glibc 2.35" "$OUT/old-dlsym" wait_for_the_disk condition

compile -DXCO_MT -Iinclude -c $programs/allocating.c -o "$OUT/allocating.o"
compile -shared -fPIC -Wl,-z,now $programs/allocator.c -o "$OUT/liballocator.so"
compile -shared -fPIC -Wl,-z,lazy $programs/allocator.c -o "$OUT/liballocator-lazy.so"
with_allocator "a shared allocator before the hooks" so -Wl,--no-as-needed "$OUT/liballocator.so"
with_allocator "a lazily bound allocator" a -Wl,--no-as-needed "$OUT/liballocator-lazy.so"
with_allocator "a static allocator, shared hooks" so $programs/allocator.c
with_allocator "a static allocator, static hooks" a $programs/allocator.c

compile -shared -fPIC $programs/denying_fcntl.c -ldl -o "$OUT/libdenying.so"
link_hook denied a $programs/denied.c "$OUT"/support/*.o "$LIBDIR/libxco-hook.a" \
    "$OUT/libdenying.so"
run_cases "where a lock that is taken gives EACCES" "$OUT/denied"

link_hook scheduler so -O0 -g c_tests/test.c c_tests/sched/*.c
run_cases "as xco-sched" "$OUT/scheduler"

check_cxx "C++ initialisers" initialisers
check_cxx "std::future blocks only the fiber" futures
check_cxx "an exception ends a signal handler" throwing_handler
check "xco_hook_enable gives -ENOSYS if only a library links the hooks" refuses_behind_libc
check "xco_hook_enable gives -ENOSYS after a late dlopen" refuses_after_dlopen
check "a dependency on libxco-sched.so shares the scheduler, shared" \
    beside_sched "enable: 0, sleep: 0" -lxco-hook
check "a dependency on libxco-sched.so shares the scheduler, static" \
    beside_sched "enable: 0, sleep: 0" "$LIBDIR/libxco-hook.a"
check "xco_hook_enable gives -ENOSYS if libxco-sched.so comes first" \
    beside_sched "enable: ENOSYS, sleep: 0" -lxco-sched -lxco-hook
for file in libxco-hook.a libxco-hook.so; do
    check "$file exports the names of xco-sched and of its manifest" \
        exports_are_recorded "$LIBDIR/$file"
    check "the manual names every hook of $file" manual_names_every_hook "$LIBDIR/$file"
done
