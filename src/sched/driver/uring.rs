//! The driver for io_uring.
//!
//! The ring itself reads, writes and accepts on sockets, and all that one pass starts is submitted
//! with the next wait, in one system call. Anything else goes to a readiness driver, whose poller
//! the ring watches. The ring's own polls would not do: they report a peer's half close even to a
//! writer, who would spin.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};
use core::ptr::with_exposed_provenance_mut;

use io_uring::types::{Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, opcode, squeue};

use super::interface::{Attempt, BATCH, Driver};
use super::readiness::Readiness;
use super::request::{Operation, Request};
use crate::ptr::Ptr;
use crate::sched::sys::io::pollfd;
use crate::sched::sys::{Errno, IoAddress, Result, c};
use crate::tools::{Region, valgrind};

/// The `user_data` of entries that are not requests.
const IGNORED: u64 = 0;
const POLLER: u64 = 1;

pub(crate) struct Uring {
    ring: RefCell<IoUring>,
    readiness: Readiness,
    is_watching_poller: Cell<bool>,
}

fn user_data(request: Ptr<Request>) -> u64 {
    request.as_raw().expose_provenance() as u64
}

/// The entry that does the request, if the ring is to do it.
#[inline]
fn entry_for(request: &Request) -> Option<squeue::Entry> {
    let fd = Fd(request.fd());
    let bounded = |length: usize| length.min(c_int::MAX as usize) as u32;
    match request.operation() {
        _ if !request.descriptor.is_socket() => None,
        Operation::Read { buffer, length: length @ 1.. } => {
            Some(opcode::Recv::new(fd, buffer.cast(), bounded(length)).build())
        }
        Operation::Write { buffer, length } => {
            let send = opcode::Send::new(fd, buffer.cast(), bounded(length));
            Some(send.flags(c::MSG_NOSIGNAL).build())
        }
        Operation::Accept { peer } => {
            // SAFETY: the invariant of a request.
            let (peer, size) = unsafe { IoAddress::as_output(peer) };
            let flags = c::SOCK_NONBLOCK | c::SOCK_CLOEXEC;
            Some(opcode::Accept::new(fd, peer, size).flags(flags).build())
        }
        _ => None,
    }
}

/// The kernel has filled these bytes outside any system call, where Valgrind cannot see it.
fn mark_written<T>(start: *mut T, length: usize) {
    valgrind::make_defined(Region { start: start.addr(), length });
}

impl Uring {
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

    /// Every entry is made in this file. It points to nothing, or to the memory of a request.
    #[inline]
    fn push(&self, entry: &squeue::Entry) {
        // SAFETY: a request, and what it points to, stay until its completion has been seen.
        while unsafe { self.ring.borrow_mut().submission().push(entry) }.is_err() {
            self.flush();
        }
    }

    /// What a completion means for its request.
    #[inline]
    fn interpret(&self, request: Ptr<Request>, result: Result<usize>) -> Attempt {
        request.is_in_ring.set(false);
        match (result, request.operation(), request.cancel_reason()) {
            (Ok(count), Operation::Read { buffer, .. }, _) => mark_written(buffer, count),
            (Ok(_), Operation::Accept { peer }, _) if !peer.is_null() => {
                mark_written(peer, size_of::<IoAddress>());
            }
            // The ring gave up. It also cancels what a thread leaves behind when it ends. Any other
            // error stands even after a cancel: a socket reports each only once.
            (
                Err(Errno::CANCELED | Errno::AGAIN | Errno::INTR | Errno(c::ECONNABORTED)),
                _,
                why,
            ) => {
                let why = why.or(request.descriptor.is_stale().then_some(Errno::BADF));
                return why.map(Err).or_else(|| self.readiness.submit(request));
            }
            (Err(_), _, Some(Errno::BADF)) => return Some(Err(Errno::BADF)),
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
            Ok(_) | Err(Errno(c::ETIME | c::EINTR | c::EBUSY)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

impl Driver for Uring {
    fn name(&self) -> &'static CStr {
        c"io_uring"
    }

    #[inline]
    fn now(&self) -> u64 {
        self.readiness.now()
    }

    fn attempt(&self, request: Ptr<Request>) -> Attempt {
        self.readiness.attempt(request)
    }

    fn poll(&self, entries: &mut [pollfd]) -> Result<()> {
        self.readiness.poll(entries)
    }

    #[inline]
    fn submit(&self, request: Ptr<Request>) -> Attempt {
        let Some(entry) = entry_for(&request) else {
            return self.readiness.submit(request);
        };
        request.is_in_ring.set(true);
        self.push(&entry.user_data(user_data(request)));
        None
    }

    fn cancel(&self, request: Ptr<Request>) -> bool {
        if !request.is_in_ring.get() {
            return self.readiness.cancel(request);
        }
        self.push(&opcode::AsyncCancel::new(user_data(request)).build().user_data(IGNORED));
        false
    }

    fn wait(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) -> Result<bool> {
        if !self.is_watching_poller.replace(true) {
            let watch = opcode::PollAdd::new(Fd(self.readiness.poller.fd()), c::POLLIN as u32);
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
                    poller_has_more = self.readiness.wait(Some(0), complete)?;
                }
                address => {
                    // SAFETY: it is the address of a request, which has waited for this.
                    let request =
                        unsafe { Ptr::from_raw(with_exposed_provenance_mut(address as _)) };
                    let result = Errno::decode(completion.result() as isize);
                    if let Some(result) = self.interpret(request, result) {
                        complete(request, result);
                        finished += 1;
                    }
                }
            }
        }
        Ok(finished == BATCH || poller_has_more)
    }

    fn wake(&self) {
        self.readiness.wake();
    }

    fn has_unsubmitted(&self) -> bool {
        !self.ring.borrow_mut().submission().is_empty()
    }

    /// Submits all that has been pushed. Those entries cannot be taken back, so it keeps trying.
    fn flush(&self) {
        while self.has_unsubmitted() {
            match self.enter(Some(0)) {
                Ok(()) => {}
                Err(Errno::BADF | Errno::OPNOTSUPP) => {
                    misuse!("io_uring_enter", "the program has closed the scheduler's descriptor")
                }
                Err(_) => std::thread::sleep(core::time::Duration::from_millis(1)),
            }
        }
    }

    fn has_jobs(&self) -> bool {
        self.readiness.has_jobs()
    }

    fn set_pool_size(&self, threads: usize) -> Result<()> {
        self.readiness.set_pool_size(threads)
    }

    fn stop(&self) {
        self.readiness.stop();
    }
}
