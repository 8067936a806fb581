#!/bin/sh
# AArch64 Linux under QEMU, plain and with branch protection.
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
# shellcheck disable=SC2119 # It runs every case.
run_scheduler
run_io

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

# shellcheck disable=SC2086 # guard is a list of words.
link_guarded() {
    compile -shared -fPIC $guard -Iinclude -DXCO_MT c_tests/test.c c_tests/ports/guarded.c \
        c_tests/core/support.c c_tests/core/coroutine.c c_tests/core/cotask.c \
        c_tests/core/await.c -L"$LIBDIR" -lxco-mt -Wl,-rpath,"$LIBDIR" -lm -o "$OUT/cases.so"
    compile "$OUT/cases.so" -o "$OUT/cases"
}

switch_is_marked() {
    compile -c platform/aarch64/switch.S -o "$OUT/switch.o"
    readelf -n "$OUT/switch.o" | grep 'BTI, PAC'
}

check "the switch is marked for BTI and PAC" switch_is_marked
check "the tests link with branch protection" link_guarded
run_cases "BTI and PAC" "$OUT/cases" -million
