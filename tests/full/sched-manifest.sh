#!/bin/sh
# The scheduler's manifest leaves out nothing that xco_sched.h declares.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need clang python3

# After an addition, $OUT/measured is the new record. A line that changes or goes is a break.
is_complete() {
    set -- -Iinclude -I"platform/$PLATFORM" -DXCO_MT
    tests/abi/declarations.py include/xco_sched.h "$@" | grep -vw XCO_VERSION |
        tests/abi/probe.sh clang -std=c11 "$@" -include xco_sched.h |
        grep -vxFf tests/abi/xco-mt.manifest >"$OUT/measured"
    diff tests/abi/xco-sched.manifest "$OUT/measured"
}

check "the manifest records every declaration" is_complete
