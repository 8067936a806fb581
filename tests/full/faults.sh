#!/bin/sh
# Fails each allocation and system call of the scheduler, one at a time, on both back ends.
# Arguments select cases.
# Cases: faults
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need nm objcopy
need_glibc

every_import_is_hooked_or_cannot_fail() {
    grep '^[^#]' c_tests/faults/unhooked.txt >"$OUT/unhooked"
    nm -u "$OUT/library.a" |
        awk 'NF == 2 && $2 !~ /^(hooked_|xco__inlined_)/ { print $2 }' >"$OUT/imports"
    [ -s "$OUT/imports" ]
    grep -vxEf "$OUT/unhooked" "$OUT/imports" | diff /dev/null -
}

every_hook_was_reached() {
    # These only count, or strike under another name.
    indirect='free|freeaddrinfo|munmap|pthread_join|mmap64|syscall'
    # Whether Rust's standard library calls these depends on the debug information at hand.
    incidental='calloc|posix_memalign|f?stat64|statx|lseek64|readlink|realpath'
    cat "$OUT/epoll.faults" "$OUT/io_uring.faults" >"$OUT/reached"
    cut -d ' ' -f 1 "$OUT/renames" | grep -vxE "$indirect|$incidental" |
        grep -vxFf "$OUT/reached" | diff /dev/null -
}

# sweep_on BACKEND FILTER...
sweep_on() (
    export XCO_IO_BACKEND="$1" FAULT_LOG="$OUT/$1.faults" TEST_TIME_LIMIT=120
    shift
    : >"$FAULT_LOG"
    run_cases "$XCO_IO_BACKEND" "$OUT/faults" "$@"
    [ -n "$CASE" ] || echo "# $XCO_IO_BACKEND: $(wc -l <"$FAULT_LOG") faults"
)

programs fault-hooks
nm --defined-only "$program" | sed -n 's/.* hooked_\(.*\)/\1 hooked_\1/p' | update "$OUT/renames"
programs faults
check "every import is hooked or cannot fail" every_import_is_hooked_or_cannot_fail

sweep_on epoll "$@" >"$OUT/epoll.log" &
sweep_on io_uring "$@"
wait $! || fail "epoll did not run to its end"
cat "$OUT/epoll.log"

[ $# -gt 0 ] || check "every hook was reached" every_hook_was_reached
