#!/bin/sh
# Cargo alone, without make, builds libraries that a C program can use.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
need readelf

cargo_build() {
    "${CARGO:-cargo}" build --quiet --locked --target-dir "$OUT/target" "$@"
}

# is_usable LIBRARY FILE
is_usable() {
    declared_names "$1" >"$OUT/declared"
    defined_names "$2" | comm -12 "$OUT/declared" - | diff "$OUT/declared" -
    link_with "$1" "$2" "$(consumer_of "$1")" -Wl,-rpath,"$(dirname "$2")"
    run "$OUT/program"
    readelf -lW "$OUT/program" | grep 'GNU_STACK.* RW '
}

# check_build LIBRARY DIRECTORY CARGO_FLAG...
check_build() {
    library=$1
    output=$OUT/target/$2/libxco
    shift 2
    command="cargo build${*:+ $*}"
    rm -f "$output.a" "$output.so"
    check "$command succeeds" cargo_build "$@"
    check "$command gives a usable libxco.a" is_usable "$library" "$output.a"
    check "$command gives a usable libxco.so" is_usable "$library" "$output.so"
}

build_for_platform() {
    PLATFORM=$1
    export PLATFORM
    cargo_build --release
}

check_build xco debug
check_build xco release --release
check_build xco-mt release --release --features XCO_MT

known=$(for switch in platform/*/switch.S; do basename "$(dirname "$switch")"; done |
    LC_ALL=C sort | paste -s -d , - | sed 's/,/, /g')
check_fails "an unknown PLATFORM lists the known ones" "known platforms: $known" \
    build_for_platform abacus
