//! The driver for io_uring.
//!
//! The ring makes the reads and writes of sockets in batches, with one system call for all that a
//! pass has started and one for all that a wait has found ready. Each has `MSG_DONTWAIT`, so it is
//! over when that system call returns. The waiting, and every other request, is left to a readiness
//! driver.
//!
//! The ring could wait too, but a request that is pending in it harms the rest of the program:
//!
//! - It holds its socket, and the kernel frees a ring only some time after the process has ended.
//!   A server that restarts finds its port still bound.
//! - The kernel completes it by interrupting the thread, whose own `epoll_wait` then gets `EINTR`.
//!   The mode that avoids this ties the ring to one thread, and a scheduler may change threads.
//! - Before Linux 6.15, a thread that sleeps in the ring is always counted as waiting for a disk.

use core::cell::{Cell, RefCell};
use core::ffi::{CStr, c_int};
use core::ptr::with_exposed_provenance_mut;
use std::os::fd::AsRawFd;

use io_uring::types::Fd;
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};

use super::interface::{Attempt, Driver};
use super::readiness::Readiness;
use super::request::{Operation, Request, Route};
use crate::ptr::Ptr;
use crate::sched::sys::io::{self, STDERR_FILENO, pollfd};
use crate::sched::sys::{Errno, Result, c};
use crate::tools::{Region, valgrind};

pub(crate) struct Uring {
    ring: RefCell<IoUring>,
    readiness: Readiness,
    /// The requests that have been pushed, and whose completions have not been read.
    in_ring: Cell<usize>,
}

/// The entry that does the request, if the ring is to do it.
#[inline]
fn entry_for(request: &Request) -> Option<squeue::Entry> {
    let fd = Fd(request.fd());
    let bounded = |length: usize| length.min(c_int::MAX as usize) as u32;
    match request.operation() {
        _ if !request.descriptor.is_socket() => None,
        Operation::Read { buffer, length: length @ 1.. } => {
            let receive = opcode::Recv::new(fd, buffer.cast(), bounded(length));
            Some(receive.flags(c::MSG_DONTWAIT).build())
        }
        Operation::Write { buffer, length } => {
            let send = opcode::Send::new(fd, buffer.cast(), bounded(length));
            Some(send.flags(c::MSG_DONTWAIT | c::MSG_NOSIGNAL).build())
        }
        _ => None,
    }
}

/// It needs Linux 5.19.
fn new_ring() -> Result<IoUring> {
    let ring =
        IoUring::builder().setup_coop_taskrun().setup_submit_all().setup_cqsize(4096).build(256)?;
    if ring.as_raw_fd() > STDERR_FILENO {
        return Ok(ring);
    }
    let copy = io::copy_above_standard(ring.as_raw_fd())?;
    // SAFETY: the copy is ours to give away, and these are the parameters of its ring.
    Ok(unsafe { IoUring::from_fd(copy.release(), ring.params().clone()) }?)
}

impl Uring {
    pub(super) fn new() -> Result<Self> {
        let (ring, readiness) = (new_ring()?.into(), Readiness::new()?);
        let this = Self { ring, readiness, in_ring: Cell::new(0) };
        // A policy may allow making a ring and still forbid using it.
        match this.enter(0) {
            Ok(()) | Err(Errno::AGAIN | Errno::INTR) => Ok(this),
            Err(error) => Err(error),
        }
    }

    /// Gives the request to the ring, or returns false if it is not for the ring.
    #[inline]
    fn push(&self, request: Ptr<Request>) -> bool {
        let Some(entry) = entry_for(&request) else { return false };
        let entry = entry.user_data(request.as_raw().expose_provenance() as u64);
        // SAFETY: a request, and what it points to, stay until its completion has been read.
        while unsafe { self.ring.borrow_mut().submission().push(&entry) }.is_err() {
            self.enter_patiently(0);
        }
        request.route.set(Route::Ring);
        self.in_ring.set(self.in_ring.get() + 1);
        true
    }

    /// Submits what has been pushed, and waits until there are `wanted` completions.
    fn enter(&self, wanted: u32) -> Result<()> {
        let mut ring = self.ring.borrow_mut();
        let pushed = ring.submission().len() as u32;
        let flags = EnterFlags::GETEVENTS.bits();
        // SAFETY: these flags call for no argument.
        unsafe { ring.submitter().enter::<c::sigset_t>(pushed, wanted, flags, None) }?;
        Ok(())
    }

    /// Entries cannot be taken back, so a failure only means that the caller has to try again.
    fn enter_patiently(&self, wanted: u32) {
        match self.enter(wanted) {
            Ok(()) | Err(Errno::INTR) => {}
            Err(Errno::BADF | Errno::OPNOTSUPP) => {
                misuse!("io_uring_enter", "the program has closed the scheduler's descriptor")
            }
            // Most likely `EAGAIN`: the kernel is short of memory.
            Err(_) => std::thread::sleep(core::time::Duration::from_millis(1)),
        }
    }

    /// Empties the ring. Each request is either completed or left to wait until its socket is
    /// ready. True if any was completed.
    #[inline]
    fn reap(&self, complete: &mut impl FnMut(Ptr<Request>, Result<usize>)) -> bool {
        let mut any = false;
        while self.in_ring.get() > 0 {
            let Some(completion) = self.ring.borrow_mut().completion().next() else {
                self.enter_patiently(1);
                continue;
            };
            self.in_ring.set(self.in_ring.get() - 1);
            let address = completion.user_data() as usize;
            // SAFETY: it is the address of a request, which has waited for this.
            let request = unsafe { Ptr::from_raw(with_exposed_provenance_mut(address)) };
            if let Some(result) = self.interpret(request, &completion) {
                complete(request, result);
                any = true;
            }
        }
        any
    }

    /// What a completion means for its request.
    #[inline]
    fn interpret(&self, request: Ptr<Request>, completion: &cqueue::Entry) -> Attempt {
        request.route.set(Route::Usual);
        let result = Errno::decode(completion.result() as isize);
        match (result, request.operation(), request.cancel_reason()) {
            (Ok(length), Operation::Read { buffer, length: room }, _) => {
                // Valgrind cannot see what the kernel does with a ring.
                valgrind::make_defined(Region { start: buffer.addr(), length });
                let is_drained =
                    (1..room).contains(&length) && !cqueue::sock_nonempty(completion.flags());
                self.readiness.record(&request, is_drained);
            }
            (Err(Errno::AGAIN | Errno::INTR), _, why) => {
                let why = why.or(request.descriptor.is_stale().then_some(Errno::BADF));
                return why.map(Err).or_else(|| self.readiness.park(request));
            }
            (Err(_), _, Some(Errno::BADF)) => return Some(Err(Errno::BADF)),
            // Any other error stands even after a cancel: a socket reports each only once.
            _ => {}
        }
        Some(result)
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
        if !self.readiness.is_drained(&request) && self.push(request) {
            return None;
        }
        self.readiness.submit(request)
    }

    fn cancel(&self, request: Ptr<Request>) -> bool {
        request.route.get() != Route::Ring && self.readiness.cancel(request)
    }

    /// The ring is empty whenever the poller is asked, so no event can miss its request.
    fn wait(
        &self,
        timeout: Option<u64>,
        complete: &mut impl FnMut(Ptr<Request>, Result<usize>),
    ) -> Result<bool> {
        let timeout = if self.reap(complete) { Some(0) } else { timeout };
        let has_more = self.readiness.wait_with(timeout, complete, |request| self.push(request));
        self.reap(complete);
        has_more
    }

    fn wake(&self) {
        self.readiness.wake();
    }

    fn has_unsubmitted(&self) -> bool {
        !self.ring.borrow_mut().submission().is_empty()
    }

    fn flush(&self) {
        if !self.has_unsubmitted() {
            return;
        }
        while self.has_unsubmitted() {
            self.enter_patiently(0);
        }
        // The poller does not watch the ring, and a program's own loop may sleep on the poller.
        self.wake();
    }

    fn fd(&self) -> Result<c_int> {
        self.readiness.fd()
    }

    fn queued_jobs(&self) -> usize {
        self.readiness.queued_jobs()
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
