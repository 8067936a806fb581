#!/bin/sh
# xco's benchmarks build and get the right results. Time is not judged, and no peer is built.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

need python3 taskset
export BUILD CC PLATFORM SCHED_LIBS XCO_ORIGINAL

check "bench: the driver judges, reports and fails as it should" python3 -B bench/test_driver.py
bench/run --smoke --no-peers || fail "bench: smoke run"
