//! The one mechanism under every blocking call.
//!
//! The call parks the fiber's waiter, if it has something to park on, and then blocks. A payload,
//! the deadline, a cancel or a wake puts the fiber in the ready queue. After a deadline or a cancel
//! the waiter stays parked, so whatever is handed over before the fiber's turn still wins. At its
//! turn, whoever switches to it takes the waiter back and works out the call's result, so that the
//! switch can return straight to C.

use core::ffi::c_int;

use super::deadline::Strike;
use super::{Fiber, Phase, Wait};
use crate::ptr::{Out, Ptr, store};
use crate::sched::sys::{Errno, Result, ToC};
use crate::sched::timer::XCO_FOREVER;
use crate::sched::util::{Callback, unlikely};
use crate::wait::{Event, Waiter};

/// A fiber yields after this many calls that did not block.
const LONGEST_STREAK: u8 = 32;

/// The callback of a fiber's waiter, by which one is known.
pub(super) static DELIVERED: Callback<Waiter> = callback!(Fiber, waiter.sw.base, delivered);
pub(super) const CANCELLED: Callback<Waiter> = callback!(Fiber, cancel_watch, cancelled);

fn delivered(fiber: Ptr<Fiber>, value: usize) {
    let outcome = match fiber.state.wait() {
        Wait::Send(queue) | Wait::Receive(queue) if queue.closed.get() => Err(Errno::PIPE),
        Wait::Join(other) => other.joined().map(drop),
        _ => Ok(()),
    };
    fiber.deliver(value, outcome);
    fiber.disarm();
}

fn cancelled(fiber: Ptr<Fiber>, _: usize) {
    let is_yielding =
        fiber.state.phase() == Phase::Ready && matches!(fiber.state.wait(), Wait::Yield);
    fiber.update_step();
    if !fiber.is_cancelled() {
        return;
    }
    if fiber.state.is_blocked() || is_yielding {
        fiber.interrupt(Err(Errno::CANCELED));
    }
    fiber.cancel_own_scopes();
}

impl Fiber {
    /// The fiber that is making a blocking call, if it may.
    #[inline]
    pub(crate) fn calling() -> Result<Ptr<Self>> {
        if let Some(fiber) = Self::allowed() {
            return Ok(fiber);
        }
        let fiber = Self::current().ok_or(Errno::PERM)?;
        fiber.refusal().map_or(Ok(fiber), Err)
    }

    /// The error with which every blocking call of this fiber now fails.
    #[inline(never)]
    pub(crate) fn interruption(&self) -> Option<Errno> {
        if self.is_cancelled() {
            return Some(Errno::CANCELED);
        }
        self.notices_deadline().then_some(Errno::TIMEDOUT)
    }

    /// `interruption`, for a call that then fails.
    #[inline(never)]
    pub(crate) fn refusal(&self) -> Option<Errno> {
        self.interruption().inspect(|&error| {
            if error == Errno::TIMEDOUT {
                self.pushed_deadline_strikes(Strike::Sure);
            }
        })
    }

    /// If the deadline came from the fiber's scope, that scope's `close` reports it.
    pub(super) fn pushed_deadline_strikes(&self, strike: Strike) -> Errno {
        self.deadlines.note(strike);
        if self.pushed_deadline() == self.deadlines.inherited.get() {
            self.membership.note_time_out();
        }
        Errno::TIMEDOUT
    }

    /// `calling`, and then `be_fair`.
    #[inline]
    pub(crate) fn calling_fairly(deadline: u64) -> Result<Ptr<Self>> {
        let fiber = Self::calling()?;
        fiber.be_fair(deadline).map(|()| fiber)
    }

    #[inline]
    pub(crate) fn of_waiter(waiter: Ptr<Waiter>) -> Option<Ptr<Self>> {
        let is_ours = waiter.fire.map_or(0, |fire| fire as usize) == DELIVERED as usize;
        // SAFETY: only a fiber's waiter has that callback.
        is_ours.then(|| unsafe { container_of!(waiter, Fiber, waiter.sw.base) })
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        unlikely(self.cotask.task.cancel.set.get()) && self.shields.get() == 0
    }

    /// Whether `be_fair` would yield, if it may.
    #[inline(always)]
    pub(crate) fn is_yield_due(&self) -> bool {
        self.streak.get() >= LONGEST_STREAK
    }

    /// What joining an ended fiber gives.
    pub(crate) fn joined(&self) -> Result<usize> {
        self.stack.get().map(|_| self.ended.value.get()).ok_or(Errno::SRCH)
    }
}

/// The calls that block. `self` is the running fiber. Make each of them last, so that no frame is
/// open across the switch.
impl Ptr<Fiber> {
    #[inline]
    pub(crate) fn waiter(self) -> Ptr<Waiter> {
        field!(self, waiter.sw.base)
    }

    /// Blocks with the waiter parked on what `wait` names. Its payload will be stored in `out`.
    #[inline(always)]
    pub(crate) fn block_on(self, wait: Wait, out: Option<Out<usize>>, deadline: u64) -> c_int {
        self.out.set(out);
        self.block(Phase::Waiting, wait, deadline)
    }

    /// Blocks with no waiter parked.
    #[inline(always)]
    pub(crate) fn sleep(self, wait: Wait, deadline: u64) -> c_int {
        self.block(Phase::Sleeping, wait, deadline)
    }

    /// Takes the payload of any event, and blocks until there is one.
    #[inline(always)]
    pub(crate) fn wait_event(
        self,
        event: Ptr<Event>,
        out: Option<Out<usize>>,
        deadline: u64,
    ) -> c_int {
        let may_block = !self.executor.is_past(deadline);
        self.state.set_wait(Wait::Event(event));
        // The payload goes to the fiber, since a local here would rule out the tail call.
        let payload = field!(self, waiter.value).into();
        if event.poll(Some(payload), may_block.then(|| self.waiter())) {
            store(out, self.waiter.value.get());
            return 0;
        }
        if !may_block {
            return Errno::TIMEDOUT.to_c();
        }
        if self.state.phase() == Phase::Ready {
            // An event of the program's own fired the waiter before its poll returned.
            self.out.set(out);
            return self.switch_away();
        }
        self.block_on(Wait::Event(event), out, deadline)
    }

    #[inline(always)]
    fn block(self, phase: Phase, wait: Wait, deadline: u64) -> c_int {
        self.state.set_wait(wait);
        self.state.enter(phase);
        if deadline & self.pushed_deadline() == XCO_FOREVER {
            return self.switch_away();
        }
        self.switch_away_until(deadline, self.pushed_deadline())
    }

    /// `block_on`, but a pushed deadline does not end it. A cancel still does, once.
    #[inline(always)]
    pub(crate) fn block_regardless(self, wait: Wait, deadline: u64) -> c_int {
        self.state.set_wait(wait);
        self.state.enter(Phase::Waiting);
        if deadline == XCO_FOREVER {
            return self.switch_away();
        }
        self.switch_away_until(deadline, XCO_FOREVER)
    }

    #[inline(never)]
    pub(crate) extern "C" fn yield_now(self) -> c_int {
        self.yield_with(self.refusal().map_or(0, Errno::to_c))
    }

    #[inline(always)]
    pub(crate) fn yield_with(self, outcome: c_int) -> c_int {
        self.state.set_wait(Wait::Yield);
        self.outcome.set(outcome);
        self.enqueue(Phase::Ready);
        self.switch_away()
    }

    /// Counts a call that an outside party could keep satisfied for ever, and now and then yields.
    /// A deadline of 0 asks for no switch at all, and a fiber that holds a lock keeps going.
    #[inline]
    pub(crate) fn be_fair(self, deadline: u64) -> Result<()> {
        if self.count_call(deadline) {
            Errno::decode(self.yield_now() as isize)?;
        }
        Ok(())
    }

    /// `be_fair`, for a call that goes on after a cancel or a pushed deadline.
    #[inline]
    pub(crate) fn be_fair_regardless(self, deadline: u64) {
        if self.count_call(deadline) {
            self.yield_regardless();
        }
    }

    #[inline(never)]
    pub(crate) fn yield_regardless(self) {
        self.yield_with(0);
    }

    /// Counts a call, while no yield is due.
    #[inline(always)]
    pub(crate) fn add_to_streak(self) {
        self.streak.set(self.streak.get() + 1);
    }

    /// True if the fiber is to yield now.
    #[inline(always)]
    fn count_call(self, deadline: u64) -> bool {
        if !self.is_yield_due() {
            self.add_to_streak();
            return false;
        }
        let may_yield = deadline != 0 && self.held.all().is_empty();
        if may_yield {
            self.streak.set(1);
        }
        may_yield
    }

    /// Sleeps for `duration`, but not past `deadline`.
    pub(crate) fn pause(self, duration: u64, deadline: u64) -> Result<()> {
        let until = self.executor.now().saturating_add(duration).min(deadline);
        let cancelled = !self.executor.is_past(deadline)
            && self.sleep(Wait::Pause, until) == Errno::CANCELED.to_c();
        if cancelled { Err(Errno::CANCELED) } else { Ok(()) }
    }
}

/// The ways in which a wait ends.
impl Ptr<Fiber> {
    #[inline(always)]
    fn enqueue(self, phase: Phase) {
        self.state.enter(phase);
        self.executor.runtime.enqueue(field!(self, turn.base));
    }

    /// The waiter has been taken off its event, and gets this payload. It leaves the alarm armed.
    #[inline(always)]
    pub(crate) fn deliver(self, value: usize, outcome: Result<()>) {
        self.waiter.value.set(value);
        self.outcome.set(outcome.to_c());
        if unlikely(self.state.phase() == Phase::Interrupted) {
            self.deadlines.note_delivery();
            self.state.enter(Phase::Ready);
        } else {
            self.enqueue(Phase::Ready);
        }
    }

    /// Queues the fiber, if it is not queued, and sets or replaces the result of its call.
    pub(crate) fn interrupt(self, outcome: Result<()>) {
        self.disarm();
        self.outcome.set(outcome.to_c());
        match self.state.phase() {
            Phase::Waiting => self.enqueue(Phase::Interrupted),
            Phase::Sleeping => self.enqueue(Phase::Ready),
            _ => {}
        }
    }

    /// What `xco_fiber_wake` does.
    #[inline]
    pub(crate) fn wake(self) -> bool {
        match (self.state.phase(), self.state.wait()) {
            (Phase::Sleeping, Wait::Park) => self.interrupt(Ok(())),
            // A wake is handed to the fiber like any payload, so it wins over a deadline or cancel.
            (Phase::Ready, Wait::Park) if self.outcome.get() != 0 => self.interrupt(Ok(())),
            (Phase::Sleeping, Wait::Sleep) => self.interrupt(Err(Errno::INTR)),
            (Phase::Waiting, Wait::External(_)) if self.is_wakeable() => {
                self.take_waiter_back();
                self.interrupt(Err(Errno::INTR));
                self.cancel_external();
            }
            _ => return false,
        }
        true
    }

    /// Takes the waiter off whatever it is parked on, if it is parked.
    pub(crate) fn take_waiter_back(self) {
        match self.state.phase() {
            Phase::Waiting => self.state.enter(Phase::Sleeping),
            Phase::Interrupted => self.state.enter(Phase::Ready),
            _ => return,
        }
        match self.state.wait() {
            Wait::Event(event) | Wait::External(event) => event.unpark(self.waiter()),
            Wait::Send(queue) => queue.senders().unpark(self.waiter()),
            Wait::Receive(queue) => queue.receivers().unpark(self.waiter()),
            Wait::Join(other) => other.ended.waiters.unpark(self.waiter()),
            Wait::Room(scope) => scope.spawners.unpark(self.waiter()),
            Wait::Close(scope) => scope.closer.unpark(self.waiter()),
            Wait::Yield | Wait::Spawn | Wait::Park | Wait::Sleep | Wait::Pause => {}
        }
    }

    /// Ends the wait of a `Ready` fiber whose turn has come. Returns the result of its call.
    #[inline(always)]
    pub(super) fn end_wait(self) -> c_int {
        self.state.enter(Phase::Running);
        let dispatcher = &self.executor.dispatcher;
        dispatcher.latest.set(Some(self));
        dispatcher.ambient.get().errno.set(self.errno.get());
        let outcome = self.outcome.get();
        if let Some(out) = self.out.take() {
            if unlikely(outcome != 0) {
                return outcome;
            }
            out.write(self.waiter.value.get());
        }
        outcome
    }
}
