#!/bin/sh
# The libraries link where they should, fail to where they must, and add little.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need readelf size

SIZE_LIMIT=16384

links_beside_rust() {
    # shellcheck disable=SC2086 # SCHED_LIBS is a list of words.
    compile -Iinclude "$(mode_of "$1")" "$(consumer_of "$1")" tests/abi/neighbour.c "$2" "$3" \
        $SCHED_LIBS -o "$OUT/program"
    run "$OUT/program"
}

image_size() {
    size "$1" | awk 'NR == 2 { print $1 + $2 }'
}

# added_bytes LIBRARY: the code, constants, unwind tables and data that all its names bring.
added_bytes() {
    echo 'int main(void) { return 0; }' >"$OUT/empty.c"
    compile "$OUT/empty.c" -o "$OUT/empty"
    # shellcheck disable=SC2046 # One flag for each name.
    link_with "$1" "$LIBDIR/lib$1.a" "$OUT/empty.c" $(declared_names "$1" | sed 's/^/-u/')
    defined_names "$OUT/program" | grep -qx xco_rt_take_ops
    echo $(($(image_size "$OUT/program") - $(image_size "$OUT/empty")))
}

neighbour=$OUT/libneighbour.a
rustc --edition 2024 --crate-type staticlib tests/abi/neighbour.rs -o "$neighbour"
for library in $libraries; do
    archive=$LIBDIR/lib$library.a
    check "$library links before another Rust archive" \
        links_beside_rust "$library" "$archive" "$neighbour"
    check "$library links after another Rust archive" \
        links_beside_rust "$library" "$neighbour" "$archive"
done

# This program uses only names that every library has, so nothing but the guard can stop it.
printf '#include <xco.h>\nint main(void) { return xco_self() != NULL; }\n' >"$OUT/common.c"
collect='-ffunction-sections -fdata-sections -Wl,--gc-sections'
# shellcheck disable=SC2086 # flags is a list of words.
for flags in -O0 "$collect" -flto "-flto $collect"; do
    for kind in a so; do
        label=".$kind, $flags"
        check "the right XCO_MT links ($label)" \
            link_with xco-mt "$LIBDIR/libxco-mt.$kind" "$OUT/common.c" $flags
        check_fails "a missing XCO_MT does not link ($label)" needs_library_built_without_XCO_MT \
            link_with xco "$LIBDIR/libxco-mt.$kind" "$OUT/common.c" $flags
        check_fails "a stray XCO_MT does not link ($label)" needs_library_built_with_XCO_MT \
            link_with xco-mt "$LIBDIR/libxco.$kind" "$OUT/common.c" $flags
    done
done

for library in $core_libraries; do
    bytes=$(added_bytes "$library")
    check "$library adds at most $SIZE_LIMIT bytes to a program ($bytes)" \
        test "$bytes" -le "$SIZE_LIMIT"
done
