//! The requests that no poller can help with, which therefore block a thread of a pool.
//!
//! Name look-ups have a pool of their own. A resolver can hang for far longer than any deadline,
//! and files must not wait behind it.

use core::cell::Cell;
use core::ffi::{CStr, c_int};

use super::attempt::part_count;
use super::interface::Attempt;
use super::request::{Operation, Request};
use super::system::{Kernel, System};
use crate::ptr::Ptr;
use crate::sched::pool::{Pool, Work};
use crate::sched::sys::io::{self, count};
use crate::sched::sys::resolver::{Answer, Query};
use crate::sched::sys::{Doorbell, Errno, Result, c, native};

pub(super) struct Blocking {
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
        loop {
            match call(request) {
                Err(Errno::INTR) => {}
                result => return result,
            }
        }
    }

    fn finish(request: Ptr<Request>, result: Result<usize>) {
        request.result.set(result);
    }
}

/// Whether opening a FIFO with these flags waits for its other end, and the caller can do that
/// waiting in the kernel's place.
fn can_await_peer(flags: c_int) -> bool {
    let mode = flags & c::O_ACCMODE;
    flags & c::O_NONBLOCK == 0
        && !native::is_path_only(flags)
        && (mode == c::O_WRONLY || (mode == c::O_RDONLY && native::CAN_SEE_FIFO_WRITERS))
}

fn call(request: Ptr<Request>) -> Result<usize> {
    use Operation::*;
    let (fd, operation) = (request.fd(), request.operation());
    let position = |offset: u64| offset.try_into().map_err(|_| Errno::INVAL);
    // SAFETY: the invariant of a request.
    count(unsafe {
        match operation {
            Read { buffer, length } => c::read(fd, buffer, length),
            Write { buffer, length } => c::write(fd, buffer, length),
            WriteVectored { parts, count } => c::writev(fd, parts, part_count(count)?),
            ReadAt { buffer, length, offset } => c::pread(fd, buffer, length, position(offset)?),
            WriteAt { buffer, length, offset } => c::pwrite(fd, buffer, length, position(offset)?),
            Sync => c::fsync(fd) as isize,
            Open { path, flags, mode } => {
                let path = CStr::from_ptr(path);
                // Nothing could end that wait at a deadline, and it would keep the thread.
                if can_await_peer(flags) && io::type_at(path, 0) == Ok(c::S_IFIFO) {
                    return Err(Errno::INPROGRESS);
                }
                let file = io::open(path, flags, mode)?;
                Kernel.adopt(file.0)?;
                file.release() as isize
            }
            Call { function, argument } => return Ok(function(argument)),
            #[cfg(feature = "hook")]
            LookUpWith { .. } => unreachable!("this is a job for the pool of names"),
            ReceiveFrom { .. }
            | SendTo { .. }
            | Accept { .. }
            | Connect { .. }
            | Poll { .. }
            | LookUp { .. } => unreachable!("this is not a job for the pool of files"),
        }
    })
}

/// Name look-ups. The thread works on a copy of the name, so the caller can leave it behind.
struct Names;

#[allow(clippy::large_enum_variant)] // it only ever lies on a pool thread's stack
enum Lookup<T> {
    /// The question, or the answer.
    Ours(T),
    #[cfg(feature = "hook")]
    Hooked(Option<Box<dyn crate::hook::scheduler::Lookup>>),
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
            #[cfg(feature = "hook")]
            Operation::LookUpWith { slot } => Lookup::Hooked(slot.take()),
            _ => unreachable!("this is not a look-up"),
        }
    }

    fn run(lookup: Self::Input) -> Self::Output {
        match lookup {
            Lookup::Ours(query) => Lookup::Ours(query.ask()),
            #[cfg(feature = "hook")]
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
            #[cfg(feature = "hook")]
            (Operation::LookUpWith { slot }, Lookup::Hooked(lookup)) => slot.set(lookup),
            _ => unreachable!("this is not a look-up"),
        }
    }
}

fn is_look_up(request: &Request) -> bool {
    match request.operation() {
        Operation::LookUp { .. } => true,
        #[cfg(feature = "hook")]
        Operation::LookUpWith { .. } => true,
        _ => false,
    }
}

/// These are the methods of `Driver` that have the same names.
impl Blocking {
    pub(super) fn new(doorbell: Doorbell) -> Self {
        Self { files: Pool::new(doorbell), names: Pool::new(doorbell) }
    }

    pub(super) fn submit(&self, request: Ptr<Request>) -> Attempt {
        // SAFETY: a driver lies in its scheduler, which does not move, and stops it at the end.
        let submitted = unsafe {
            if is_look_up(&request) {
                self.names.submit(request)
            } else {
                self.files.submit(request)
            }
        };
        submitted.err().map(Err)
    }

    pub(super) fn cancel(&self, request: Ptr<Request>) -> bool {
        if is_look_up(&request) {
            self.names.withdraw(request) || self.names.abandon(request)
        } else {
            self.files.withdraw(request)
        }
    }

    /// `Driver::wait`, without the waiting: a finished job rings the poller's doorbell.
    #[inline]
    pub(super) fn collect(&self, complete: &mut impl FnMut(Ptr<Request>, Result<usize>)) {
        let mut receive = |request: Ptr<Request>| complete(request, request.result.get());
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
