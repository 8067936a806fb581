//! Waiting for a process or a thread to finish. No descriptor tells of all that these calls wait
//! for, so they try again after a pause.

use core::ffi::{c_int, c_void};
use core::mem::zeroed;

use libc::{WNOHANG, id_t, idtype_t, pid_t, pthread_t, rusage, siginfo_t, timespec};

use super::call::{Call, Pauses};
use super::errno::{Result, check};

hooks! {
    fn waitpid(pid: pid_t, status: *mut c_int, options: c_int) -> pid_t {
        on_fiber |call| wait_for_child(call, options, || {
            check(real::waitpid(pid, status, options | WNOHANG))
        })
    }
    fn wait4(pid: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
        on_fiber |call| wait_for_child(call, options, || {
            check(real::wait4(pid, status, options | WNOHANG, usage))
        })
    }
    fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int {
        on_fiber |call| {
            let mut spare = zeroed();
            let info = if info.is_null() { &raw mut spare } else { info };
            let attempt = || check(real::waitid(kind, id, info, options | WNOHANG));
            wait_for_child(call, options, || attempt().map(|_| (*info).si_pid())).map(|_| 0)
        }
    }
    fn pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int {
        on_fiber |call| (join(call, thread, result), None)
    }
    fn wait(status: *mut c_int) -> pid_t { forward waitpid(-1, status, 0) }
}

mod joining {
    use super::*;

    real_functions! {
        fn pthread_timedjoin_np(
            thread: pthread_t, result: *mut *mut c_void, deadline: *const timespec
        ) -> c_int;
    }
}

/// `attempt` gives the id of a child that has changed state, or 0.
fn wait_for_child(
    call: Call,
    options: c_int,
    attempt: impl Fn() -> Result<pid_t>,
) -> Result<pid_t> {
    call.admit()?;
    Pauses::new(call).until(|| Some(attempt()).filter(|id| *id != Ok(0) || options & WNOHANG != 0))
}

/// No cancel or deadline ends it. Callers take it for granted that the thread has ended, and go on
/// to free what it uses.
unsafe fn join(call: Call, thread: pthread_t, result: *mut *mut c_void) -> c_int {
    // Unlike `pthread_tryjoin_np`, this reports a detached thread, and the caller's own.
    // SAFETY: all zeros is a time long past, and the caller lends us `result`.
    let attempt = || match unsafe { joining::real::pthread_timedjoin_np(thread, result, &zeroed()) }
    {
        libc::ETIMEDOUT => None,
        code => Some(Ok(code)),
    };
    // SAFETY: as above. It is for a wait that the scheduler refuses.
    let blocking = |_| unsafe { real::pthread_join(thread, result) };
    call.caller.shielded(|| Pauses::new(call).until(attempt)).unwrap_or_else(blocking)
}
