//! The dump: what each fiber of an executor is doing.

use core::ffi::c_int;
use core::fmt;

use super::output::Output;
use super::symbols::Symbols;
use super::trace::Trace;
use crate::event::{broadcast, latch, notify, queue, semaphore};
use crate::mach::MachStatus::XCO_STEP_RUNNING;
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Fiber, Phase, Wait};
use crate::sched::sys::Result;
use crate::sched::sys::io::STDERR_FILENO;
use crate::wait::Event;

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

fn event_kind(event: &Event) -> &'static str {
    let kinds = [
        (&latch::xco__latch_vt, "latch"),
        (&notify::xco__notify_vt, "notify"),
        (&semaphore::xco__semaphore_acquire_vt, "semaphore"),
        (&queue::xco__queue_recv_vt, "queue"),
        (&broadcast::xco__broadcast_vt, "broadcast"),
    ];
    let kind = kinds.into_iter().find(|&(vtable, _)| core::ptr::eq(vtable, event.vt.get()));
    kind.map_or("event", |(_, name)| name)
}

fn write_wait(out: &mut Output, fiber: Ptr<Fiber>) {
    match fiber.state.wait() {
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
        Wait::External(_) => _ = fiber.with_external(|work| write!(out, "{work}")),
    }
}

fn write_state(out: &mut Output, fiber: Ptr<Fiber>, now: u64) {
    match fiber.state.phase() {
        Phase::Running if fiber.cotask.co.base.status.get() == XCO_STEP_RUNNING => {
            write!(out, "running")
        }
        Phase::Running => write!(out, "suspended in xco_await, xco_yield or xco_suspend"),
        Phase::New => write!(out, "not started"),
        Phase::Ready | Phase::Interrupted => write!(out, "ready"),
        Phase::Waiting | Phase::Sleeping => write_wait(out, fiber),
        Phase::Ended => write!(out, "ended"),
    }
    if let Some(deadline) = fiber.deadline() {
        write!(out, ", until {} (in {})", Seconds(deadline), Seconds(deadline.saturating_sub(now)));
    }
    if fiber.cotask.task.cancel.set.get() {
        write!(out, ", cancelled");
    }
}

pub(crate) fn dump(executor: &Executor, fd: c_int, heading: &str) -> Result<()> {
    let (mut out, symbols) = (Output::new(fd), Symbols::new());
    let (count, now) = (executor.fibers.count.get(), executor.now());
    let plural = if count == 1 { "" } else { "s" };
    writeln!(out, "xco: {heading}{count} fiber{plural} at {}", Seconds(now));
    for fiber in executor.fibers.live.iter() {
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

pub(crate) fn report_deadlock(executor: &Executor) {
    // The deadlock is what the caller hears of, whether or not stderr works.
    let _ = dump(executor, STDERR_FILENO, "deadlock: nothing can wake ");
}

/// Writes `line` about the running fiber, and then its stack, if `is_new` accepts a hash of that.
#[cfg(feature = "hook")]
pub(crate) fn report_running(
    fiber: Ptr<Fiber>,
    line: fmt::Arguments,
    is_new: impl FnOnce(u64) -> bool,
) {
    let mut trace = Trace::new();
    fiber.stack.get().inspect(|slot| trace.capture(slot.extent()));
    if is_new(trace.hash()) {
        let mut out = Output::new(STDERR_FILENO);
        writeln!(out, "xco: {} {line}", Title(&fiber));
        trace.write(&mut out, &Symbols::new(), &fiber);
        let _ = out.flush();
    }
}
