//! The dump: what each fiber of an executor is doing.

use core::ffi::c_int;
use core::fmt;

use super::output::Output;
use super::symbols::Symbols;
use super::trace::Trace;
use crate::mach::MachStatus::XCO_STEP_RUNNING;
use crate::ptr::Ptr;
use crate::sched::fiber::{Executor, Fiber, FiberScope, Phase, Wait};
use crate::sched::sync::waiters::Subject;
use crate::sched::sys::Result;
use crate::sched::sys::io::STDERR_FILENO;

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
    match fiber.state.phase() {
        Phase::Running if fiber.cotask.co.base.status.get() == XCO_STEP_RUNNING => {
            write!(out, "running")
        }
        Phase::Running => write!(out, "suspended in xco_await, xco_yield or xco_suspend"),
        Phase::New => write!(out, "not started"),
        Phase::Ready | Phase::Interrupted => write!(out, "ready"),
        Phase::Waiting | Phase::Sleeping => match fiber.state.wait() {
            Wait::External(_) => _ = fiber.with_external(|work| write!(out, "{work}")),
            wait => write!(out, "{wait}"),
        },
        Phase::Ended => write!(out, "ended"),
    }
    if let Some(deadline) = fiber.deadline() {
        write!(out, ", until {} (in {})", Seconds(deadline), Seconds(deadline.saturating_sub(now)));
    }
    if fiber.cotask.task.cancel.set.get() {
        write!(out, ", cancelled");
    }
}

/// A line of the tree of scopes.
#[derive(Clone, Copy)]
enum Node {
    Fiber(Ptr<Fiber>),
    Scope(Ptr<FiberScope>),
}

impl Node {
    fn first_child(self) -> Option<Self> {
        match self {
            Self::Fiber(fiber) => fiber.open_scopes.first().map(Self::Scope),
            Self::Scope(scope) => scope.first_member().map(Self::Fiber),
        }
    }

    fn next_sibling(self) -> Option<Self> {
        match self {
            Self::Fiber(fiber) => fiber.membership.next_member().map(Self::Fiber),
            Self::Scope(scope) => scope.next.get().map(Self::Scope),
        }
    }

    fn parent(self) -> Option<Self> {
        match self {
            Self::Fiber(fiber) => fiber.membership.scope.get().map(Self::Scope),
            Self::Scope(scope) => Some(Self::Fiber(scope.opener)),
        }
    }

    fn write(self, out: &mut Output) {
        let scope = match self {
            Self::Fiber(fiber) => return writeln!(out, "{}", Title(&fiber)),
            Self::Scope(scope) => scope,
        };
        write!(out, "scope {:p}", scope.as_raw());
        if scope.limit != usize::MAX {
            write!(out, ", limit {}, {} queued", scope.limit, scope.queued_count());
        }
        writeln!(out, "{}", if scope.is_cancelled.get() { ", cancelled" } else { "" });
    }
}

/// It does not recurse, since scopes can nest deeper than the caller's stack allows.
fn write_tree(out: &mut Output, root: Ptr<Fiber>) {
    const DEEPEST_INDENT: usize = 40;
    write!(out, "scopes of ");
    let (mut node, mut depth) = (Node::Fiber(root), 0);
    loop {
        write!(out, "{:1$}", "", 2 * depth.min(DEEPEST_INDENT));
        node.write(out);
        if let Some(child) = node.first_child() {
            (node, depth) = (child, depth + 1);
            continue;
        }
        node = loop {
            match (node.next_sibling(), node.parent()) {
                (Some(sibling), _) => break sibling,
                (None, Some(parent)) => (node, depth) = (parent, depth - 1),
                (None, None) => return,
            }
        };
    }
}

/// Ends the line with what the fiber is doing, and then writes its stack.
fn write_fiber(out: &mut Output, symbols: &Symbols, fiber: Ptr<Fiber>, now: u64) {
    write_state(out, fiber, now);
    writeln!(out);
    let mut trace = Trace::new();
    if let Some(slot) = fiber.stack.get().filter(|_| fiber.state.phase() != Phase::Ended) {
        let mut capture = || trace.capture(slot.extent());
        if Fiber::current() == Some(fiber) {
            capture();
        } else {
            field!(fiber, cotask.co).inspect(&mut capture);
        }
    }
    trace.write(out, symbols, &fiber);
}

pub(crate) fn dump(executor: &Executor, fd: c_int, heading: &str) -> Result<()> {
    let (mut out, symbols) = (Output::new(fd), Symbols::new());
    let (count, now) = (executor.fibers.count.get(), executor.now());
    let plural = if count == 1 { "" } else { "s" };
    writeln!(out, "xco: {heading}{count} fiber{plural} at {}", Seconds(now));
    for fiber in executor.fibers.live.iter() {
        write!(out, "{}: ", Title(&fiber));
        write_fiber(&mut out, &symbols, fiber, now);
        out.flush()?;
    }
    let is_root =
        |it: &Ptr<Fiber>| it.membership.scope.get().is_none() && !it.open_scopes.is_empty();
    for root in executor.fibers.live.iter().filter(is_root) {
        write_tree(&mut out, root);
    }
    out.flush()
}

pub(crate) fn report_deadlock(executor: &Executor) {
    // The deadlock is what the caller hears of, whether or not stderr works.
    let _ = dump(executor, STDERR_FILENO, "deadlock: nothing can wake ");
}

/// Writes `line` about the running fiber, and then its stack, if `is_new` accepts a hash of that.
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

/// Stops the program, whose running code cannot be parked and wants a lock that `holder` holds.
pub(crate) fn stop_for_lock(lock: Subject, holder: Ptr<Fiber>) -> ! {
    let (mut out, symbols, mut trace) = (Output::new(STDERR_FILENO), Symbols::new(), Trace::new());
    match Fiber::current() {
        Some(fiber) => write!(out, "xco: deadlock: {} cannot be parked here,", Title(&fiber)),
        None => write!(out, "xco: deadlock: code outside a fiber cannot be parked,"),
    }
    writeln!(out, " and wants {} {:#x}", lock.kind, lock.address);
    trace.capture(0..usize::MAX);
    trace.write_calls(&mut out, &symbols);
    write!(out, "{} of the same thread holds it, and is ", Title(&holder));
    write_fiber(&mut out, &symbols, holder, holder.executor.now());
    let _ = out.flush();
    crate::misuse::stop("")
}
