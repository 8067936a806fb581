//! Countdowns
//!
//! A countdown is a latch that sets itself, with payload 0, when its count reaches zero.

use core::cell::Cell;

use super::Latch;
use crate::ptr::{Out, Ptr, Size};
use crate::wait::Event;

#[repr(C)]
pub struct Countdown {
    pub done: Latch,
    pub remaining: Cell<Size>,
}

impl Countdown {
    /// One that has not fired, even if `count` is zero.
    pub(crate) fn new(count: usize) -> Self {
        Self { done: Latch::new(), remaining: Cell::new(count) }
    }

    pub(crate) fn add(&self, count: usize) {
        self.remaining.set(self.remaining.get().saturating_add(count));
    }
}

impl Ptr<Countdown> {
    pub(crate) fn count_down(self) {
        let Some(remaining) = self.remaining.get().checked_sub(1) else { return };
        self.remaining.set(remaining);
        if remaining == 0 {
            field!(self, done).set(0);
        }
    }
}

/// Starts the count at `count`. With 0 it has fired already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_countdown_init(countdown: Out<Countdown>, count: Size) {
    let countdown = countdown.write(Countdown::new(count));
    countdown.done.set.set(count == 0);
}

/// Raises the count. It cannot undo a firing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_countdown_add(countdown: Ptr<Countdown>, count: Size) {
    countdown.add(count);
}

/// Lowers the count by one, and fires if that makes it zero. At zero it does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_countdown_done(countdown: Ptr<Countdown>) {
    countdown.count_down();
}

/// The event to wait on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_countdown_event(countdown: Ptr<Countdown>) -> Ptr<Event> {
    field!(countdown, done.base)
}

/// Whether the count has reached zero.
#[unsafe(no_mangle)]
pub extern "C" fn xco_countdown_fired(countdown: &Countdown) -> bool {
    countdown.done.set.get()
}
