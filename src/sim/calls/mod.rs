//! The functions of `xco_sim.h`, which convert, delegate and return.

pub(super) mod faults;
mod hosts;
mod run;

use core::ffi::{CStr, c_char};

use super::{Errno, Host, Process, Result, current};

fn in_simulation() -> Result<&'static Process> {
    current().ok_or(Errno::PERM)
}

/// The caller, if it may change the world. A killed fiber that is running on may not.
fn living_caller() -> Result<&'static Process> {
    in_simulation().and_then(|process| process.check_alive().map(|()| process))
}

/// The host with this name, or `None` for NULL.
///
/// # Safety
/// `name` is NULL or a C string.
unsafe fn host_or_all(name: *const c_char) -> Result<Option<&'static Host>> {
    let world = living_caller()?.host.world;
    // SAFETY: the caller's contract.
    (!name.is_null()).then(|| world.host(unsafe { CStr::from_ptr(name) }.to_bytes())).transpose()
}

/// # Safety
/// As for `host_or_all`.
pub(super) unsafe fn named_host(name: *const c_char) -> Result<&'static Host> {
    // SAFETY: the caller's contract.
    unsafe { host_or_all(name) }?.ok_or(Errno::INVAL)
}
