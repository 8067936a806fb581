//! Giving fibers their turns.
//!
//! To the runtime, all of an executor's fibers are one machine, the dispatcher. That lets a fiber
//! that blocks take the next waker itself and, if it is a fiber's, switch straight there: one
//! switch in place of two, in the same order. So does a fiber that ends. Control returns to the
//! dispatcher when a fiber suspends through the core, and to the runtime when something other than a
//! fiber is next.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::mem::offset_of;
use core::ptr::{null_mut, with_exposed_provenance_mut};
use core::sync::atomic::Ordering::Relaxed;

use super::{Executor, Fiber, Phase};
use crate::coro::{Coro, Stack};
use crate::hint::prefetch;
use crate::mach::MachStatus::{XCO_STEP_DEAD, XCO_STEP_SUSPENDED};
use crate::mach::{Mach, StepResult};
use crate::ptr::{FromC, Link, Ptr};
use crate::runtime::Waker;
use crate::runtime::ready::Order;
use crate::sched::sys::ambient::Ambient;
use crate::sched::util::{unlikely, usually};
use crate::wait::Waiter;

/// With more fibers than this, their records and stacks no longer fit in the nearest cache.
const CROWD: usize = 128;
const LOOKAHEAD: usize = 3;

pub(super) struct Dispatcher {
    /// The machine that every fiber's `turn` steps.
    pub(super) mach: Mach,
    /// Whether the running fiber may switch straight to the next.
    may_hand_off: Cell<bool>,
    /// Whether it may, and has no C++ exceptions to think of either.
    is_plain: Cell<bool>,
    /// What `may_hand_off` is for a fiber that the dispatcher resumed. It is false with a seed, and
    /// under a sanitizer or Valgrind.
    pub(super) hands_off: bool,
    /// See `stepwise.rs`.
    pub(super) is_observed: Cell<bool>,
    /// The variables of the thread that runs the fibers. A fiber that leaves takes its C++
    /// exceptions along, so there are none when one is switched to.
    pub(super) ambient: Cell<Ambient>,
    /// The fiber that was last given a turn.
    pub(super) latest: Link<Fiber>,
}

impl Dispatcher {
    pub(super) fn new(is_fifo: bool) -> Self {
        let hands_off = is_fifo && Coro::can_hand_off();
        Self {
            mach: Mach::new(dispatch),
            may_hand_off: Cell::new(false),
            is_plain: Cell::new(false),
            hands_off,
            is_observed: Cell::new(false),
            ambient: Cell::new(Ambient::of_this_thread()),
            latest: Cell::new(None),
        }
    }
}

impl Dispatcher {
    #[inline]
    pub(super) fn allow_hand_off(&self, is_allowed: bool) {
        self.may_hand_off.set(is_allowed);
        self.is_plain.set(is_allowed && !self.ambient.get().has_cxx_runtime);
    }
}

unsafe extern "C" fn dispatch(_: Ptr<Mach>, fiber: usize) -> StepResult {
    // SAFETY: only a fiber's `turn` steps the dispatcher, and its value is that fiber.
    let mut fiber = unsafe { Ptr::<Fiber>::from_raw(with_exposed_provenance_mut(fiber)) };
    let executor = fiber.executor;
    executor.tidying.note_that_fibers_run();
    loop {
        if fiber.prepare() {
            executor.dispatcher.allow_hand_off(
                executor.dispatcher.hands_off && !executor.dispatcher.is_observed.get(),
            );
            field!(fiber, cotask.co).resume(fiber.end_wait() as usize);
            let dispatcher = &executor.dispatcher;
            dispatcher.latest.get().inspect(|it| it.save_if_suspended(dispatcher.ambient.get()));
        } else {
            fiber.discard();
        }
        if executor.dispatcher.is_observed.get() {
            return StepResult { value: 0, status: FromC::new(XCO_STEP_SUSPENDED) };
        }
        executor.reap();
        match executor.order.is_fifo().then(|| executor.next_fiber()).flatten() {
            Some(next) => fiber = executor.take_turn(next),
            None => {
                return StepResult { value: 0, status: FromC::new(XCO_STEP_SUSPENDED) };
            }
        }
    }
}

unsafe extern "C" fn run(fiber: *mut c_void, _: usize) -> ! {
    // SAFETY: `start` passed the fiber, which keeps itself alive until it is reaped.
    let fiber = unsafe { Ptr::from_raw(fiber.cast::<Fiber>()) };
    let result = fiber.live();
    let executor = fiber.executor;
    if executor.dispatcher.may_hand_off.get()
        && let Some(next) = executor.next_fiber().filter(|next| next.prepare())
    {
        let outcome = executor.take_turn(next).end_wait();
        field!(fiber, cotask.co).hand_off(XCO_STEP_DEAD, field!(next, cotask.co), outcome);
    }
    field!(fiber, cotask.co).finish(result)
}

impl Ptr<Executor> {
    /// The fiber that the runtime would step next, if it would do nothing else first.
    #[inline(always)]
    fn next_fiber(self) -> Option<Ptr<Fiber>> {
        let fiber = self.fiber_of(usually(self.runtime.head.get())?)?;
        if self.order.fifo.is_done() {
            if self.needs_loop() {
                return None;
            }
            self.order.fifo.begin(&self.runtime);
        } else if unlikely(self.must_watch_timers()) {
            return None;
        }
        Some(fiber)
    }

    /// Whether the scheduler's loop has anything to do between one pass and the next.
    #[inline(always)]
    pub(super) fn needs_loop(self) -> bool {
        unlikely(self.order.budget.get() <= 0)
            || unlikely(self.runtime.op_head.get().is_some())
            || unlikely(self.inbox.thread.wakeup_pending.load(Relaxed))
            || unlikely(self.timers.may_be_due())
    }

    /// Takes the result of `next_fiber` off the ready queue.
    #[inline(always)]
    fn take_turn(self, fiber: Ptr<Fiber>) -> Ptr<Fiber> {
        self.order.count_step();
        let following = fiber.turn.base.next.get();
        // This is `Fifo::take`, less clearing the links of a waker that the program never sees.
        let last = &self.order.fifo.last;
        last.set(last.get().filter(|&last| last != field!(fiber, turn.base)));
        self.runtime.head.set(following);
        match following {
            None => self.runtime.tail.set(None),
            Some(next) if unlikely(self.fibers.count.get() > CROWD) => self.fetch_ahead(next),
            Some(_) => {}
        }
        fiber
    }

    /// Each turn in a crowd misses the cache and the TLB. This keeps several of those misses in
    /// flight: it fetches the stack of a fiber that is some places behind `next` in the ready
    /// queue, and the record of the one after that.
    #[inline(always)]
    fn fetch_ahead(self, next: Ptr<Waiter>) {
        let step = |ready: Ptr<Waiter>, _| ready.next.get().unwrap_or(ready);
        let ahead = (0..LOOKAHEAD).fold(next, step);
        if let Some(fiber) = self.fiber_of(ahead) {
            let context = field!(fiber, cotask.co).stack_pointer();
            prefetch(context);
            prefetch(context.wrapping_byte_add(64));
        }
        let turn = step(ahead, 0).as_raw();
        for line in 0..=(offset_of!(Fiber, turn) - offset_of!(Fiber, cotask.co)).div_ceil(64) {
            prefetch(turn.wrapping_byte_sub(line * 64));
        }
    }

    /// The fiber whose turn this entry of the ready queue is.
    #[inline]
    pub(crate) fn fiber_of(self, ready: Ptr<Waiter>) -> Option<Ptr<Fiber>> {
        let dispatcher = field!(self, dispatcher.mach);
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

impl Ptr<Fiber> {
    /// Makes a queued fiber `Ready`. False if it is not to run at all, and is left as it was.
    #[inline]
    fn prepare(self) -> bool {
        match self.state.phase() {
            Phase::New => {
                let is_wanted = !self.cotask.task.cancel.set.get() || self.member_body.is_some();
                return is_wanted && self.start();
            }
            Phase::Interrupted => self.take_waiter_back(),
            _ => {}
        }
        true
    }

    /// Gives the fiber its stack. False if the kernel has no memory left to guard one.
    fn start(self) -> bool {
        let Some(slot) = self.executor.stacks.take(&self.stacks) else { return false };
        self.stack.set(Some(slot));
        self.state.enter(Phase::Ready);
        let stack = Stack::new(slot.base().cast(), slot.usable()).expect("a page is enough");
        // SAFETY: the slot is the fiber's until it is reaped.
        unsafe { field!(self, cotask.co).init(stack, run, self.as_raw().cast()) };
        self.update_step();
        true
    }

    /// Leaves the running fiber until its next turn, and returns what `end_wait` does then.
    ///
    /// It and its parts are `extern "C"`, like the switch, so that each ends in a tail call.
    #[inline(never)]
    pub(super) extern "C" fn switch_away(self) -> c_int {
        if unlikely(!self.executor.dispatcher.is_plain.get()) {
            return self.leave_with_care();
        }
        self.hand_over()
    }

    #[inline(never)]
    extern "C" fn leave_with_care(self) -> c_int {
        let dispatcher = field!(self.executor, dispatcher);
        if unlikely(dispatcher.ambient.get().has_exceptions()) {
            self.leave_with_exceptions()
        } else if dispatcher.may_hand_off.get() {
            self.hand_over()
        } else {
            self.return_to_resumer()
        }
    }

    /// The fiber is blocking in a `catch` block, or in a destructor that an exception has called.
    #[cold]
    #[inline(never)]
    extern "C" fn leave_with_exceptions(self) -> c_int {
        let exceptions = self.executor.dispatcher.ambient.get().exceptions.take();
        let outcome = self.leave_with_care();
        self.executor.dispatcher.ambient.get().exceptions.set(exceptions);
        outcome
    }

    #[inline(always)]
    fn hand_over(self) -> c_int {
        let executor = self.executor;
        let Some(next) = usually(executor.next_fiber()) else { return self.return_to_resumer() };
        if unlikely(next.state.phase() != Phase::Ready) {
            return self.prepare_and_switch(next);
        }
        let errno = executor.dispatcher.ambient.get().errno;
        self.errno.set(errno.get());
        self.switch_to(executor.take_turn(next))
    }

    #[cold]
    #[inline(never)]
    extern "C" fn return_to_resumer(self) -> c_int {
        self.errno.set(self.executor.dispatcher.ambient.get().errno.get());
        field!(self, cotask.co).hand_back()
    }

    #[inline(never)]
    extern "C" fn prepare_and_switch(self, next: Ptr<Fiber>) -> c_int {
        // Before `prepare`, which may make system calls.
        self.errno.set(self.executor.dispatcher.ambient.get().errno.get());
        if next.prepare() {
            self.switch_to(self.executor.take_turn(next))
        } else {
            field!(self, cotask.co).hand_back()
        }
    }

    #[inline(always)]
    fn switch_to(self, next: Ptr<Fiber>) -> c_int {
        let outcome = next.end_wait();
        if unlikely(next == self) {
            return outcome;
        }
        field!(self, cotask.co).hand_off(XCO_STEP_SUSPENDED, field!(next, cotask.co), outcome)
    }
}
