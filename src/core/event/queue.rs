//! Queues
//!
//! A queue is a bounded FIFO of words, in a buffer that the caller provides. Receiving is an
//! event; sending is a call that can park. A value goes straight to a parked receiver if there is
//! one, and senders and receivers are each served in the order they parked.
//!
//! A ready poll of the receive event takes the value, so call `xco_queue_recv` instead of a poll,
//! never after one. A closed, drained queue is ready with payload 0, which through a waker or a
//! select looks like a sent 0.

use core::cell::Cell;

use self::QueuePolicy::*;
use self::QueueSendStatus::*;
use self::RecvStatus::*;
use crate::hint::rarely;
use crate::mach::Mach;
use crate::ptr::{FromC, Out, Ptr, Size, store};
use crate::runtime::{Runtime, Waker};
use crate::wait::{Event, EventVtable, Line, Tail, WaitList, Waiter};

/// The result of `xco_queue_recv`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecvStatus {
    /// A value was taken.
    XCO_RECV_GOT,
    /// There is none now.
    XCO_RECV_EMPTY,
    /// There will be none: the queue is closed and drained.
    XCO_RECV_CLOSED,
}

/// What a send does when there is no receiver and no room.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(dead_code)] // C constructs them
pub enum QueuePolicy {
    /// The sender waits.
    XCO_QUEUE_BLOCK,
    /// The new value is dropped.
    XCO_QUEUE_DROP_NEWEST,
    /// The oldest value is dropped; without a buffer, the new one is.
    XCO_QUEUE_DROP_OLDEST,
}

/// The result of `xco_queue_send_poll`.
#[repr(C)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum QueueSendStatus {
    /// Delivered, buffered, or dropped as the policy allows.
    XCO_QSEND_ACCEPTED,
    /// No room: the sender is parked, if one was given.
    XCO_QSEND_BLOCKED,
    /// The queue is closed, and did not take the value.
    XCO_QSEND_CLOSED,
}

#[repr(C)]
pub struct Queue {
    pub recv: Event,
    /// A ring of `cap` words, of which `len` are in use, starting at `head`.
    pub buf: *mut usize,
    pub cap: Size,
    pub head: Cell<Size>,
    pub len: Cell<Size>,
    pub policy: FromC<QueuePolicy>,
    pub send_head: WaitList,
    pub send_tail: Tail,
    pub recv_head: WaitList,
    pub recv_tail: Tail,
    pub closed: Cell<bool>,
}

/// A sender that can park. It fires with payload 1 when its value has been taken, or with 0 when
/// the queue closes.
#[repr(C)]
pub struct QueueSendWaiter {
    pub sw: Waker,
    /// The value on offer while parked.
    pub value: Cell<usize>,
    /// After firing: whether the value was taken.
    pub delivered: Cell<bool>,
}

#[unsafe(no_mangle)]
pub static xco__queue_recv_vt: EventVtable = EventVtable::of(poll, unpark);

extern "C" fn poll(
    queue: Ptr<Queue>,
    out: Option<Out<usize>>,
    waiter: Option<Ptr<Waiter>>,
) -> bool {
    if queue.closed.get() && queue.len.get() == 0 {
        store(out, 0);
        return true;
    }
    let is_ready = queue.receive(out) == XCO_RECV_GOT;
    if !is_ready {
        queue.receivers().park(waiter);
    }
    is_ready
}

extern "C" fn unpark(queue: Ptr<Queue>, waiter: Ptr<Waiter>) {
    queue.receivers().unpark(waiter);
}

impl QueueSendWaiter {
    pub(crate) fn new(waker: Waker) -> Self {
        Self { sw: waker, value: Cell::new(0), delivered: Cell::new(false) }
    }
}

impl Queue {
    pub(crate) fn new(buf: *mut usize, cap: usize, policy: FromC<QueuePolicy>) -> Self {
        Self {
            recv: Event::new(&xco__queue_recv_vt),
            buf,
            cap,
            head: Cell::new(0),
            len: Cell::new(0),
            policy,
            send_head: WaitList::new(),
            send_tail: Tail::new(),
            recv_head: WaitList::new(),
            recv_tail: Tail::new(),
            closed: Cell::new(false),
        }
    }

    pub(crate) fn senders(&self) -> Line<'_> {
        Line(&self.send_head, &self.send_tail)
    }

    pub(crate) fn receivers(&self) -> Line<'_> {
        Line(&self.recv_head, &self.recv_tail)
    }

    /// The index `offset` places after the head, for an offset of at most `cap`.
    fn index(&self, offset: usize) -> usize {
        let index = self.head.get() + offset;
        if index >= self.cap {
            rarely();
            return index - self.cap;
        }
        index
    }

    /// Appends to the buffer, if there is room.
    pub(crate) fn push(&self, value: usize) -> bool {
        let len = self.len.get();
        if len >= self.cap {
            return false;
        }
        // SAFETY: the index is below `cap`.
        unsafe { self.buf.add(self.index(len)).write(value) };
        self.len.set(len + 1);
        true
    }

    pub(crate) fn pop(&self) -> Option<usize> {
        self.len.set(self.len.get().checked_sub(1)?);
        // SAFETY: the slot at the head of a buffer that is not empty has been written.
        Some(unsafe { self.buf.add(self.head.replace(self.index(1))).read() })
    }
}

impl Ptr<Queue> {
    pub(crate) fn send(
        self,
        value: usize,
        sender: Option<Ptr<QueueSendWaiter>>,
    ) -> QueueSendStatus {
        if self.closed.get() {
            return XCO_QSEND_CLOSED;
        }
        let first = self.receivers().pop();
        if let Some(receiver) = first {
            receiver.fire(value);
            return XCO_QSEND_ACCEPTED;
        }
        if self.policy == XCO_QUEUE_DROP_OLDEST && self.len.get() == self.cap {
            self.pop();
        }
        if self.push(value) {
            return XCO_QSEND_ACCEPTED;
        }
        // The original header's inline code may have stored the policy, so it is checked here.
        if self.policy.number() > XCO_QUEUE_DROP_OLDEST as usize {
            misuse!("send", "unknown queue policy");
        }
        if self.policy == XCO_QUEUE_BLOCK {
            if let Some(sender) = sender {
                sender.value.set(value);
                sender.delivered.set(false);
                self.senders().park(Some(field!(sender, sw.base)));
            }
            return XCO_QSEND_BLOCKED;
        }
        XCO_QSEND_ACCEPTED
    }

    pub(crate) fn receive(self, out: Option<Out<usize>>) -> RecvStatus {
        let buffered = self.pop();
        let Some(waiter) = self.senders().pop() else {
            let Some(value) = buffered else {
                return if self.closed.get() { XCO_RECV_CLOSED } else { XCO_RECV_EMPTY };
            };
            store(out, value);
            return XCO_RECV_GOT;
        };
        // SAFETY: only `send` parks on this list.
        let sender = unsafe { container_of!(waiter, QueueSendWaiter, sw.base) };
        self.push(sender.value.get());
        store(out, buffered.unwrap_or(sender.value.get()));
        sender.delivered.set(true);
        waiter.fire(1);
        XCO_RECV_GOT
    }

    pub(crate) fn close(self) {
        self.closed.set(true);
        // Senders and receivers never wait at the same time: they would have met.
        let line = if self.send_head.is_empty() { self.receivers() } else { self.senders() };
        let round = line.take();
        round.fire(0);
    }
}

/// Makes `queue` an empty, open queue. With an unknown `policy`, the first send that finds no room
/// stops the program.
///
/// # Safety
/// `buffer` holds `capacity` words for as long as the queue is used. It may be NULL if that is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_init(
    queue: Out<Queue>,
    buffer: *mut usize,
    capacity: Size,
    policy: FromC<QueuePolicy>,
) {
    queue.write(Queue::new(buffer, capacity, policy));
}

/// The event that receives one value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_recv_event(queue: Ptr<Queue>) -> Ptr<Event> {
    field!(queue, recv)
}

/// Makes `sender` a sender that resumes `mach` on `runtime` when it fires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_send_waiter_init(
    sender: Out<QueueSendWaiter>,
    runtime: Option<Ptr<Runtime>>,
    mach: Option<Ptr<Mach>>,
) {
    sender.write(QueueSendWaiter::new(Waker::new(runtime, mach)));
}

/// Sends `value`. If the send must wait, parks `sender` with it; with a NULL `sender` it only
/// tries.
///
/// # Safety
/// `sender` is detached, and stays in place until it fires or is unparked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_send_poll(
    queue: Ptr<Queue>,
    value: usize,
    sender: Option<Ptr<QueueSendWaiter>>,
) -> QueueSendStatus {
    queue.send(value, sender)
}

/// Withdraws a parked sender and its value. Does nothing if it is not parked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_send_unpark(queue: Ptr<Queue>, sender: Ptr<QueueSendWaiter>) {
    queue.senders().unpark(field!(sender, sw.base));
}

/// Takes the oldest value into `out`, which may be NULL, without waiting. The first parked sender,
/// if there is one, moves up and fires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_recv(queue: Ptr<Queue>, out: Option<Out<usize>>) -> RecvStatus {
    queue.receive(out)
}

/// Closes the queue, then fires its parked senders and receivers with payload 0. Buffered values
/// can still be received. Closing it again does nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_queue_close(queue: Ptr<Queue>) {
    queue.close();
}

/// Whether the queue has been closed. It may still hold values.
#[unsafe(no_mangle)]
pub extern "C" fn xco_queue_is_closed(queue: &Queue) -> bool {
    queue.closed.get()
}
