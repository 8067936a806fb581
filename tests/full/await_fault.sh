#!/bin/sh
# The fault that docs/migration.md describes: one program, one library, two headers.

# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

need_original

# prints EXPECTED VARIANTS
prints() {
    programs "await_fault+$2"
    actual=$(run "$program")
    echo "$actual"
    [ "$actual" = "$1" ]
}

check "our xco_await returns the value that woke it" prints "got 42" xco
check "the original's xco_await loses it" prints "got 43" xco+original
check "XCO_MT: our xco_await returns the value that woke it" prints "got 42" xco-mt
check "XCO_MT: the original's xco_await loses it" prints "got 43" xco-mt+original
