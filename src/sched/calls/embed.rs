//! Inside another event loop
//!
//! A program that has a loop already, such as libuv's or GLib's, calls `xco_sched_step` each time
//! before that loop sleeps. It then sleeps until the scheduler's descriptor is readable or its time
//! has come.

use core::ffi::c_int;

use crate::ptr::{Out, Ptr, store};
use crate::sched::scheduler::Sched;
use crate::sched::sys::ToC;
use crate::sched::timer::XCO_FOREVER;

/// A descriptor that becomes readable after a step when there is I/O, a finished pool job, a value
/// on a channel or a post. It is the scheduler's: do not read or close it. With the virtual clock
/// this gives `-EINVAL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_fd(sched: Ptr<Sched>) -> c_int {
    sched.fd().to_c()
}

/// Runs what is ready, for a bounded number of steps, and never blocks. Returns 1 while any fiber or
/// other work remains, and 0 when none does. It reports no deadlock, because the program may yet
/// wake a fiber. Its errors are `-EBUSY` and `-ECHILD`, as for `xco_sched_run`.
///
/// Stores in `wake_at`, which may be NULL, the time of the next timer. That is `XCO_FOREVER` if there
/// is none, and not after the present if more is ready now. After a crowd of fibers it may be
/// earlier, so that their memory can be given back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_step(sched: Ptr<Sched>, wake_at: Option<Out<u64>>) -> c_int {
    let step = sched.step();
    store(wake_at, step.as_ref().map_or(XCO_FOREVER, |step| step.wake_at));
    step.map(|step| c_int::from(step.has_work)).to_c()
}
