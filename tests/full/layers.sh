#!/bin/sh
# The check of the layers, which `make lint` runs, finds each kind of breach.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need python3

# check_after FILE TEXT: checks a copy of the source, with TEXT added to FILE.
check_after() {
    rm -rf "$OUT/src"
    cp -R src "$OUT"
    echo "$2" >>"$OUT/src/$1"
    .ci/layers.py "$OUT"
}

check "the source has no breach" .ci/layers.py
check_fails "an import of a later layer" "driver uses the later layer fiber" \
    check_after sched/driver/table.rs 'use crate::sched::{sys::Errno, fiber::Fiber};'
check_fails "a path through super" "pool uses the later layer reactor" \
    check_after sched/pool.rs 'fn f(_: super::reactor::Reactor) {}'
check_fails "a system call above the drivers" "fiber reaches the system by itself" \
    check_after sched/fiber/wait.rs 'fn f() { libc::getpid(); }'
check_fails "an export below calls" "reactor exports a function" \
    check_after sched/reactor/lines.rs '#[unsafe(no_mangle)] extern "C" fn xco_new() {}'
check_fails "a circle inside a layer" "a circle of imports" \
    check_after sched/driver/table.rs 'use super::readiness::Readiness;'
check_fails "the core using the scheduler" "the core uses the scheduler" \
    check_after core/mach.rs 'use crate::sched::fiber::Fiber;'
check_fails "a new test of the feature in the core" "outside an extension point" \
    check_after core/mach.rs '#[cfg(feature = "sched")] fn f() {}'
