//! Reporting a fiber that runs into its guard. Any other fault goes to the handler that was there
//! before.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::dump::Title;
use super::output::Output;
use super::spare_stack::SpareStack;
use super::symbols::Symbols;
use super::trace::Trace;
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Fiber};
use crate::sched::sys::Result;
use crate::sched::sys::fault::{self, Fault};
use crate::sched::sys::io::STDERR_FILENO;

/// The most that the kernel pushes to deliver a signal.
const LARGEST_SIGNAL_FRAME: usize = 12 << 10;
/// More than a switch pushes.
const SWITCH_FRAME: usize = 256;

pub(crate) fn watch_this_thread() -> Result<()> {
    fault::watch_this_thread(inspect)
}

fn inspect(fault: Fault) {
    let culprit = match fault {
        Fault::Access { address, stack_pointer } => overflowed_fiber(address, stack_pointer),
        Fault::NoRoomForSignal { stack_pointer } => Fiber::current().filter(|fiber| {
            fiber.stack.get().is_some_and(|slot| {
                let too_low = slot.guard().start..slot.guard().end + LARGEST_SIGNAL_FRAME;
                too_low.contains(&stack_pointer)
            })
        }),
    };
    if let Some(fiber) = culprit {
        crate::sched::seam::note_overflow();
        static STACK: SpareStack = SpareStack::new();
        static IS_TAKEN: AtomicBool = AtomicBool::new(false);
        // If another thread has got here first, this waits for that one to end the process.
        while IS_TAKEN.swap(true, Relaxed) {
            core::hint::spin_loop();
        }
        // SAFETY: only one thread ever gets here.
        unsafe { STACK.run(|| report(fiber)) };
    }
}

/// A fiber overflows only its own stack. An access to another's guard is a wild pointer.
fn overflowed_fiber(address: usize, stack_pointer: usize) -> Option<Ptr<Fiber>> {
    let is_hit =
        |fiber: &Ptr<Fiber>| fiber.stack.get().is_some_and(|slot| slot.guard().contains(&address));
    Fiber::current().filter(is_hit).or_else(|| {
        // In the middle of a switch, the coroutine that is about to run is already the current one.
        let is_push = address.abs_diff(stack_pointer) < SWITCH_FRAME;
        let executors = Executor::all_running().filter(|_| is_push);
        executors.flat_map(|executor| executor.fibers.live.iter()).find(is_hit)
    })
}

fn report(fiber: Ptr<Fiber>) -> ! {
    let mut out = Output::new(STDERR_FILENO);
    let size = fiber.stacks.size() / 1024;
    writeln!(out, "xco: stack overflow in {}, whose stack is {size} KiB", Title(&fiber));
    let _ = out.flush();

    // The rest is not safe in a handler: the fiber may have stopped inside `malloc`, holding its
    // lock. The process is dying in any case, so an alarm sees to it that it does.
    fault::die_within(10);
    fault::tell_witness();
    let mut trace = Trace::new();
    if let Some(slot) = fiber.stack.get() {
        trace.capture(slot.extent());
        trace.starts_at_fault();
    }
    trace.write(&mut out, &Symbols::new(), &fiber);
    let _ = out.flush();
    fault::die()
}
