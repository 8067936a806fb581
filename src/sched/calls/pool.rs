//! Blocking work
//!
//! Each scheduler has a bounded pool of threads, started as they are needed, for calls on files and
//! any other function that blocks, and a second for name look-ups. A job that is still queued at
//! its deadline, or when its fiber is cancelled, is withdrawn. One that has started is waited for
//! and reported.

use core::ffi::c_int;

use super::request::perform_job;
use crate::ptr::{Out, Ptr, Size, store};
use crate::sched::driver::{Driver, Operation};
use crate::sched::scheduler::Sched;
use crate::sched::sys::{Errno, ToC};

/// Calls `function(arg)` on a pool thread, while only the calling fiber waits, and stores what it
/// returns in `result`, which may be NULL. Returns 0 if the function ran, however late that is, and
/// an error if it did not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_io_offload(
    function: Option<unsafe extern "C" fn(arg: usize) -> usize>,
    arg: usize,
    result: Option<Out<usize>>,
    deadline: u64,
) -> c_int {
    let Some(function) = function else { return Errno::INVAL.to_c() };
    // SAFETY: the caller's contract.
    let value = unsafe { perform_job(Operation::Call { function, argument: arg }, deadline) };
    value.map(|value| store(result, value)).to_c()
}

/// Sets the most threads that each pool will start: 8 by default, and at least 1. Those that it has
/// started stay until the scheduler is freed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_set_pool_size(sched: Ptr<Sched>, threads: Size) -> c_int {
    match threads {
        0 => Errno::INVAL.to_c(),
        _ if sched.reactor.is_inherited() => 0,
        _ => sched.reactor.driver.set_pool_size(threads).to_c(),
    }
}
