#!/bin/sh
# The library's copy of each function that the original header has inline, as other languages
# call it: the core's tests are built on that header with every body cut out.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/core.sh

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
' "$XCO_ORIGINAL" >"$OUT/xco.h"

exported_functions() {
    library=$1
    shift
    core_compile "$library" -I"$OUT" "$@"
    nm -u "$OUT/$library/mach.o" >"$OUT/$library/imports"
    check "$library: xco_step is imported" grep -w xco_step "$OUT/$library/imports"
    core_run "$library" "$library" shared -million
}

in_parallel exported_functions
