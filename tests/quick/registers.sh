#!/bin/sh
# Every callee-saved register of this platform survives a switch.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

compile -Iinclude c_tests/ports/registers.c "c_tests/ports/$PLATFORM.S" c_tests/test.c \
    "$LIBDIR/libxco.a" -o "$OUT/registers"
run_cases "$PLATFORM" "$OUT/registers"
