//! When tidying is next due. `tidy.rs` does the work.

use core::cell::Cell;

use crate::sched::sys::{MILLISECOND, monotonic};

/// The shortest time from one round of tidying to the next.
pub(super) const BETWEEN_ROUNDS: u64 = 1000 * MILLISECOND;

pub(super) struct Schedule {
    /// Once this is 0, tidying no longer wakes an idle scheduler.
    pub(super) rounds_owed: Cell<u8>,
    pub(super) next_round: Cell<u64>,
    /// Set while a round is under way.
    pub(super) next_slice: Cell<Option<u64>>,
    /// Whether parked fibers give back the stack pages that they are not using.
    pub(super) trims_stacks: Cell<bool>,
}

impl Schedule {
    pub(super) fn new() -> Self {
        let next_round = Cell::new(monotonic() + BETWEEN_ROUNDS);
        let (rounds_owed, next_slice) = Default::default();
        Self { rounds_owed, next_round, next_slice, trims_stacks: Cell::new(true) }
    }

    /// It takes one round to see that a fiber is parked, and another to see that it still is.
    #[inline]
    pub(super) fn note_that_fibers_run(&self) {
        self.rounds_owed.set(2);
    }
}
