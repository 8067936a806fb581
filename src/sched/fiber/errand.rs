//! Waiting for something that cannot be taken back at once: the kernel, the pool or another thread
//! has it, and may be using memory on the fiber's stack.

use core::ffi::c_int;
use core::fmt;

use super::{Fiber, Wait};
use crate::event::Latch;
use crate::ptr::Ptr;
use crate::sched::XCO_FOREVER;
use crate::sched::os::{Errno, Result};

/// It displays as what the fiber is doing, for the dump.
pub(crate) trait Errand: fmt::Display {
    /// Set, on the scheduler's thread, once the other party has let go.
    fn done(&self) -> Ptr<Latch>;

    /// Asks for an early end, which may come at once, later, or too late to prevent the effect.
    /// It may be called again.
    fn recall(&self);

    /// Releases what the errand has acquired, for a fiber that will never run again.
    fn forsake(&self) {}

    /// Whether `xco_fiber_wake` interrupts it.
    fn is_wakeable(&self) -> bool {
        false
    }
}

/// A fiber yields after this many calls that did not block.
const LONGEST_STREAK: u8 = 32;

impl Fiber {
    /// `calling`, and then `be_fair`.
    #[inline]
    pub(crate) fn calling_fairly(deadline: u64) -> Result<Ptr<Self>> {
        let fiber = Self::calling()?;
        fiber.be_fair(deadline).map(|()| fiber)
    }

    pub(crate) fn errand(&self) -> Option<&dyn Errand> {
        // SAFETY: it lies in a frame that is open for as long as the field is set.
        self.errand.get().map(|errand| unsafe { &*errand })
    }

    pub(crate) fn is_on_errand(&self) -> bool {
        self.errand().is_some_and(|errand| !errand.done().set.get())
    }
}

impl Ptr<Fiber> {
    /// Counts a call that an outside party could keep satisfied for ever, and now and then yields.
    /// A deadline of 0 asks for no switch at all.
    #[inline]
    pub(crate) fn be_fair(self, deadline: u64) -> Result<()> {
        if self.streak.get() < LONGEST_STREAK {
            self.streak.set(self.streak.get() + 1);
        } else if deadline != 0 {
            self.streak.set(1);
            Errno::decode(self.yield_now() as isize)?;
        }
        Ok(())
    }

    /// Blocks the running fiber until the errand is done. If the deadline, a cancel or a wake comes
    /// first, recalls it and returns that reason; only the errand knows whether it took effect.
    #[inline]
    pub(crate) fn attend(self, errand: &(dyn Errand + 'static), deadline: u64) -> Result<()> {
        let done = errand.done();
        if done.set.get() {
            return Ok(());
        }
        let errands = field!(self.sched, fibers.errands);
        errands.set(errands.get() + 1);
        self.errand.set(Some(errand));
        self.streak.set(0);

        let outcome = self.await_latch(done, deadline);
        if !done.set.get() {
            errand.recall();
            self.shields.set(self.shields.get() + 1);
            while !done.set.get() {
                self.await_latch(done, XCO_FOREVER);
            }
            self.shields.set(self.shields.get() - 1);
        }

        self.errand.set(None);
        errands.set(errands.get() - 1);
        Errno::decode(outcome as isize).map(drop)
    }

    #[inline]
    fn await_latch(self, latch: Ptr<Latch>, deadline: u64) -> c_int {
        latch.waiters.park(Some(self.waiter()));
        self.block_attached(Wait::Errand(field!(latch, base)), None, deadline)
    }

    pub(crate) fn recall_errand(self) {
        if let Some(errand) = self.errand().filter(|_| self.is_on_errand()) {
            errand.recall();
        }
    }

    pub(crate) fn forsake_errand(self) {
        if let Some(errand) = self.errand() {
            errand.forsake();
        }
    }
}
