//! pthreads. Each is a fiber on its host's first scheduler, which `xco_sched_cancel_all` leaves
//! alone.

use core::cell::RefCell;
use core::ffi::{c_int, c_void};
use std::collections::BTreeMap;

use libc::pthread_t;

use super::{Caller, Process, Wait, Woken, with_process};
use crate::sched::fiber::{Body, Call, Name, Spawn};
use crate::sched::sys::{Errno, Result};
use crate::sim::model::{Signal, fail_if};

/// Less than libc's default, which few threads need and which would crowd the cache of stacks.
const DEFAULT_STACK: usize = 1 << 20;

pub type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

struct Pthread {
    start: Start,
    argument: *mut c_void,
    /// Set while it runs.
    caller: Option<Caller>,
    result: Option<*mut c_void>,
    is_detached: bool,
}

/// A process's threads that have not been joined. Their ids are odd, which no real one is.
#[derive(Default)]
pub struct Pthreads {
    all: RefCell<BTreeMap<pthread_t, Pthread>>,
    ended: Signal,
}

impl Pthreads {
    fn with<T>(&self, thread: pthread_t, action: impl FnOnce(&mut Pthread) -> T) -> Result<T> {
        self.all.borrow_mut().get_mut(&thread).map(action).ok_or(Errno::SRCH)
    }

    fn finish(&self, thread: pthread_t, result: *mut c_void) {
        let is_detached = self.with(thread, |it| {
            (it.caller, it.result) = (None, Some(result));
            it.is_detached
        });
        if is_detached == Ok(true) {
            self.all.borrow_mut().remove(&thread);
        }
        self.ended.notify();
    }

    fn detach(&self, thread: pthread_t) -> Result<()> {
        let (was_detached, result) =
            self.with(thread, |it| (core::mem::replace(&mut it.is_detached, true), it.result))?;
        result.inspect(|&result| self.finish(thread, result));
        fail_if(was_detached, libc::EINVAL)
    }
}

/// The function of a pthread's fiber.
unsafe extern "C" fn run(thread: *mut c_void) -> c_int {
    let thread = thread.addr() as pthread_t;
    with_process(|process| {
        let begin = |it: &mut Pthread| {
            it.caller = Some(process.caller());
            (it.start, it.argument)
        };
        let (start, argument) = process.pthreads.with(thread, begin).expect("it has not finished");
        // SAFETY: the contract of `create_pthread`.
        process.pthreads.finish(thread, unsafe { start(argument) });
    });
    0
}

impl Process {
    /// # Safety
    /// `start` may be called with `argument`.
    pub unsafe fn create_pthread(
        &self,
        (start, argument): (Start, *mut c_void),
        stack_size: Option<usize>,
        is_detached: bool,
    ) -> Result<pthread_t> {
        fail_if(self.is_dead(), libc::EAGAIN)?;
        let thread = self.host.world.new_id() as pthread_t * 2 + 1;
        // SAFETY: the name is a C string, and `run` takes the id of a pthread.
        let (name, call) = unsafe {
            (Name::new(c"pthread".as_ptr()), Call::new(Body::Member(run), thread as usize, None))
        };
        let spawn =
            Spawn { stack_size: stack_size.unwrap_or(DEFAULT_STACK), name, ..Spawn::new(call) };
        // Cancelling all fibers does not reach a real thread.
        self.schedulers.first().executor().spawn(&spawn).map_err(|_| Errno::AGAIN)?.shield();
        let record = Pthread { start, argument, caller: None, result: None, is_detached };
        self.pthreads.all.borrow_mut().insert(thread, record);
        Ok(thread)
    }

    /// The pthread that is calling, if one is.
    pub fn pthread_self(&self) -> Option<pthread_t> {
        let (all, caller) = (self.pthreads.all.borrow(), Some(self.caller()));
        all.iter().find(|(_, thread)| thread.caller == caller).map(|(&id, _)| id)
    }

    /// Ends the calling fiber, or outside one the thread, without unwinding it.
    pub fn exit_pthread(&self, result: *mut c_void) -> ! {
        self.pthread_self().inspect(|&thread| self.pthreads.finish(thread, result));
        self.stop_if_dead();
        match self.caller() {
            Caller::Fiber(fiber, _) => fiber.exit(),
            Caller::Thread(_) => self.thread().expect("a thread is running").stop(),
        }
    }

    pub fn detach_pthread(&self, thread: pthread_t) -> Result<()> {
        self.pthreads.detach(thread)
    }

    pub fn join_pthread(&self, thread: pthread_t, deadline: u64) -> Result<*mut c_void> {
        fail_if(self.pthread_self() == Some(thread), libc::EDEADLK)?;
        let (threads, mut woken) = (&self.pthreads, Woken::Early);
        loop {
            match threads.with(thread, |it| (it.is_detached, it.result))? {
                (true, _) => return Err(Errno::INVAL),
                (_, Some(result)) => {
                    threads.all.borrow_mut().remove(&thread);
                    return Ok(result);
                }
                _ if woken == Woken::AtDeadline => return Err(Errno::TIMEDOUT),
                // Callers take a join that fails for one that is done, and free what the thread
                // uses.
                _ => woken = self.sleep_on(Wait::Firm("pthread_join"), &threads.ended, deadline)?,
            }
        }
    }
}
