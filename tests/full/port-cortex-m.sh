#!/bin/sh
# The plain core on a Cortex-M4F under QEMU, with no libc.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
need arm-none-eabi-gcc qemu-system-arm
need_original
use_rust_source core

CC=arm-none-eabi-gcc
CFLAGS='-O2 -g -mcpu=cortex-m4 -mthumb -mfloat-abi=hard -mfpu=fpv4-sp-d16'
PLATFORM=arm
RUNNER='timeout 60 qemu-system-arm -M mps2-an386 -nographic -semihosting -kernel'
board=$ROOT/c_tests/ports/cortex-m
original=$(cd "$(dirname "$XCO_ORIGINAL")" && pwd)

build CROSS_COMPILE=arm-none-eabi- RUST_TARGET=thumbv7em-none-eabihf CFLAGS="$CFLAGS"

imports_nothing() {
    arm-none-eabi-nm "$LIBDIR/libxco.a" >"$OUT/symbols"
    grep ' T xco_step$' "$OUT/symbols"
    ! grep ' U ' "$OUT/symbols"
}

# measure DIRECTORY: the manifest, with the numbers that this target gives the xco.h there.
# shellcheck disable=SC2086 # CFLAGS is a list of words.
measure() {
    tests/abi/probe.sh $CC $CFLAGS -std=c11 -I"$1" -Iplatform/arm <tests/abi/xco.manifest
}

layouts_agree() {
    measure "$original" >"$OUT/original.manifest"
    grep -x 'enum xco_mach_status_t 1 1' "$OUT/original.manifest"
    measure include | diff "$OUT/original.manifest" -
}

check "the library imports nothing" imports_nothing
check "our header has the original's layouts at 32 bits" layouts_agree

for source in board libc; do
    compile -ffreestanding -I"$board" -c "$board/$source.c" -o "$OUT/$source.o"
done
set -- -nostdlib -T "$board/board.ld" "$OUT/board.o" "$OUT/libc.o"

compile -Iinclude "$@" "$board/firmware.c" "$LIBDIR/libxco.a" -o "$OUT/firmware"
run_cases firmware "$OUT/firmware"

# run_core LABEL ARGUMENT...: the core's tests, less those that need threads or processes.
run_core() {
    label=$1
    shift
    sources=$(find c_tests/core/*.c ! -name threads.c ! -name misuse.c)
    # shellcheck disable=SC2086 # sources is a list of words.
    compile -ffreestanding -I"$board" "$@" $sources "$LIBDIR/libxco.a" -lgcc \
        -Wl,--fatal-warnings -o "$OUT/firmware"
    run_cases "$label" "$OUT/firmware"
}

run_core "our header" -Iinclude "$@"
run_core "the original header" -I"$original" -DTEST_ORIGINAL_HEADER "$@"
check_omissions "$@" -Wl,-z,noexecstack
