//! Telling whether a deadline has passed. Reading the clock costs as much as a whole switch, so
//! this mostly does without.

use core::cell::Cell;

use super::Executor;
use crate::sched::driver::Driver;
use crate::sched::sys::{coarse, is_far_ahead};
use crate::sched::timer::XCO_FOREVER;

/// A pushed deadline is compared with the clock at least once in this many calls.
const MOST_CALLS: isize = 32;

#[derive(Default)]
pub(super) struct Clock {
    /// No reading that the program has been given is later than this.
    latest: Cell<u64>,
    /// The number of calls from one reading for a pushed deadline to the next, and how many of them
    /// are left. While calls are far apart, each has a reading.
    stride: Cell<isize>,
    calls_left: Cell<isize>,
    /// The coarse clock at the last of those readings.
    tick: Cell<u64>,
}

impl Clock {
    /// Has the next call compare its pushed deadline with the clock.
    pub(super) fn look_next_time(&self) {
        self.calls_left.set(0);
        self.tick.set(0);
    }
}

impl Executor {
    pub(crate) fn now(&self) -> u64 {
        let now = self.peek_at_clock();
        self.clock.latest.set(now);
        now
    }

    /// `now`, for any thread while the clock is real.
    pub(crate) fn peek_at_clock(&self) -> u64 {
        if self.has_virtual_clock {
            self.timers.source.now.get()
        } else {
            self.reactor.driver.now()
        }
    }

    #[inline]
    pub(crate) fn is_past(&self, deadline: u64) -> bool {
        deadline != XCO_FOREVER && self.is_finite_and_past(deadline)
    }

    #[inline(never)]
    fn is_finite_and_past(&self, deadline: u64) -> bool {
        deadline <= self.clock.latest.get()
            || (!(self.keeps_real_time() && is_far_ahead(deadline, coarse()))
                && deadline <= self.now())
    }

    pub(crate) fn keeps_real_time(&self) -> bool {
        !self.has_virtual_clock && self.reactor.driver.keeps_real_time()
    }

    /// Counts a call under a pushed deadline. False if it is time to ask `is_noticed`.
    #[inline(always)]
    pub(super) fn is_taken_to_be_ahead(&self, pushed: u64) -> bool {
        let Clock { latest, calls_left, .. } = &self.clock;
        calls_left.set(calls_left.get() - 1);
        (calls_left.get() > 0) & (pushed > latest.get())
    }

    /// `is_past`, for a pushed deadline. In a quick run of calls it may say so a few calls late.
    pub(super) fn is_noticed(&self, pushed: u64) -> bool {
        if pushed == XCO_FOREVER || self.is_taken_to_be_ahead(pushed) {
            return false;
        }
        if self.keeps_real_time() {
            let (Clock { stride, calls_left, tick, .. }, now) = (&self.clock, coarse());
            stride.set(if tick.replace(now) == now { MOST_CALLS.min(2 * stride.get()) } else { 1 });
            calls_left.set(stride.get());
            return !is_far_ahead(pushed, now) && pushed <= self.now();
        }
        pushed <= self.now()
    }
}
