//! A mutex and a condition variable. They are pthread's, which ThreadSanitizer can see and which
//! can be held across `fork`; those of `std` are neither.

use core::cell::UnsafeCell;
use core::ops::Deref;

use super::{MILLISECOND, c, timespec};

const SECOND: u64 = 1000 * MILLISECOND;

/// Guards a `T` made of `Cell`s. It must not move once it has been locked.
pub(crate) struct Lock<T> {
    mutex: UnsafeCell<c::pthread_mutex_t>,
    value: T,
}

// SAFETY: the value is reached only through a guard, so by one thread at a time.
unsafe impl<T: Send> Sync for Lock<T> {}

pub(crate) struct Guard<'a, T>(&'a Lock<T>);

impl<T> Lock<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self { mutex: UnsafeCell::new(c::PTHREAD_MUTEX_INITIALIZER), value }
    }

    pub(crate) fn lock(&self) -> Guard<'_, T> {
        // SAFETY: the mutex is initialised and in place.
        unsafe { c::pthread_mutex_lock(self.mutex.get()) };
        Guard(self)
    }

    /// For a forked child, where the thread that held the lock may not exist.
    ///
    /// # Safety
    /// The process has one thread, which has no guard of this lock.
    pub(crate) unsafe fn reset(&self) {
        // SAFETY: the caller's contract.
        unsafe { self.mutex.get().write(c::PTHREAD_MUTEX_INITIALIZER) }
    }

    /// # Safety
    /// This thread holds the lock, and has forgotten its guard.
    pub(crate) unsafe fn unlock(&self) {
        // SAFETY: the caller's contract.
        unsafe { c::pthread_mutex_unlock(self.mutex.get()) };
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: a guard is made by locking.
        unsafe { self.0.unlock() }
    }
}

/// It must not move once it has been waited on.
pub(crate) struct Condition(UnsafeCell<c::pthread_cond_t>);

impl Condition {
    pub(crate) const fn new() -> Self {
        Self(UnsafeCell::new(c::PTHREAD_COND_INITIALIZER))
    }

    pub(crate) fn wait<T>(&self, guard: &mut Guard<'_, T>) {
        // SAFETY: the guard shows that this thread holds the mutex.
        unsafe { c::pthread_cond_wait(self.0.get(), guard.0.mutex.get()) };
    }

    /// `wait`, for at most `duration`. That is measured by the calendar, as on every system.
    pub(crate) fn wait_for<T>(&self, guard: &mut Guard<'_, T>, duration: u64) {
        let mut until = timespec(0);
        // SAFETY: `until` is writable, and the guard shows that this thread holds the mutex.
        unsafe {
            c::clock_gettime(c::CLOCK_REALTIME, &mut until);
            let now = until.tv_sec as u64 * SECOND + until.tv_nsec as u64;
            // Waiting a second at a time bounds the harm if the calendar is set back.
            let until = timespec(now + duration.min(SECOND));
            c::pthread_cond_timedwait(self.0.get(), guard.0.mutex.get(), &until);
        }
    }

    pub(crate) fn wake_one(&self) {
        // SAFETY: the condition is initialised and in place.
        unsafe { c::pthread_cond_signal(self.0.get()) };
    }

    pub(crate) fn wake_all(&self) {
        // SAFETY: as in `wake_one`.
        unsafe { c::pthread_cond_broadcast(self.0.get()) };
    }
}
