//! Serving the runtime's ops: I/O ops go to the reactor, and all others to the program's handler.

use core::cell::Cell;
use core::ffi::{c_int, c_void};
use core::ptr::null_mut;

use super::Sched;
use super::io_op::IoOp;
use super::pending::Pending;
use crate::ptr::{FromC, Link, Ptr};
use crate::runtime::observer::{OBSERVER, OpChange};
use crate::runtime::op::OpStatus::XCO_OP_CANCELLED;
use crate::runtime::{Op, Runtime};
use crate::sched::driver::Attempt;
use crate::sched::fiber::Executor;
use crate::sched::sys::{Errno, allocate, free};
use crate::sched::util::List;
use crate::wait::{Waiter, chained};

pub(crate) type Handler = unsafe extern "C" fn(Ptr<Op>, *mut c_void);

pub(crate) struct Ops {
    pending_io: Pending,
    handler: Cell<Option<Handler>>,
    context: Cell<*mut c_void>,
    /// The ops that the handler has not resolved.
    with_handler: List<HandledOp>,
}

/// Tells the scheduler when an op that it passed to the handler is resolved.
struct HandledOp {
    waiter: Waiter,
    op: Ptr<Op>,
    sched: Ptr<Sched>,
    next: Link<HandledOp>,
    prev: Link<HandledOp>,
}

chained!(HandledOp);

fn resolved(record: Ptr<HandledOp>, _status: usize) {
    record.sched.ops.with_handler.remove(record);
    // SAFETY: nothing refers to it any more.
    unsafe { free(record) };
}

/// Hears from the core of each change to the ops of any runtime.
fn observe(runtime: Ptr<Runtime>, change: OpChange) {
    let io_op = match change {
        OpChange::AllTaken => None,
        OpChange::Submitted(op) | OpChange::Withdrawn(op) | OpChange::CancelRequested(op) => {
            let Some(io_op) = IoOp::of(op) else { return };
            Some(io_op)
        }
    };
    let Some(sched) = Executor::of_runtime(runtime).map(Sched::of) else { return };
    sched.claim();
    let Some(io_op) = io_op else { return sched.ops.pending_io.clear() };
    match change {
        OpChange::Submitted(_) => sched.ops.pending_io.add(io_op.hold_place()),
        OpChange::Withdrawn(_) => sched.ops.pending_io.remove(io_op.waiter()),
        _ => sched.pinned(|| {
            sched.reactor.cancel(io_op.waiter(), Errno::CANCELED);
            sched.reactor().deliver();
        }),
    }
}

impl Ops {
    pub(super) fn new() -> Self {
        OBSERVER.get_or_init(|| observe);
        Self {
            pending_io: Pending::default(),
            handler: Cell::new(None),
            context: Cell::new(null_mut()),
            with_handler: List::new(),
        }
    }

    /// # Safety
    /// The handler may be called with any op of the program's own, and `context`.
    pub(crate) unsafe fn set_handler(&self, handler: Option<Handler>, context: *mut c_void) {
        self.handler.set(handler);
        self.context.set(context);
    }

    pub(super) fn is_handler_busy(&self) -> bool {
        !self.with_handler.is_empty()
    }

    #[inline]
    pub(crate) fn has_pending_on(&self, fd: c_int) -> bool {
        !self.pending_io.is_empty() && self.pending_io.first(fd).is_some()
    }
}

impl Ptr<Sched> {
    /// Starts the ops that have been submitted.
    #[inline]
    pub(super) fn serve_ops(self) {
        if self.executor.runtime.op_head.get().is_some() {
            self.take_ops(|op| match IoOp::of(op) {
                Some(io_op) => _ = self.start_io(io_op).map(|result| io_op.resolve(result)),
                None => self.pass_to_handler(op),
            });
        }
    }

    /// Takes the ops that are pending now, one at a time, so that a callback can still cancel or
    /// complete any that has not been reached.
    #[inline(never)]
    fn take_ops(self, serve: impl Fn(Ptr<Op>)) {
        let first = || self.executor.runtime.op_head.get();
        for _ in 0..core::iter::successors(first(), |op| op.next.get()).count() {
            let Some(op) = first() else { break };
            self.take_op(op);
            serve(op);
        }
    }

    /// Puts one pending op in flight.
    fn take_op(self, op: Ptr<Op>) {
        if let Some(io_op) = IoOp::of(op) {
            self.ops.pending_io.remove(io_op.waiter());
        }
        self.executor.runtime.ops().remove(op);
        op.epoch.set(op.epoch.get().wrapping_sub(1));
    }

    /// Without a result here, the op will be resolved when the reactor delivers one.
    fn start_io(self, io_op: Ptr<IoOp>) -> Attempt {
        io_op
            .make_request()
            .map_or_else(|error| Some(Err(error)), |it| self.reactor.start(it, true))
    }

    /// Takes the pending ops on `fd` ahead of the others, and calls no callback. The reactor will
    /// deliver the result of each for which `serve` has one.
    #[cold]
    fn take_pending_io(self, fd: c_int, serve: impl Fn(Ptr<IoOp>) -> Attempt) {
        while let Some(waiter) = self.ops.pending_io.first(fd) {
            // SAFETY: only the waiters of ops are filed there.
            let io_op = unsafe { IoOp::of_waiter(waiter) };
            self.take_op(field!(io_op, op));
            serve(io_op).inspect(|&result| self.reactor.report_later(waiter, result));
        }
    }

    /// So that a call on `fd` cannot overtake them.
    pub(crate) fn start_pending_io(self, fd: c_int) {
        self.take_pending_io(fd, |io_op| self.start_io(io_op));
    }

    pub(super) fn fail_pending_io(self, fd: c_int) {
        self.take_pending_io(fd, |_| Some(Err(Errno::BADF)));
    }

    fn pass_to_handler(self, op: Ptr<Op>) {
        let handler = self.ops.handler.get().filter(|_| !IoOp::is_reserved_kind(op.kind.get()));
        let Some((handler, Ok(memory))) = handler.map(|handler| (handler, allocate())) else {
            return op.complete(FromC::new(XCO_OP_CANCELLED));
        };
        let (waiter, next, prev) = (
            Waiter::new(Some(callback!(HandledOp, waiter, resolved))),
            Cell::new(None),
            Cell::new(None),
        );
        let record = memory.write(HandledOp { waiter, op, sched: self, next, prev });
        self.ops.with_handler.push(record);
        op.done.waiters.park(Some(field!(record, waiter)));
        // SAFETY: the contract of `set_handler`.
        unsafe { handler(op, self.ops.context.get()) }
    }

    /// Lets go of the pending ops without resolving them, since their callbacks keep resubmitting.
    pub(super) fn disown_ops(self) {
        self.take_ops(|op| op.rt.set(None));
    }

    /// Cancels the ops that were never started, and stops watching those that the handler has.
    pub(super) fn drop_ops(self) {
        self.take_ops(|op| op.complete(FromC::new(XCO_OP_CANCELLED)));
        while let Some(record) = self.ops.with_handler.pop() {
            record.op.done.waiters.unpark(field!(record, waiter));
            // The handler may yet complete it, when the runtime is gone.
            record.op.rt.set(None);
            // SAFETY: nothing refers to it any more.
            unsafe { free(record) };
        }
    }
}
