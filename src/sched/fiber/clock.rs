//! Telling whether a deadline has passed. Reading the clock costs as much as a whole switch, so
//! this mostly does without.

use core::cell::Cell;

use super::{Executor, Fiber};
use crate::sched::driver::Driver;
use crate::sched::sys::{coarse, is_far_ahead};
use crate::sched::timer::XCO_FOREVER;

/// A pushed deadline is compared with the clock at least once in this many calls.
const MOST_CALLS: i8 = 32;

/// When a fiber next compares its pushed deadline with the clock.
#[derive(Default)]
pub(super) struct Pace {
    /// The number of calls from one comparison to the next, and how many of them are left. While
    /// calls are far apart, each has one.
    stride: Cell<i8>,
    calls_left: Cell<i8>,
    /// The low bits of the coarse clock at the last comparison.
    tick: Cell<u32>,
}

impl Executor {
    pub(crate) fn now(&self) -> u64 {
        let now = self.peek_at_clock();
        self.latest_reading.set(now);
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
        deadline <= self.latest_reading.get()
            || (!(self.keeps_real_time() && is_far_ahead(deadline, coarse()))
                && deadline <= self.now())
    }

    pub(crate) fn keeps_real_time(&self) -> bool {
        !self.has_virtual_clock && self.reactor.driver.keeps_real_time()
    }
}

impl Fiber {
    /// Has the next call compare the pushed deadline with the clock.
    pub(crate) fn look_at_clock_next_time(&self) {
        self.deadlines.pace.calls_left.set(0);
        self.deadlines.pace.tick.set(0);
    }

    /// Counts a call under a pushed deadline. False if it is time to ask `notices_deadline`.
    #[inline(always)]
    pub(super) fn takes_deadline_to_be_ahead(&self) -> bool {
        let calls_left = &self.deadlines.pace.calls_left;
        calls_left.set(calls_left.get().saturating_sub(1));
        (calls_left.get() > 0) & (self.pushed_deadline() > self.executor.latest_reading.get())
    }

    /// `is_past`, for the pushed deadline. After a quick run it may say so some calls late.
    pub(super) fn notices_deadline(&self) -> bool {
        let pushed = self.pushed_deadline();
        if pushed == XCO_FOREVER || self.takes_deadline_to_be_ahead() {
            return false;
        }
        if self.executor.keeps_real_time() {
            let (Pace { stride, calls_left, tick }, now) = (&self.deadlines.pace, coarse());
            let is_quick = tick.replace(now as u32) == now as u32;
            stride.set(if is_quick { MOST_CALLS.min(2 * stride.get()) } else { 1 });
            calls_left.set(stride.get());
            if is_far_ahead(pushed, now) {
                return false;
            }
        }
        pushed <= self.executor.now()
    }
}
