//! The engine's record of one I/O op, which lies in the op's `reserved` field.

use core::cell::Cell;
use core::ffi::c_int;
use core::ops::Range;

use super::calls::{XCO_READABLE, XCO_WRITABLE};
use super::descriptor::{Class, Descriptor, register};
use super::op::*;
use crate::hint::prefetch;
use crate::ptr::{Link, Ptr};
use crate::sched::Sched;
use crate::sched::os::{Errno, Result, ToC};
use crate::sched::pool::{Job, JobKind};
use crate::wait::chained;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    /// Behind another request in the same direction.
    Queued,
    /// Waiting for the poller to report its descriptor.
    Armed,
    /// The ring is doing it.
    #[cfg(target_os = "linux")]
    Submitted,
    Pooled,
    /// It has its result.
    Finished,
}

pub(super) struct Request {
    pub(super) job: Job,
    pub(super) descriptor: Descriptor,
    pub(super) state: Cell<State>,
    /// Whether it is in its descriptor's line.
    pub(super) is_listed: Cell<bool>,
    /// Why it was asked to end, as an errno, or 0.
    abort: Cell<u8>,
    next: Link<Request>,
    prev: Link<Request>,
}

chained!(Request);

static FILE_JOB: JobKind = JobKind {
    run: |job| {
        // SAFETY: this kind is only ever given to a request's job.
        let request = unsafe { container_of!(job, Request, job) };
        request.op().result.set(request.transfer().to_c());
    },
    finish: |job| {
        // SAFETY: as above.
        let request = unsafe { container_of!(job, Request, job) };
        let sched = job.sched();
        sched.io.finish(request, Errno::decode(request.op().result.get()));
        sched.deliver_io();
    },
};

impl Request {
    #[inline]
    pub(super) fn init(op: Ptr<IoOp>, sched: Ptr<Sched>, descriptor: Descriptor) -> Ptr<Self> {
        // SAFETY: it is written at once.
        let request = unsafe { Self::of(op) };
        request.write(Self {
            job: Job::new(sched, &FILE_JOB),
            descriptor,
            state: Cell::new(State::Queued),
            is_listed: Cell::new(false),
            abort: Cell::new(0),
            next: Cell::new(None),
            prev: Cell::new(None),
        });
        request
    }

    /// # Safety
    /// `init` has been called for the op.
    pub(super) unsafe fn of(op: Ptr<IoOp>) -> Ptr<Self> {
        let reserved = field!(op, reserved);
        // SAFETY: the caller's contract.
        unsafe { reserved.cast() }
    }

    pub(super) fn fd(&self) -> c_int {
        self.descriptor.fd
    }

    pub(super) fn abort_reason(&self) -> Option<Errno> {
        (self.abort.get() != 0).then(|| Errno(self.abort.get().into()))
    }

    /// Records the reason, unless there is one. True if this is the first.
    pub(super) fn ask_to_abort(&self, reason: Errno) -> bool {
        let is_first = self.abort.get() == 0;
        if is_first {
            self.abort.set(reason.0 as u8);
        }
        is_first
    }
}

#[inline(always)]
fn prefetch_lines<T>(origin: *mut T, lines: Range<isize>) {
    lines.for_each(|line| prefetch(origin.wrapping_byte_offset(line * 64)));
}

impl Ptr<Request> {
    pub(super) fn op(self) -> Ptr<IoOp> {
        // SAFETY: a request always lies there.
        unsafe { container_of!(self, IoOp, reserved) }
    }

    /// Fetches the op, and what lies below it, which for a fiber's call is its open frames.
    #[inline]
    pub(super) fn prefetch(self) {
        prefetch_lines(self.op().as_raw(), -4..5);
    }

    /// Fetches the start of the buffer, and what lies around the op's first waiter.
    #[inline]
    pub(super) fn prefetch_waiter(self) {
        let op = self.op();
        prefetch_lines(op.buffer, 0..2);
        if let Some(waiter) = op.op.done.waiters.first() {
            prefetch_lines(waiter.as_raw(), -4..2);
        }
    }

    /// The readiness that it needs.
    pub(super) fn events(self) -> c_int {
        match self.op().kind() {
            XCO_IO_WAIT => self.op().events,
            XCO_IO_READ | XCO_IO_RECVFROM | XCO_IO_ACCEPT => XCO_READABLE,
            _ => XCO_WRITABLE,
        }
    }

    /// Whether it has to take its turn with others in its direction, so that bytes keep their order.
    pub(super) fn takes_turns(self) -> bool {
        self.op().kind() != XCO_IO_WAIT && !self.needs_pool()
    }

    pub(super) fn needs_pool(self) -> bool {
        match self.op().kind() {
            XCO_IO_READ | XCO_IO_WRITE | XCO_IO_WRITEV => self.descriptor.class == Class::File,
            kind => matches!(kind, XCO_IO_PREAD | XCO_IO_PWRITE | XCO_IO_FSYNC),
        }
    }

    /// Stores the result. An accepted connection becomes the library's own.
    pub(super) fn conclude(self, result: Result<usize>) {
        if let (XCO_IO_ACCEPT, Ok(fd)) = (self.op().kind(), result) {
            let is_tcp = self.descriptor.class == Class::Tcp;
            register(fd as c_int, if is_tcp { Class::Tcp } else { Class::Socket });
        }
        self.op().result.set(result.to_c());
        self.state.set(State::Finished);
    }
}
