//! Waiting for a process or a thread to finish. No descriptor tells of all that these calls wait
//! for, so they try again after a pause.

use core::ffi::{c_char, c_int, c_void};
use core::mem::zeroed;

use libc::{FILE, WNOHANG, id_t, idtype_t, pid_t, pthread_t, rusage, siginfo_t, timespec};

use super::call::{Call, Pauses, as_code, count_failed_try};
use super::errno::{Errno, Result, as_c11, check};
use super::handlers::OnSignal;
use super::locks::Until;
use super::state::identity::{has_gone, real_thread};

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
    fn wait(status: *mut c_int) -> pid_t { forward waitpid(-1, status, 0) }
    fn wait3(status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t {
        forward wait4(-1, status, options, usage)
    }

    // Only libc knows the child of these two, and it waits without passing a hook.
    fn system(command: *const c_char) -> c_int {
        on_fiber |call| call.caller.on_own_thread(|| check(real::system(command)))
    }
    fn pclose(stream: *mut FILE) -> c_int {
        forward match Call::begin("pclose") {
            Some(call) => call.run(|it| it.caller.on_own_thread(|| check(real::pclose(stream)))),
            None => real::pclose(stream),
        }
    }

    fn pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int {
        always join(thread, result, Until::FOREVER, |it| real::pthread_join(it, result))
    }
    fn pthread_timedjoin_np(
        thread: pthread_t, result: *mut *mut c_void, time: *const timespec,
    ) -> c_int {
        always join(thread, result, Until::calendar(time), |it| {
            real::pthread_timedjoin_np(it, result, time)
        })
    }
    fn pthread_clockjoin_np(
        thread: pthread_t, result: *mut *mut c_void, clock: libc::clockid_t, time: *const timespec,
    ) -> c_int {
        always join(thread, result, Until { clock, time }, |it| {
            real::pthread_clockjoin_np(it, result, clock, time)
        })
    }
    fn pthread_tryjoin_np(thread: pthread_t, result: *mut *mut c_void) -> c_int {
        always {
            if has_gone(thread) {
                return pthread_join(thread, result);
            }
            let code = real::pthread_tryjoin_np(real_thread(thread), result);
            count_failed_try();
            code
        }
    }
    fn thrd_join(thread: pthread_t, result: *mut c_int) -> c_int {
        forward {
            let mut value = core::ptr::null_mut();
            let code = pthread_join(thread, &mut value);
            if let Some(result) = result.as_mut().filter(|_| code == 0) {
                *result = value.addr() as c_int;
            }
            as_c11(code)
        }
    }
}

/// `attempt` gives the id of a child that has changed state, or 0.
fn wait_for_child(
    call: Call,
    options: c_int,
    attempt: impl Fn() -> Result<pid_t>,
) -> Result<pid_t> {
    Pauses::new(call).until(|| Some(attempt()).filter(|id| *id != Ok(0) || options & WNOHANG != 0))
}

/// No cancel or deadline ends it. Callers take it for granted that the thread has ended, and go on
/// to free what it uses.
///
/// # Safety
/// As for `pthread_clockjoin_np`.
unsafe fn join(
    thread: pthread_t,
    result: *mut *mut c_void,
    until: Until,
    block_thread: impl FnOnce(pthread_t) -> c_int,
) -> c_int {
    if has_gone(thread) {
        // SAFETY: the caller lends us `result`.
        unsafe { result.as_mut() }.into_iter().for_each(|result| *result = core::ptr::null_mut());
        return 0;
    }
    let thread = real_thread(thread);
    let Some(call) = Call::begin("pthread_join") else { return block_thread(thread) };
    let wait = || {
        // SAFETY: the caller's contract.
        let (deadline, mut pauses) = (unsafe { until.deadline(call) }?, Pauses::new(call));
        loop {
            // Unlike `pthread_tryjoin_np`, this reports a detached thread, and the caller's own.
            // SAFETY: all zeros is a time long past, and the caller lends us `result`.
            match unsafe { real::pthread_timedjoin_np(thread, result, &zeroed()) } {
                libc::ETIMEDOUT if !call.is_past(deadline) => {
                    pauses.take(deadline, OnSignal::GoesOn)?
                }
                code => return Errno::unless_zero(code),
            };
        }
    };
    call.run(|call| as_code(call.caller.shielded(wait)))
}
