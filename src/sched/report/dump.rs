//! The dump

use core::ffi::c_int;
use core::fmt;

use super::output::Output;
use super::symbols::Symbols;
use super::trace::Trace;
use crate::event::event_kind;
use crate::mach::MachStatus::XCO_STEP_RUNNING;
use crate::ptr::Ptr;
use crate::sched::fiber::Wait;
use crate::sched::os::{Result, ToC};
use crate::sched::{Fiber, Sched};

/// `fiber 7 "name"`
pub(super) struct Title<'a>(pub(super) &'a Fiber);

impl fmt::Display for Title<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "fiber {} \"{}\"", self.0.id, self.0.name.get())
    }
}

struct Seconds(u64);

impl fmt::Display for Seconds {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{:09} s", self.0 / 1_000_000_000, self.0 % 1_000_000_000)
    }
}

fn write_state(out: &mut Output, fiber: Ptr<Fiber>, now: u64) {
    match fiber.wait.get() {
        Wait::Nothing if fiber.cotask.co.base.status.get() == XCO_STEP_RUNNING => {
            write!(out, "running")
        }
        Wait::Nothing => write!(out, "suspended in xco_await, xco_yield or xco_suspend"),
        Wait::Start => write!(out, "not started"),
        _ if fiber.is_ready.get() => write!(out, "ready"),
        Wait::Yield => write!(out, "ready"),
        Wait::Park => write!(out, "parked"),
        Wait::Pause => write!(out, "pausing before it tries again"),
        Wait::Sleep => write!(out, "sleeping"),
        Wait::Event(event) => {
            write!(out, "waiting for {} {:p}", event_kind(&event), event.as_raw())
        }
        Wait::Send(queue) => write!(out, "sending to queue {:p}", queue.as_raw()),
        Wait::Receive(queue) => write!(out, "receiving from queue {:p}", queue.as_raw()),
        Wait::Join(other) => write!(out, "joining {}", Title(&other)),
        Wait::Errand(_) => fiber.errand().map_or((), |errand| write!(out, "{errand}")),
    }
    if let Some(deadline) = fiber.deadline() {
        write!(out, ", until {} (in {})", Seconds(deadline), Seconds(deadline.saturating_sub(now)));
    }
    if fiber.cotask.task.cancel.set.get() {
        write!(out, ", cancelled");
    }
}

fn dump(sched: &Sched, fd: c_int, heading: &str) -> Result<()> {
    let (mut out, symbols) = (Output::new(fd), Symbols::new());
    let (count, now) = (sched.fibers.count.get(), sched.now());
    let plural = if count == 1 { "" } else { "s" };
    writeln!(out, "xco: {heading}{count} fiber{plural} at {}", Seconds(now));
    for fiber in sched.fibers.live.iter() {
        write!(out, "{}: ", Title(&fiber));
        write_state(&mut out, fiber, now);
        writeln!(out);
        let mut trace = Trace::new();
        if let Some(slot) = fiber.stack.get() {
            let mut capture = || trace.capture(slot.extent());
            if Fiber::current() == Some(fiber) {
                capture();
            } else {
                field!(fiber, cotask.co).inspect(&mut capture);
            }
        }
        trace.write(&mut out, &symbols, &fiber);
        out.flush()?;
    }
    out.flush()
}

pub(crate) fn report_deadlock(sched: Ptr<Sched>) {
    // The deadlock is what the caller hears of, whether or not stderr works.
    let _ = dump(&sched, libc::STDERR_FILENO, "deadlock: nothing can wake ");
}

/// Writes each live fiber to `fd`: its id and name, what it waits for, its deadline, and the calls
/// on its stack, with file and line where there is debug information. It blocks the thread.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_dump(sched: &Sched, fd: c_int) -> c_int {
    dump(sched, fd, "").to_c()
}
