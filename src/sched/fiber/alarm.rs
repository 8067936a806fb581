//! The timer that ends a fiber's wait at its deadline.
//!
//! It is written when the fiber first needs it, and again after it has fired. In between, arming it
//! takes only a new deadline and a place among the wheel's deferred timers.

use core::ffi::c_int;

use super::deadline::Strike;
use super::{Fiber, Wait};
use crate::ptr::Ptr;
use crate::sched::sys::Errno;
use crate::sched::timer::Wheel;
use crate::sched::util::{Callback, unlikely};
use crate::time::Timer;
use crate::wait::Waiter;

#[repr(C)]
pub(super) struct Alarm {
    /// It comes first, so that its address is the alarm's.
    waiter: Waiter,
    timer: Timer,
    /// The deadline of the call itself. The timer has the pushed one, if that is earlier.
    own_deadline: u64,
    pushed_deadline: u64,
}

const RANG: Callback<Waiter> = callback!(Fiber, alarm, rang);

fn rang(fiber: Ptr<Fiber>, _: usize) {
    let Alarm { own_deadline: own, pushed_deadline: pushed, .. } = *fiber.alarm();
    fiber.state.has_alarm.set(false);
    fiber.state.is_alarm_intact.set(false);
    if let Wait::Close(scope) = fiber.state.wait() {
        scope.note_interruption(Errno::TIMEDOUT);
    }
    fiber.interrupt(match fiber.state.wait() {
        // A sleep that ends just at the pushed deadline has succeeded.
        Wait::Sleep if own <= pushed => Ok(()),
        _ if own < pushed => Err(Errno::TIMEDOUT),
        _ => Err(fiber.pushed_deadline_strikes(Strike::UnlessDelivered)),
    });
}

impl Ptr<Fiber> {
    /// Only its address may be used unless it `is_alarm_intact`.
    #[inline(always)]
    fn alarm(self) -> Ptr<Alarm> {
        // SAFETY: the wrappers are transparent.
        unsafe { field!(self, alarm).cast() }
    }

    #[inline(always)]
    fn timer(self) -> Ptr<Timer> {
        field!(self.alarm(), timer)
    }

    /// `switch_away`, until the earlier of the two deadlines at the latest.
    #[inline(never)]
    pub(super) extern "C" fn switch_away_until(self, own: u64, pushed: u64) -> c_int {
        if unlikely(!self.state.is_alarm_intact.get()) {
            return self.write_alarm_and_switch(own, pushed);
        }
        debug_assert!(!self.state.has_alarm());
        let (timers, deadline) = (self.executor.timers, own.min(pushed));
        // SAFETY: the alarm of a fiber that was running is not armed, so nothing refers to it.
        unsafe {
            field!(self.alarm(), own_deadline).write(own);
            field!(self.alarm(), pushed_deadline).write(pushed);
            field!(self.timer(), deadline).write(deadline);
        }
        self.state.has_alarm.set(true);
        timers.defer(self.timer());
        if unlikely(deadline <= timers.source.now.get()) {
            return self.switch_away_late();
        }
        self.switch_away()
    }

    #[inline(never)]
    extern "C" fn write_alarm_and_switch(self, own: u64, pushed: u64) -> c_int {
        let waiter = field!(self.alarm(), waiter);
        // SAFETY: as in `switch_away_until`, which writes the rest.
        unsafe {
            waiter.write(Waiter::new(Some(RANG)));
            self.timer().write(Timer::new(field!(self.executor.timers, source), 0));
        }
        self.timer().done.waiters.park(Some(waiter));
        self.state.is_alarm_intact.set(true);
        self.switch_away_until(own, pushed)
    }

    /// The alarm is due already, which the next pass must know.
    #[cold]
    #[inline(never)]
    extern "C" fn switch_away_late(self) -> c_int {
        self.executor.timers.bound();
        self.switch_away()
    }

    /// The deadline of the call in which the fiber is blocked.
    pub(crate) fn deadline(self) -> Option<u64> {
        self.state.has_alarm().then(|| self.timer().deadline)
    }

    /// Disarms the alarm and gives true, unless its timer has entered the wheel, from which inline
    /// code cannot remove it.
    #[inline(always)]
    pub(crate) fn try_to_disarm(self) -> bool {
        if self.state.has_alarm() {
            if unlikely(!Wheel::is_deferred(&self.timer())) {
                return false;
            }
            self.executor.timers.withdraw(self.timer());
            self.state.has_alarm.set(false);
        }
        true
    }

    #[inline]
    pub(super) fn disarm(self) {
        if !self.try_to_disarm() {
            self.state.has_alarm.set(false);
            self.timer().stop();
        }
    }
}
