#!/bin/sh
# What xco-sched adds to the core's ABI is as its manifest records.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh

manifest=tests/abi/xco-sched.manifest

# header_matches DIRECTORY
header_matches() {
    # shellcheck disable=SC2086 # CC is a list of words.
    probe "$manifest" $CC -std=c11 -Iinclude -DXCO_MT -include "$1/xco_sched.h"
}

# The header's types are the Rust source's, or `make header` would change it.
names_match() {
    cat tests/abi/xco-mt.manifest "$manifest" |
        awk '$1 ~ /^(function|object|thread-local)$/ { print $2 }' | sort >"$OUT/recorded"
    nm -g "$LIBDIR/libxco-sched.a" |
        awk 'NF == 3 && $3 !~ /needs_library|xco__inlined_/ { sub(/^_/, "", $3); print $3 }' |
        sort | diff "$OUT/recorded" -
}

# matches_after SCRIPT
matches_after() {
    sed "$1" include/xco_sched.h >"$OUT/xco_sched.h"
    header_matches "$OUT"
}

check "the header matches the manifest" header_matches include
check "the library exports the manifests' names and no other" names_match
check_fails "a changed signature is found" "xco_fiber_sleep has another type" \
    matches_after 's/xco_fiber_sleep(uint64_t/xco_fiber_sleep(uint32_t/'
check_fails "a moved field is found" "field xco_sched_options_t.flags" \
    matches_after 's/^ *uint64_t seed;/& uint64_t extra;/'
check_fails "a changed constant is found" "enumerator XCO_WRITABLE" \
    matches_after 's/XCO_WRITABLE = 2/XCO_WRITABLE = 4/'
