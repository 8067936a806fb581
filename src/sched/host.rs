//! Serving ops
//!
//! The scheduler is the host of its runtime's ops. It serves the kinds from `0x78630000` to
//! `0x7863FFFF` itself, and passes any other to the program's handler.

use core::cell::Cell;
use core::ffi::c_void;
use core::ptr::null_mut;

use super::Sched;
use super::io::IoOp;
use super::os::{allocate, free};
use crate::ptr::{Link, Ptr};
use crate::runtime::{CANCEL_HOOK, Op, OpStatus};
use crate::wait::{List, Waiter, chained};

pub(super) struct Host {
    handler: Cell<Option<unsafe extern "C" fn(Ptr<Op>, *mut c_void)>>,
    context: Cell<*mut c_void>,
    /// The ops that the handler has not resolved.
    loans: List<Loan>,
}

/// Tells the scheduler when an op that it passed on is resolved.
struct Loan {
    waiter: Waiter,
    op: Ptr<Op>,
    sched: Ptr<Sched>,
    next: Link<Loan>,
    prev: Link<Loan>,
}

chained!(Loan);

unsafe extern "C" fn resolved(waiter: Ptr<Waiter>, _status: usize) {
    // SAFETY: this callback is only ever given to a loan, which nothing else refers to afterwards.
    unsafe {
        let loan = container_of!(waiter, Loan, waiter);
        loan.sched.host.loans.remove(loan);
        free(loan);
    }
}

fn is_reserved(op: &Op) -> bool {
    op.kind.get() >> 16 == 0x7863
}

fn cancel_requested(op: Ptr<Op>) {
    if let Some(io) = IoOp::of(op)
        && let Some(sched) = op.rt.get().and_then(Sched::of_runtime)
    {
        // SAFETY: only a scheduler takes its runtime's ops, and it starts each as it does.
        unsafe { sched.cancel_io(io) };
    }
}

impl Host {
    pub(super) fn new() -> Self {
        CANCEL_HOOK.get_or_init(|| cancel_requested);
        Self { handler: Cell::new(None), context: Cell::new(null_mut()), loans: List::new() }
    }

    pub(super) fn is_busy(&self) -> bool {
        !self.loans.is_empty()
    }
}

impl Sched {
    /// The ops that are submitted and not taken. The one just yielded may be taken, but no other.
    pub(super) fn pending_ops(&self) -> impl Iterator<Item = Ptr<Op>> {
        core::iter::successors(self.runtime.op_head.get(), |op| op.next.get())
    }
}

impl Ptr<Sched> {
    #[inline]
    pub(super) fn serve_ops(self) {
        if self.runtime.op_head.get().is_some() {
            self.take_ops(|op| match IoOp::of(op) {
                Some(io) => self.submit_io(io),
                None => self.lend(op),
            });
        }
    }

    /// Takes the ops that are pending now, one at a time, so that a callback can still cancel or
    /// complete any that has not been reached.
    #[inline(never)]
    fn take_ops(self, serve: impl Fn(Ptr<Op>)) {
        for _ in 0..self.pending_ops().count() {
            let Some(op) = self.runtime.op_head.get() else { break };
            self.take_op(op);
            serve(op);
        }
    }

    /// Puts one pending op in flight.
    pub(super) fn take_op(self, op: Ptr<Op>) {
        self.runtime.ops().remove(op);
        op.epoch.set(op.epoch.get().wrapping_sub(1));
    }

    fn lend(self, op: Ptr<Op>) {
        let handler = self.host.handler.get().filter(|_| !is_reserved(&op));
        let Some((handler, Ok(loan))) = handler.map(|handler| (handler, allocate::<Loan>())) else {
            return op.complete(OpStatus::XCO_OP_CANCELLED);
        };
        let waiter = Waiter::new(Some(resolved));
        loan.write(Loan { waiter, op, sched: self, next: Cell::new(None), prev: Cell::new(None) });
        self.host.loans.push(loan);
        op.done.waiters.park(Some(field!(loan, waiter)));
        // SAFETY: the handler accepts the context that came with it.
        unsafe { handler(op, self.host.context.get()) }
    }

    /// Lets go of the pending ops without resolving them, since their callbacks keep resubmitting.
    pub(super) fn disown_ops(self) {
        self.take_ops(|op| op.rt.set(None));
    }

    /// Cancels the ops that were never started, and stops watching those that the handler has.
    pub(super) fn drop_ops(self) {
        self.take_ops(|op| op.complete(OpStatus::XCO_OP_CANCELLED));
        while let Some(loan) = self.host.loans.pop() {
            loan.op.done.waiters.unpark(field!(loan, waiter));
            // The handler may yet complete it, when the runtime is gone.
            loan.op.rt.set(None);
            // SAFETY: nothing refers to it any more.
            unsafe { free(loan) };
        }
    }
}

/// Has `handler(op, context)` called, on the scheduler's thread, for each op of the program's own.
/// It must not block, and completes the op then or later; until it does, the scheduler keeps
/// running. With no handler, such an op is cancelled.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_set_op_handler(
    sched: Ptr<Sched>,
    handler: Option<unsafe extern "C" fn(op: Ptr<Op>, context: *mut c_void)>,
    context: *mut c_void,
) {
    sched.host.handler.set(handler);
    sched.host.context.set(context);
}
