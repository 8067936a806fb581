//! pthreads. Each is a fiber on its host's first scheduler, which `xco_sched_cancel_all` leaves
//! alone.

use core::cell::RefCell;
use core::ffi::{c_int, c_void};
use std::collections::BTreeMap;

use libc::{pthread_attr_t, pthread_t, timespec};

use super::as_code;
use super::time::deadline_on;
use crate::hook::define::is_intercepted;
use crate::sim::clock::FOREVER;
use crate::sim::define::{fail_if, store};
use crate::sim::seam::{self, Caller};
use crate::sim::wait::{Wait, Woken};
use crate::sim::{Errno, Process, Result, Signal};

/// Less than libc's default, which few threads need and which would crowd the cache of stacks.
const DEFAULT_STACK: usize = 1 << 20;
/// C's `thrd_error`.
const THRD_ERROR: c_int = 2;

type Start = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

unsafe extern "C" {
    fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
}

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

fn is_simulated(thread: pthread_t) -> bool {
    thread % 2 == 1
}

simulated! {
    fn pthread_create(
        out: *mut pthread_t, attributes: *const pthread_attr_t, start: Option<Start>,
        argument: *mut c_void,
    ) -> c_int {
        |process| match start {
            // `start` is then the sanitizer's, and takes over the real thread that it runs on.
            _ if is_intercepted(c"pthread_create") => {
                Ok(process.refuse("with a sanitizer, pthread_create in the shared library").0)
            }
            Some(start) => as_code(create(process, out, attributes, start, argument)),
            None => Ok(libc::EINVAL),
        }
    }
    fn pthread_exit(result: *mut c_void) -> () {
        |process| {
            let threads = &process.pthreads;
            threads.current(process).inspect(|&thread| threads.finish(thread, result));
            process.stop_if_dead();
            seam::end_caller(process) as Result<()>
        }
    }
    fn thrd_create(_out: usize, _start: usize, _argument: usize) -> c_int {
        |process| Ok((process.refuse("thrd_create"), THRD_ERROR).1)
    }
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int {
            if is_simulated(thread), |process| {
                as_code(join(process, thread, result, FOREVER, Errno::TIMEDOUT))
            }
        }
        fn pthread_tryjoin_np(thread: pthread_t, result: *mut *mut c_void) -> c_int {
            if is_simulated(thread), |process| {
                as_code(join(process, thread, result, 0, Errno::BUSY))
            }
        }
        fn pthread_timedjoin_np(
            thread: pthread_t, result: *mut *mut c_void, until: *const timespec,
        ) -> c_int {
            if is_simulated(thread), |process| {
                let deadline = deadline_on(process, libc::CLOCK_REALTIME, until);
                as_code(deadline.and_then(|it| join(process, thread, result, it, Errno::TIMEDOUT)))
            }
        }
        fn pthread_clockjoin_np(
            thread: pthread_t, result: *mut *mut c_void, on: libc::clockid_t,
            until: *const timespec,
        ) -> c_int {
            if is_simulated(thread), |process| {
                let deadline = deadline_on(process, on, until);
                as_code(deadline.and_then(|it| join(process, thread, result, it, Errno::TIMEDOUT)))
            }
        }
        fn pthread_self() -> pthread_t {
            |process| {
                let own = || crate::hook::real::pthread_self();
                Ok(process.pthreads.current(process).unwrap_or_else(own))
            }
        }
        fn pthread_detach(thread: pthread_t) -> c_int {
            if is_simulated(thread), |process| as_code(process.pthreads.detach(thread))
        }
        fn pthread_setname_np(thread: pthread_t, _name: usize, _unused: usize) -> c_int {
            if is_simulated(thread), |_| Ok(0)
        }
        fn pthread_getattr_np(thread: pthread_t, _attributes: *mut pthread_attr_t) -> c_int {
            if is_simulated(thread), |process| refuse_tuning(process)
        }
        fn pthread_cancel(thread: pthread_t, second: usize, third: usize) -> c_int,
            also pthread_kill pthread_getname_np pthread_getcpuclockid pthread_setaffinity_np
                pthread_getaffinity_np pthread_setschedparam pthread_getschedparam
                pthread_setschedprio pthread_sigqueue
        {
            if is_simulated(thread), |process| refuse_tuning(process)
        }
    }

    /// libc would take the id for the address of a real thread.
    fn refuse_tuning(process: &Process) -> Result<c_int> {
        Ok(process.refuse("cancelling, signalling or tuning a pthread").0)
    }
}

impl Pthreads {
    /// The pthread that is calling, if one is.
    pub(in crate::sim) fn current(&self, process: &Process) -> Option<pthread_t> {
        let (all, caller) = (self.all.borrow(), Some(process.caller()));
        all.iter().find(|(_, thread)| thread.caller == caller).map(|(&id, _)| id)
    }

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

pub(in crate::sim) fn run_pthread(process: &'static Process, thread: usize) {
    let (threads, thread) = (&process.pthreads, thread as pthread_t);
    let begin = |it: &mut Pthread| {
        it.caller = Some(process.caller());
        (it.start, it.argument)
    };
    let (start, argument) = threads.with(thread, begin).expect("it stays until it has finished");
    // SAFETY: the contract of `pthread_create`.
    threads.finish(thread, unsafe { start(argument) });
}

/// # Safety
/// As for `pthread_create`.
pub(in crate::sim) unsafe fn create(
    process: &'static Process,
    out: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> Result<()> {
    fail_if(process.is_dead(), libc::EAGAIN)?;
    let (mut stack_size, mut state) = (DEFAULT_STACK, libc::PTHREAD_CREATE_JOINABLE);
    let thread = process.host.world.new_id() as pthread_t * 2 + 1;
    // SAFETY: the caller's contract.
    unsafe {
        if !attributes.is_null() {
            libc::pthread_attr_getstacksize(attributes, &mut stack_size);
            pthread_attr_getdetachstate(attributes, &mut state);
        }
        store(out, thread)?;
    }
    seam::spawn_pthread(process, thread as usize, stack_size).map_err(|_| Errno::AGAIN)?;
    let is_detached = state == libc::PTHREAD_CREATE_DETACHED;
    let record = Pthread { start, argument, caller: None, result: None, is_detached };
    process.pthreads.all.borrow_mut().insert(thread, record);
    Ok(())
}

/// Gives the error `late` at the deadline.
///
/// # Safety
/// `out` is null or writable.
unsafe fn join(
    process: &'static Process,
    thread: pthread_t,
    out: *mut *mut c_void,
    deadline: u64,
    late: Errno,
) -> Result<()> {
    let threads = &process.pthreads;
    fail_if(threads.current(process) == Some(thread), libc::EDEADLK)?;
    let mut woken = Woken::Early;
    loop {
        match threads.with(thread, |it| (it.is_detached, it.result))? {
            (true, _) => return Err(Errno::INVAL),
            (_, Some(result)) => {
                threads.all.borrow_mut().remove(&thread);
                // SAFETY: the caller's contract.
                return unsafe { store(out, result) }.or(Ok(()));
            }
            _ if woken == Woken::AtDeadline => return Err(late),
            // Callers take a join that fails for one that is done, and free what the thread uses.
            _ => woken = process.sleep_on(Wait::Firm("pthread_join"), &threads.ended, deadline)?,
        }
    }
}
