//! The one mechanism under every blocking call.
//!
//! The call parks the fiber's waiter, if it has something to park on, and then `block`s. A payload,
//! the deadline, a cancel or a wake makes the fiber ready. After a deadline or a cancel the waiter
//! stays parked, so whatever is handed over before the fiber's turn still wins. At its turn,
//! whoever switches to it takes the waiter back and works out the call's result, so that
//! the switch can return straight to C.

use core::ffi::c_int;

use super::Fiber;
use crate::event::Queue;
use crate::hint::unlikely;
use crate::ptr::Ptr;
use crate::sched::XCO_FOREVER;
use crate::sched::os::{Errno, Result, ToC};
use crate::time::Timer;
use crate::wait::{Event, Waiter};

#[derive(Clone, Copy)]
pub(crate) enum Wait {
    Nothing,
    /// Its first turn.
    Start,
    Yield,
    Park,
    Sleep,
    Event(Ptr<Event>),
    Send(Ptr<Queue>),
    Receive(Ptr<Queue>),
    /// The other fiber stays for as long as the waiter is parked on it, since it has not ended.
    Join(Ptr<Fiber>),
    /// The errand's latch.
    Errand(Ptr<Event>),
    /// A sleep inside some other call.
    Pause,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chore {
    None,
    /// Give it a stack.
    Start,
    /// Take its waiter off what `wait` names.
    Detach,
}

pub(super) struct Alarm {
    timer: Timer,
    waiter: Waiter,
}

/// The callback of a fiber's waiter, by which one is known.
pub(super) static DELIVERED: unsafe extern "C" fn(Ptr<Waiter>, usize) = delivered;

unsafe extern "C" fn delivered(waiter: Ptr<Waiter>, value: usize) {
    // SAFETY: this callback is only ever given to a fiber's `waiter`.
    let fiber = unsafe { container_of!(waiter, Fiber, waiter.sw.base) };
    let outcome = match fiber.wait.get() {
        Wait::Send(queue) | Wait::Receive(queue) if queue.closed.get() => Err(Errno::PIPE),
        Wait::Join(other) => other.joined().map(drop),
        _ => Ok(()),
    };
    fiber.deliver(value, outcome);
    fiber.disarm();
}

unsafe extern "C" fn timed_out(waiter: Ptr<Waiter>, _: usize) {
    // SAFETY: this callback is only ever given to a fiber's alarm.
    let fiber = unsafe { container_of!(container_of!(waiter, Alarm, waiter), Fiber, timer) };
    fiber.is_timed.set(false);
    fiber.make_ready(match fiber.wait.get() {
        Wait::Sleep => Ok(()),
        _ => Err(Errno::TIMEDOUT),
    });
}

pub(super) unsafe extern "C" fn cancelled(watch: Ptr<Waiter>, _: usize) {
    // SAFETY: this callback is only ever given to a fiber's `cancel_watch`.
    let fiber = unsafe { container_of!(watch, Fiber, cancel_watch) };
    if fiber.is_cancelled() && (fiber.is_blocked() || matches!(fiber.wait.get(), Wait::Yield)) {
        fiber.make_ready(Err(Errno::CANCELED));
    }
}

impl Fiber {
    /// The fiber that is making a blocking call, if it may.
    #[inline]
    pub(crate) fn calling() -> Result<Ptr<Self>> {
        let fiber = Self::current().ok_or(Errno::PERM)?;
        if fiber.is_cancelled() { Err(Errno::CANCELED) } else { Ok(fiber) }
    }

    #[inline]
    pub(super) fn of_waiter(waiter: Ptr<Waiter>) -> Option<Ptr<Self>> {
        let is_ours = waiter.fire.map_or(0, |fire| fire as usize) == DELIVERED as usize;
        // SAFETY: only a fiber's waiter has that callback.
        is_ours.then(|| unsafe { container_of!(waiter, Fiber, waiter.sw.base) })
    }

    #[inline]
    fn is_cancelled(&self) -> bool {
        unlikely(self.cotask.task.cancel.set.get()) && self.shields.get() == 0
    }

    pub(super) fn is_blocked(&self) -> bool {
        !self.is_ready.get() && !matches!(self.wait.get(), Wait::Nothing)
    }

    /// What joining an ended fiber gives.
    pub(super) fn joined(&self) -> Result<usize> {
        self.stack.get().map(|_| self.ended.value.get()).ok_or(Errno(libc::ESRCH))
    }
}

impl Ptr<Fiber> {
    #[inline]
    pub(super) fn waiter(self) -> Ptr<Waiter> {
        field!(self, waiter.sw.base)
    }

    /// It holds nothing unless the fiber is timed.
    fn alarm(self) -> Ptr<Alarm> {
        let alarm = field!(self, timer);
        // SAFETY: the wrappers are transparent.
        unsafe { alarm.cast() }
    }

    pub(crate) fn deadline(self) -> Option<u64> {
        self.is_timed.get().then(|| self.alarm().timer.deadline)
    }

    /// Blocks the running fiber, whose waiter is parked on what `wait` names.
    #[inline(always)]
    pub(super) fn block_attached(
        self,
        wait: Wait,
        out: Option<Ptr<usize>>,
        deadline: u64,
    ) -> c_int {
        self.chore.set(Chore::Detach);
        self.out.set(out);
        self.block(wait, deadline)
    }

    /// Blocks the running fiber. Call it last, so that no frame is open across the switch.
    #[inline(always)]
    pub(super) fn block(self, wait: Wait, deadline: u64) -> c_int {
        self.wait.set(wait);
        if deadline == XCO_FOREVER { self.switch_away() } else { self.switch_away_until(deadline) }
    }

    #[inline(never)]
    extern "C" fn switch_away_until(self, deadline: u64) -> c_int {
        let waiter = field!(self.alarm(), waiter);
        waiter.write(Waiter::new(Some(timed_out)));
        field!(self.alarm(), timer).start(
            field!(self.sched.timers, source),
            deadline,
            Some(waiter),
        );
        self.is_timed.set(true);
        self.switch_away()
    }

    #[inline(always)]
    pub(crate) fn yield_now(self) -> c_int {
        self.wait.set(Wait::Yield);
        self.outcome.set(if self.is_cancelled() { Errno::CANCELED.to_c() } else { 0 });
        self.is_ready.set(true);
        self.sched.runtime.enqueue(field!(self, turn.base));
        self.switch_away()
    }

    /// Sleeps for `duration`, but not past `deadline`.
    pub(crate) fn pause(self, duration: u64, deadline: u64) -> Result<()> {
        let until = self.sched.now().saturating_add(duration).min(deadline);
        let cancelled = !self.sched.is_past(deadline)
            && self.block(Wait::Pause, until) == Errno::CANCELED.to_c();
        if cancelled { Err(Errno::CANCELED) } else { Ok(()) }
    }

    /// The waiter has been taken off its event, and gets this payload. It leaves any timer armed.
    #[inline(always)]
    pub(super) fn deliver(self, value: usize, outcome: Result<()>) {
        self.chore.set(Chore::None);
        self.waiter.value.set(value);
        self.queue(outcome);
    }

    /// Queues the fiber, if it is not queued, and sets or replaces the result of its call.
    pub(super) fn make_ready(self, outcome: Result<()>) {
        self.disarm();
        self.queue(outcome);
    }

    #[inline(always)]
    fn queue(self, outcome: Result<()>) {
        self.outcome.set(outcome.to_c());
        if !unlikely(self.is_ready.replace(true)) {
            self.sched.runtime.enqueue(field!(self, turn.base));
        }
    }

    #[inline]
    fn disarm(self) {
        if self.is_timed.get() {
            self.is_timed.set(false);
            field!(self.alarm(), timer).stop();
        }
    }

    /// Takes the waiter off whatever it is parked on.
    pub(crate) fn detach(self) {
        if self.chore.get() != Chore::Detach {
            return;
        }
        self.chore.set(Chore::None);
        match self.wait.get() {
            Wait::Event(event) | Wait::Errand(event) => event.unpark(self.waiter()),
            Wait::Send(queue) => queue.senders().unpark(self.waiter()),
            Wait::Receive(queue) => queue.receivers().unpark(self.waiter()),
            Wait::Join(other) => other.ended.waiters.unpark(self.waiter()),
            Wait::Nothing | Wait::Start | Wait::Yield | Wait::Park | Wait::Sleep | Wait::Pause => {}
        }
    }

    /// Ends the wait of a fiber whose turn has come and whose chore is done. Returns the result of
    /// its call.
    #[inline(always)]
    pub(super) fn settle(self) -> c_int {
        self.is_ready.set(false);
        self.wait.set(Wait::Nothing);
        let outcome = self.outcome.get();
        if let Some(out) = self.out.get() {
            self.out.set(None);
            if outcome == 0 {
                out.write(self.waiter.value.get());
            }
        }
        outcome
    }
}
