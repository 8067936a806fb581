#!/bin/sh
# What `make install` stages serves a program that knows only pkg-config.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need_original
need pkg-config readelf

stage=$OUT/stage
prefix=/opt/xco
lib=$stage$prefix/lib

install_staged() {
    rm -rf "$stage"
    unset LIBDIR INCLUDEDIR MAKEFLAGS
    make install PREFIX="$prefix" DESTDIR="$stage" BUILD="$BUILD"
}

staged_pkg_config() {
    PKG_CONFIG_PATH='' PKG_CONFIG_LIBDIR=$lib/pkgconfig PKG_CONFIG_SYSROOT_DIR=$stage \
        pkg-config "$@"
}

stays_under_prefix() {
    ! find "$stage" ! -type d | grep -v "^$stage$prefix/"
}

forgets_the_stage() {
    grep -l "$prefix" "$lib"/pkgconfig/*.pc
    ! grep -F "$stage" "$lib"/pkgconfig/*.pc
}

# shellcheck disable=SC2046,SC2086 # CC and pkg-config's output are lists of words.
serves_shared() {
    library=$1
    shift
    $CC "$@" "$(consumer_of "$library")" $(staged_pkg_config --cflags --libs "$library") \
        -o "$OUT/program"
    readelf -d "$OUT/program" | grep "NEEDED.*\[lib$library\.so\.[0-9]*\]"
    LD_LIBRARY_PATH=$lib "$OUT/program"
}

# shellcheck disable=SC2046,SC2086 # CC and pkg-config's output are lists of words.
serves_static() {
    library=$1
    shift
    $CC -static "$@" "$(consumer_of "$library")" \
        $(staged_pkg_config --static --cflags --libs "$library") -o "$OUT/program"
    "$OUT/program"
}

# serves_own_header LIBRARY FUNCTION: the program's own xco.h is the one that it gets.
serves_own_header() {
    "$2" "$1" -I"$(dirname "$XCO_ORIGINAL")" -MD -MF "$OUT/includes"
    grep -F "$XCO_ORIGINAL" "$OUT/includes"
}

check "make install succeeds" install_staged
check "everything lies under DESTDIR and PREFIX" stays_under_prefix
check "the pkg-config files name PREFIX, not DESTDIR" forgets_the_stage
for library in $libraries; do
    check "$library links shared, by its versioned name" serves_shared "$library"
    check "$library links static" serves_static "$library"
    check "$library links shared under the original xco.h" \
        serves_own_header "$library" serves_shared
    check "$library links static under the original xco.h" \
        serves_own_header "$library" serves_static
done
