//! Reporting a fiber that runs into its guard. Any other fault goes to the handler that was there
//! before.

use super::dump::Title;
use super::output::Output;
use super::symbols::Symbols;
use super::trace::Trace;
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Fiber};
use crate::sched::sys::Result;
use crate::sched::sys::fault::{self, Fault};
use crate::sched::sys::io::STDERR_FILENO;

pub(crate) fn watch_this_thread() -> Result<()> {
    fault::watch_this_thread(inspect)
}

fn inspect(fault: Fault) {
    let culprit = match fault {
        Fault::At(address) => overflowed_fiber(address),
        Fault::Unplaced => Fiber::current().filter(|fiber| has_no_room_for_a_signal(fiber)),
    };
    if let Some(fiber) = culprit {
        report(&fiber);
        fault::die();
    }
}

fn overflowed_fiber(address: usize) -> Option<Ptr<Fiber>> {
    let executor = Executor::all_running().find(|executor| executor.stacks.contains(address))?;
    let owns =
        |fiber: &Fiber| fiber.stack.get().is_some_and(|slot| slot.extent().contains(&address));
    executor.fibers.live.iter().find(|fiber| owns(fiber))
}

fn has_no_room_for_a_signal(fiber: &Fiber) -> bool {
    const LARGEST_FRAME: usize = 12 << 10;
    fiber.stack.get().is_some_and(|slot| {
        let mut trace = Trace::new();
        trace.capture(slot.extent());
        trace.innermost_frame().is_some_and(|frame| frame < slot.base().addr() + LARGEST_FRAME)
    })
}

#[inline(never)]
fn report(fiber: &Fiber) {
    let mut out = Output::new(STDERR_FILENO);
    let size = fiber.stacks.size() / 1024;
    writeln!(out, "xco: stack overflow in {}, whose stack is {size} KiB", Title(fiber));
    let _ = out.flush();

    // The rest is not safe in a handler: the fiber may have stopped inside `malloc`, holding its
    // lock. The process is dying in any case, so an alarm sees to it that it does.
    fault::die_within(10);
    let mut trace = Trace::new();
    if let Some(slot) = fiber.stack.get() {
        trace.capture(slot.extent());
        trace.starts_at_fault();
    }
    trace.write(&mut out, &Symbols::new(), fiber);
    let _ = out.flush();
}
