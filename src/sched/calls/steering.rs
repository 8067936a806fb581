//! Steering a simulation
//!
//! Code that ships may keep these calls. They act when it runs in a simulation of `xco_sim.h`,
//! whether it is linked into the test or is a host's executable. Any thread may make them.

use core::ffi::{CStr, c_char};

use crate::sched::seam;
use crate::sched::sys::guest::{self, Steering};

/// # Safety
/// `name` is NULL or a C string.
unsafe fn steer(name: *const c_char, call: Steering) -> bool {
    if name.is_null() {
        return false;
    }
    // SAFETY: the caller's contract.
    let name = || unsafe { CStr::from_ptr(name) };
    seam::steer(name, call).unwrap_or_else(|| guest::steer(name, call))
}

/// Whether to take a rare branch now: to flush early, to drop a connection, to use a tiny buffer.
/// The program must be right either way. Outside a simulation it is always false.
///
/// Each seed turns on about half of the names. Those give true in 1, 10 or 30 calls of 100, and
/// each true is a fault that exploring leaves out unless a failure needs it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_maybe(name: *const c_char) -> bool {
    // SAFETY: the name is NULL or a C string.
    unsafe { steer(name, Steering::Maybe) }
}

/// Names something that some seed ought to reach, and says whether this one has. If a goal is named
/// and no seed reaches it, `xco_sim_explore` lists it and returns `-ENODATA`. Name it with `false`
/// at the start of the test, if the code that reaches it might never run. Outside a simulation it
/// does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sim_goal(name: *const c_char, reached: bool) {
    // SAFETY: the name is NULL or a C string.
    unsafe { steer(name, if reached { Steering::Reached } else { Steering::Goal }) };
}
