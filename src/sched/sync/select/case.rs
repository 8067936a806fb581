//! The cases of a select.

use core::cell::{Cell, UnsafeCell};
use core::ffi::{c_int, c_void};
use core::fmt;
use core::mem::MaybeUninit;

use crate::event::latch::xco__latch_vt;
use crate::event::queue::Queue;
use crate::event::queue::QueueSendStatus::*;
use crate::event::queue::RecvStatus::*;
use crate::ptr::{Out, Ptr};
use crate::sched::driver::{Descriptor, Driver, Operation, Request};
use crate::sched::fiber::{Fiber, Wait};
use crate::sched::sync::channel::{Caller, SchedChannel, Transfer};
use crate::sched::sync::events::{from_poll, to_poll};
use crate::sched::sys::{Errno, Result, ToC, keeping_errno};
use crate::wait::Event;

/// The case is ignored.
pub const XCO_FIBER_SKIP: c_int = 0;
/// `xco_fiber_wait` on the event `object`. Its payload goes to `value`.
pub const XCO_FIBER_EVENT: c_int = 1;
/// `xco_fiber_send` of `value` to the queue `object`.
pub const XCO_FIBER_SEND: c_int = 2;
/// `xco_fiber_recv` from the queue `object`, into `value`.
pub const XCO_FIBER_RECV: c_int = 3;
/// `xco_sched_channel_send` of `value` to the channel `object`.
pub const XCO_FIBER_CHANNEL_SEND: c_int = 4;
/// `xco_sched_channel_recv` from the channel `object`, into `value`.
pub const XCO_FIBER_CHANNEL_RECV: c_int = 5;
/// `xco_fiber_wait_fd` for `events` on `fd`.
pub const XCO_FIBER_FD: c_int = 6;
/// `xco_fiber_join` of the fiber `object`. Its result goes to `value`.
pub const XCO_FIBER_JOIN: c_int = 7;

/// One of the things that a select waits for. Only the winner's `result` and `value` are written.
#[repr(C)]
pub struct FiberCase {
    /// One of the kinds below, each of which stands for a single call.
    pub kind: c_int,
    /// For `XCO_FIBER_FD`.
    pub fd: c_int,
    /// For `XCO_FIBER_FD`: `XCO_READABLE`, `XCO_WRITABLE` or both.
    pub events: c_int,
    /// In the winner: what the single call would have returned.
    pub result: Cell<c_int>,
    /// The event, queue, channel or fiber.
    pub object: *mut c_void,
    /// What to send. In a winner that receives: what it received.
    pub value: Cell<usize>,
    /// The scheduler's. It need not be initialised.
    pub reserved: UnsafeCell<MaybeUninit<[u64; 24]>>,
}

/// What a case asks for.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Skip,
    Event(Ptr<Event>),
    Send(Ptr<Queue>),
    Receive(Ptr<Queue>),
    Channel(Ptr<SchedChannel>, Transfer),
    Descriptor,
    Join(Ptr<Fiber>),
}

impl FiberCase {
    #[inline]
    pub(super) fn is_valid(&self) -> bool {
        matches!(self.kind, XCO_FIBER_SKIP | XCO_FIBER_FD)
            || (matches!(self.kind, XCO_FIBER_EVENT..=XCO_FIBER_JOIN) && !self.object.is_null())
    }

    /// Whether another thread or the kernel could keep it ready for ever.
    #[inline]
    pub(super) fn is_external(&self) -> bool {
        matches!(self.kind, XCO_FIBER_CHANNEL_SEND..=XCO_FIBER_FD)
    }

    /// The request for a case of the kind `XCO_FIBER_FD`.
    pub(super) fn poll(&self) -> Result<(Operation, Descriptor)> {
        Ok((Operation::Poll { events: to_poll(self.events)? }, Descriptor::known(self.fd)))
    }

    /// Makes it the winner. `result` holds what it received, or for a descriptor the `revents`.
    #[inline]
    pub(super) fn record(&self, result: Result<usize>) {
        self.result.set(match (self.kind, result) {
            (_, Err(error)) => error.to_c(),
            (XCO_FIBER_FD, Ok(ready)) => from_poll(ready, self.events) as c_int,
            (XCO_FIBER_SEND | XCO_FIBER_CHANNEL_SEND, Ok(_)) => 0,
            (_, Ok(value)) => {
                self.value.set(value);
                0
            }
        });
    }
}

impl Action {
    /// Whether it is a case of the select's own thread that takes something when it wins.
    pub(super) fn takes_locally(self) -> bool {
        match self {
            Self::Event(event) => !core::ptr::eq(event.vt.get(), &xco__latch_vt),
            Self::Send(_) | Self::Receive(_) => true,
            Self::Skip | Self::Channel(..) | Self::Descriptor | Self::Join(_) => false,
        }
    }
}

/// The case is valid, and its object is what its kind says.
impl Ptr<FiberCase> {
    #[inline(always)]
    pub(super) fn action(self) -> Action {
        let object = self.object;
        // SAFETY: the contract of `select`.
        unsafe {
            match self.kind {
                XCO_FIBER_EVENT => Action::Event(Ptr::from_raw(object.cast())),
                XCO_FIBER_SEND => Action::Send(Ptr::from_raw(object.cast())),
                XCO_FIBER_RECV => Action::Receive(Ptr::from_raw(object.cast())),
                XCO_FIBER_CHANNEL_SEND => {
                    Action::Channel(Ptr::from_raw(object.cast()), Transfer::Send(self.value.get()))
                }
                XCO_FIBER_CHANNEL_RECV => {
                    Action::Channel(Ptr::from_raw(object.cast()), Transfer::Receive)
                }
                XCO_FIBER_FD => Action::Descriptor,
                XCO_FIBER_JOIN => Action::Join(Ptr::from_raw(object.cast())),
                _ => Action::Skip,
            }
        }
    }

    /// Does what the case asks and makes it the winner, if that takes no waiting. The commonest
    /// kind is dealt with inline.
    #[inline(always)]
    pub(super) fn attempt(self, fiber: Ptr<Fiber>, caller: fn() -> Caller) -> bool {
        if self.kind != XCO_FIBER_RECV {
            return self.attempt_other(fiber, caller).map(|result| self.record(result)).is_some();
        }
        // SAFETY: the object is a queue, and a `Cell` is transparent.
        let (queue, out) = unsafe {
            (Ptr::<Queue>::from_raw(self.object.cast()), Out::from_raw(self.value.as_ptr()))
        };
        self.result.set(match queue.receive(Some(out)) {
            XCO_RECV_GOT => 0,
            XCO_RECV_CLOSED => Errno::PIPE.to_c(),
            XCO_RECV_EMPTY => return false,
        });
        true
    }

    /// `attempt`, but only a send that succeeds wins.
    pub(super) fn attempt_to_send(self, fiber: Ptr<Fiber>, caller: fn() -> Caller) -> bool {
        let is_send = matches!(self.kind, XCO_FIBER_SEND | XCO_FIBER_CHANNEL_SEND);
        let sent = is_send.then(|| self.attempt_other(fiber, caller)).flatten();
        sent.filter(Result::is_ok).map(|result| self.record(result)).is_some()
    }

    #[inline(never)]
    fn attempt_other(self, fiber: Ptr<Fiber>, caller: fn() -> Caller) -> Option<Result<usize>> {
        match self.action() {
            Action::Skip | Action::Receive(_) => None,
            Action::Event(event) => event.take(None).map(Ok),
            Action::Send(queue) => match queue.send(self.value.get(), None) {
                XCO_QSEND_ACCEPTED => Some(Ok(0)),
                XCO_QSEND_CLOSED => Some(Err(Errno::PIPE)),
                XCO_QSEND_BLOCKED => None,
            },
            Action::Channel(channel, transfer) => channel.shared().try_transfer(transfer, caller()),
            Action::Descriptor => match self.poll() {
                Err(error) => Some(Err(error)),
                // SAFETY: a poll points to nothing, and an attempt does not keep the request.
                Ok((poll, descriptor)) => unsafe {
                    let mut request = Request::new(poll, descriptor);
                    let request = Ptr::from_raw(&raw mut request);
                    keeping_errno(|| fiber.executor.reactor.driver.attempt(request))
                },
            },
            Action::Join(other) if other == fiber => Some(Err(Errno::DEADLK)),
            Action::Join(other) => other.ended.set.get().then(|| other.joined()),
        }
    }
}

/// Says what the single call would be waiting for, in the dump.
impl fmt::Display for Ptr<FiberCase> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.action() {
            Action::Skip => Ok(()),
            Action::Event(event) => Wait::Event(event).fmt(out),
            Action::Send(queue) => Wait::Send(queue).fmt(out),
            Action::Receive(queue) => Wait::Receive(queue).fmt(out),
            Action::Join(other) => Wait::Join(other).fmt(out),
            Action::Channel(_, transfer) => transfer.describe(self.object.cast(), out),
            Action::Descriptor => self.poll().map_or(Ok(()), |(poll, descriptor)| {
                // SAFETY: a poll points to nothing.
                unsafe { Request::new(poll, descriptor) }.fmt(out)
            }),
        }
    }
}

/// The caller's array.
#[derive(Clone, Copy)]
pub(super) struct Cases(*mut [FiberCase]);

impl Cases {
    /// # Safety
    /// The array stays in place while the result is used, and only the select writes to it.
    pub(super) unsafe fn new(first: *mut FiberCase, count: usize) -> Self {
        Self(core::ptr::slice_from_raw_parts_mut(first, count))
    }

    pub(super) fn len(self) -> usize {
        self.0.len()
    }

    #[inline]
    pub(super) fn get(self, index: usize) -> Ptr<FiberCase> {
        assert!(index < self.len());
        // SAFETY: it lies in the array.
        unsafe { Ptr::from_raw(self.0.cast::<FiberCase>().add(index)) }
    }

    pub(super) fn index_of(self, case: Ptr<FiberCase>) -> usize {
        (case.as_raw().addr() - self.0.addr()) / size_of::<FiberCase>()
    }

    #[inline]
    pub(super) fn iter(self) -> impl Iterator<Item = Ptr<FiberCase>> {
        (0..self.len()).map(move |index| self.get(index))
    }
}
