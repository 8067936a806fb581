//! The io_uring back end.
//!
//! The ring itself reads, writes and accepts on sockets, and all that one pass starts is submitted
//! with the next wait, in one system call. Anything else goes to the readiness back end, whose
//! poller the ring watches. The ring's own polls would not do: they report a peer's half close even
//! to a writer, who would spin.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};
use core::ptr::with_exposed_provenance_mut;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, opcode, squeue};

use super::address::IoAddress;
use super::attempt::Attempt;
use super::engine::{BATCH, Engine};
use super::op::*;
use super::readiness::Readiness;
use super::request::{Request, State};
use super::table::Entry;
use crate::ptr::Ptr;
use crate::sched::os::{Errno, Result};
use crate::tools;

/// The `user_data` of entries that are not requests.
const IGNORED: u64 = 0;
const POLLER: u64 = 1;

pub(super) struct Ring {
    ring: RefCell<IoUring>,
    readiness: Readiness,
    is_watching_poller: Cell<bool>,
}

fn user_data(request: Ptr<Request>) -> u64 {
    request.as_raw().expose_provenance() as u64
}

/// The entry that does the request, if the ring is to do it.
#[inline]
fn submission(request: Ptr<Request>) -> Option<squeue::Entry> {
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
        let readiness = Readiness::new()?;
        let this = Self { ring: ring.into(), readiness, is_watching_poller: Cell::new(false) };
        // A policy may allow making a ring and still forbid using it.
        this.enter(Some(0)).map(|()| this)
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
    pub(super) fn begin(&self, entry: &Entry, request: Ptr<Request>) -> Attempt {
        let Some(submission) = submission(request) else {
            return self.readiness.begin(entry, request);
        };
        request.state.set(State::Submitted);
        self.push(&submission.user_data(user_data(request)));
        None
    }

    pub(super) fn recall(&self, request: Ptr<Request>) -> bool {
        let is_submitted = request.state.get() == State::Submitted;
        if is_submitted {
            self.push(&opcode::AsyncCancel::new(user_data(request)).build().user_data(IGNORED));
        }
        !is_submitted
    }

    /// What a completion means for its request.
    #[inline]
    fn completed(&self, engine: &Engine, request: Ptr<Request>, result: Result<usize>) -> Attempt {
        let op = request.op();
        match (result, request.abort_reason()) {
            (Ok(count), _) if op.kind() == XCO_IO_READ => {
                tools::written_by_kernel(op.buffer.cast(), count);
            }
            (Ok(_), _) if op.kind() == XCO_IO_ACCEPT && !op.address.is_null() => {
                tools::written_by_kernel(op.address.cast(), size_of::<IoAddress>());
            }
            // The ring gave up. It also cancels what a thread leaves behind when it ends. Any other
            // error stands even after a cancel: a socket reports each only once.
            (
                Err(Errno::CANCELED | Errno::AGAIN | Errno::INTR | Errno(libc::ECONNABORTED)),
                abort,
            ) => {
                let retry = || self.readiness.begin(&*engine.table.get(op.fd)?, request);
                return abort.map(Err).or_else(retry);
            }
            (Err(_), Some(Errno::BADF)) => return Some(Err(Errno::BADF)),
            _ => {}
        }
        Some(result)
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

    pub(super) fn wait(&self, engine: &Engine, timeout: Option<u64>) -> Result<bool> {
        if !self.is_watching_poller.replace(true) {
            let watch = opcode::PollAdd::new(Fd(self.readiness.0.fd()), libc::POLLIN as u32);
            self.push(&watch.build().user_data(POLLER));
        }
        self.enter(timeout)?;
        let next = || self.ring.borrow_mut().completion().next();
        let (mut finished, mut poller_has_more) = (0, false);
        while finished < BATCH
            && let Some(completion) = next()
        {
            match completion.user_data() {
                IGNORED => {}
                POLLER => {
                    self.is_watching_poller.set(false);
                    poller_has_more = self.readiness.wait(engine, Some(0))?;
                }
                address => {
                    // SAFETY: it is the address of a request, which has waited for this.
                    let request =
                        unsafe { Ptr::from_raw(with_exposed_provenance_mut(address as _)) };
                    let result = Errno::decode(completion.result() as isize);
                    if let Some(result) = self.completed(engine, request, result) {
                        engine.finish(request, result);
                        finished += 1;
                    }
                }
            }
        }
        Ok(finished == BATCH || poller_has_more)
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
        self.readiness.ring_doorbell();
    }
}
