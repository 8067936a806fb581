#!/bin/sh
# The core's behaviour for programs built on the original header, alone or mixed with ours.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/core.sh

need_original
original=$(cd "$(dirname "$XCO_ORIGINAL")" && pwd)

original_header() {
    library=$1
    shift
    core_compile "$library" -I"$original" -DTEST_ORIGINAL_HEADER "$@"
    core_run "$library" "$library" static
    core_run "$library" "$library" shared -million
}

mixed_headers() {
    library=$1
    shift
    core_run_mixed "$library" "$original" "$@"
}

# addresses_agree LABEL LIBRARY FLAG...
addresses_agree() (
    label=$1
    library=$2
    shift 2
    link_shared "$OUT/$library/addresses" "$library" "$@" \
        c_tests/core/abi.c c_tests/core/support.c c_tests/test.c
    run_cases "$library, $label" "$OUT/$library/addresses" one_address
)

addresses() {
    addresses_agree "original, PIE" "$@" -I"$original" -fPIE -pie
    addresses_agree "original, not PIE" "$@" -I"$original" -fno-PIE -no-pie
    addresses_agree "ours, not PIE" "$@" -Iinclude -fno-PIE -no-pie
}

in_parallel original_header
in_parallel mixed_headers
in_parallel addresses
