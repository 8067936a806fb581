#!/bin/sh
# The I/O tests, on each back end. Arguments select cases, as c_tests/test.h describes.

# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/io.sh
. tests/io.sh

filters=$*

run_suite() {
    # shellcheck disable=SC2086 # a list of words
    run_cases "$XCO_IO_BACKEND" "$OUT/io" $filters
}

# The cases wait for the kernel, so optimising them would only slow the build.
link_sched io -O0 c_tests/test.c c_tests/sched/support.c c_tests/io/*.c
on_each_backend run_suite

# The calls that these replace are those of epoll's back end.
if [ "$(uname -s)" = Linux ] && [ $# -eq 0 ]; then
    for name in kernel_tls system_calls; do
        link_sched $name -O0 c_tests/test.c c_tests/sched/support.c c_tests/io/support*.c \
            c_tests/io/programs/$name.c
    done
    XCO_IO_BACKEND=epoll run_cases "kernel TLS" "$OUT/kernel_tls"
    XCO_IO_BACKEND=epoll run_cases "system calls" "$OUT/system_calls"
fi
