//! Giving memory back to the system while the scheduler runs.
//!
//! About once a second, a *round* unmaps the stacks and records that a burst of fibers has left,
//! and gives back the unused stack pages of fibers that have been parked since the round before. A
//! round is done in short *slices* between passes. Its times are real, whatever the clock.

use core::ffi::c_int;

use super::Fiber;
use super::executor::Executor;
use super::schedule::BETWEEN_ROUNDS;
use crate::ptr::Ptr;
use crate::sched::sys::{MILLISECOND, monotonic};
use crate::sched::timer::XCO_FOREVER;

/// A slice ends with the first step that takes it past this.
const SLICE: u64 = MILLISECOND / 4;
const BETWEEN_SLICES: u64 = MILLISECOND;
/// A round looks at every fiber, so with very many the rounds are further apart.
const BETWEEN_ROUNDS_PER_FIBER: u64 = 5000;
const FIBERS_PER_STEP: usize = 8;

/// A round leaves these in the `outcome` of a blocked fiber. Whatever wakes the fiber overwrites
/// that anyway, so a busy fiber does no work to show that it has run.
const SEEN_PARKED: c_int = c_int::MAX;
const TRIMMED: c_int = c_int::MAX - 1;

impl Ptr<Fiber> {
    /// The fiber is blocked.
    fn trim_if_long_parked(self) {
        match (self.outcome.get(), self.stack.get()) {
            (TRIMMED, _) | (_, None) => {}
            (SEEN_PARKED, Some(slot)) => {
                // SAFETY: a blocked fiber is suspended on its stack.
                unsafe { slot.trim(field!(self, cotask.co)) };
                self.outcome.set(TRIMMED);
            }
            _ => self.outcome.set(SEEN_PARKED),
        }
    }
}

impl Executor {
    pub(crate) fn set_trimming(&self, trims_stacks: bool) {
        self.tidying.trims_stacks.set(trims_stacks);
    }

    /// When `tidy` next has something to do, unless a fiber runs before then.
    pub(crate) fn tidying_due(&self) -> u64 {
        let tidying = &self.tidying;
        match tidying.next_slice.get() {
            Some(time) => time,
            None if tidying.rounds_owed.get() > 0 => tidying.next_round.get(),
            None => XCO_FOREVER,
        }
    }

    /// `tidying_due`, for a loop that otherwise does not wake up to tidy.
    pub(crate) fn tidying_due_for_a_crowd(&self) -> Option<u64> {
        let is_needed = self.stacks.holds_a_crowd() && self.reactor.driver.keeps_real_time();
        is_needed.then(|| self.tidying_due()).filter(|&due| due != XCO_FOREVER)
    }

    /// Does a slice, if one is due at `now`. No fiber is running.
    #[inline]
    pub(crate) fn tidy(&self, now: u64) {
        if now >= self.tidying_due() || self.stacks.is_short() {
            self.tidy_now(now);
        }
    }

    #[cold]
    fn tidy_now(&self, now: u64) {
        let tidying = &self.tidying;
        if tidying.next_slice.get().is_none() {
            self.stacks.begin_tidying(self.stacks.is_short());
            // Otherwise this is an extra round, because address space has run out.
            if now >= tidying.next_round.get() {
                self.stacks.forget_shortage();
                tidying.rounds_owed.set(tidying.rounds_owed.get().saturating_sub(1));
                self.fibers.next_to_trim.set(self.fibers.live.first());
                let pause = self.fibers.count.get() as u64 * BETWEEN_ROUNDS_PER_FIBER;
                tidying.next_round.set(now + pause.max(BETWEEN_ROUNDS));
            }
        }
        self.tidy_for_a_slice();
    }

    /// For a scheduler that has run out of work, and may never be run again. It does one slice, and
    /// as many more as `deadline` allows.
    pub(crate) fn tidy_until(&self, deadline: u64) {
        self.stacks.begin_tidying(true);
        while self.tidy_for_a_slice() && !self.is_past(deadline) {}
    }

    /// True if the round needs another.
    fn tidy_for_a_slice(&self) -> bool {
        let mut now = monotonic();
        let end = now + SLICE;
        while now < end {
            if !(self.stacks.tidy_step() || self.fibers.tidy_step() || self.trim_some()) {
                self.tidying.next_slice.set(None);
                return false;
            }
            now = monotonic();
        }
        self.tidying.next_slice.set(Some(now + BETWEEN_SLICES));
        true
    }

    /// Looks at the next few fibers. False if the round has seen them all.
    fn trim_some(&self) -> bool {
        let next = &self.fibers.next_to_trim;
        for _ in 0..FIBERS_PER_STEP {
            let Some(fiber) = next.get().filter(|_| self.tidying.trims_stacks.get()) else {
                return false;
            };
            next.set(fiber.next.get());
            if fiber.state.is_blocked() {
                fiber.trim_if_long_parked();
            }
        }
        true
    }
}
