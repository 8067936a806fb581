#!/bin/sh
# The inbox, the channel and the deques lose nothing under loom, and would if an ordering were weaker.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/rust.sh

export RUST_BACKTRACE=0
cargo_cases loom --manifest-path tests/loom/Cargo.toml
