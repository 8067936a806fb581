//! `poll`, `select` and `epoll_wait`. The real call, with no time-out, gives each its results.

use core::ffi::{c_int, c_ulong};
use core::ptr::null;
use core::slice;

use libc::{epoll_event, fd_set, nfds_t, pollfd, sigset_t, timespec, timeval};

use super::call::{Call, Pauses, Waited};
use super::errno::{Errno, Result, check};
use super::scheduler::FOREVER;
use super::sleep::Time;

// A signal mask belongs to the whole thread, so a call that has one blocks the thread.
hooks! {
    fn poll(fds: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int {
        on_fiber |call| poll_for(call, fds, count, from_milliseconds(timeout))
    }
    fn ppoll(
        fds: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t,
    ) -> c_int {
        on_fiber |call| match limit_of(timeout).filter(|_| mask.is_null()) {
            Some(timeout) => poll_for(call, fds, count, timeout),
            None => check(real::ppoll(fds, count, timeout, mask)),
        }
    }
    fn select(
        count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
        timeout: *mut timeval,
    ) -> c_int {
        on_fiber |call| match limit_of(timeout) {
            Some(limit) => {
                let deadline = call.deadline(limit);
                let result = select_for(call, count, [reads, writes, urgent], limit);
                if let Some(timeout) = timeout.as_mut() {
                    *timeout = Time::from_nanoseconds(deadline.saturating_sub(call.caller.now()));
                }
                result
            }
            None => check(real::select(count, reads, writes, urgent, timeout)),
        }
    }
    fn pselect(
        count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
        timeout: *const timespec, mask: *const sigset_t,
    ) -> c_int {
        on_fiber |call| match limit_of(timeout).filter(|_| mask.is_null()) {
            Some(timeout) => select_for(call, count, [reads, writes, urgent], timeout),
            None => check(real::pselect(count, reads, writes, urgent, timeout, mask)),
        }
    }
    fn epoll_wait(fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int) -> c_int {
        on_fiber |call| collect(call, fd, timeout, || real::epoll_wait(fd, events, room, 0))
    }
    fn epoll_pwait(
        fd: c_int, events: *mut epoll_event, room: c_int, timeout: c_int, mask: *const sigset_t,
    ) -> c_int {
        on_fiber |call| if mask.is_null() {
            collect(call, fd, timeout, || real::epoll_wait(fd, events, room, 0))
        } else {
            check(real::epoll_pwait(fd, events, room, timeout, mask))
        }
    }
}

fn from_milliseconds(timeout: c_int) -> u64 {
    u64::try_from(timeout).map_or(FOREVER, |timeout| timeout * 1_000_000)
}

/// `None` if the time-out is not valid.
unsafe fn limit_of(timeout: *const impl Time) -> Option<u64> {
    // SAFETY: the caller lends it to us, or it is null.
    unsafe { timeout.as_ref() }.map_or(Some(FOREVER), Time::nanoseconds)
}

/// Even with no time-out, these calls give `EINTR` if a signal is pending.
fn uninterrupted(attempt: impl Fn() -> c_int) -> Result<c_int> {
    loop {
        match check(attempt()) {
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}

/// Waits until an entry is ready, and fills in `revents`. A descriptor that another fiber closes
/// meanwhile gets `POLLNVAL`. Returns how many entries are ready.
fn wait_for_any(call: Call, entries: &mut [pollfd], deadline: u64) -> Result<c_int> {
    call.after_wait(call.caller.poll(entries, deadline))?;
    Ok(entries.iter().filter(|entry| entry.revents != 0).count() as c_int)
}

unsafe fn poll_for(call: Call, fds: *mut pollfd, count: nfds_t, timeout: u64) -> Result<c_int> {
    call.admit()?;
    // SAFETY: the caller lends us that many entries, and the kernel has accepted them.
    unsafe {
        match uninterrupted(|| real::poll(fds, count, 0))? {
            0 if timeout > 0 => {}
            ready => return Ok(ready),
        }
        let entries = if count == 0 { &mut [] } else { slice::from_raw_parts_mut(fds, count as _) };
        wait_for_any(call, entries, call.deadline(timeout))
    }
}

fn collect(call: Call, fd: c_int, timeout: c_int, attempt: impl Fn() -> c_int) -> Result<c_int> {
    let on = call.admit_on(fd)?;
    let deadline = call.deadline(from_milliseconds(timeout));
    loop {
        let ready = uninterrupted(&attempt)?;
        if ready > 0 || timeout == 0 || call.wait_on(on, libc::POLLIN, deadline)? == Waited::Expired
        {
            return Ok(ready);
        }
    }
}

const WORD: usize = c_ulong::BITS as usize;

/// What `poll` calls the events of `select`'s three sets.
const SET_EVENTS: [i16; 3] = [libc::POLLIN, libc::POLLOUT, libc::POLLPRI];

/// The three sets of a `select`, any of which may be null.
struct Sets([*mut c_ulong; 3]);

impl Sets {
    /// An entry for each descriptor below `count` that is in a set.
    unsafe fn to_entries(&self, count: usize) -> Result<Vec<pollfd>> {
        let mut entries = Vec::new();
        for fd in 0..count {
            let mut events = 0;
            for (set, event) in self.0.into_iter().zip(SET_EVENTS) {
                // SAFETY: the caller lends us that many bits.
                if !set.is_null() && unsafe { *set.add(fd / WORD) } >> (fd % WORD) & 1 != 0 {
                    events |= event;
                }
            }
            if events != 0 {
                entries.try_reserve(1)?;
                entries.push(pollfd { fd: fd as c_int, events, revents: 0 });
            }
        }
        Ok(entries)
    }

    /// Puts back the bits that a `select` which found nothing has cleared.
    unsafe fn restore(&self, entries: &[pollfd]) {
        for entry in entries {
            let fd = entry.fd as usize;
            for (set, event) in self.0.into_iter().zip(SET_EVENTS) {
                if entry.events & event != 0 {
                    // SAFETY: the bit was read from there.
                    unsafe { *set.add(fd / WORD) |= 1 << (fd % WORD) };
                }
            }
        }
    }
}

/// How many bits of each set the kernel reads. Programs pass their limit on descriptors as `count`
/// with a plain `fd_set`, and get away with it because the kernel stops at the end of its table.
fn bits_in_use(count: c_int) -> usize {
    let count = count.max(0) as usize;
    if count <= libc::FD_SETSIZE {
        return count;
    }
    let mut status = [0u8; 1024];
    // SAFETY: the path is a C string, and the buffer is that long.
    unsafe {
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        let fd = super::real::open(c"/proc/self/status".as_ptr(), flags, 0);
        super::real::read(fd, status.as_mut_ptr().cast(), status.len());
        super::real::close(fd);
    }
    let size = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(b"FDSize:"));
    let size = size.and_then(|size| str::from_utf8(size).ok()?.trim().parse().ok());
    count.min(size.unwrap_or(count))
}

unsafe fn select_for(
    call: Call,
    count: c_int,
    [reads, writes, urgent]: [*mut fd_set; 3],
    timeout: u64,
) -> Result<c_int> {
    call.admit()?;
    let no_time = timespec::from_nanoseconds(0);
    let (sets, deadline) =
        (Sets([reads, writes, urgent].map(|set| set.cast())), call.deadline(timeout));
    // SAFETY: the caller lends us the sets.
    unsafe {
        let attempt =
            || uninterrupted(|| real::pselect(count, reads, writes, urgent, &no_time, null()));
        if timeout == 0 {
            return attempt();
        }
        let mut entries = sets.to_entries(bits_in_use(count))?;
        let (mut pauses, mut is_hung_up) = (Pauses::new(call), false);
        loop {
            let ready = attempt()?;
            if ready > 0 || call.caller.now() >= deadline {
                return Ok(ready);
            }
            sets.restore(&entries);
            // `poll` always reports a hang-up, which `select` ignores in two of its sets.
            if is_hung_up {
                pauses.take(deadline)?;
            }
            wait_for_any(call, &mut entries, deadline)?;
            if entries.iter().any(|entry| entry.revents & libc::POLLNVAL != 0) {
                return Err(Errno::BADF);
            }
            is_hung_up = entries.iter().any(|entry| entry.revents & !entry.events != 0);
        }
    }
}
