//! A mutex, a condition variable and a semaphore, on the table of waiters. Each is ready when
//! zeroed.
//!
//! These are only the words and their rules, which tests/loom compiles. `calls/lock.rs` says how a
//! fiber or a thread waits for them.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicUsize};

use super::waiters::{self, Attempt, Place};
use crate::ptr::Ptr;
use crate::sched::sys::Result;
use crate::sched::sys::thread::is_alone;
use crate::tools;

const FREE: u32 = 0;
const LOCKED: u32 = 1;
/// Locked, and the first waiter is asleep. While that is on its way to try again, the mutex is
/// only `LOCKED`, so whoever keeps taking it meanwhile does not come to the table.
const AWAITED: u32 = 2;

#[repr(C)]
pub(crate) struct Mutex {
    pub(crate) state: AtomicU32,
    /// The id of the holder's thread, for a dump.
    pub(crate) thread: AtomicU32,
}

impl Ptr<Mutex> {
    #[inline(always)]
    pub(crate) fn key(self) -> usize {
        self.as_raw().addr()
    }

    pub(crate) fn is_free(self) -> bool {
        self.state.load(Relaxed) == FREE
    }

    /// `try_lock`, for a caller that knows that no sanitizer has to be told.
    #[inline(always)]
    pub(crate) fn take(self) -> bool {
        match () {
            () if waiters::may_be_starving(self.key()) => false,
            () if is_alone() => self.is_free() && (self.state.store(LOCKED, Relaxed), true).1,
            () => self.state.compare_exchange(FREE, LOCKED, Acquire, Relaxed).is_ok(),
        }
    }

    /// It also fails if a waiter may be starving.
    #[inline(always)]
    pub(crate) fn try_lock(self) -> bool {
        self.take().then(|| tools::acquire(self.as_raw())).is_some()
    }

    pub(crate) fn lock(
        self,
        place: Ptr<Place>,
        sleep: impl FnMut(Ptr<Place>) -> Result<()>,
    ) -> Result<()> {
        let attempt = |line: &waiters::Line, _| {
            if self.state.swap(AWAITED, Acquire) != FREE {
                return Attempt::Failed;
            }
            // The line is locked, so nobody has joined it since.
            if line.length() == 1 {
                self.state.store(LOCKED, Relaxed);
            }
            Attempt::Taken
        };
        place.acquire(attempt, sleep).inspect(|()| tools::acquire(self.as_raw()))
    }

    /// False if it was not locked. Another thread may free it as soon as it is unlocked.
    #[inline(always)]
    pub(crate) fn unlock(self) -> bool {
        tools::release(self.as_raw());
        let before = if is_alone() {
            (self.state.load(Relaxed), self.state.store(FREE, Relaxed)).0
        } else {
            self.state.swap(FREE, Release)
        };
        if before == AWAITED {
            waiters::wake_first(self.key());
        }
        before != FREE
    }
}

/// Waits on the condition that `place` is for. `unlock` is called once the caller is in line, so no
/// signal after that is missed.
pub(crate) fn wait_for_signal(
    place: Ptr<Place>,
    unlock: impl FnOnce(),
    mut sleep: impl FnMut(Ptr<Place>) -> Result<()>,
) -> Result<()> {
    let mut unlock = Some(unlock);
    place.wait(
        |_| true,
        |place| {
            unlock.take().into_iter().for_each(|unlock| unlock());
            sleep(place)
        },
    )
}

/// Wakes the oldest waiters on a condition, up to that many.
#[inline]
pub(crate) fn signal(condition: usize, most: usize) {
    if waiters::may_have_waiters(condition) {
        waiters::with_line(condition, |line| line.release_oldest(most));
    }
}

#[repr(C)]
pub(crate) struct Semaphore {
    pub(crate) permits: AtomicUsize,
}

impl Ptr<Semaphore> {
    fn take_permit(self) -> Attempt {
        let before = self.permits.fetch_update(Acquire, Relaxed, |permits| permits.checked_sub(1));
        before.inspect(|_| tools::acquire(self.as_raw())).map_or(Attempt::Failed, |permits| {
            if permits > 1 { Attempt::TakenAndMore } else { Attempt::Taken }
        })
    }

    /// It also fails if a waiter may be starving.
    #[inline]
    pub(crate) fn try_acquire(self) -> bool {
        !waiters::may_be_starving(self.as_raw().addr()) && self.take_permit() != Attempt::Failed
    }

    pub(crate) fn acquire(
        self,
        place: Ptr<Place>,
        sleep: impl FnMut(Ptr<Place>) -> Result<()>,
    ) -> Result<()> {
        place.acquire(|_, _| self.take_permit(), sleep)
    }

    /// The count saturates. Another thread may free the semaphore as soon as it has the permits.
    #[inline]
    pub(crate) fn release(self, count: usize) {
        tools::release(self.as_raw());
        let _ = self.permits.fetch_update(Release, Relaxed, |it| Some(it.saturating_add(count)));
        waiters::fence_after_release();
        if waiters::may_have_waiters(self.as_raw().addr()) {
            waiters::with_line(self.as_raw().addr(), |line| line.wake_oldest(count));
        }
    }
}
