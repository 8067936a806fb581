#!/bin/sh
# The library's copy of each function that the original header has inline, as other languages
# call it: the core's tests are built on that header with every body cut out.
# Cases: core
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

need_original

awk '
    sub(/^static inline /, "") { in_signature = 1 }
    in_signature && /[{]/ {
        in_signature = 0
        in_body = !/[}]$/
        sub(/ *[{].*/, ";")
        print
        next
    }
    in_body { in_body = !/^[}]/; next }
    { print }
' "$XCO_ORIGINAL" | update "$OUT/xco.h"

imports_step() {
    nm -u "$program" | grep -w xco_step
}

exported_functions() {
    cases "$1, shared" "core+$1+generated+shared" -million
    check "$1: xco_step is imported" imports_step
}

together exported_functions xco xco-mt
