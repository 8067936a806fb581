//! Freeing a scheduler.
//!
//! Nearly every step here runs callbacks, and a callback may submit an op, spawn, or step a fiber
//! that was suspended through the core, which can then end or block. So no step keeps its place in
//! a list across a callback, and the steps repeat until no fiber is left waiting.

use super::{SCHEDULERS, Sched};
use crate::ptr::Ptr;
use crate::sched::driver::Driver;
use crate::sched::fiber::Fiber;

impl Ptr<Sched> {
    fn for_each_fiber(self, visit: impl Fn(Ptr<Fiber>)) {
        self.executor().visit_fibers(|fiber| {
            visit(fiber);
            true
        });
    }

    /// Takes back all that refers to the fibers' stacks, and gives up what was promised a turn.
    pub(crate) fn wind_down(self) {
        let executor = self.executor();
        field!(self, observer).finish();
        loop {
            self.for_each_fiber(|fiber| {
                fiber.take_waiter_back();
                fiber.with_external(|work| work.leave_events());
            });
            self.drop_ops();
            if !self.reactor.is_inherited() {
                self.end_external_work();
            }
            executor.discard_unstarted();
            self.drop_ops();
            if !executor.fibers.live.iter().any(|fiber| fiber.state.has_parked_waiter()) {
                break;
            }
        }
        self.disown_ops();
        executor.discard_unstarted();
        executor.timers.clear();
    }

    /// Returns once the kernel, the pool and other threads have let go.
    fn end_external_work(self) {
        // All at once: ending one request would start the next in its line.
        self.reactor.close();
        self.for_each_fiber(|fiber| fiber.cancel_external());
        self.reactor().deliver();
        self.for_each_fiber(|fiber| {
            fiber.cancel_external();
            self.wait_while(|| fiber.has_unfinished_external());
            fiber.abandon_external();
        });
        self.wait_while(|| self.reactor.is_busy() || self.channels.mailbox.is_rung());
        self.reactor.driver.stop();
        self.executor.inbox.wait_for_callers();
        field!(self, executor.inbox).receive_own_messages();
    }

    fn wait_while(self, condition: impl Fn() -> bool) {
        while condition() {
            // Giving up would free memory that the kernel may still write to, so try again.
            let _ = self.sleep(None, false);
            field!(self, executor.inbox).receive_own_messages();
        }
    }

    /// # Safety
    /// As for `xco_sched_free`.
    pub(crate) unsafe fn free(self) {
        if !self.may_be_freed() {
            return;
        }
        self.enter(|| self.wind_down());
        SCHEDULERS.with(|all| all.remove(self));
        // SAFETY: nothing refers to it any more.
        unsafe {
            self.executor().free_fibers();
            self.free_memory();
        }
    }
}
