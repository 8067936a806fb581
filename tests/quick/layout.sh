#!/bin/sh
# Our header and the Rust types agree with the manifests, recorded from the original xco.h.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh

header_matches() {
    # shellcheck disable=SC2086 # CC is a list of words.
    probe "tests/abi/$1.manifest" $CC -std=c11 -I"$2" "$(mode_of "$1")"
}

rust_matches() {
    tests/abi/rust_layout.sh "$OUT/crate" --features "$(features_of "$1")" <"$2"
}

if ! compile -dM -E -xc /dev/null | grep -q __LP64__; then
    skip layout "the manifests are for 64-bit targets"
    exit 0
fi

for library in $core_libraries; do
    check "$library: the header matches the manifest" header_matches "$library" include
    check "$library: the Rust types match the manifest" \
        rust_matches "$library" "tests/abi/$library.manifest"
done

mutate "$swap_two_fields"
check_fails "swapped fields are found" "xco_runtime_t.op_head" header_matches xco "$OUT/mutant"
mutate "$change_a_signature"
check_fails "a changed signature is found" "xco_rt_run has another type" \
    header_matches xco "$OUT/mutant"
mutate 's/XCO__ATOMIC(bool)/bool/'
check_fails "a field that is no longer atomic is found" "wakeup_pending has another type" \
    header_matches xco-mt "$OUT/mutant"

sed 's/^\(field xco_runtime_t.op_head\) [0-9]*/\1 0/' tests/abi/xco.manifest >"$OUT/wrong.manifest"
check_fails "a misplaced Rust field is found" "differs: field xco_runtime_t.op_head" \
    rust_matches xco "$OUT/wrong.manifest"
