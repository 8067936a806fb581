#!/bin/sh
# AArch64 Linux under QEMU, plain and with branch protection.
# Cases: core sched io
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
need aarch64-linux-gnu-gcc qemu-aarch64
use_rust cross

CC=aarch64-linux-gnu-gcc
PLATFORM=aarch64
RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu max,pauth-impdef=on'

build CROSS_COMPILE=aarch64-linux-gnu-
run_suites core symbols
check_switch
cases scheduler sched
# Under QEMU vfork is a fork, so posix_spawn cannot tell that a program failed to start.
cases I/O io+emulated -ten_thousand -cannot_be_executed

# The library as stable Rust builds it has no landing pads, and must not claim any.
check "it serves a program with branch protection" links_quietly -mbranch-protection=standard

# Debian's start-up code has no landing pads, so the tests and the library are shared objects
# without it, and BTI is forced on for both. +lse keeps out Rust's prebuilt atomics, which have none.
CFLAGS="$CFLAGS -mbranch-protection=standard"
guard='-nostartfiles -Wl,-z,force-bti'
export RUSTC_BOOTSTRAP=1 CARGO_TARGET_DIR="$CARGO_TARGET_DIR-guarded"
OUT=$OUT/guarded
build CROSS_COMPILE=aarch64-linux-gnu- LIBRARIES='xco xco-mt' CFLAGS="$CFLAGS" LDFLAGS="$guard" \
    RUSTFLAGS='-Zbranch-protection=bti,pac-ret -Ctarget-feature=+lse'

switch_is_marked() {
    compile -c platform/aarch64/switch.S -o "$OUT/switch.o"
    readelf -n "$OUT/switch.o" | grep 'BTI, PAC'
}

check "the switch is marked for BTI and PAC" switch_is_marked
prepare "the tests link with branch protection" programs guarded
run_cases "BTI and PAC" "$OUT/guarded" -million
