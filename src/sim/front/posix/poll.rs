//! `poll`, `select` and epoll. A signal mask is ignored, since no signal is simulated.

use core::ffi::c_int;

use libc::epoll_event;

use crate::hook::poll::Sets;
use crate::hook::times::from_milliseconds;
use crate::hook::times::{limit_of, tell_time};
use crate::sched::sys::Result;
use crate::sim::kernel::{Process, writable};
use crate::sim::model::fail_if;

simulated! {
    fn epoll_create(size: c_int) -> c_int {
        |process| fail_if(size <= 0, libc::EINVAL).and_then(|()| process.epoll_create1(0))
    }
    fn epoll_create1(flags: c_int) -> c_int { |process| process.epoll_create1(flags) }
    fn epoll_ctl(instance: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int {
        |process| process.epoll_ctl(instance, operation, fd, event.as_ref().copied())
    }
}

pub(super) mod diverted {
    use super::*;

    diverted! {
        fn poll(fds, count, timeout) {
            |process| process.poll(array(fds, count as usize)?, from_milliseconds(timeout))
        }
        fn ppoll(fds, count, timeout, _mask) {
            |process| process.poll(array(fds, count as usize)?, limit_of(timeout)?)
        }
        fn select(count, reads, writes, urgent, timeout) {
            |process| {
                let (limit, sets) = (limit_of(timeout)?, Sets::new([reads, writes, urgent]));
                let deadline = process.deadline(limit);
                let result = process.select(count, &sets, limit);
                tell_time(timeout, process.time_until(deadline));
                result
            }
        }
        fn pselect(count, reads, writes, urgent, timeout, _mask) {
            |process| process.select(count, &Sets::new([reads, writes, urgent]), limit_of(timeout)?)
        }
        fn epoll_wait(fd, events, room, timeout) {
            |process| wait_for_events(process, fd, events, room, from_milliseconds(timeout))
        }
        fn epoll_pwait(fd, events, room, timeout, _mask) {
            |process| wait_for_events(process, fd, events, room, from_milliseconds(timeout))
        }
        fn epoll_pwait2(fd, events, room, timeout, _mask) {
            |process| wait_for_events(process, fd, events, room, limit_of(timeout)?)
        }
    }
}

/// # Safety
/// As for `writable`.
unsafe fn array<'a, T>(start: *mut T, count: usize) -> Result<&'a mut [T]> {
    fail_if(count > 1 << 24, libc::EINVAL)?;
    // SAFETY: the caller's contract.
    unsafe { writable(start, count) }
}

/// # Safety
/// `events` is null, or has that much room.
unsafe fn wait_for_events(
    process: &Process,
    fd: c_int,
    events: *mut epoll_event,
    room: c_int,
    timeout: u64,
) -> Result<c_int> {
    // SAFETY: the caller's contract.
    process.epoll_wait(fd, unsafe { array(events, room.max(0) as usize) }?, timeout)
}
