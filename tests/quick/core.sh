#!/bin/sh
# The core's behaviour through our header, with and without XCO_MT, static and shared.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/core.sh

our_header() {
    library=$1
    shift
    core_compile "$library" -I"$ROOT/include" "$@"
    core_run "$library" "$library" static
    core_run "$library" "$library" shared -million
}

in_parallel our_header

# Only coroutines depend on XCO_SIZE, so only the files that lean on them are built again.
link_static "$OUT/larger" xco -Iinclude -DXCO_SIZE=256 "$OUT/xco/test.o" \
    c_tests/core/support.c c_tests/core/coroutine.c c_tests/core/cotask.c c_tests/core/await.c
run_cases "XCO_SIZE=256" "$OUT/larger"
