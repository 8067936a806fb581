#!/bin/sh
# The crate's own unit tests.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
. tests/rust.sh

cargo_cases xco
cargo_cases xco-mt --features XCO_MT
cargo_cases xco-sched --features sched
case $($CC -dumpmachine) in
*-linux-gnu | *-linux) cargo_cases xco-sim --features sim sim:: ;;
esac
