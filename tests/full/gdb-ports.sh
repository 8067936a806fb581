#!/bin/sh
# xco-gdb.py knows the saved registers of the other 64-bit ports. gdb looks through QEMU's stub.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
. tests/tools.sh
need gdb-multiarch aarch64-linux-gnu-gcc qemu-aarch64 riscv64-linux-gnu-gcc qemu-riscv64

# A socket's path is short, hence the relative one.
shows_a_suspended_coroutine() {
    cd "$OUT"
    rm -f socket
    timeout 60 "qemu-$PLATFORM" -g socket ./parked+standalone --no-fork coroutines &
    while [ ! -S socket ]; do
        kill -0 $!
        sleep 0.1
    done
    gdb-multiarch -batch -nx -x "$ROOT/platform/gdb/xco-gdb.py" -ex 'target remote socket' \
        -ex 'break stop_here' -ex continue -ex 'xco bt -full suspended' -ex continue \
        parked+standalone | tee transcript
    wait $!
    [ "$(grep '^#' transcript | stacks)" = "suspend_holding suspended_body" ]
    grep -q "sum = 4242" transcript
}

on_port() (
    PLATFORM=$1
    CC=$PLATFORM-linux-gnu-gcc
    OUT=$OUT/$PLATFORM
    build CROSS_COMPILE="$PLATFORM-linux-gnu-" LIBRARIES=xco
    programs parked+standalone
    check "$PLATFORM: xco bt shows a suspended coroutine" shows_a_suspended_coroutine
)

use_rust cross
on_port aarch64
use_rust_source core
on_port riscv64
