//! The io_uring back end.
//!
//! The ring itself reads, writes and accepts on sockets, and all that one pass starts is submitted
//! with the next wait, in one system call. Anything else is attempted first, and if it would
//! block, the ring watches its descriptor.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};
use core::ptr::with_exposed_provenance_mut;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};

use super::address::IoAddress;
use super::attempt::{Attempt, from_poll, to_poll};
use super::engine::Engine;
use super::op::*;
use super::poller::Doorbell;
use super::request::{Request, State};
use super::table::Entry;
use crate::ptr::Ptr;
use crate::sched::os::{Errno, Result};
use crate::tools;

/// The `user_data` of entries that are not requests.
const IGNORED: u64 = 0;
const DOORBELL: u64 = 1;

pub(super) struct Ring {
    ring: RefCell<IoUring>,
    doorbell: Doorbell,
    /// The kernel drops the watch on the doorbell when the thread that asked for it ends.
    is_listening: Cell<bool>,
}

fn user_data(request: Ptr<Request>) -> u64 {
    request.as_raw().expose_provenance() as u64
}

/// The entry that does the request, if the ring is to do it.
#[inline]
fn direct_entry(request: Ptr<Request>) -> Option<squeue::Entry> {
    let op = request.op();
    let (fd, length) = (Fd(op.fd), op.length.min(c_int::MAX as usize) as u32);
    match op.kind() {
        _ if !request.descriptor.is_socket() => None,
        XCO_IO_READ if length > 0 => Some(opcode::Recv::new(fd, op.buffer.cast(), length).build()),
        XCO_IO_WRITE => {
            Some(opcode::Send::new(fd, op.buffer.cast(), length).flags(libc::MSG_NOSIGNAL).build())
        }
        XCO_IO_ACCEPT => {
            // SAFETY: whoever made the op lent us the address.
            let (peer, size) = unsafe { IoAddress::as_output(op.address) };
            let flags = libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
            Some(opcode::Accept::new(fd, peer, size).flags(flags).build())
        }
        _ => None,
    }
}

impl Ring {
    /// It needs Linux 5.19.
    pub(super) fn new() -> Result<Self> {
        let ring = IoUring::builder()
            .setup_coop_taskrun()
            .setup_submit_all()
            .setup_cqsize(4096)
            .build(256)?;
        Ok(Self { ring: ring.into(), doorbell: Doorbell::new()?, is_listening: Cell::new(false) })
    }

    pub(super) fn name(&self) -> &'static CStr {
        c"io_uring"
    }

    #[inline]
    fn push(&self, entry: &squeue::Entry) {
        // SAFETY: a request, and what it points to, stay until its completion has been seen.
        while unsafe { self.ring.borrow_mut().submission().push(entry) }.is_err() {
            self.flush();
        }
    }

    #[inline]
    pub(super) fn begin(&self, _: &Entry, request: Ptr<Request>) -> Attempt {
        match direct_entry(request) {
            Some(entry) => {
                request.state.set(State::Submitted);
                self.push(&entry.user_data(user_data(request)));
                None
            }
            None if request.op().kind() == XCO_IO_WAIT => self.watch(request),
            None => request.attempt().or_else(|| self.watch(request)),
        }
    }

    fn watch(&self, request: Ptr<Request>) -> Attempt {
        request.state.set(State::Polling);
        let entry = opcode::PollAdd::new(Fd(request.fd()), to_poll(request.events()) as u32);
        self.push(&entry.build().user_data(user_data(request)));
        None
    }

    pub(super) fn recall(&self, request: Ptr<Request>) -> bool {
        self.push(&opcode::AsyncCancel::new(user_data(request)).build().user_data(IGNORED));
        false
    }

    /// What a completion means for its request.
    #[inline]
    fn completed(&self, request: Ptr<Request>, result: Result<usize>) -> Attempt {
        let (op, was_watching) = (request.op(), request.state.get() == State::Polling);
        match result {
            // The kernel also cancels what a thread leaves behind when it ends.
            Err(Errno::CANCELED | Errno::AGAIN | Errno::INTR) => {}
            Err(Errno(libc::ECONNABORTED)) if op.kind() == XCO_IO_ACCEPT => {}
            Err(error) => return Some(Err(request.abort_reason().unwrap_or(error))),
            Ok(bits) if op.kind() == XCO_IO_WAIT => {
                // The ring always reports a peer's shutdown, which would end each new watch too.
                let ready = from_poll(bits as i16) & op.events;
                return Some(Ok(if ready == 0 { op.events } else { ready } as usize));
            }
            Ok(_) if was_watching => {}
            Ok(count) => {
                if op.kind() == XCO_IO_READ {
                    tools::written_by_kernel(op.buffer.cast(), count);
                } else if op.kind() == XCO_IO_ACCEPT && !op.address.is_null() {
                    tools::written_by_kernel(op.address.cast(), size_of::<IoAddress>());
                }
                return Some(Ok(count));
            }
        }
        request
            .abort_reason()
            .map(Err)
            .or_else(|| request.attempt())
            .or_else(|| self.watch(request))
    }

    /// Submits what has been pushed, and waits for one completion unless the timeout is zero.
    fn enter(&self, timeout: Option<u64>) -> Result<()> {
        let mut ring = self.ring.borrow_mut();
        let pushed = ring.submission().len() as u32;
        let time = timeout.map(|time| Timespec::from(core::time::Duration::from_nanos(time)));
        let arguments =
            time.as_ref().map_or(SubmitArgs::new(), |time| SubmitArgs::new().timespec(time));
        let flags = (EnterFlags::GETEVENTS | EnterFlags::EXT_ARG).bits();
        let wanted = (timeout != Some(0)).into();
        // SAFETY: the argument is the one that `EXT_ARG` calls for.
        let result = unsafe { ring.submitter().enter(pushed, wanted, flags, Some(&arguments)) };
        match result.map_err(Errno::from) {
            Ok(_) | Err(Errno(libc::ETIME | libc::EINTR | libc::EBUSY)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn wait(&self, engine: &Engine, timeout: Option<u64>) -> Result<()> {
        if timeout != Some(0) && !self.is_listening.replace(true) {
            let watch = opcode::PollAdd::new(Fd(self.doorbell.0.0), libc::POLLIN as u32);
            self.push(&watch.multi(true).build().user_data(DOORBELL));
        }
        self.enter(timeout)?;
        let next = || self.ring.borrow_mut().completion().next();
        while let Some(completion) = next() {
            match completion.user_data() {
                IGNORED => {}
                DOORBELL => self.is_listening.set(cqueue::more(completion.flags())),
                address => {
                    // SAFETY: it is the address of a request, which has waited for this.
                    let request =
                        unsafe { Ptr::from_raw(with_exposed_provenance_mut(address as _)) };
                    let result = Errno::decode(completion.result() as isize);
                    if let Some(result) = self.completed(request, result) {
                        engine.finish(request, result);
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn has_unsubmitted(&self) -> bool {
        !self.ring.borrow_mut().submission().is_empty()
    }

    /// Submits all that has been pushed. Those entries cannot be taken back, so it keeps trying.
    pub(super) fn flush(&self) {
        while self.has_unsubmitted() {
            match self.enter(Some(0)) {
                Ok(()) => {}
                Err(Errno::BADF | Errno(libc::EOPNOTSUPP)) => {
                    misuse!("io_uring_enter", "the program has closed the scheduler's descriptor")
                }
                Err(_) => std::thread::sleep(core::time::Duration::from_millis(1)),
            }
        }
    }

    pub(super) fn ring_doorbell(&self) {
        self.doorbell.ring();
    }
}
