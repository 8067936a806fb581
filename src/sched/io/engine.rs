//! The life of a request, whichever back end serves it.
//!
//! Methods of `Engine` call no foreign code: a request that has its result joins the `finished`
//! list. `deliver_io` resolves those afterwards, when no entry is borrowed.

use core::cell::Cell;
use core::ffi::{c_char, c_int};

use super::attempt::Attempt;
use super::descriptor::{Descriptor, is_same_incarnation};
use super::op::{IoOp, XCO_IO_WAIT};
use super::readiness::Readiness;
use super::request::{Request, State};
use super::sys::Owned;
use super::table::{Entry, Table};
#[cfg(target_os = "linux")]
use super::uring::Ring;
use crate::ptr::Ptr;
use crate::runtime::OpStatus::*;
use crate::sched::options::{XCO_SCHED_IO_URING, XCO_SCHED_READINESS, setting};
use crate::sched::os::{Errno, Result, ToC};
use crate::sched::{Sched, XCO_FOREVER};
use crate::wait::List;

/// The most that one wait collects. Few enough that a socket is still in the cache when its fiber
/// answers, and enough that the wait itself costs little.
pub(super) const BATCH: usize = 64;

#[allow(clippy::large_enum_variant)] // there is one per scheduler
enum Backend {
    Readiness(Readiness),
    #[cfg(target_os = "linux")]
    Ring(Ring),
}

/// Calls the same method of whichever back end there is.
macro_rules! backend {
    ($engine:expr, $($call:tt)+) => {
        match &$engine.backend {
            Backend::Readiness(backend) => backend.$($call)+,
            #[cfg(target_os = "linux")]
            Backend::Ring(backend) => backend.$($call)+,
        }
    };
}

impl Backend {
    fn choose(flags: u64) -> Result<Self> {
        let readiness = || Readiness::new().map(Self::Readiness);
        #[cfg(target_os = "linux")]
        let ring = || Ring::new().map(Self::Ring);
        #[cfg(not(target_os = "linux"))]
        let ring = || Err(Errno(libc::ENOSYS));

        let forced = flags & (XCO_SCHED_READINESS | XCO_SCHED_IO_URING);
        match (forced, setting(c"XCO_IO_BACKEND")) {
            (XCO_SCHED_READINESS, _) => readiness(),
            (XCO_SCHED_IO_URING, _) => ring(),
            (0, Some(name)) if name == super::poller::NAME => readiness(),
            (0, Some(name)) if name == c"io_uring" => ring(),
            (0, None) => readiness(),
            _ => Err(Errno::INVAL),
        }
    }
}

pub(crate) struct Engine {
    backend: Backend,
    pub(super) table: Table,
    finished: List<Request>,
    /// The requests that have been started and not delivered.
    active: Cell<usize>,
}

impl Engine {
    pub(crate) fn new(flags: u64) -> Result<Self> {
        let (backend, table) = (Backend::choose(flags)?, Table::default());
        Ok(Self { backend, table, finished: List::new(), active: Cell::new(0) })
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.active.get() > 0
    }

    /// Whether there are requests that the kernel hears of only at the next `wait`.
    pub(crate) fn has_unsubmitted(&self) -> bool {
        backend!(self, has_unsubmitted())
    }

    pub(crate) fn flush(&self) {
        backend!(self, flush());
    }

    /// Collects a batch of what the kernel has to report, waiting at most `timeout` for the first
    /// of it. True if there may be more.
    pub(crate) fn wait(&self, timeout: Option<u64>) -> Result<bool> {
        let timeout = if self.has_finished() { Some(0) } else { timeout };
        backend!(self, wait(self, timeout))
    }

    /// Collects all that is ready now, but does not chase what keeps arriving.
    pub(crate) fn collect_all(&self) -> Result<()> {
        for _ in 0..=(self.table.len() + self.active.get()) / BATCH {
            if !self.wait(Some(0))? {
                break;
            }
        }
        Ok(())
    }

    /// Starts a request, or returns its result if it need not wait or may not.
    #[inline]
    fn start(&self, request: Ptr<Request>, deadline: u64) -> Result<Attempt> {
        let sched = request.job.sched();
        let is_wait = request.op().kind() == XCO_IO_WAIT;
        // This also vouches for the descriptor, which nothing else has looked at.
        if is_wait && let Some(result) = request.attempt() {
            return Ok(Some(result));
        }
        let entry = self.table.get_or_add(request.fd())?;
        if entry.is_closing.get() {
            return Err(Errno::BADF);
        }
        self.refresh(&entry, request.descriptor.tag);

        if request.needs_pool() {
            if let Some(count) = request.read_cached() {
                return Ok(Some(Ok(count)));
            }
            if sched.is_past(deadline) {
                return Err(Errno::TIMEDOUT);
            }
            sched.pool.submit(field!(request, job))?;
            request.state.set(State::Pooled);
        } else {
            let is_first = is_wait || entry.first_in_line(request.events()).is_none();
            if sched.is_past(deadline) || sched.is_inherited() {
                // It may not wait, so it gets one try. A wait has had that already.
                if is_first
                    && !is_wait
                    && let Some(result) = request.attempt()
                {
                    return Ok(Some(result));
                }
                return Err(if sched.is_inherited() {
                    Errno(libc::ECHILD)
                } else {
                    Errno::TIMEDOUT
                });
            }
            if is_first && let Some(result) = backend!(self, begin(&entry, request)) {
                return Ok(Some(result));
            }
        }
        entry.requests.push(request);
        request.is_listed.set(true);
        self.active.set(self.active.get() + 1);
        Ok(None)
    }

    /// Notices that a number has changed its meaning. If it was ours, it was closed from elsewhere,
    /// and what still waits on it must not touch its successor.
    #[inline]
    pub(super) fn refresh(&self, entry: &Entry, tag: u32) {
        if entry.tag.get() != tag {
            if entry.tag.get() != 0 && !is_same_incarnation(entry.tag.get(), tag) {
                self.abort_entry(entry, Errno::BADF);
            }
            entry.retag(tag);
        }
    }

    pub(super) fn finish(&self, request: Ptr<Request>, result: Result<usize>) {
        self.unlist(request);
        request.conclude(result);
        self.finished.push(request);
    }

    fn unlist(&self, request: Ptr<Request>) {
        if request.is_listed.replace(false)
            && let Some(entry) = self.table.get(request.fd())
        {
            entry.requests.remove(request);
            if entry.requests.is_empty() && entry.is_closing.replace(false) {
                drop(Owned(request.fd()));
            }
        }
    }

    /// Ends a request with `reason`, now or once the kernel lets go, unless it takes effect first.
    fn abort(&self, request: Ptr<Request>, reason: Errno) {
        if request.state.get() == State::Finished || !request.ask_to_abort(reason) {
            return;
        }
        let is_back = match request.state.get() {
            // What the kernel and the pool have is the parent's copy.
            _ if request.job.sched().is_inherited() => true,
            State::Pooled => request.job.sched().pool.withdraw(field!(request, job)),
            _ => backend!(self, recall(request)),
        };
        if is_back {
            self.finish(request, Err(reason));
        }
    }

    /// Afterwards only requests that the pool is running are still listed.
    fn abort_entry(&self, entry: &Entry, reason: Errno) {
        for request in entry.requests.iter() {
            self.abort(request, reason);
            if request.state.get() != State::Pooled {
                self.unlist(request);
            }
        }
    }

    pub(crate) fn abort_all(&self) {
        for entry in (0..self.table.len()).filter_map(|fd| self.table.get(fd as c_int)) {
            self.abort_entry(&entry, Errno::CANCELED);
        }
    }

    fn has_requests_on(&self, fd: c_int) -> bool {
        self.table
            .get(fd)
            .is_some_and(|entry| !entry.requests.is_empty() && !entry.is_closing.get())
    }

    pub(super) fn has_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    fn abort_descriptor(&self, fd: c_int, may_defer: bool) -> bool {
        let Some(entry) = self.table.get(fd) else { return false };
        self.abort_entry(&entry, Errno::BADF);
        // The kernel must look the number up while it still means this file.
        self.flush();
        if !may_defer {
            entry.requests.iter().for_each(|request| self.unlist(request));
        }
        entry.is_closing.set(!entry.requests.is_empty());
        entry.is_closing.get()
    }

    /// Starts the request that was waiting behind one that has finished.
    #[inline]
    fn promote(&self, finished: Ptr<Request>) {
        let Some(entry) = self.table.get(finished.fd()) else { return };
        if entry.requests.is_empty() || finished.job.sched().is_inherited() {
            return;
        }
        self.refresh(&entry, Descriptor::known(finished.fd()).tag);
        if let Some(next) = entry.first_in_line(finished.events())
            && next.state.get() == State::Queued
            && let Some(result) = backend!(self, begin(&entry, next))
        {
            self.finish(next, result);
        }
    }
}

impl Sched {
    /// The ops on `fd` that are submitted and have not been started.
    fn pending_io(&self, fd: c_int) -> impl Iterator<Item = Ptr<IoOp>> {
        self.pending_ops().filter_map(IoOp::of).filter(move |op| op.fd == fd)
    }

    pub(super) fn is_using(&self, fd: c_int) -> bool {
        self.io.has_requests_on(fd) || self.pending_io(fd).next().is_some()
    }
}

impl Ptr<Sched> {
    /// Prepares for `fd` to be closed. If the pool is still using the number, and `may_defer`, the
    /// engine takes over closing it and returns true.
    pub(super) fn abort_descriptor(self, fd: c_int, may_defer: bool) -> bool {
        let is_deferred = self.io.abort_descriptor(fd, may_defer);
        for op in self.pending_io(fd) {
            self.take_op(field!(op, op));
            self.io.active.set(self.io.active.get() + 1);
            self.io.finish(Request::init(op, self, Descriptor::known(fd)), Err(Errno::BADF));
        }
        is_deferred
    }

    /// Makes `wait` return. Any thread may call it.
    pub(crate) fn ring_doorbell(self) {
        backend!(self.io, ring_doorbell());
    }

    /// Starts `op`, and returns false if its result is there already. Otherwise it will be resolved.
    #[inline]
    pub(super) fn start_io(self, op: Ptr<IoOp>, deadline: u64) -> bool {
        let known = Descriptor::known(op.fd);
        let descriptor = if op.kind() == XCO_IO_WAIT { Ok(known) } else { known.classified() };
        let request = Request::init(op, self, descriptor.unwrap_or(known));
        match descriptor.and_then(|_| self.io.start(request, deadline)) {
            Ok(None) => return true,
            Ok(Some(result)) => request.conclude(result),
            Err(error) => request.conclude(Err(error)),
        }
        false
    }

    /// Starts the submitted ops on `fd` ahead of the others, so that a call cannot overtake them.
    #[cold]
    pub(super) fn start_pending_io(self, fd: c_int) {
        for op in self.pending_io(fd) {
            self.take_op(field!(op, op));
            if !self.start_io(op, XCO_FOREVER) {
                self.io.active.set(self.io.active.get() + 1);
                // SAFETY: it has just been started.
                self.io.finished.push(unsafe { Request::of(op) });
            }
        }
    }

    /// Serves an op that came through the runtime.
    pub(crate) fn submit_io(self, op: Ptr<IoOp>) {
        if !self.start_io(op, XCO_FOREVER) {
            field!(op, op).complete(XCO_OP_COMPLETED);
        }
    }

    /// # Safety
    /// This scheduler has started the op.
    pub(crate) unsafe fn cancel_io(self, op: Ptr<IoOp>) {
        // SAFETY: the caller's contract.
        self.io.abort(unsafe { Request::of(op) }, Errno::CANCELED);
        self.deliver_io();
    }

    /// Resolves the ops that have their results. True if there were any.
    pub(crate) fn deliver_io(self) -> bool {
        let any = self.io.has_finished();
        while let Some(request) = self.io.finished.pop() {
            self.io.active.set(self.io.active.get() - 1);
            self.io.promote(request);
            let op = request.op();
            let cancelled = op.result.get() == Errno::CANCELED.to_c() as isize;
            field!(op, op).complete(if cancelled { XCO_OP_CANCELLED } else { XCO_OP_COMPLETED });
        }
        any
    }
}

/// The back end in use: "epoll", "kqueue" or "io_uring". A flag in the options chooses it, or else
/// the environment variable `XCO_IO_BACKEND`, set to one of these names.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_backend(sched: &Sched) -> *const c_char {
    backend!(sched.io, name()).as_ptr()
}
