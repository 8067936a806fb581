//! Ending a pass early, when a timer falls due in the middle of it.
//!
//! Timers fire between passes, and the fibers that they wake join the tail of the ready queue. If
//! a timer had to wait for the end of a long pass too, it would be late by two passes. The wakers
//! that the pass has not reached keep their places, and begin the next one.

use super::executor::Executor;
use super::order::{RunOrder, next_stride};
use crate::ptr::Ptr;
use crate::runtime::ready::Order;
use crate::runtime::{Runtime, Waker};

impl Ptr<Executor> {
    /// One pass of the core. `now` is the latest reading of the clock. `order` is the executor's
    /// own, or passes its calls on to that.
    #[inline]
    pub(crate) fn pass(self, now: u64, may_end_early: bool, order: impl Order) {
        let watch = &self.order.watch;
        let is_watched = may_end_early && !self.has_virtual_clock;
        watch.at_budget.set(if is_watched { 1 - watch.stride.get() } else { isize::MIN });
        watch.last_reading.set(now);
        field!(self, runtime).pass(now, order);
        if is_watched && self.inbox.is_streaming() && self.has_only_posts_to_wait_for() {
            self.inbox.let_posts_gather();
        }
    }

    fn has_only_posts_to_wait_for(self) -> bool {
        self.runtime.head.get().is_none()
            && self.runtime.op_head.get().is_none()
            && self.reactor.driver.keeps_real_time()
    }

    /// Whether the clock must be read before the next step of this pass.
    #[inline(always)]
    pub(super) fn must_watch_timers(self) -> bool {
        !self.timers.is_empty() && self.order.budget.get() <= self.order.watch.at_budget.get()
    }

    #[inline(never)]
    fn watch_timers(self) {
        let (watch, now) = (&self.order.watch, self.now());
        watch.stride.set(next_stride(watch.stride.get(), now - watch.last_reading.replace(now)));
        watch.at_budget.set(self.order.budget.get() - watch.stride.get());
        if self.timers.bound() <= now {
            self.order.cut_short();
        }
    }
}

impl Order for Ptr<Executor> {
    const INBOX_LIMIT: usize = <Ptr<RunOrder>>::INBOX_LIMIT;

    fn begin(self, runtime: &Runtime) {
        field!(self, order).begin(runtime);
    }

    fn next(self, runtime: &Runtime) -> Option<Ptr<Waker>> {
        if self.must_watch_timers() {
            self.watch_timers();
        }
        field!(self, order).next(runtime)
    }
}
