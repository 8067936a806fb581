//! Waiting for a process or a thread to finish. No descriptor tells of all that these calls wait
//! for, so they try again after a pause.

use core::ffi::{c_int, c_void};
use core::mem::{transmute, zeroed};

use libc::{WNOHANG, id_t, idtype_t, pid_t, pthread_t, rusage, siginfo_t, timespec};

use super::call::{Call, Pauses};
use super::errno::{Result, check};
use super::{define, xco_hook_pause, xco_hook_resume};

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
    fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
        forward wait4(-1, status, options, usage)
    }
}

mod joining {
    use super::*;

    real_functions! {
        fn pthread_timedjoin_np(
            thread: pthread_t, result: *mut *mut c_void, deadline: *const timespec
        ) -> c_int;
    }
}

/// `pthread_join` for the scheduler's own threads. ThreadSanitizer has seen them start, and must
/// see them joined even if it stands in front of the hooks.
pub(crate) unsafe fn join_own_thread(thread: pthread_t, result: *mut *mut c_void) -> c_int {
    type Join = unsafe extern "C" fn(pthread_t, *mut *mut c_void) -> c_int;
    let find = || define::look_up(libc::RTLD_DEFAULT, "__interceptor_pthread_join\0");
    let interceptor = crate::tools::present().then(find).filter(|address| !address.is_null());
    xco_hook_pause();
    // SAFETY: the caller's contract, and an interceptor has the signature of its function.
    let code = unsafe {
        match interceptor {
            Some(address) => transmute::<*mut c_void, Join>(address)(thread, result),
            None => real::pthread_join(thread, result),
        }
    };
    xco_hook_resume();
    code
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
