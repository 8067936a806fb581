#!/bin/sh
# The simulated disk, under both sets of names that glibc's headers give the calls, under ASan,
# and under strace to see that none of them reaches the kernel.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# build PROGRAM ARGUMENT...
build() {
    program=$OUT/$1
    shift
    # shellcheck disable=SC2086 # a list of words
    compile -O1 -DXCO_MT -Iinclude c_tests/test.c c_tests/sim/disk/*.c "$@" $SCHED_LIBS -o "$program"
}

build static -U_FORTIFY_SOURCE "$LIBDIR/libxco-sim.a"
run_cases "sim disk, static" "$OUT/static" "$@"
build shared -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -D_FILE_OFFSET_BITS=64 \
    "$LIBDIR/libxco-sim.so" "-Wl,-rpath,$LIBDIR"
run_cases "sim disk, shared and fortified" "$OUT/shared" "$@"
build asan -O0 -fsanitize=address "$LIBDIR/libxco-sim.so" "-Wl,-rpath,$LIBDIR"
run_cases "sim disk, ASan" "$OUT/asan" "$@"

need strace

# stays_inside PROGRAM FILTER...: between the marks that the cases make, the kernel may only be
# asked about memory, signals and the process, to write to standard error, or whether the first
# simulated descriptor is free.
stays_inside() {
    strace -f -qq -e 'trace=%file,%desc,%network,%ipc,sync' -o "$OUT/trace" "$@" >/dev/null
    awk '/"simulation begins"/ { inside[$1] = 1; simulations++; next }
         /"simulation ends"/ { inside[$1] = 0 }
         !inside[$1] || $2 == "<..." || /^[0-9]+ +(write\(2,|mmap\(.*MAP_ANONYMOUS)/ { next }
         /fcntl\(512, F_GETFD\)/ { next }
         escapes++ < 20 { print "escaped: " $0 }
         END { exit escapes > 0 || simulations == 0 }' "$OUT/trace"
}

for program in static shared; do
    check "sim disk, $program: no call reaches a real file or socket" \
        stays_inside "$OUT/$program" -copy_in
done
check_fails "sim disk: strace does see copy_in read real files" "a.pem" \
    stays_inside "$OUT/static" copy_in_brings
