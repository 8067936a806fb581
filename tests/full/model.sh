#!/bin/sh
# The built libraries follow a reference model through random programs.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/rust.sh

export LIBDIR
cargo_cases xco --manifest-path tests/model/Cargo.toml
cargo_cases xco-mt --manifest-path tests/model/Cargo.toml --features XCO_MT
