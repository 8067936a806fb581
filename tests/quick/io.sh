#!/bin/sh
# The I/O tests, on each back end. Arguments select cases, as c_tests/test.h describes.
# Cases: io kernel_tls system_calls
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh

filters=$*

run_suite() {
    # shellcheck disable=SC2086 # a list of words
    run_cases "$XCO_IO_BACKEND" "$OUT/io" $filters
}

programs io
on_each_backend run_suite

# The calls that these replace are those of epoll's back end.
if [ "$(uname -s)" = Linux ] && [ $# -eq 0 ]; then
    export XCO_IO_BACKEND=epoll
    cases "kernel TLS" kernel_tls
    cases "system calls" system_calls
fi
