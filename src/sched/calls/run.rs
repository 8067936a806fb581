//! Running
//!
//! A scheduler runs for as long as there is a fiber, a ready or posted waiter, an armed timer, an
//! unresolved op or a hold. What is ready runs in the order in which it became ready, unless there
//! is a seed. Fibers that keep yielding starve neither timers, nor descriptors, nor the inbox.

use core::ffi::c_int;

use crate::ptr::Ptr;
use crate::sched::report::dump::dump;
use crate::sched::scheduler::Sched;
use crate::sched::sys::ToC;
use crate::sched::timer::XCO_FOREVER;

/// Runs until there is nothing left to do, and returns 0. It can be called again.
///
/// If fibers remain but nothing could ever wake them, it writes a dump to stderr and returns
/// `-EDEADLK`. The fibers are intact: cancel them and run again. Called from inside itself it
/// returns `-EBUSY`, and in a forked child `-ECHILD`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_run(sched: Ptr<Sched>) -> c_int {
    sched.run(XCO_FOREVER).to_c()
}

/// `xco_sched_run`, but returns `-ETIMEDOUT` if there is still work at `deadline`. With a deadline
/// in the past it runs one pass, which suits a program that has a loop of its own.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_run_until(sched: Ptr<Sched>, deadline: u64) -> c_int {
    sched.run(deadline).to_c()
}

/// Writes each live fiber to `fd`: its id and name, what it waits for, its deadline, and the calls
/// on its stack, with file and line where there is debug information. It blocks the thread.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_dump(sched: &Sched, fd: c_int) -> c_int {
    dump(&sched.executor, fd, "").to_c()
}
