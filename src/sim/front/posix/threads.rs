//! Making, ending and joining pthreads.

use core::ffi::{c_int, c_void};

use libc::{pthread_attr_t, pthread_t};

use super::define::as_code;
use super::time::deadline_on;
use crate::hook::define::is_intercepted;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Start, store};
use crate::sim::model::clock::FOREVER;
use crate::sim::model::fail_if;

/// C's `thrd_error`.
const THRD_ERROR: c_int = 2;

unsafe extern "C" {
    fn pthread_attr_getdetachstate(attributes: *const pthread_attr_t, state: *mut c_int) -> c_int;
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
        |process| process.exit_pthread(result) as Result<()>
    }
    fn thrd_create(_out: usize, _start: usize, _argument: usize) -> c_int {
        |process| Ok((process.refuse("thrd_create"), THRD_ERROR).1)
    }
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn pthread_join(thread, result) {
            if is_simulated(thread), |process| {
                as_code(join(process, thread, result, FOREVER))
            }
        }
        fn pthread_tryjoin_np(thread, result) {
            if is_simulated(thread), |process| {
                let joined = join(process, thread, result, 0);
                as_code(joined.map_err(|it| if it == Errno::TIMEDOUT { Errno::BUSY } else { it }))
            }
        }
        fn pthread_timedjoin_np(thread, result, until) {
            if is_simulated(thread), |process| {
                let deadline = deadline_on(process, libc::CLOCK_REALTIME, until);
                as_code(deadline.and_then(|it| join(process, thread, result, it)))
            }
        }
        fn pthread_clockjoin_np(thread, result, on, until) {
            if is_simulated(thread), |process| {
                let deadline = deadline_on(process, on, until);
                as_code(deadline.and_then(|it| join(process, thread, result, it)))
            }
        }
        fn pthread_self() {
            |process| {
                let own = || crate::hook::real::pthread_self();
                Ok(process.pthread_self().unwrap_or_else(own))
            }
        }
        fn pthread_detach(thread) {
            if is_simulated(thread), |process| as_code(process.detach_pthread(thread))
        }
        fn pthread_setname_np(thread, _name, _unused) { if is_simulated(thread), |_| Ok(0) }
        fn pthread_getattr_np(thread, _attributes) {
            if is_simulated(thread), |process| refuse_tuning(process)
        }
        fn pthread_cancel(thread, second, third),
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

/// # Safety
/// As for `pthread_create`.
unsafe fn create(
    process: &Process,
    out: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> Result<()> {
    let (mut stack_size, mut state) = (None, libc::PTHREAD_CREATE_JOINABLE);
    fail_if(out.is_null(), libc::EFAULT)?;
    // SAFETY: the caller's contract.
    unsafe {
        if !attributes.is_null() {
            libc::pthread_attr_getstacksize(attributes, stack_size.insert(0));
            pthread_attr_getdetachstate(attributes, &mut state);
        }
        let is_detached = state == libc::PTHREAD_CREATE_DETACHED;
        store(out, process.create_pthread((start, argument), stack_size, is_detached)?)
    }
}

/// # Safety
/// `out` is null or writable.
unsafe fn join(
    process: &Process,
    thread: pthread_t,
    out: *mut *mut c_void,
    deadline: u64,
) -> Result<()> {
    // SAFETY: the caller's contract.
    process.join_pthread(thread, deadline).map(|result| _ = unsafe { store(out, result) })
}
