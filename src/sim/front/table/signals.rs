//! Signals. A set is one word.

use core::ffi::c_int;

use libc::{pid_t, siginfo_t, timespec};

use crate::hook::times::limit_of;
use crate::sched::sys::Result;
use crate::sim::kernel::{Process, Sent, load, store};
use crate::sim::model::fail_if;

system_calls! { |process|
    fn kill(pid: pid_t, number: c_int) {
        process.kill_process(pid, Sent::new(number, libc::SI_USER, process.pid))
    }
    fn tkill(thread: pid_t, number: c_int) {
        process.kill_thread(thread, Sent::new(number, libc::SI_TKILL, process.pid))
    }
    fn tgkill(pid: pid_t, thread: pid_t, number: c_int) {
        process.check_own(pid).and_then(|()| tkill(process, thread, number))
    }
    fn rt_sigqueueinfo(pid: pid_t, number: c_int, info: *const siginfo_t) {
        process.kill_process(pid, queued(process, number, load(info)?))
    }
    fn rt_tgsigqueueinfo(pid: pid_t, thread: pid_t, number: c_int, info: *const siginfo_t) {
        process.check_own(pid)?;
        process.kill_thread(thread, queued(process, number, load(info)?))
    }
    fn rt_sigprocmask(how: c_int, new: *const u64, old: *mut u64, size: usize) {
        check_size(size)?;
        store(old, process.sigprocmask(how, load(new).ok())?).or(Ok(()))
    }
    fn rt_sigpending(out: *mut u64) {
        process.spend();
        store(out, process.pending_signals() & process.pthread().signals.mask())
    }
    #[cfg(target_arch = "x86_64")]
    fn pause() { process.sigsuspend(None) }
    fn rt_sigsuspend(mask: *const u64, size: usize) {
        check_size(size).and_then(|()| process.sigsuspend(Some(load(mask)?)))
    }
    fn rt_sigtimedwait(set: *const u64, out: *mut siginfo_t, time: *const timespec, size: usize) {
        check_size(size)?;
        let sent = process.sigtimedwait(load(set)?, limit_of(time)?)?;
        let _ = store(out, sent.to_siginfo(process.user()));
        Ok(sent.number)
    }
    #[cfg(target_arch = "x86_64")]
    fn signalfd(fd: c_int, set: *const u64, size: usize) { signalfd4(process, fd, set, size, 0) }
    fn signalfd4(fd: c_int, set: *const u64, size: usize, flags: c_int) {
        check_size(size).and_then(|()| process.signalfd(fd, load(set)?, flags))
    }
}

fn check_size(size: usize) -> Result<()> {
    fail_if(size != size_of::<u64>(), libc::EINVAL)
}

fn queued(process: &Process, number: c_int, info: siginfo_t) -> Sent {
    // SAFETY: any bytes will do for a value.
    let value = unsafe { info.si_value() }.sival_ptr.addr();
    Sent { value, ..Sent::new(number, info.si_code, process.pid) }
}
