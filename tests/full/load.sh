#!/bin/sh
# 100,000 fibers on one descriptor, and as many ops in one pass, on each back end.
# Cases: load
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh

run_suite() {
    run_cases "$XCO_IO_BACKEND" "$OUT/load"
}

export TEST_TIME_LIMIT=30
programs load
on_each_backend run_suite
