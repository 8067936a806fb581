//! Finding the running fiber, and resuming one that was suspended through the core.
//!
//! A coroutine is known to be a fiber's by its step function. There are two, which do the same. A
//! fiber has the second while it is cancelled or has a pushed deadline. So one comparison tells a
//! blocking call both that it is in a fiber, and that it has nothing more to check.

use core::ptr::fn_addr_eq;

use super::{Fiber, Phase};
use crate::coro::Coro;
use crate::coro::switch::step_fn;
use crate::mach::{Mach, StepFn};
use crate::platform::Outcome;
use crate::ptr::Ptr;
use crate::sched::sys::ambient::Ambient;
use crate::sched::timer::XCO_FOREVER;
use crate::sched::util::{unlikely, usually};

pub(super) static STEP: StepFn = step_fn(step::<false>);
static RESTRICTED_STEP: StepFn = step_fn(step::<true>);

unsafe extern "C" fn step<const IS_RESTRICTED: bool>(mach: Ptr<Mach>, value: usize) -> Outcome {
    // This keeps the compiler and the linker from giving the two functions one address.
    core::hint::black_box(IS_RESTRICTED);
    // SAFETY: this step function is only ever given to a fiber's coroutine.
    unsafe { container_of!(mach, Fiber, cotask.co.base) }.step(value)
}

impl Ptr<Fiber> {
    /// Whoever steps a fiber expects it, and no other fiber, to come back.
    #[inline(never)]
    fn step(self, value: usize) -> Outcome {
        if !matches!(self.state.phase(), Phase::Running | Phase::Ended) {
            misuse!("xco_step", "the fiber is waiting in its scheduler");
        }
        let ambient = Ambient::of_this_thread();
        self.executor.dispatcher.ambient.set(ambient);
        self.executor.dispatcher.allow_hand_off(false);
        let errno = ambient.errno.replace(self.errno.get());
        let exceptions = ambient.exceptions.replace(self.exceptions.take());
        let outcome = field!(self, cotask.co).resume(value);
        self.save_if_suspended(ambient);
        ambient.errno.set(errno);
        ambient.exceptions.set(exceptions);
        outcome
    }
}

impl Fiber {
    #[inline]
    pub(crate) fn current() -> Option<Ptr<Self>> {
        let coro = usually(Coro::current())?;
        let step = coro.base.step.get();
        if unlikely(!(fn_addr_eq(step, STEP) || fn_addr_eq(step, RESTRICTED_STEP))) {
            return None;
        }
        // SAFETY: only a fiber's coroutine has those step functions.
        Some(unsafe { container_of!(coro, Fiber, cotask.co) })
    }

    /// The fiber whose coroutine this is.
    pub(super) fn of_machine(mach: Ptr<Mach>) -> Option<Ptr<Self>> {
        let is_fiber =
            [STEP, RESTRICTED_STEP].iter().any(|&step| fn_addr_eq(step, mach.step.get()));
        // SAFETY: only a fiber's coroutine has those step functions.
        is_fiber.then(|| unsafe { container_of!(mach, Fiber, cotask.co.base) })
    }

    /// The running fiber, if a quick check shows that it may block. After `None`, the caller must
    /// make the full check.
    #[inline(always)]
    pub(crate) fn allowed() -> Option<Ptr<Self>> {
        let coro = usually(Coro::current())?;
        // SAFETY: it is used only if the step function is one of this file.
        let (fiber, step) =
            (unsafe { container_of!(coro, Fiber, cotask.co) }, coro.base.step.get());
        let is_allowed = !unlikely(!fn_addr_eq(step, STEP))
            || (fn_addr_eq(step, RESTRICTED_STEP)
                && !fiber.cotask.task.cancel.set.get()
                && fiber.takes_deadline_to_be_ahead());
        is_allowed.then_some(fiber)
    }

    /// False if `refusal` is sure to be `None`.
    #[inline(always)]
    pub(crate) fn may_be_refused(&self) -> bool {
        self.cotask.task.cancel.set.get() | (self.pushed_deadline() != XCO_FOREVER)
    }

    /// Whether the running fiber may be refused, and this deadline asks for no wait. A send then
    /// gets one try first, because clean-up must be able to give things back.
    #[inline]
    pub(crate) fn gets_one_try(deadline: u64) -> bool {
        deadline == 0 && Self::current().is_some_and(|fiber| fiber.may_be_refused())
    }

    /// Call it after a cancel, and after any change of the pushed deadline.
    #[inline]
    pub(super) fn update_step(&self) {
        self.cotask.co.base.step.set(if self.may_be_refused() { RESTRICTED_STEP } else { STEP });
    }

    /// For a fiber that has just come back. If it left through the core, it has saved nothing.
    #[inline]
    pub(super) fn save_if_suspended(&self, ambient: Ambient) {
        if self.state.phase() == Phase::Running {
            self.errno.set(ambient.errno.get());
            self.exceptions.set(ambient.exceptions.take());
        }
    }
}
