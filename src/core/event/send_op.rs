//! Sending in a select
//!
//! A send op turns one send into an event, `&op.done.base`. Its payload is 1 if the queue accepted
//! the value and 0 if it was closed. An op that loses a select still offers its value until it is
//! deinitialised, so check its `done.set` then.

use super::Latch;
use super::queue::QueueSendStatus::*;
use super::queue::{Queue, QueueSendWaiter};
use crate::ptr::{Out, Ptr};
use crate::runtime::Waker;
use crate::wait::Waiter;

#[repr(C)]
pub struct QueueSendOp {
    pub qsw: QueueSendWaiter,
    pub queue: Ptr<Queue>,
    pub done: Latch,
}

/// The callback of a send op's waiter. Not for direct use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco__queue_send_op_fire(waiter: Ptr<Waiter>, _value: usize) {
    // SAFETY: this callback is only ever given to a send op's waiter.
    let op = unsafe { container_of!(waiter, QueueSendOp, qsw.sw.base) };
    field!(op, done).set(op.qsw.delivered.get().into());
}

/// Starts sending `value`. Unless the send must wait, `done` is set on return.
///
/// # Safety
/// `op` stays in place until `xco_queue_send_op_deinit`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_send_op_init(
    op: Out<QueueSendOp>,
    queue: Ptr<Queue>,
    value: usize,
) {
    let qsw = QueueSendWaiter::new(Waker::calling(xco__queue_send_op_fire));
    qsw.value.set(value);
    let op = op.write(QueueSendOp { qsw, queue, done: Latch::new() });
    let status = queue.send(value, Some(field!(op, qsw)));
    if status != XCO_QSEND_BLOCKED {
        let accepted = status == XCO_QSEND_ACCEPTED;
        op.qsw.delivered.set(accepted);
        field!(op, done).set(accepted.into());
    }
}

/// Withdraws the value unless the op has resolved.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_send_op_deinit(op: Ptr<QueueSendOp>) {
    if !op.done.set.get() {
        op.queue.senders().unpark(field!(op, qsw.sw.base));
    }
}
