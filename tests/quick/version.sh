#!/bin/sh
# The version has one source, and changes whenever the exports do.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need readelf

record() {
    LIBDIR=lib "$ROOT/tests/abi/record-exports" "$@" "$OUT/copy"
}

# copy_as VERSION: a copy of the files that are checked, in which the present version is released
# and Cargo.toml has that one. Its library exports one new name.
copy_as() {
    rm -rf "$OUT/copy"
    mkdir -p "$OUT/copy/include" "$OUT/copy/lib"
    cp include/since.txt "$OUT/copy/include"
    echo "version = \"$1\"" >"$OUT/copy/Cargo.toml"
    echo "## $VERSION (with a date)" >"$OUT/copy/CHANGELOG.md"
    echo 'int xco_new;' | compile -shared -fPIC -x c - -o "$OUT/copy/lib/libxco.so"
}

# record_as VERSION
record_as() {
    copy_as "$1"
    record
    record --check
    [ "$(tail -n 1 "$OUT/copy/include/since.txt")" = xco_new ]
}

leave_it_unlisted() {
    copy_as 99.0.0
    record --check
}

list_it_by_hand() {
    copy_as "$VERSION"
    echo xco_new >>"$OUT/copy/include/since.txt"
    record --check
}

header_has_the_version() {
    number=$(echo "$VERSION" | awk -F. '{ print $1 * 10000 + $2 * 100 + $3 }')
    grep -x "#define XCO_VERSION $number" include/xco.h
}

check "include/since.txt lists every xco_ export" \
    env LIBDIR="$LIBDIR" tests/abi/record-exports --check
check "XCO_VERSION is the version in Cargo.toml" header_has_the_version
check_fails "a new export needs a new version" "raise the minor version" record_as "$VERSION"
check_fails "a new patch level is not enough" "raise the minor version" record_as "${VERSION%.*}.99"
check_fails "the version cannot go back" "but the version in Cargo.toml" record_as 1.0.0
check_fails "a new export must be listed" "run tests/abi/record-exports" leave_it_unlisted
check_fails "the exports of a version stay as they are" "have been changed" list_it_by_hand
check "a new minor version may have new exports" record_as 99.0.0
