//! Signals. A host can send them only to itself.

use core::ffi::c_int;

use libc::{pid_t, siginfo_t, sigset_t, timespec};

use super::define::as_code;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Sent, bit};
use crate::sim::model::fail_if;

/// The size of the kernel's set, which is the first word of libc's.
const SET: usize = size_of::<u64>();

forwarded! {
    kill(pid, number) -> c_int;
    tgkill(pid, thread, number) -> c_int;
    pause() -> c_int;
}

simulated! {
    fn raise(number: c_int) -> c_int, also gsignal {
        |process| system_call!(process, tkill(process.pthread().id, number))
    }
    fn killpg(group: pid_t, number: c_int) -> c_int { |it| system_call!(it, kill(group, number)) }
    fn sigqueue(pid: pid_t, number: c_int, value: usize) -> c_int {
        |it| it.kill_process(pid, Sent { value, ..Sent::new(number, libc::SI_QUEUE, it.pid) })
    }
    fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
        |process| system_call!(process, rt_sigprocmask(how, new, old, SET))
    }
    fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
        |process| as_code(system_call!(process, rt_sigprocmask(how, new, old, SET)).map(drop))
    }
    fn sighold(number: c_int) -> c_int { |it| change_mask(it, libc::SIG_BLOCK, number) }
    fn sigrelse(number: c_int) -> c_int { |it| change_mask(it, libc::SIG_UNBLOCK, number) }
    fn __xpg_sigpause(number: c_int) -> c_int {
        |process| process.sigsuspend(Some(process.pthread().signals.mask() & !set_with(number)?))
    }
    fn sigpending(out: *mut sigset_t) -> c_int { |it| system_call!(it, rt_sigpending(out)) }
    fn sigsuspend(mask: *const sigset_t) -> c_int { |it| system_call!(it, rt_sigsuspend(mask, SET)) }
    fn sigwait(set: *const sigset_t, out: *mut c_int) -> c_int {
        |process| as_code(loop {
            match system_call!(process, rt_sigtimedwait(set, 0usize, 0usize, SET)) {
                Err(Errno::INTR) if !process.pthread().is_cancel_due() => _ = process.take_signals(),
                result => break result.map(|number| *out = number as c_int),
            }
        })
    }
    fn sigwaitinfo(set: *const sigset_t, out: *mut siginfo_t) -> c_int {
        |process| wait_for_signal(process, set, out, core::ptr::null())
    }
    fn sigtimedwait(set: *const sigset_t, out: *mut siginfo_t, time: *const timespec) -> c_int {
        |process| wait_for_signal(process, set, out, time)
    }
    fn signalfd(fd: c_int, set: *const sigset_t, flags: c_int) -> c_int {
        |process| system_call!(process, signalfd4(fd, set, SET, flags))
    }
}

fn set_with(number: c_int) -> Result<u64> {
    fail_if(!(1..=64).contains(&number), libc::EINVAL).map(|()| bit(number))
}

fn change_mask(process: &Process, how: c_int, number: c_int) -> Result<()> {
    process.sigprocmask(how, Some(set_with(number)?)).map(drop)
}

/// glibc shows a signal from `raise` as one from `kill`.
///
/// # Safety
/// As for `sigtimedwait`.
unsafe fn wait_for_signal(
    process: &Process,
    set: *const sigset_t,
    out: *mut siginfo_t,
    time: *const timespec,
) -> Result<usize> {
    // SAFETY: the caller's contract.
    unsafe {
        let number = system_call!(process, rt_sigtimedwait(set, out, time, SET))?;
        if let Some(info) = out.as_mut().filter(|info| info.si_code == libc::SI_TKILL) {
            info.si_code = libc::SI_USER;
        }
        Ok(number)
    }
}
