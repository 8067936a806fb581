//! Signal masks and dispositions.

use core::ffi::c_int;
use core::mem::{transmute, zeroed};
use core::ptr::{null, null_mut};

use super::{Result, c, check};

#[derive(Clone, Copy)]
pub(crate) struct SignalSet(pub(super) c::sigset_t);

impl SignalSet {
    /// A set that `fill` has written.
    fn from(fill: unsafe extern "C" fn(*mut c::sigset_t) -> c_int) -> Self {
        // SAFETY: a set is plain data, and each caller passes a function that only writes one.
        unsafe {
            let mut set = zeroed();
            fill(&mut set);
            Self(set)
        }
    }

    pub(crate) fn none() -> Self {
        Self::from(c::sigemptyset)
    }

    pub(crate) fn all() -> Self {
        Self::from(c::sigfillset)
    }

    /// `all`, and also the signals that libc reserves and leaves out of that.
    pub(super) fn all_with_reserved() -> Self {
        // SAFETY: a set is an array of bits.
        Self(unsafe { transmute::<[u8; size_of::<c::sigset_t>()], c::sigset_t>([u8::MAX; _]) })
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn pending() -> Self {
        Self::from(c::sigpending)
    }

    /// The signals that a thread's own instructions raise. If one of them is blocked then, the
    /// kernel ends the process without calling any handler.
    pub(crate) fn faults() -> Self {
        [c::SIGBUS, c::SIGFPE, c::SIGILL, c::SIGTRAP, c::SIGSYS]
            .into_iter()
            .fold(Self::of(c::SIGSEGV), Self::with)
    }

    pub(crate) fn of(signal: c_int) -> Self {
        Self::none().with(signal)
    }

    fn with(mut self, signal: c_int) -> Self {
        // SAFETY: the set is initialised.
        unsafe { c::sigaddset(&mut self.0, signal) };
        self
    }

    #[cfg(target_os = "linux")]
    pub(crate) fn contains(&self, signal: c_int) -> bool {
        // SAFETY: the set is initialised.
        unsafe { c::sigismember(&self.0, signal) == 1 }
    }

    fn apply(&self, how: c_int) -> Self {
        let mut before = *self;
        // SAFETY: both sets are initialised.
        unsafe { c::pthread_sigmask(how, &self.0, &mut before.0) };
        before
    }

    /// Blocks these signals on the calling thread. Returns the mask that it had.
    pub(crate) fn block(&self) -> Self {
        self.apply(c::SIG_BLOCK)
    }

    pub(crate) fn unblock(&self) {
        self.apply(c::SIG_UNBLOCK);
    }

    pub(crate) fn set_as_mask(&self) {
        self.apply(c::SIG_SETMASK);
    }
}

/// What `signal` does now.
pub(crate) fn action(signal: c_int) -> Result<c::sigaction> {
    // SAFETY: all zeros is a valid `sigaction`, and this only reads.
    unsafe {
        let mut action = zeroed();
        check(c::sigaction(signal, null(), &mut action))?;
        Ok(action)
    }
}

/// # Safety
/// The action's handler is safe to call for `signal`, with the arguments that its flags imply.
pub(crate) unsafe fn set_action(signal: c_int, action: &c::sigaction) -> Result<()> {
    // SAFETY: the caller's contract.
    check(unsafe { c::sigaction(signal, action, null_mut()) }).map(drop)
}
