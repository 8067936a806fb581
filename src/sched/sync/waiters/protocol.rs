//! The two ways to wait in a line: for a lock, and for a signal.
//!
//! Each takes a function that sleeps, which is where the callers differ. It returns `Ok` to go on
//! waiting, whether it was woken or only paused, and an error to give up.

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::fence;

use super::{Line, Place, with_line};
use crate::ptr::Ptr;
use crate::sched::sys::{Errno, Result};

/// The first waiter is starving if it finds the lock taken again after this many nanoseconds, or,
/// since a virtual clock may stand still, this many times.
const LONGEST_WAIT: u64 = 1_000_000;
pub(super) const MOST_TRIES: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Attempt {
    Failed,
    Taken,
    /// The next waiter may be able to take the lock too.
    TakenAndMore,
}

impl Ptr<Place> {
    /// Waits until `attempt` has taken a lock. That is called with the line locked, and is told
    /// whether the caller is first in it. Whoever releases the lock calls `wake_first` afterwards.
    ///
    /// The lock is never handed over. A waiter that is woken tries to take it like anybody else,
    /// and keeps its place if it fails. So the lock is not idle while a fiber waits for its turn.
    /// Once the first waiter is starving, nobody behind it tries, except just before giving up.
    pub(crate) fn acquire(
        self,
        mut attempt: impl FnMut(&Line, bool) -> Attempt,
        mut sleep: impl FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        let waiter = field!(self, waiter);
        let (since, mut slept, mut is_overdue) = (self.now(), Ok(()), false);
        let is_late = || waiter.tries.get() > 1 && self.now() - since >= LONGEST_WAIT;
        loop {
            let outcome = with_line(waiter.key, |line| {
                if !waiter.is_in_line.get() {
                    line.push(waiter);
                    // Either we see the release, or whoever releases sees us.
                    fence(SeqCst);
                }
                let is_first = line.first() == Some(waiter);
                let stands_back = waiter.is_looking.take() || line.is_starving();
                let may_try = is_first || !stands_back || slept.is_err();
                let attempt = if may_try { attempt(line, is_first) } else { Attempt::Failed };
                if attempt == Attempt::Failed && slept.is_ok() {
                    waiter.tries.update(|tries| tries.saturating_add(1));
                    is_overdue = is_overdue || waiter.tries.get() > MOST_TRIES || is_late();
                    line.put_to_sleep(waiter);
                    line.set_starving(waiter, is_first && is_overdue);
                    return None;
                }
                line.remove(waiter);
                if attempt == Attempt::TakenAndMore || (attempt == Attempt::Failed && is_first) {
                    line.wake_first();
                }
                Some(if attempt == Attempt::Failed { slept } else { Ok(()) })
            });
            if let Some(result) = outcome {
                return result;
            }
            slept = self.sleep_with(&mut sleep);
        }
    }

    /// Joins the line, and waits until `Line::release` takes the caller out of it. That wins over
    /// an error of `sleep`. It gives `EAGAIN` at once unless `must_wait`, which is called with the
    /// line locked and the caller at its end.
    pub(crate) fn wait(
        self,
        must_wait: impl FnOnce(&Line) -> bool,
        mut sleep: impl FnMut(Self) -> Result<()>,
    ) -> Result<()> {
        let waiter = field!(self, waiter);
        with_line(waiter.key, |line| {
            line.push(waiter);
            fence(SeqCst);
            must_wait(line).then_some(()).ok_or(Errno::AGAIN).inspect_err(|_| line.remove(waiter))
        })?;
        loop {
            let slept = self.sleep_with(&mut sleep);
            let outcome = with_line(waiter.key, |line| match slept {
                _ if !waiter.is_in_line.get() => Some(Ok(())),
                Ok(()) => {
                    waiter.is_woken.set(false);
                    None
                }
                Err(error) => {
                    line.remove(waiter);
                    Some(Err(error))
                }
            });
            if let Some(result) = outcome {
                return result;
            }
        }
    }

    /// Afterwards the waiter counts as woken, and nobody is about to tell it so.
    fn sleep_with(self, sleep: &mut impl FnMut(Self) -> Result<()>) -> Result<()> {
        let slept = sleep(self);
        self.settle();
        slept
    }

    /// Makes the waiter count as woken, so that nobody else wakes it. False if somebody has, whose
    /// notice is then on its way.
    pub(super) fn wake_itself(self) -> bool {
        with_line(self.waiter.key, |_| !self.waiter.is_woken.replace(true))
    }
}
