//! Channels between threads
//!
//! A bounded queue that fibers of any schedulers may share, with many senders and many receivers.
//! A fiber that waits on one is idle, never deadlocked, and needs no hold. With a deadline of 0,
//! sending and receiving also work outside a fiber, on any thread.
//!
//! # Implementation
//! A waiter fires on the thread that signals, and sends word through the inbox of its fiber's
//! scheduler.

mod shared;

use core::cell::Cell;
use core::ffi::c_int;
use core::fmt;
use core::mem::MaybeUninit;

use self::shared::SharedQueue;
use super::fiber::Errand;
use super::os::{Errno, Result, ToC, allocate, free};
use super::remote::Message;
use super::{Fiber, Sched};
use crate::event::{Latch, QueueSendWaiter};
use crate::ptr::{Ptr, Size, store};
use crate::runtime::Waker;
use crate::wait::Waiter;

pub struct SchedChannel {
    queue: SharedQueue,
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
    visit.result.set(Some(if visit.channel.queue.is_closed() {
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
    visit.channel.queue.wait_for_callbacks();
    visit.done().set(0);
}

impl Errand for Ptr<Visit> {
    fn done(&self) -> Ptr<Latch> {
        field!(self, done)
    }

    fn recall(&self) {
        if self.channel.queue.withdraw(field!(self, waiter.sw.base)) {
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
    #[inline]
    fn transfer(self, transfer: Transfer, deadline: u64) -> Result<usize> {
        let fiber = match Fiber::calling_fairly(deadline) {
            Err(Errno::PERM) if deadline == 0 => None,
            fiber => Some(fiber?),
        };
        let mut storage = MaybeUninit::<Visit>::uninit();
        let mut waiting = None;
        let mut queue_up = || {
            let fiber = fiber.filter(|fiber| !fiber.sched.is_past(deadline))?;
            // SAFETY: `attend` returns only once the channel and the inbox have let go.
            let visit = unsafe { Ptr::from_raw(storage.as_mut_ptr()) };
            visit.write(Visit {
                waiter: QueueSendWaiter::new(Waker::calling(served)),
                channel: self,
                transfer,
                result: Cell::new(None),
                message: Message::new(fiber.sched, arrived),
                done: Latch::new(),
            });
            waiting = Some((fiber, visit));
            Some(field!(visit, waiter))
        };
        let queue = field!(self, queue);
        let result = match transfer {
            Transfer::Send(value) => queue.send(value, queue_up),
            Transfer::Receive => queue.receive(|| queue_up().map(|waiter| field!(waiter, sw.base))),
        };
        result.unwrap_or_else(|| {
            let (fiber, visit) = waiting.ok_or(Errno::TIMEDOUT)?;
            let outcome = fiber.attend(&visit, deadline);
            visit.result.get().unwrap_or(outcome.map(|()| 0))
        })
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
        let queue = SharedQueue::new(capacity)?;
        let channel = allocate::<SchedChannel>()?;
        channel.write(SchedChannel { queue });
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
