#!/bin/sh
# The version has one source, and changes whenever the exports do.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# after COMMAND...: checks a copy of the source in which the command has run.
after() {
    rm -rf "$OUT/copy"
    mkdir -p "$OUT/copy/include" "$OUT/copy/src"
    cp Cargo.toml CHANGELOG.md "$OUT/copy"
    cp include/since.txt "$OUT/copy/include"
    grep -rh -A3 no_mangle src >"$OUT/copy/src/exports.rs"
    (cd "$OUT/copy" && "$@")
    tests/abi/record-exports --check "$OUT/copy"
}

add_an_export() {
    echo '#[unsafe(no_mangle)] pub extern "C" fn xco_new() {}' >>src/exports.rs
    echo "## $VERSION" >>CHANGELOG.md
}

list_it_by_hand() {
    add_an_export
    echo xco_new >>include/since.txt
}

raise_the_version_and_record_it() {
    add_an_export
    echo 'version = "99.0.0"' >Cargo.toml
    "$ROOT/tests/abi/record-exports" .
    [ "$(tail -n 1 include/since.txt)" = xco_new ]
}

header_has_the_version() {
    number=$(echo "$VERSION" | awk -F. '{ print $1 * 10000 + $2 * 100 + $3 }')
    grep -x "#define XCO_VERSION $number" include/xco.h
}

check "include/since.txt lists every export" tests/abi/record-exports --check
check "XCO_VERSION is the version in Cargo.toml" header_has_the_version
check_fails "a new export needs a new version" "raise the version" after add_an_export
check_fails "the exports of a version stay as they are" "have been changed" after list_it_by_hand
check "a new version may have new exports" after raise_the_version_and_record_it
