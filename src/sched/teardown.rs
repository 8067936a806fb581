//! Freeing a scheduler

use super::Sched;
use super::os::free;
use super::scheduler::SCHEDULERS;
use crate::ptr::Ptr;

impl Ptr<Sched> {
    /// Takes back all that refers to the fibers' stacks, and gives up what was promised a turn.
    fn wind_down(self) {
        self.fibers.live.iter().for_each(|fiber| fiber.detach());
        self.drop_ops();
        if !self.is_inherited() {
            // All at once: ending one request would start the next in its line.
            self.io.abort_all();
            self.fibers.live.iter().for_each(|fiber| fiber.recall_errand());
            self.deliver_io();
            for fiber in self.fibers.live.iter() {
                self.wait_while(|| fiber.is_on_errand());
                fiber.forsake_errand();
            }
            self.wait_while(|| self.io.is_busy());
            self.pool.stop();
            self.remote.wait_for_visitors();
            self.receive_own_messages();
        }
        self.discard_unstarted();
        // Callbacks may have submitted and armed more.
        self.drop_ops();
        self.disown_ops();
        self.timers.clear();
    }

    fn wait_while(self, condition: impl Fn() -> bool) {
        while condition() {
            // Giving up would free memory that the kernel may still write to, so try again.
            let _ = self.sleep(None, false);
            self.receive_own_messages();
        }
    }
}

/// Frees the scheduler, its fibers and their handles. NULL does nothing.
///
/// It first waits until the kernel, the pool and other threads have let go, cancels the scheduler's
/// ops, withdraws every `xco_fiber_` wait, discards the fibers that never started, and disarms all
/// timers. The other fibers are not unwound: their own selects and `xco_await`s stay linked. To let
/// them clean up, call `xco_sched_cancel_all` and run again first.
///
/// # Safety
/// The scheduler is not running, and its timers, its ops and the events that its fibers wait on
/// still exist.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_free(sched: Option<Ptr<Sched>>) {
    let Some(sched) = sched else { return };
    if sched.is_running.get() {
        if sched.is_inherited() {
            return;
        }
        misuse!("xco_sched_free", "the scheduler is running");
    }
    sched.enter(|| sched.wind_down());
    SCHEDULERS.with(|all| all.remove(sched));
    sched.free_fibers();
    // SAFETY: nothing refers to it any more.
    unsafe { free(sched) };
}
