//! A channel between threads. A waiter fires on the thread that signals, and sends word through the
//! inbox of its fiber's executor.

mod shared;

use core::cell::Cell;
use core::fmt;
use core::mem::MaybeUninit;

use self::shared::SharedQueue;
use crate::event::Latch;
use crate::event::queue::QueueSendWaiter;
use crate::ptr::{Out, Ptr};
use crate::runtime::Waker;
use crate::sched::fiber::{Executor, External, Fiber, Message};
use crate::sched::sys::{Errno, Result, allocate};

pub struct SchedChannel {
    queue: SharedQueue,
}

impl SchedChannel {
    /// The result is for `free`.
    pub(crate) fn new(capacity: usize) -> Result<Ptr<Self>> {
        let queue = SharedQueue::new(capacity)?;
        Ok(allocate()?.write(Self { queue }))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Transfer {
    Send(usize),
    Receive,
}

/// A fiber's place in the channel's line.
struct Place {
    waiter: QueueSendWaiter,
    channel: Ptr<SchedChannel>,
    transfer: Transfer,
    /// Set under the lock when the waiter fires.
    result: Cell<Option<Result<usize>>>,
    message: Message,
    done: Latch,
}

fn served(place: Ptr<Place>, value: usize) {
    place.result.set(Some(if place.channel.queue.is_closed() {
        Err(Errno::PIPE)
    } else {
        Ok(value)
    }));
    if Executor::running() == Some(place.message.executor) {
        place.done().set(0);
    } else {
        field!(place, message).send();
    }
}

fn arrived(place: Ptr<Place>, _: usize) {
    // The fiber may free the channel as soon as it runs, so see the other thread out of it first.
    place.channel.queue.wait_for_callbacks();
    place.done().set(0);
}

impl External for Ptr<Place> {
    fn done(&self) -> Ptr<Latch> {
        field!(*self, done)
    }

    fn cancel(&self) {
        if self.channel.queue.withdraw(field!(*self, waiter.sw.base)) {
            self.done().set(0);
        }
    }
}

impl fmt::Display for Ptr<Place> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let verb =
            if let Transfer::Receive = self.transfer { "receiving from" } else { "sending to" };
        write!(out, "{verb} channel {:p}", self.channel.as_raw())
    }
}

impl Ptr<SchedChannel> {
    pub(crate) fn close(self) {
        field!(self, queue).close();
    }

    #[inline]
    pub(crate) fn transfer(self, transfer: Transfer, deadline: u64) -> Result<usize> {
        let fiber = match Fiber::calling_fairly(deadline) {
            Err(Errno::PERM) if deadline == 0 => None,
            fiber => Some(fiber?),
        };
        let mut storage = MaybeUninit::<Place>::uninit();
        let mut waiting = None;
        let mut queue_up = || {
            let fiber = fiber.filter(|fiber| !fiber.executor.is_past(deadline))?;
            // SAFETY: `wait_for` returns only once the channel and the inbox have let go.
            let (memory, message) = unsafe {
                (
                    Out::from_raw(storage.as_mut_ptr()),
                    Message::new(fiber.executor, callback!(Place, message, arrived)),
                )
            };
            let place = memory.write(Place {
                waiter: QueueSendWaiter::new(Waker::calling(callback!(
                    Place,
                    waiter.sw.base,
                    served
                ))),
                channel: self,
                transfer,
                result: Cell::new(None),
                message,
                done: Latch::new(),
            });
            waiting = Some((fiber, place));
            Some(field!(place, waiter))
        };
        let queue = field!(self, queue);
        let result = match transfer {
            Transfer::Send(value) => queue.send(value, queue_up),
            Transfer::Receive => queue.receive(|| queue_up().map(|waiter| field!(waiter, sw.base))),
        };
        result.unwrap_or_else(|| {
            let (fiber, place) = waiting.ok_or(Errno::TIMEDOUT)?;
            let outcome = fiber.wait_for(&place, deadline);
            place.result.get().unwrap_or(outcome.map(|()| 0))
        })
    }
}
