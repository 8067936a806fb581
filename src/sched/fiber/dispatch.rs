//! Giving fibers their turns.
//!
//! To the runtime, all of a scheduler's fibers are one machine, the dispatcher. That lets a fiber
//! that blocks take the next waker itself and, if it is a fiber's, switch straight there: one
//! switch in place of two, in the same order. Control returns to the dispatcher when a fiber ends
//! or suspends through the core, and to the runtime when something other than a fiber is next.

use core::ffi::{c_int, c_void};
use core::ptr::{fn_addr_eq, with_exposed_provenance_mut};
use core::sync::atomic::Ordering::Relaxed;

use super::{Fiber, Wait};
use crate::coro::{Coro, Stack, step_fn};
use crate::mach::{Mach, MachStatus, StepFn, StepResult};
use crate::platform::Outcome;
use crate::ptr::Ptr;
use crate::runtime::{Order, Waker};
use crate::sched::Sched;
use crate::sched::os::prefetch;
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
        if fiber.is_stillborn() {
            fiber.discard();
        } else {
            let outcome = fiber.settle();
            sched.fibers.may_hand_off.set(sched.fibers.hands_off);
            field!(fiber, cotask.co).resume(outcome as usize);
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
    #[inline]
    fn next_fiber(self) -> Option<Ptr<Fiber>> {
        let fiber = self.fiber_of(self.runtime.head.get()?)?;
        if self.picker.fifo.is_done() {
            if !self.is_undisturbed() {
                return None;
            }
            self.picker.fifo.begin(&self.runtime);
        }
        Some(fiber)
    }

    /// Whether the loop would go from one pass to the next without doing anything.
    #[inline]
    fn is_undisturbed(self) -> bool {
        self.picker.credit.get() > 0
            && self.runtime.op_head.get().is_none()
            && !self.thread.wakeup_pending.load(Relaxed)
            && self.next_deadline() > self.timers.base.now.get()
    }

    /// Takes the result of `next_fiber` off the ready queue.
    #[inline]
    fn take_turn(self, fiber: Ptr<Fiber>) -> Ptr<Fiber> {
        self.picker.spend_credit();
        self.picker.fifo.next(&self.runtime);
        if let Some(following) = self.runtime.head.get().and_then(|next| self.fiber_of(next)) {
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
            (waker.mach == Some(dispatcher)).then(|| container_of!(waker, Fiber, turn))
        }
    }
}

impl Fiber {
    #[inline]
    pub(crate) fn current() -> Option<Ptr<Fiber>> {
        let coro = Coro::current().filter(|coro| fn_addr_eq(coro.base.step.get(), STEP))?;
        // SAFETY: only a fiber's coroutine has that step function.
        Some(unsafe { container_of!(coro, Fiber, cotask.co) })
    }

    #[inline]
    fn is_stillborn(&self) -> bool {
        matches!(self.wait.get(), Wait::Start) && self.cotask.task.cancel.set.get()
    }
}

impl Ptr<Fiber> {
    /// Gives the fiber its stack.
    pub(super) fn start(self) {
        let slot = self.sched.stacks.take(&self.stacks);
        self.stack.set(Some(slot));
        let stack = Stack::new(slot.base().cast(), self.stacks.size()).expect("a page is enough");
        let coro = field!(self, cotask.co);
        // SAFETY: the slot is the fiber's until it is reaped.
        unsafe { coro.init(stack, run, self.as_raw().cast()) };
        coro.base.step.set(STEP);
    }

    /// Leaves the running fiber until its next turn, and returns what `settle` does then.
    #[inline(never)]
    pub(super) extern "C" fn switch_away(self) -> c_int {
        let (sched, coro) = (self.sched, field!(self, cotask.co));
        if sched.fibers.may_hand_off.get()
            && let Some(next) = sched.next_fiber().filter(|next| !next.is_stillborn())
        {
            let outcome = sched.take_turn(next).settle();
            if next == self {
                return outcome;
            }
            return coro.hand_off(field!(next, cotask.co), outcome as usize) as c_int;
        }
        coro.suspend(0) as c_int
    }
}
