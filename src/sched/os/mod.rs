//! The operating system, in forms that report failure and never abort.

mod errno;
pub(super) mod fork;
mod lock;
mod memory;

pub(super) use errno::{Errno, Result, ToC, check, keeping_errno};
pub(super) use lock::{Condition, Lock};
pub(super) use memory::{Apart, Mapping, allocate, free, page_size};

/// An empty signal set.
pub(super) fn no_signals() -> libc::sigset_t {
    let mut set = core::mem::MaybeUninit::uninit();
    // SAFETY: `sigemptyset` initialises the set.
    unsafe {
        libc::sigemptyset(set.as_mut_ptr());
        set.assume_init()
    }
}

/// What `signal` does now.
pub(super) fn signal_action(signal: core::ffi::c_int) -> Result<libc::sigaction> {
    // SAFETY: all zeros is a valid `sigaction`, and this only reads.
    unsafe {
        let mut action = core::mem::zeroed();
        check(libc::sigaction(signal, core::ptr::null(), &mut action))?;
        Ok(action)
    }
}

/// # Safety
/// The action's handler is safe to call for `signal`, with the arguments that its flags imply.
pub(super) unsafe fn set_signal_action(
    signal: core::ffi::c_int,
    action: &libc::sigaction,
) -> Result<()> {
    // SAFETY: the caller's contract.
    check(unsafe { libc::sigaction(signal, action, core::ptr::null_mut()) }).map(drop)
}
