//! `poll`, `select` and epoll. As on Linux, those that can tell how much time is left do.

use core::ffi::c_int;

use libc::{epoll_event, fd_set, pollfd, timespec, timeval};

use crate::hook::poll::Sets;
use crate::hook::times::{Time, from_milliseconds, limit_of, tell_time};
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, load, writable};
use crate::sim::model::fail_if;

system_calls! { |process|
    #[cfg(target_arch = "x86_64")]
    fn poll(fds: *mut pollfd, count: usize, timeout: c_int) {
        process.poll(array(fds, count)?, from_milliseconds(timeout))
    }
    fn ppoll(fds: *mut pollfd, count: usize, time: *mut timespec, mask: *const u64) {
        let fds = array(fds, count)?;
        timed(process, time, |limit| masked(process, mask, || process.poll(fds, limit)))
    }
    #[cfg(target_arch = "x86_64")]
    fn select(
        count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
        time: *mut timeval,
    ) {
        timed(process, time, |it| process.select(count, &Sets::new([reads, writes, urgent]), it))
    }
    fn pselect6(
        count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
        time: *mut timespec, mask: *const *const u64,
    ) {
        let (sets, mask) = (Sets::new([reads, writes, urgent]), load(mask).unwrap_or_default());
        timed(process, time, |it| masked(process, mask, || process.select(count, &sets, it)))
    }

    #[cfg(target_arch = "x86_64")]
    fn epoll_create(size: c_int) {
        fail_if(size <= 0, libc::EINVAL).and_then(|()| process.epoll_create1(0))
    }
    fn epoll_create1(flags: c_int) { process.epoll_create1(flags) }
    fn epoll_ctl(instance: c_int, operation: c_int, fd: c_int, event: *const epoll_event) {
        process.compete();
        process.epoll_ctl(instance, operation, fd, load(event).ok())
    }
    #[cfg(target_arch = "x86_64")]
    fn epoll_wait(fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int) {
        epoll_pwait(process, fd, events, room, timeout, core::ptr::null())
    }
    fn epoll_pwait(
        fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int, mask: *const u64,
    ) {
        let events = array(events, room.max(0) as usize)?;
        masked(process, mask, || process.epoll_wait(fd, events, from_milliseconds(timeout)))
    }
    fn epoll_pwait2(
        fd: c_int, events: *mut epoll_event, room: c_int, time: *const timespec, mask: *const u64,
    ) {
        let (events, limit) = (array(events, room.max(0) as usize)?, limit_of(time)?);
        masked(process, mask, || process.epoll_wait(fd, events, limit))
    }
}

/// # Safety
/// As for `writable`.
unsafe fn array<'a, T>(start: *mut T, count: usize) -> Result<&'a mut [T]> {
    fail_if(count > 1 << 24, libc::EINVAL)?;
    // SAFETY: the caller's contract.
    unsafe { writable(start, count) }
}

/// Gives `wait` the time-out, and stores what is left of it.
///
/// # Safety
/// The time is null or writable.
unsafe fn timed(
    process: &Process,
    time: *mut impl Time,
    wait: impl FnOnce(u64) -> Result<c_int>,
) -> Result<c_int> {
    // SAFETY: the caller's contract.
    unsafe {
        let limit = limit_of(time)?;
        let deadline = process.deadline(limit);
        let result = wait(limit);
        tell_time(time, process.time_until(deadline));
        result
    }
}

/// Waits with another signal mask. A signal that only this lets in is handled if it ends the wait.
///
/// # Safety
/// The mask is null or readable.
unsafe fn masked(
    process: &Process,
    mask: *const u64,
    wait: impl FnOnce() -> Result<c_int>,
) -> Result<c_int> {
    // SAFETY: the caller's contract.
    let Ok(mask) = (unsafe { load(mask) }) else { return wait() };
    let signals = &process.pthread().signals;
    let own = signals.mask();
    signals.set_mask(mask);
    let result = wait();
    signals.set_mask(own);
    if result == Err(Errno::INTR) {
        signals.set_mask_for_call(mask);
    }
    result
}
