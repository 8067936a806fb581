//! A lock for short stretches of code that are entered very often.
//!
//! Unlocking is a plain store, where a mutex needs an atomic exchange to find out whether to wake
//! anyone. The price is that nobody is woken: a thread that finds the lock taken spins, then
//! yields, and in the end naps, so that even a holder of lower priority gets to run.

use core::ops::Deref;
use core::ptr::{from_ref, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::{c, keeping_errno, thread};
use crate::tools;

/// A waiter stays away for this many pause instructions at a time, so that the holder gets a run of
/// turns with the memory in its own cache.
const PAUSES: usize = 32;
const SPINS: usize = 16;
const YIELDS: usize = 64;

/// Guards a `T` made of `Cell`s.
pub(crate) struct SpinLock<T> {
    is_locked: AtomicBool,
    value: T,
}

pub(crate) struct SpinGuard<'a, T>(&'a SpinLock<T>);

#[cold]
fn acquire_contended(is_locked: &AtomicBool) {
    for tries in 0.. {
        if tries < SPINS {
            (0..PAUSES).for_each(|_| core::hint::spin_loop());
        } else if tries < SPINS + YIELDS {
            thread::yield_now();
        } else {
            // SAFETY: there are no entries.
            keeping_errno(|| unsafe { c::poll(null_mut(), 0, 1) });
        }
        if !is_locked.load(Relaxed) && !is_locked.swap(true, Acquire) {
            return;
        }
    }
}

impl<T> SpinLock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { is_locked: AtomicBool::new(false), value }
    }

    #[inline(always)]
    pub(crate) fn lock(&self) -> SpinGuard<'_, T> {
        if self.is_locked.swap(true, Acquire) {
            acquire_contended(&self.is_locked);
        }
        tools::acquire(from_ref(self));
        SpinGuard(self)
    }

    /// For a forked child, where the thread that held the lock does not exist. True if one did.
    ///
    /// # Safety
    /// The process has one thread, which has no guard of this lock.
    pub(crate) unsafe fn unlock_for_lost_thread(&self) -> bool {
        self.is_locked.load(Relaxed) && self.is_locked.swap(false, Relaxed)
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        debug_assert!(self.0.is_locked.load(Relaxed));
        tools::release(from_ref(self.0));
        self.0.is_locked.store(false, Release);
    }
}
