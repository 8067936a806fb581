//! Waiting for something that cannot be taken back at once. The kernel, a pool thread or another
//! scheduler may be using memory on the fiber's stack. So a deadline or a cancel only asks it to
//! stop, and the call returns when it has.

use core::ffi::c_int;
use core::fmt;

use super::{Fiber, Wait};
use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::sys::{Errno, Result};
use crate::sched::timer::XCO_FOREVER;

/// Work that goes on outside the fiber. It displays as what the fiber is doing, for the dump.
///
/// It lies in a frame of the blocked fiber, where the program can neither reach nor free it, so a
/// reference to it stays valid across callbacks.
pub(crate) trait External: fmt::Display {
    /// Set, on the scheduler's thread, once the other party has let go.
    fn done(&self) -> Ptr<Latch>;

    /// Asks for an early end, which may come at once, later, or too late to prevent the effect.
    /// It may be called again.
    fn cancel(&self);

    /// Takes any waiters of its own off the program's events, because the scheduler is being freed.
    fn leave_events(&self) {}

    /// Releases what the work has acquired, for a fiber that will never run again.
    fn release_result(&self) {}

    /// Whether `xco_fiber_wake` interrupts it.
    fn is_wakeable(&self) -> bool {
        false
    }
}

impl Ptr<Fiber> {
    /// Blocks the running fiber until the work is done. If the deadline, a cancel or a wake comes
    /// first, cancels the work and returns that reason. Only the work knows whether it took effect.
    #[inline(always)]
    pub(crate) fn wait_for(self, work: &(dyn External + 'static), deadline: u64) -> Result<()> {
        self.counting_as_external(
            #[inline(always)]
            || self.wait_for_local(work, deadline),
        )
    }

    /// `wait_for`, but a pushed deadline does not end it, and it gives no reason.
    pub(crate) fn wait_for_regardless(self, work: &(dyn External + 'static), deadline: u64) {
        let block = |wait| self.block_regardless(wait, deadline);
        let _ = self.counting_as_external(|| self.wait_with(work, block));
    }

    #[inline(always)]
    fn counting_as_external(self, wait: impl FnOnce() -> Result<()>) -> Result<()> {
        let count = field!(self.executor, fibers.waiting_externally);
        count.set(count.get() + 1);
        let result = wait();
        count.set(count.get() - 1);
        result
    }

    /// `wait_for`, for work that no other thread can end. Such a wait may be part of a deadlock.
    #[inline(always)]
    pub(crate) fn wait_for_local(
        self,
        work: &(dyn External + 'static),
        deadline: u64,
    ) -> Result<()> {
        self.wait_with(work, |wait| self.block_on(wait, None, deadline))
    }

    #[inline(always)]
    fn wait_with(
        self,
        work: &(dyn External + 'static),
        block: impl FnOnce(Wait) -> c_int,
    ) -> Result<()> {
        let done = work.done();
        if done.set.get() {
            return Ok(());
        }
        self.external.set(Some(work));
        self.streak.set(0);

        done.waiters.park(Some(self.waiter()));
        let outcome = block(Wait::External(field!(done, base)));
        if !done.set.get() {
            self.cancel_and_wait(work);
        }

        self.external.set(None);
        Errno::decode(outcome as isize).map(drop)
    }

    #[cold]
    fn cancel_and_wait(self, work: &dyn External) {
        let done = work.done();
        work.cancel();
        while !done.set.get() {
            done.waiters.park(Some(self.waiter()));
            self.block_regardless(Wait::External(field!(done, base)), XCO_FOREVER);
        }
    }

    /// Shows `visit` the work that the fiber is waiting for, if it is in `wait_for`.
    pub(crate) fn with_external<R>(self, visit: impl FnOnce(&dyn External) -> R) -> Option<R> {
        // SAFETY: it lies in a frame that is open for as long as the field is set.
        self.external.get().map(|work| visit(unsafe { &*work }))
    }

    pub(super) fn is_wakeable(self) -> bool {
        self.with_external(|work| work.is_wakeable()) == Some(true)
    }

    pub(crate) fn has_unfinished_external(self) -> bool {
        self.with_external(|work| !work.done().set.get()) == Some(true)
    }

    pub(crate) fn cancel_external(self) {
        if self.has_unfinished_external() {
            self.with_external(|work| work.cancel());
        }
    }

    /// For a fiber whose work is done, and which will never run again.
    pub(crate) fn abandon_external(self) {
        self.with_external(|work| work.release_result());
        self.external.set(None);
    }
}
