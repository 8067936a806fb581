//! Calls of `run` that never return, because a fiber or a callback has ended the process or the
//! thread. The program's clean-up code may then free a scheduler that still counts as running.

use core::cell::Cell;
use core::ffi::c_void;

use super::{Sched, owner};
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Fiber};
use crate::sched::seam;
use crate::sched::sys::thread::ExitHook;
use crate::sched::sys::{Result, process};

static THREAD_EXIT: ExitHook = ExitHook::new(on_thread_exit);

std::thread_local! {
    static IS_WATCHED: Cell<bool> = const { Cell::new(false) };
}

/// The thread owns a scheduler.
pub(super) fn watch_this_thread() -> Result<()> {
    if seam::is_simulated() {
        return Ok(());
    }
    if !IS_WATCHED.get() {
        // The hook is given the number, because macOS frees thread-locals before it calls one.
        THREAD_EXIT.arm(owner::this_thread())?;
        IS_WATCHED.set(true);
    }
    Ok(())
}

/// Writes the reports that the environment has asked for, of those schedulers that the calling
/// thread has not freed. Another thread may still be running its own.
pub(super) extern "C" fn on_process_exit() {
    owner::for_each(owner::this_thread(), |sched| field!(sched, observer).finish());
}

extern "C" fn on_thread_exit(thread: *mut c_void) {
    abandon_runs(thread.addr());
}

fn abandon_runs(thread: usize) {
    owner::for_each(thread, |sched| sched.executor.abandon_run());
    Executor::forget_running();
}

fn is_caller_on_stack_of(fiber: &Fiber) -> bool {
    let here = 0_u8;
    fiber.stack.get().is_some_and(|slot| slot.extent().contains(&(&raw const here).addr()))
}

impl Ptr<Sched> {
    /// False if the scheduler must be left as it is, because the process or the thread is ending
    /// and may be doing so on one of its stacks. Stops the program if this is a misuse.
    pub(super) fn may_be_freed(self) -> bool {
        let executor = self.executor();
        if executor.is_running() {
            if self.reactor.is_inherited() || process::is_inside_exit() {
                return false;
            }
            // glibc's `pthread_exit` jumps back to the thread's own stack, and runs the program's
            // clean-up handlers there before it calls our hook.
            let has_left_a_fiber = Executor::all_running().any(|running| running == executor)
                && Fiber::current().is_some_and(|fiber| !is_caller_on_stack_of(&fiber));
            if !has_left_a_fiber {
                misuse!("xco_sched_free", "the scheduler is running");
            }
            abandon_runs(owner::this_thread());
        }
        !(executor.was_abandoned()
            && executor.fibers.live.iter().any(|f| is_caller_on_stack_of(&f)))
    }
}
