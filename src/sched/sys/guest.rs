//! How an executable that is a host of a simulation calls the simulator.

use core::ffi::CStr;

/// The number of a system call that only the simulator has. It is also the type of the entry in the
/// auxiliary vector which says that the call is there.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) const CALL: usize = 0x0078_636F;

/// The call's first argument. The second is a name.
#[derive(Clone, Copy)]
pub(crate) enum Steering {
    Maybe,
    Goal,
    Reached,
}

/// False, with no system call, in a process that is no host.
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
pub(crate) fn steer<'a>(name: impl FnOnce() -> &'a CStr, call: Steering) -> bool {
    use core::sync::atomic::AtomicU8;
    use core::sync::atomic::Ordering::Relaxed;

    use super::{c, keeping_errno};

    const UNKNOWN: u8 = 2;
    static IS_HOST: AtomicU8 = AtomicU8::new(UNKNOWN);
    if IS_HOST.load(Relaxed) == UNKNOWN {
        // SAFETY: no preconditions.
        IS_HOST.store(keeping_errno(|| unsafe { c::getauxval(CALL as _) } != 0).into(), Relaxed);
    }
    // SAFETY: the simulator only reads the name.
    let ask = || unsafe { c::syscall(CALL as _, call as usize, name().as_ptr()) } == 1;
    IS_HOST.load(Relaxed) == 1 && keeping_errno(ask)
}

/// No executable can be a host here.
#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
pub(crate) fn steer<'a>(_name: impl FnOnce() -> &'a CStr, _call: Steering) -> bool {
    false
}
