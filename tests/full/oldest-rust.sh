#!/bin/sh
# The rust-version of Cargo.toml builds libraries that work.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/ports/lib.sh
. tests/ports/lib.sh
# shellcheck source=tests/abi/lib.sh
. tests/abi/lib.sh
use_rust oldest

is_the_stated_version() {
    rustc --version | grep -F "rustc $(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)."
}

works() {
    link_with "$1" "$LIBDIR/lib$1.a" "$(consumer_of "$1")"
    run "$OUT/program"
}

check "this is the stated version" is_the_stated_version
build all
for library in $libraries; do
    check "$library works" works "$library"
done
