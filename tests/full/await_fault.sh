#!/bin/sh
# The fault that docs/migration.md describes: one program, one library, two headers.

# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

need_original

# prints EXPECTED INCLUDE_DIRECTORY LIBRARY [FLAG...]
prints() {
    expected=$1
    headers=$2
    library=$LIBDIR/$3
    shift 3
    compile "$@" -I"$headers" examples/await_fault.c "$library" -o "$OUT/await_fault"
    actual=$(run "$OUT/await_fault")
    echo "$actual"
    [ "$actual" = "$expected" ]
}

original=$(dirname "$XCO_ORIGINAL")
check "our xco_await returns the value that woke it" prints "got 42" include libxco.a
check "the original's xco_await loses it" prints "got 43" "$original" libxco.a
check "XCO_MT: our xco_await returns the value that woke it" \
    prints "got 42" include libxco-mt.a -DXCO_MT
check "XCO_MT: the original's xco_await loses it" prints "got 43" "$original" libxco-mt.a -DXCO_MT
