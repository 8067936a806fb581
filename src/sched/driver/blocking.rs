//! The requests that no poller can help with, which therefore block a thread of a pool.
//!
//! Name look-ups have a pool of their own. A resolver can hang for far longer than any deadline,
//! and files must not wait behind it.

use core::cell::Cell;
use core::ffi::{CStr, c_int, c_uint};

use super::cached::{Cached, timed_write, transfer};
use super::interface::Attempt;
use super::request::{Operation, Request, Route};
use super::system::{Kernel, System};
use crate::ptr::Ptr;
use crate::sched::pool::{Pool, Work};
use crate::sched::sys::resolver::{Answer, Query};
use crate::sched::sys::storage::Status;
use crate::sched::sys::{Doorbell, Errno, Result, c, despite_signals, io, monotonic, native};

pub(super) struct Blocking {
    cached: Cached,
    files: Pool<Files>,
    names: Pool<Names>,
}

/// Calls on files, and offloaded functions. The thread uses the caller's memory, so one that has
/// started is always waited for.
struct Files;

impl Work for Files {
    type Job = Request;
    type Input = Ptr<Request>;
    type Output = Result<usize>;

    fn is_queued(request: &Request) -> &Cell<bool> {
        &request.is_queued
    }

    fn input(request: Ptr<Request>) -> Ptr<Request> {
        request
    }

    fn run(request: Ptr<Request>) -> Result<usize> {
        match request.operation() {
            // SAFETY: the invariant of a request.
            Operation::Call { function, argument } => Ok(unsafe { function(argument) }),
            Operation::Open { path, flags, mode } => {
                // SAFETY: the invariant of a request.
                despite_signals(|| open(unsafe { CStr::from_ptr(path) }, flags, mode))
            }
            _ if request.route.get() == Route::Timed => timed_write(&request, monotonic()),
            _ => {
                learn_storage(request.fd());
                transfer(&request)
            }
        }
    }

    fn finish(request: Ptr<Request>, result: Result<usize>) {
        request.result.set(result);
    }
}

/// Whether opening a FIFO with these flags waits for its other end, and the caller can do that
/// waiting in the kernel's place.
pub(crate) fn can_await_peer(flags: c_int) -> bool {
    let mode = flags & c::O_ACCMODE;
    flags & c::O_NONBLOCK == 0
        && !native::is_path_only(flags)
        && (mode == c::O_WRONLY || (mode == c::O_RDONLY && native::CAN_SEE_FIFO_WRITERS))
}

fn open(path: &CStr, flags: c_int, mode: c_uint) -> Result<usize> {
    // Nothing could end that wait at a deadline, and it would keep the thread.
    if can_await_peer(flags) && io::type_at(path, 0) == Ok(c::S_IFIFO) {
        return Err(Errno::INPROGRESS);
    }
    let file = io::open(path, flags, mode)?;
    Kernel.adopt(file.0)?;
    learn_storage(file.0);
    Ok(file.release() as usize)
}

/// Lets later calls on that file system do without the pool, if it is a local one.
fn learn_storage(fd: c_int) {
    let _ = Status::of(fd).map(|status| status.learn(fd));
}

/// Name look-ups. The thread works on a copy of the name, so the caller can leave it behind.
struct Names;

#[allow(clippy::large_enum_variant)] // it only ever lies on a pool thread's stack
enum Lookup<T> {
    /// The question, or the answer.
    Ours(T),
    Hooked(Option<Box<dyn super::request::Lookup>>),
}

impl Work for Names {
    type Job = Request;
    type Input = Lookup<Query>;
    type Output = Lookup<Result<Answer>>;

    fn is_queued(request: &Request) -> &Cell<bool> {
        &request.is_queued
    }

    fn input(request: Ptr<Request>) -> Self::Input {
        match request.operation() {
            Operation::LookUp { query, .. } => Lookup::Ours(*query),
            Operation::LookUpWith { slot } => Lookup::Hooked(slot.take()),
            _ => unreachable!("this is not a look-up"),
        }
    }

    fn run(lookup: Self::Input) -> Self::Output {
        match lookup {
            Lookup::Ours(query) => Lookup::Ours(query.ask()),
            Lookup::Hooked(mut lookup) => {
                lookup.iter_mut().for_each(|lookup| lookup.run());
                Lookup::Hooked(lookup)
            }
        }
    }

    fn finish(request: Ptr<Request>, lookup: Self::Output) {
        match (request.operation(), lookup) {
            (Operation::LookUp { found, .. }, Lookup::Ours(answer)) => {
                request.result.set(found.add_answer(answer).map(|()| 0));
            }
            (Operation::LookUpWith { slot }, Lookup::Hooked(lookup)) => slot.set(lookup),
            _ => unreachable!("this is not a look-up"),
        }
    }
}

fn is_look_up(request: &Request) -> bool {
    matches!(request.operation(), Operation::LookUp { .. } | Operation::LookUpWith { .. })
}

/// These are the methods of `Driver` that have the same names.
impl Blocking {
    pub(super) fn new(doorbell: Doorbell) -> Self {
        Self { cached: Cached::default(), files: Pool::new(doorbell), names: Pool::new(doorbell) }
    }

    pub(super) fn attempt(&self, request: &Request) -> Attempt {
        self.cached.attempt(request, false)
    }

    #[inline(always)]
    pub(super) fn submit(&self, request: Ptr<Request>) -> Attempt {
        self.cached.attempt(&request, true).or_else(|| self.hand_over(request))
    }

    fn hand_over(&self, request: Ptr<Request>) -> Attempt {
        // SAFETY: a driver lies in its scheduler, which does not move, and stops it at the end.
        let submitted = unsafe {
            if is_look_up(&request) {
                self.names.submit(request)
            } else {
                self.files.submit(request)
            }
        };
        submitted.inspect_err(|_| self.cached.forget(&request)).err().map(Err)
    }

    pub(super) fn cancel(&self, request: Ptr<Request>) -> bool {
        if is_look_up(&request) {
            self.names.withdraw(request) || self.names.abandon(request)
        } else {
            let is_withdrawn = self.files.withdraw(request);
            if is_withdrawn {
                self.cached.forget(&request);
            }
            is_withdrawn
        }
    }

    /// Waits a moment for a job that is likely to end at once. True if one has.
    #[inline]
    pub(super) fn await_quick_job(&self) -> bool {
        self.files.await_quick_job() || self.names.await_quick_job()
    }

    /// `Driver::wait`, without the waiting: a finished job rings the poller's doorbell.
    #[inline]
    pub(super) fn collect(&self, complete: &mut impl FnMut(Ptr<Request>, Result<usize>)) {
        let mut receive = |request: Ptr<Request>| {
            self.cached.forget(&request);
            complete(request, request.result.get());
        };
        self.files.collect(&mut receive);
        self.names.collect(&mut receive);
    }

    pub(super) fn queued_jobs(&self) -> usize {
        self.files.queued() + self.names.queued()
    }

    pub(super) fn has_jobs(&self) -> bool {
        self.files.is_busy() || self.names.is_busy()
    }

    pub(super) fn set_pool_size(&self, threads: usize) -> Result<()> {
        self.files.set_limit(threads).and(self.names.set_limit(threads))
    }

    pub(super) fn stop(&self) {
        self.files.stop();
        self.names.stop();
    }
}
