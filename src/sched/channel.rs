//! Channels between threads
//!
//! A bounded queue that fibers of any schedulers may share, with many senders and many receivers.
//! A fiber that waits on one is idle, never deadlocked, and needs no hold. With a deadline of 0,
//! sending and receiving also work outside a fiber, on any thread.
//!
//! # Implementation
//! It is the core's queue under a lock. A waiter fires on the thread that signals, and sends word
//! through the inbox of its fiber's scheduler.

use core::cell::Cell;
use core::ffi::c_int;
use core::fmt;

use super::fiber::Errand;
use super::os::{Errno, Lock, Result, ToC, allocate, free};
use super::remote::Message;
use super::{Fiber, Sched};
use crate::event::QueueSendStatus::*;
use crate::event::RecvStatus::*;
use crate::event::{Latch, Queue, QueuePolicy, QueueSendWaiter};
use crate::ptr::{Ptr, Size, store};
use crate::runtime::Waker;
use crate::wait::{Line, Waiter};

pub struct SchedChannel {
    /// Guards `queue`.
    lock: Lock<()>,
    queue: Queue,
    _buffer: Vec<usize>,
}

#[derive(Clone, Copy)]
enum Transfer {
    Send(usize),
    Receive,
}

/// A fiber's place in the channel's line.
struct Visit {
    waiter: QueueSendWaiter,
    channel: Ptr<SchedChannel>,
    transfer: Transfer,
    /// Set under the lock when the waiter fires.
    result: Cell<Option<Result<usize>>>,
    message: Message,
    done: Latch,
}

unsafe extern "C" fn served(waiter: Ptr<Waiter>, value: usize) {
    // SAFETY: this callback is only ever given to a visit.
    let visit = unsafe { container_of!(waiter, Visit, waiter.sw.base) };
    visit.result.set(Some(if visit.channel.queue.closed.get() {
        Err(Errno::PIPE)
    } else {
        Ok(value)
    }));
    if Sched::running() == Some(visit.message.sched) {
        visit.done().set(0);
    } else {
        field!(visit, message).send();
    }
}

unsafe fn arrived(message: Ptr<Message>) {
    // SAFETY: this handler is only ever given to a visit.
    let visit = unsafe { container_of!(message, Visit, message) };
    // The fiber may free the channel as soon as it runs, so see the other thread out of it first.
    drop(visit.channel.lock.lock_politely());
    visit.done().set(0);
}

impl SchedChannel {
    fn line(&self, transfer: Transfer) -> Line<'_> {
        match transfer {
            Transfer::Send(_) => self.queue.senders(),
            Transfer::Receive => self.queue.receivers(),
        }
    }
}

impl Errand for Ptr<Visit> {
    fn done(&self) -> Ptr<Latch> {
        field!(self, done)
    }

    fn recall(&self) {
        let channel = self.channel;
        let _locked = channel.lock.lock_politely();
        if self.result.get().is_none() {
            channel.line(self.transfer).unpark(field!(self, waiter.sw.base));
            self.done().set(0);
        }
    }
}

impl fmt::Display for Ptr<Visit> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let verb =
            if let Transfer::Receive = self.transfer { "receiving from" } else { "sending to" };
        write!(out, "{verb} channel {:p}", self.channel.as_raw())
    }
}

impl Ptr<SchedChannel> {
    /// The caller holds the lock. `None` if the transfer would have to wait.
    #[inline]
    fn attempt(self, transfer: Transfer) -> Option<Result<usize>> {
        let queue = field!(self, queue);
        match transfer {
            Transfer::Send(value) => match queue.send(value, None) {
                XCO_QSEND_ACCEPTED => Some(Ok(0)),
                XCO_QSEND_CLOSED => Some(Err(Errno::PIPE)),
                XCO_QSEND_BLOCKED => None,
            },
            Transfer::Receive => {
                let mut value = 0;
                // SAFETY: `value` outlives the call.
                match queue.receive(Some(unsafe { Ptr::from_raw(&raw mut value) })) {
                    XCO_RECV_GOT => Some(Ok(value)),
                    XCO_RECV_CLOSED => Some(Err(Errno::PIPE)),
                    XCO_RECV_EMPTY => None,
                }
            }
        }
    }

    #[inline]
    fn transfer(self, transfer: Transfer, deadline: u64) -> Result<usize> {
        let fiber = match Fiber::calling_fairly(deadline) {
            Err(Errno::PERM) if deadline == 0 => None,
            fiber => Some(fiber?),
        };
        let locked = self.lock.lock_politely();
        if let Some(result) = self.attempt(transfer) {
            return result;
        }
        let fiber = fiber.filter(|fiber| !fiber.sched.is_past(deadline)).ok_or(Errno::TIMEDOUT)?;

        let mut visit = Visit {
            waiter: QueueSendWaiter::new(Waker::calling(served)),
            channel: self,
            transfer,
            result: Cell::new(None),
            message: Message::new(fiber.sched, arrived),
            done: Latch::new(),
        };
        // SAFETY: `attend` returns only once the channel and the inbox have let go.
        let visit = unsafe { Ptr::from_raw(&raw mut visit) };
        if let Transfer::Send(value) = transfer {
            visit.waiter.value.set(value);
        }
        self.line(transfer).park(Some(field!(visit, waiter.sw.base)));
        drop(locked);
        let outcome = fiber.attend(&visit, deadline);
        visit.result.get().unwrap_or(outcome.map(|()| 0))
    }
}

/// Makes a channel that buffers `capacity` values, and stores it in `out`. With a capacity of 0,
/// each sender waits for a receiver.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_new(
    out: Option<Ptr<Option<Ptr<SchedChannel>>>>,
    capacity: Size,
) -> c_int {
    let make = || {
        out.ok_or(Errno::INVAL)?;
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(capacity)?;
        let queue = Queue::new(buffer.as_mut_ptr(), capacity, QueuePolicy::XCO_QUEUE_BLOCK);
        let channel = allocate::<SchedChannel>()?;
        channel.write(SchedChannel { lock: Lock::new(()), queue, _buffer: buffer });
        Ok(channel)
    };
    let channel: Result<_> = make();
    store(out, channel.ok());
    channel.map(drop).to_c()
}

/// Sends `value`. Returns `-EPIPE` if the channel is closed before it has taken the value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_send(
    channel: Ptr<SchedChannel>,
    value: usize,
    deadline: u64,
) -> c_int {
    channel.transfer(Transfer::Send(value), deadline).map(drop).to_c()
}

/// Receives a value into `out`, which may be NULL. Returns `-EPIPE` once the channel is closed and
/// drained.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_recv(
    channel: Ptr<SchedChannel>,
    out: Option<Ptr<usize>>,
    deadline: u64,
) -> c_int {
    channel.transfer(Transfer::Receive, deadline).map(|value| store(out, value)).to_c()
}

/// Closes the channel, from any thread. Buffered values can still be received.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_close(channel: Ptr<SchedChannel>) {
    let _locked = channel.lock.lock_politely();
    field!(channel, queue).close();
}

/// Frees the channel. NULL does nothing.
///
/// # Safety
/// No call on it is in progress.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_sched_channel_free(channel: Option<Ptr<SchedChannel>>) {
    if let Some(channel) = channel {
        // SAFETY: the caller's contract.
        unsafe { free(channel) }
    }
}
