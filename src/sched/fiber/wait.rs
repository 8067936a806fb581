//! The one mechanism under every blocking call.
//!
//! The call parks the fiber's waiter, if it has something to park on, and then `block`s. A payload,
//! the deadline, a cancel or a wake makes the fiber ready. After a deadline or a cancel the waiter
//! stays parked, so whatever is handed over before the fiber's turn still wins. At its turn,
//! `settle` takes the waiter back and computes the call's result, on behalf of the fiber, so that
//! the switch can return straight to C.

use core::ffi::c_int;

use super::Fiber;
use crate::event::Queue;
use crate::ptr::{Ptr, store};
use crate::sched::XCO_FOREVER;
use crate::sched::os::{Errno, Result, ToC};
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
    /// It holds a reference to the other fiber.
    Join(Ptr<Fiber>),
    /// The errand's latch.
    Errand(Ptr<Event>),
}

pub(super) unsafe extern "C" fn delivered(waiter: Ptr<Waiter>, value: usize) {
    // SAFETY: this callback is only ever given to a fiber's `waiter`.
    let fiber = unsafe { container_of!(waiter, Fiber, waiter.sw.base) };
    fiber.is_attached.set(false);
    fiber.waiter.value.set(value);
    fiber.make_ready(match fiber.wait.get() {
        Wait::Send(queue) | Wait::Receive(queue) if queue.closed.get() => Err(Errno::PIPE),
        Wait::Join(other) => other.joined().map(drop),
        _ => Ok(()),
    });
}

pub(super) unsafe extern "C" fn timed_out(alarm: Ptr<Waiter>, _: usize) {
    // SAFETY: this callback is only ever given to a fiber's `alarm`.
    let fiber = unsafe { container_of!(alarm, Fiber, alarm) };
    fiber.is_timed.set(false);
    fiber.make_ready(match fiber.wait.get() {
        Wait::Sleep => Ok(()),
        _ => Err(Errno::TIMEDOUT),
    });
}

pub(super) unsafe extern "C" fn cancelled(watch: Ptr<Waiter>, _: usize) {
    // SAFETY: this callback is only ever given to a fiber's `cancel_watch`.
    let fiber = unsafe { container_of!(watch, Fiber, cancel_watch) };
    if fiber.is_blocked() && fiber.is_cancelled() {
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
    fn is_cancelled(&self) -> bool {
        self.cotask.task.cancel.set.get() && self.shields.get() == 0
    }

    pub(super) fn is_blocked(&self) -> bool {
        !self.is_ready.get() && !matches!(self.wait.get(), Wait::Nothing)
    }

    /// What joining an ended fiber gives.
    pub(super) fn joined(&self) -> Result<usize> {
        self.stack.get().map(|_| self.ended.value.get()).ok_or(Errno(libc::ESRCH))
    }

    pub(crate) fn deadline(&self) -> Option<u64> {
        self.is_timed.get().then_some(self.timer.deadline)
    }
}

impl Ptr<Fiber> {
    #[inline]
    pub(super) fn waiter(self) -> Ptr<Waiter> {
        field!(self, waiter.sw.base)
    }

    /// Blocks the running fiber, whose waiter is parked on what `wait` names.
    #[inline]
    pub(super) fn block_attached(
        self,
        wait: Wait,
        out: Option<Ptr<usize>>,
        deadline: u64,
    ) -> c_int {
        self.is_attached.set(true);
        self.out.set(out);
        self.block(wait, deadline)
    }

    /// Blocks the running fiber. Call it last, so that no frame is open across the switch.
    #[inline]
    pub(super) fn block(self, wait: Wait, deadline: u64) -> c_int {
        self.wait.set(wait);
        if deadline != XCO_FOREVER {
            self.is_timed.set(true);
            let (timers, alarm) = (field!(self.sched, timers.base), field!(self, alarm));
            field!(self, timer).start(timers, deadline, Some(alarm));
        }
        self.switch_away()
    }

    #[inline]
    pub(crate) fn yield_now(self) -> c_int {
        self.wait.set(Wait::Yield);
        self.is_ready.set(true);
        self.sched.runtime.enqueue(field!(self, turn.base));
        self.switch_away()
    }

    /// Sleeps for `duration`, but not past `deadline`. A wake cuts it short, and is no error.
    pub(crate) fn pause(self, duration: u64, deadline: u64) -> Result<()> {
        let until = self.sched.now().saturating_add(duration).min(deadline);
        let cancelled = !self.sched.is_past(deadline)
            && self.block(Wait::Sleep, until) == Errno::CANCELED.to_c();
        if cancelled { Err(Errno::CANCELED) } else { Ok(()) }
    }

    /// Queues the fiber, if it is not queued, and sets or replaces the result of its call.
    #[inline]
    pub(super) fn make_ready(self, outcome: Result<()>) {
        self.outcome.set(outcome.to_c());
        if !self.is_ready.replace(true) {
            self.sched.runtime.enqueue(field!(self, turn.base));
        }
        if self.is_timed.replace(false) {
            self.timer.done.waiters.pop();
            field!(self, timer).stop();
        }
    }

    /// Takes the waiter off whatever it is parked on.
    pub(crate) fn detach(self) {
        if !self.is_attached.replace(false) {
            return;
        }
        match self.wait.get() {
            Wait::Event(event) | Wait::Errand(event) => event.unpark(self.waiter()),
            Wait::Send(queue) => queue.senders().unpark(self.waiter()),
            Wait::Receive(queue) => queue.receivers().unpark(self.waiter()),
            Wait::Join(other) => other.ended.waiters.unpark(self.waiter()),
            Wait::Nothing | Wait::Start | Wait::Yield | Wait::Park | Wait::Sleep => {}
        }
    }

    /// Ends the wait of a fiber whose turn has come, and returns the result of its call.
    #[inline]
    pub(super) fn settle(self) -> c_int {
        self.is_ready.set(false);
        match self.wait.get() {
            Wait::Yield => {
                self.wait.set(Wait::Nothing);
                return if self.is_cancelled() { Errno::CANCELED.to_c() } else { 0 };
            }
            Wait::Start => self.start(),
            Wait::Join(other) => {
                self.detach();
                other.release();
            }
            _ if self.is_attached.get() => self.detach(),
            _ => {}
        }
        self.wait.set(Wait::Nothing);
        let out = self.out.take();
        if self.outcome.get() == 0 {
            store(out, self.waiter.value.get());
        }
        self.outcome.get()
    }
}
