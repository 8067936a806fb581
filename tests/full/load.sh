#!/bin/sh
# 100,000 fibers on one descriptor, and as many ops in one pass, on each back end.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh

run_suite() {
    run_cases "$XCO_IO_BACKEND" "$OUT/load"
}

export TEST_TIME_LIMIT=30
link_sched load c_tests/test.c c_tests/sched/support.c c_tests/sched/linux/load.c
on_each_backend run_suite
