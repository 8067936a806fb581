#!/bin/sh
# The inbox, channel, deques and locks lose nothing under loom, and would with a weaker ordering.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/rust.sh

export RUST_BACKTRACE=0
cargo_cases loom --manifest-path tests/loom/Cargo.toml
