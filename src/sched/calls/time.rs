//! Reading the clock. The header's introduction to time is in `timer`.

use crate::sched::driver::{System, system};
use crate::sched::fiber::Executor;
use crate::sched::scheduler::Sched;

/// The time now.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_now(sched: &Sched) -> u64 {
    match Executor::running().filter(|running| core::ptr::eq(running.as_raw(), &sched.executor)) {
        Some(running) => running.now(),
        None => sched.executor.peek_at_clock(),
    }
}

/// The time `duration` from now, on the clock of the running scheduler, or else the real one.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_deadline(duration: u64) -> u64 {
    Executor::running().map_or_else(|| system().now(), |it| it.now()).saturating_add(duration)
}
