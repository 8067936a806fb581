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

programs library-faults+asan
check "on an ordinary library, ASan misses a use after free in Rust code" \
    run "$program" planted_freed_latch

# A stable compiler takes -Z with RUSTC_BOOTSTRAP. The sanitizer's runtime is the C compiler's, and
# comes with the program, so the shared libraries lack its symbols.
export RUSTC_BOOTSTRAP=1 CARGO_PROFILE_RELEASE_OPT_LEVEL=1 \
    CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS=true CARGO_PROFILE_RELEASE_OVERFLOW_CHECKS=true
build RUST_TARGET="$(rustc -vV | sed -n 's/^host: //p')" LDFLAGS=-Wl,-z,undefs \
    RUSTFLAGS='-Zsanitizer=address -Cforce-frame-pointers=yes'

for library in xco xco-mt xco-sched xco-hook xco-sim; do
    programs "library-faults+$library+asan"
    check "$library: a use after free in Rust code is reported" \
        reports "$program" planted_freed_latch heap-use-after-free
done
check "debug assertions are on" reports "$program" planted_misaligned_latch "misaligned pointer"

on_this_backend() {
    cases "I/O, $XCO_IO_BACKEND" io+asan -ten_thousand -can_start_no_thread -start_on_demand -needs_no_room
}

cases "core, xco" core+xco+asan+O1 -million -small_stack
cases "core, xco-mt" core+xco-mt+asan+O1 -million -small_stack
cases scheduler sched+asan+O1 -stack -ten_thousand -no_schedule_loses
programs io+asan
on_each_backend on_this_backend
cases hooks hook+asan -change_of_context

# A killed host's heap is not freed.
export ASAN_OPTIONS=detect_leaks=0 FIRST_SEED=0 SEEDS=200
cases simulator sim+O1+asan -counts_a_crash -counts_a_hang
cases disk disk+asan
# shellcheck disable=SC2046 # a list of words
cases "I/O on the simulator" simulated-io+static+asan $(sed -n 's/^[^#]/-&/p' c_tests/sim/programs/kernel-only.txt)
cases "$SEEDS seeds with every kind of fault" replay+asan | grep -v '^digest '
