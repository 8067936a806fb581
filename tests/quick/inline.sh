#!/bin/sh
# The header's inline bodies and the library's functions of the same names behave alike.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh

sed -n 's/^XCO__INLINE .*[ *]\(xco_[a-z_]*\)(.*/\1/p' include/xco.h | sort >"$OUT/inline"

# Those of the inline functions for which the test's object still calls the library.
not_inlined() {
    nm -u "$OUT/inline.o" | grep -o 'xco_[a-z_]*' | sort | comm -12 "$OUT/inline" -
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

# run_built_with LIBRARY LEVEL
run_built_with() {
    compile -Iinclude "$(mode_of "$1")" "$2" -fno-lto -c tests/abi/inline.c -o "$OUT/inline.o"
    link_with "$1" "$LIBDIR/lib$1.a" "$OUT/inline.o" "$OUT/test.o"
    run_cases "$1 $2" "$OUT/program"
}

compile -c c_tests/test.c -o "$OUT/test.o"
for library in $core_libraries; do
    run_built_with "$library" -O0
    check "$library -O0: that called each of them in the library" inlines_none
    run_built_with "$library" -O2
    check "$library -O2: that inlined each of them" inlines_all
done
