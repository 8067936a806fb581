#!/bin/sh
# The manifests are a true record of the original xco.h, and ours declares the same.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need_original
need clang python3

# What ours has beyond the original.
without_additions() {
    grep -vw -e xco_version -e XCO_VERSION
}

declarations() {
    tests/abi/declarations.py "$2" -I"platform/$PLATFORM" "$(mode_of "$1")"
}

# On a difference, $OUT/measured is the new record.
manifest_is_recorded() {
    declarations "$1" "$XCO_ORIGINAL" >"$OUT/declared"
    tests/abi/probe.sh clang -std=c11 -I"$(dirname "$XCO_ORIGINAL")" -I"platform/$PLATFORM" \
        "$(mode_of "$1")" <"$OUT/declared" >"$OUT/measured"
    diff "tests/abi/$1.manifest" "$OUT/measured"
}

# Down to the spelling of types, which tells size_t from uintptr_t where no compiler would.
declares_the_same() {
    declarations "$1" "$XCO_ORIGINAL" | sort >"$OUT/theirs"
    grep -q '^function xco_step ' "$OUT/theirs"
    declarations "$1" "$2" | without_additions | sort | diff "$OUT/theirs" -
}

macros() {
    clang -std=c11 -I"platform/$PLATFORM" "$(mode_of "$1")" -E -dM "$2" | sort
}

# The standard headers leave their macros too, so this also compares what is included.
leaves_the_same_macros() {
    macros "$1" "$XCO_ORIGINAL" >"$OUT/theirs"
    grep -q '^#define XCO_H' "$OUT/theirs"
    macros "$1" include/xco.h | without_additions | diff "$OUT/theirs" -
}

for library in $core_libraries; do
    check "$library: the manifest is the original's" manifest_is_recorded "$library"
    check "$library: the same tags, typedefs, fields and functions" \
        declares_the_same "$library" include/xco.h
    check "$library: the same macros and standard includes" leaves_the_same_macros "$library"
done

mutate 's/struct xco_queue\([ ;]\)/struct xco_fifo\1/'
check_fails "a changed tag is found" "struct xco_fifo" declares_the_same xco "$OUT/mutant/xco.h"
