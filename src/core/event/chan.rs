//! Channels
//!
//! A channel is a blocking queue with no buffer: a sender and a receiver meet, and whichever comes
//! first waits. Each call here is the queue's call of the same name.

use core::ptr::null_mut;

use super::queue::*;
use super::send_op::*;
use crate::mach::Mach;
use crate::ptr::{FromC, Out, Ptr};
use crate::runtime::Runtime;
use crate::wait::Event;

pub type Chan = Queue;
pub type ChanSendWaiter = QueueSendWaiter;
pub type ChanSendStatus = QueueSendStatus;
pub type ChanSendOp = QueueSendOp;

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_init(chan: Out<Chan>) {
    chan.write(Queue::new(null_mut(), 0, FromC::new(QueuePolicy::XCO_QUEUE_BLOCK)));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_recv_event(chan: Ptr<Chan>) -> Ptr<Event> {
    field!(chan, recv)
}

/// The body of an alias: a call of the function that it stands for.
macro_rules! forward {
    ($original:ident($($argument:ident),*)) => {
        // SAFETY: the alias has the contract of the original.
        unsafe { $original($($argument),*) }
    };
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_send_waiter_init(
    sender: Out<ChanSendWaiter>,
    runtime: Option<Ptr<Runtime>>,
    mach: Option<Ptr<Mach>>,
) {
    forward!(xco_queue_send_waiter_init(sender, runtime, mach))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_send_poll(
    chan: Ptr<Chan>,
    value: usize,
    sender: Option<Ptr<ChanSendWaiter>>,
) -> ChanSendStatus {
    forward!(xco_queue_send_poll(chan, value, sender))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_send_unpark(chan: Ptr<Chan>, sender: Ptr<ChanSendWaiter>) {
    forward!(xco_queue_send_unpark(chan, sender))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_recv(chan: Ptr<Chan>, out: Option<Out<usize>>) -> RecvStatus {
    forward!(xco_queue_recv(chan, out))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_close(chan: Ptr<Chan>) {
    forward!(xco_queue_close(chan))
}

#[unsafe(no_mangle)]
pub extern "C" fn xco_chan_is_closed(chan: &Chan) -> bool {
    xco_queue_is_closed(chan)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_send_op_init(op: Out<ChanSendOp>, chan: Ptr<Chan>, value: usize) {
    forward!(xco_queue_send_op_init(op, chan, value))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_chan_send_op_deinit(op: Ptr<ChanSendOp>) {
    forward!(xco_queue_send_op_deinit(op))
}
