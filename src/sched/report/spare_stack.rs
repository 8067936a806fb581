//! Stacks for the work of signal handlers. A handler may be running on a signal stack of the
//! program's, which is often too small for unwinding, or even for formatting a line.

use core::cell::UnsafeCell;

use crate::coro::Coro;
use crate::sched::sys::signal::SignalSet;

const SIZE: usize = 256 << 10;

/// A static one takes no memory until it is used, and needs no system call that could fail by then.
#[repr(align(16))]
pub(crate) struct SpareStack(UnsafeCell<[u8; SIZE]>);

// SAFETY: the contract of `run`.
unsafe impl Sync for SpareStack {}

impl SpareStack {
    pub(crate) const fn new() -> Self {
        Self(UnsafeCell::new([0; SIZE]))
    }

    /// Calls `body` on this stack. A backtrace taken there goes on to the caller.
    ///
    /// # Safety
    /// No other call of this is in progress.
    pub(crate) unsafe fn run(&self, mut body: impl FnMut()) {
        // The kernel will take the signal stack for free, and would put a handler over our frames.
        let mask = SignalSet::all().block();
        // SAFETY: the caller's contract.
        unsafe { Coro::call_on(self.0.get().add(1).cast(), &mut body) };
        mask.set_as_mask();
    }
}
