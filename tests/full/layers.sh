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
check_fails "the core using the scheduler" "core uses the later library sched" \
    check_after core/mach.rs 'use crate::sched::fiber::Fiber;'
check_fails "a new test of the feature in the core" "outside an extension point" \
    check_after core/mach.rs '#[cfg(feature = "sched")] fn f() {}'
check_fails "the scheduler going past its seam" "sched uses the later library sim" \
    check_after sched/sys/thread.rs 'fn f() { crate::sim::front::scheduler::give_way(); }'
check_fails "a test for the hooks outside the seam" "sched tests for hook" \
    check_after sched/pool.rs '#[cfg(feature = "hook")] fn f() {}'
check_fails "a hook going past its adapter" "without its adapter" \
    check_after hook/poll.rs 'use crate::sched::fiber::Fiber;'
check_fails "a later layer of the hooks" "call uses the later layer socket" \
    check_after hook/call.rs 'use super::socket::send_to;'
check_fails "a circle among the hooks" "a circle of imports" \
    check_after hook/socket.rs 'use super::batch::send_many;'
check_fails "a model using the kernel" "model uses the later layer kernel" \
    check_after sim/model/net/pipe.rs 'use crate::sim::kernel::Process;'
check_fails "an export in the simulated kernel" "kernel exports a function" \
    check_after sim/kernel/host.rs 'hooks! { fn getpid() -> i32 {} }'
check_fails "an unsafe function with no contract" "f states no contract" \
    check_after sim/kernel/host.rs 'unsafe fn f() {}'
check_fails "a model reading the real clock" "a model uses more than" \
    check_after sim/model/clock.rs 'use std::time::Instant;'
check_fails "an import that hides the others" "imports a whole library" \
    check_after sim/model/clock.rs 'use crate::sim;'
check_fails "the core reaching the simulator through super" "core uses the later library sim" \
    check_after core/mach.rs 'use super::sim::kernel::Host;'
