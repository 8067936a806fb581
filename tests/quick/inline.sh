#!/bin/sh
# The header's inline bodies and the library's functions of the same names behave alike.
# Cases: inline
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

sed -n 's/^XCO__INLINE .*[ *]\(xco_[a-z_]*\)(.*/\1/p' include/xco.h | sort >"$OUT/inline"

# Those of the inline functions for which the test's object still calls the library.
not_inlined() {
    nm -u "$program" | grep -o 'xco_[a-z_]*' | sort | comm -12 "$OUT/inline" -
}

inlines_none() {
    not_inlined | diff "$OUT/inline" -
}

# The waits still refer to the library, for the case of being called outside a coroutine.
inlines_all() {
    [ -s "$OUT/inline" ]
    sed -n 's/^ *XCO__FROM_LIBRARY(\(.*\));/\1/p' include/xco.h | sort >"$OUT/waits"
    not_inlined | diff "$OUT/waits" -
}

for library in xco xco-mt; do
    cases "$library -O0" "inline+$library+O0"
    programs "inline+$library+O0+object"
    check "$library -O0: that called each of them in the library" inlines_none
    cases "$library -O2" "inline+$library+O2"
    programs "inline+$library+O2+object"
    check "$library -O2: that inlined each of them" inlines_all
done
