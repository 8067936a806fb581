//! Giving fibers their turns.
//!
//! To the runtime, all of a scheduler's fibers are one machine, the dispatcher. That lets a fiber
//! that blocks take the next waker itself and, if it is a fiber's, switch straight there: one
//! switch in place of two, in the same order. Control returns to the dispatcher when a fiber ends
//! or suspends through the core, and to the runtime when something other than a fiber is next.

use core::ffi::{c_int, c_void};
use core::ptr::{fn_addr_eq, null_mut, with_exposed_provenance_mut};
use core::sync::atomic::Ordering::Relaxed;

use super::{Chore, Fiber, Wait};
use crate::coro::{Coro, Stack, step_fn};
use crate::hint::{prefetch, unlikely, usually};
use crate::mach::{Mach, MachStatus, StepFn, StepResult};
use crate::platform::Outcome;
use crate::ptr::Ptr;
use crate::runtime::{Order, Waker};
use crate::sched::Sched;
use crate::wait::Waiter;

/// The step function of a fiber's coroutine, by which one is known.
pub(super) static STEP: StepFn = step_fn(step);

/// Resumes a fiber that suspended through the core. Whoever steps it expects it, and no other
/// fiber, to come back.
unsafe extern "C" fn step(mach: Ptr<Mach>, value: usize) -> Outcome {
    // SAFETY: this step function is only ever given to a fiber's coroutine.
    let fiber = unsafe { container_of!(mach, Fiber, cotask.co.base) };
    if !matches!(fiber.wait.get(), Wait::Nothing) {
        misuse!("xco_step", "the fiber is waiting in its scheduler");
    }
    fiber.sched.fibers.may_hand_off.set(false);
    field!(fiber, cotask.co).resume(value)
}

pub(super) unsafe extern "C" fn dispatch(mach: Ptr<Mach>, fiber: usize) -> StepResult {
    // SAFETY: only a fiber's `turn` steps the dispatcher, and its value is that fiber.
    let (sched, mut fiber) = unsafe {
        let fiber = Ptr::<Fiber>::from_raw(with_exposed_provenance_mut(fiber));
        (container_of!(mach, Sched, fibers.dispatcher), fiber)
    };
    loop {
        if fiber.do_chore() {
            sched.fibers.may_hand_off.set(sched.fibers.hands_off);
            field!(fiber, cotask.co).resume(fiber.settle() as usize);
        } else {
            fiber.discard();
        }
        sched.reap();
        match sched.picker.is_fifo().then(|| sched.next_fiber()).flatten() {
            Some(next) => fiber = sched.take_turn(next),
            None => return StepResult { value: 0, status: MachStatus::XCO_STEP_SUSPENDED },
        }
    }
}

unsafe extern "C" fn run(fiber: *mut c_void, _: usize) -> ! {
    // SAFETY: `start` passed the fiber, which keeps itself alive until it is reaped.
    let fiber = unsafe { Ptr::from_raw(fiber.cast::<Fiber>()) };
    let result = field!(fiber, cotask).call(fiber.arg);
    fiber.end(result);
    field!(fiber, cotask.co).finish(result)
}

impl Ptr<Sched> {
    /// The fiber that the runtime would step next, if it would do nothing else first.
    #[inline(always)]
    fn next_fiber(self) -> Option<Ptr<Fiber>> {
        let fiber = self.fiber_of(usually(self.runtime.head.get())?)?;
        if self.picker.fifo.is_done() {
            if self.is_disturbed() {
                return None;
            }
            self.picker.fifo.begin(&self.runtime);
        }
        Some(fiber)
    }

    /// Whether the loop has anything to do between one pass and the next.
    #[inline(always)]
    fn is_disturbed(self) -> bool {
        unlikely(self.picker.credit.get() <= 0)
            || unlikely(self.runtime.op_head.get().is_some())
            || unlikely(self.thread.wakeup_pending.load(Relaxed))
            || unlikely(self.timers.bound.get() <= self.timers.source.now.get())
    }

    /// Takes the result of `next_fiber` off the ready queue.
    #[inline(always)]
    fn take_turn(self, fiber: Ptr<Fiber>) -> Ptr<Fiber> {
        self.picker.spend_credit();
        let following = fiber.turn.base.next.get();
        self.picker.fifo.take(&self.runtime, field!(fiber, turn.base));
        if let Some(following) = following.and_then(|next| self.fiber_of(next)) {
            prefetch(field!(following, cotask.co).stack_pointer());
        }
        fiber
    }

    /// The fiber whose turn this entry of the ready queue is.
    #[inline]
    fn fiber_of(self, ready: Ptr<Waiter>) -> Option<Ptr<Fiber>> {
        let dispatcher = field!(self, fibers.dispatcher);
        // SAFETY: only wakers are enqueued, and one that steps the dispatcher is a fiber's turn.
        unsafe {
            let waker = container_of!(ready, Waker, base);
            if unlikely(waker.mach.map_or(null_mut(), Ptr::as_raw) != dispatcher.as_raw()) {
                return None;
            }
            Some(container_of!(waker, Fiber, turn))
        }
    }
}

impl Fiber {
    #[inline]
    pub(crate) fn current() -> Option<Ptr<Fiber>> {
        let coro = usually(Coro::current())?;
        if unlikely(!fn_addr_eq(coro.base.step.get(), STEP)) {
            return None;
        }
        // SAFETY: only a fiber's coroutine has that step function.
        Some(unsafe { container_of!(coro, Fiber, cotask.co) })
    }
}

impl Ptr<Fiber> {
    /// False if the fiber is not to run at all, and is left as it was.
    #[inline]
    fn do_chore(self) -> bool {
        match self.chore.get() {
            Chore::None => {}
            Chore::Detach => self.detach(),
            Chore::Start => return !self.cotask.task.cancel.set.get() && self.start(),
        }
        true
    }

    /// Gives the fiber its stack. False if the kernel has no memory left to guard one.
    fn start(self) -> bool {
        let Some(slot) = self.sched.stacks.take(&self.stacks) else { return false };
        self.stack.set(Some(slot));
        self.chore.set(Chore::None);
        let stack = Stack::new(slot.base().cast(), slot.usable()).expect("a page is enough");
        let coro = field!(self, cotask.co);
        // SAFETY: the slot is the fiber's until it is reaped.
        unsafe { coro.init(stack, run, self.as_raw().cast()) };
        coro.base.step.set(STEP);
        true
    }

    /// Leaves the running fiber until its next turn, and returns what `settle` does then.
    ///
    /// It and its two halves are `extern "C"`, like the switch, so that each ends in a tail call.
    #[inline(never)]
    pub(super) extern "C" fn switch_away(self) -> c_int {
        let sched = self.sched;
        let next =
            if unlikely(!sched.fibers.may_hand_off.get()) { None } else { sched.next_fiber() };
        let Some(next) = next else { return field!(self, cotask.co).hand_back() };
        if unlikely(next.chore.get() != Chore::None) {
            return self.switch_after_chore(next);
        }
        self.switch_to(sched.take_turn(next))
    }

    #[inline(never)]
    extern "C" fn switch_after_chore(self, next: Ptr<Fiber>) -> c_int {
        if next.do_chore() {
            self.switch_to(self.sched.take_turn(next))
        } else {
            field!(self, cotask.co).hand_back()
        }
    }

    #[inline(always)]
    fn switch_to(self, next: Ptr<Fiber>) -> c_int {
        let outcome = next.settle();
        if next == self {
            return outcome;
        }
        field!(self, cotask.co).hand_off(field!(next, cotask.co), outcome)
    }
}
