//! What an observer needs of an executor. While one is watching, each fiber returns to the runtime
//! after its step, and one that has ended is left for the observer to reap.

use super::{Executor, Fiber};
use crate::ptr::Ptr;
use crate::runtime::Waker;
use crate::runtime::ready::Order;
use crate::wait::Waiter;

impl Executor {
    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.dispatcher.is_observed.get()
    }

    /// A running fiber may call it.
    pub(crate) fn set_observed(&self, is_observed: bool) {
        self.dispatcher.is_observed.set(is_observed);
        self.dispatcher.allow_hand_off(false);
    }
}

impl Ptr<Executor> {
    /// Goes from a pass that is over to the next, if fibers would have done so by themselves.
    #[inline]
    pub(crate) fn continue_if_undisturbed(self) {
        let (order, runtime) = (&self.order, &self.runtime);
        let is_over = order.fifo.is_done() && order.is_fifo();
        if is_over
            && runtime.head.get().and_then(|it| self.fiber_of(it)).is_some()
            && !self.needs_loop()
        {
            order.fifo.begin(runtime);
        }
    }

    /// `fiber_of`, but it also knows the waker of a fiber that was suspended through the core.
    #[inline]
    pub(crate) fn fiber_stepped_by(self, ready: Ptr<Waiter>) -> Option<Ptr<Fiber>> {
        self.fiber_of(ready).or_else(|| {
            // SAFETY: only wakers are enqueued.
            let machine = unsafe { container_of!(ready, Waker, base) }.mach?;
            Fiber::of_machine(machine).filter(|fiber| fiber.executor == self)
        })
    }
}
