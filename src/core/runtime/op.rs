//! Ops
//!
//! An op asks the host to do something that the library cannot, such as I/O. A machine submits it
//! and waits on `&op.done.base`; the host takes the ops in batches, serves them as it likes, and
//! completes each. Make `xco_op_t` the first member of a struct with the arguments and results.
//!
//! An op is pending until the host takes it, then in flight until it is resolved. All of these
//! calls belong to the runtime's thread.

use core::cell::Cell;

use super::Runtime;
use super::observer::{OpChange, report};
use crate::event::Latch;
use crate::ptr::{FromC, Link, Out, Ptr, store};
use crate::wait::{Chain, chained};

/// The payload of an op's `done`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code)] // C constructs them
pub enum OpStatus {
    /// Not resolved yet; never a payload.
    XCO_OP_PENDING,
    /// The host has served it, and stored any result in the enclosing struct.
    XCO_OP_COMPLETED,
    /// It ended with no result.
    XCO_OP_CANCELLED,
}

#[repr(C)]
pub struct Op {
    pub done: Latch,
    /// The runtime's links while the op is pending, and the host's while it is in flight.
    pub next: Link<Op>,
    pub prev: Link<Op>,
    pub rt: Link<Runtime>,
    /// The runtime's `op_epoch` at submission.
    pub epoch: Cell<u64>,
    /// Tells the host what to do. The runtime does not read it.
    pub kind: Cell<u32>,
    /// Asks the host to give up an op in flight.
    pub cancel_requested: Cell<bool>,
}

chained!(Op);

impl Runtime {
    pub(crate) fn ops(&self) -> Chain<'_, Op> {
        Chain { head: &self.op_head, tail: &self.op_tail }
    }

    /// The first and the last of the pending ops, which are now in flight.
    fn take_ops(&self) -> (Option<Ptr<Op>>, Option<Ptr<Op>>) {
        self.op_epoch.set(self.op_epoch.get().wrapping_add(1));
        (self.op_head.take(), self.op_tail.take())
    }
}

impl Op {
    /// The runtime on whose list the op is, if it is on one.
    fn pending_on(&self) -> Option<Ptr<Runtime>> {
        let unresolved = !self.done.set.get();
        self.rt.get().filter(|runtime| unresolved && runtime.op_epoch.get() == self.epoch.get())
    }
}

impl Ptr<Op> {
    pub(crate) fn complete(self, status: FromC<OpStatus>) {
        if let Some(runtime) = self.pending_on() {
            report(Some(runtime), OpChange::Withdrawn(self));
            runtime.ops().remove(self);
        }
        field!(self, done).set(status.number());
    }
}

/// Adds `op` to the runtime's pending ops. Set `kind` and your own fields first; this initialises
/// the rest. A resolved op can be submitted again.
///
/// # Safety
/// `op` stays in place until it is resolved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_op_submit(runtime: Ptr<Runtime>, op: Ptr<Op>) {
    report(Some(runtime), OpChange::Submitted(op));
    // SAFETY: the op is not in use. Joining the list writes its links.
    unsafe {
        field!(op, done).write(Latch::new());
        field!(op, rt).write(Cell::new(Some(runtime)));
        field!(op, epoch).write(runtime.op_epoch.clone());
        field!(op, cancel_requested).write(Cell::new(false));
    }
    runtime.ops().push(op);
}

/// Whether the op is submitted, and neither taken nor resolved.
#[unsafe(no_mangle)]
pub extern "C" fn xco_op_is_pending(op: &Op) -> bool {
    op.pending_on().is_some()
}

/// Resolves a pending op as `XCO_OP_CANCELLED`. For one in flight it only sets `cancel_requested`,
/// and the host decides. Does nothing to a resolved op.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_op_cancel(op: Ptr<Op>) {
    if op.pending_on().is_some() {
        op.complete(FromC::new(OpStatus::XCO_OP_CANCELLED));
    } else if !op.done.set.get() {
        op.cancel_requested.set(true);
        report(op.rt.get(), OpChange::CancelRequested(op));
    }
}

/// Resolves the op with `status`, taking it off the list if it is still pending. Does nothing to
/// a resolved op. The status becomes the payload of `done` as it is, whatever its value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_op_complete(op: Ptr<Op>, status: FromC<OpStatus>) {
    op.complete(status);
}

/// Hands the host all pending ops, in submission order and in constant time. Returns the first and
/// stores the last in `last`, which may be NULL. Both are NULL if there were none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_rt_take_ops(
    runtime: Ptr<Runtime>,
    last: Option<Out<Option<Ptr<Op>>>>,
) -> Option<Ptr<Op>> {
    report(Some(runtime), OpChange::AllTaken);
    let (head, tail) = runtime.take_ops();
    store(last, tail);
    head
}
