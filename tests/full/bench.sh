#!/bin/sh
# The benchmarks build, and every program in them gets the right result. Time is not judged.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

need python3 taskset
export BUILD CC PLATFORM SCHED_LIBS XCO_ORIGINAL

check "bench: the driver judges, reports and fails as it should" python3 -B bench/test_driver.py
bench/run --smoke || fail "bench: smoke run"
