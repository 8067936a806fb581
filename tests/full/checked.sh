#!/bin/sh
# The C suites on libraries that are built with debug assertions and Rust's AddressSanitizer.
# Cases: core sched io hook sim disk simulated-io replay
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
. tests/io.sh
. tests/hook.sh
. tests/tools.sh
need addr2line

# Other suites have all these cases, and need not build the libraries again.
[ -z "${ANY_SUITE_WILL_DO:-}" ] || exit 0

programs library-faults+asan
check "on an ordinary library, ASan misses a use after free in Rust code" \
    run "$program" planted_freed_latch

# A stable compiler takes -Z with RUSTC_BOOTSTRAP. The sanitizer's runtime is the C compiler's, and
# comes with the program, so the shared libraries lack its symbols.
export RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
    CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS=true
build RUST_TARGET="$(rustc -vV | sed -n 's/^host: //p')" LDFLAGS=-Wl,-z,undefs \
    RUSTFLAGS='-Zsanitizer=address -Cforce-frame-pointers=yes'

# To turn core files off, ASan would call the simulator's getrlimit before any instrumented code can
# run. Its own memory stays out of a core file in any case.
export ASAN_OPTIONS=disable_coredump=0

for library in xco xco-mt xco-sched xco-hook xco-sim; do
    programs "library-faults+$library+asan"
    check "$library: a use after free in Rust code is reported" \
        reports "$program" planted_freed_latch heap-use-after-free
done
programs library-faults+with-fibers+asan
check "debug assertions are on" reports "$program" planted_misaligned_array "to be aligned"

# sanitizers.sh, hook-tools.sh and sim.sh say why most of these cases are left out.
run_io() {
    cases "I/O, $XCO_IO_BACKEND" io+asan \
        -ten_thousand -can_start_no_thread -start_on_demand -needs_no_room
}

cases "core, xco" core+xco+asan+O1 -million -small_stack
cases "core, xco-mt" core+xco-mt+asan+O1 -million -small_stack
# In the child of a fork, another thread may have left ASan's allocator locked.
cases scheduler sched+asan+O1 -stack -ten_thousand -no_schedule_loses -no_lock_of_other_threads
programs io+asan
on_each_backend run_io asan
cases hooks hook+asan -change_of_context

on_the_simulator() {
    cases disk disk+asan
    # On the kernel, a cancel unwinds the hooks' frames and leaves their red zones behind.
    cases simulator sim+O1+asan -counts_a_crash -counts_a_hang -dies_with_its_host \
        -pthread_cancel_ends_a_thread
    # A killed host's heap is not freed.
    export ASAN_OPTIONS="$ASAN_OPTIONS:detect_leaks=0" FIRST_SEED=0 SEEDS=200
    cases simulator sim+O1+asan dies_with_its_host
    cases "$SEEDS seeds with every kind of fault" replay+asan
    # shellcheck disable=SC2046 # a list of words
    cases "I/O on the simulator" simulated-io+no-stand-ins+asan \
        $(sed -n 's/^[^#]/-&/p' c_tests/sim/programs/kernel-only.txt)
}

# In a simulation ASan cannot read the program's file, so its reports have only addresses.
name_frames() {
    awk '$1 ~ /^#[0-9]+$/ && split($3, place, /[+]0x|[()]/) == 4 {
             command = "addr2line -Cfpe \"" place[2] "\" " place[3]
             command | getline name
             close(command)
             $0 = "    " $1 " " name
         }
         !/^digest / { print }'
}

capture on_the_simulator
printf '%s\n' "$captured_output" | name_frames
[ "$captured_status" -eq 0 ] || fail "the simulator's cases did not run to their end"
