//! `poll` and `select`. The real call, with no time-out, gives each its results.

use core::ffi::{c_int, c_ulong};
use core::ptr::null;
use core::slice;

use libc::{fd_set, nfds_t, pollfd, sigset_t, timespec, timeval};

use super::call::{Call, Pauses, Waited};
use super::descriptor::{Descriptor, Unclaimed};
use super::errno::{Errno, Result, check};
use super::handlers::OnSignal;
use super::times::{Time, from_milliseconds, limit_of, tell_time};

// A signal mask belongs to the whole thread, so a call that has one blocks the thread.
hooks! {
    fn poll(fds: *mut pollfd, count: nfds_t, timeout: c_int) -> c_int {
        on_fiber |call| poll_for(call, fds, count, from_milliseconds(timeout))
    }
    fn ppoll(
        fds: *mut pollfd, count: nfds_t, timeout: *const timespec, mask: *const sigset_t,
    ) -> c_int {
        on_fiber |call| match limit_of(timeout).ok().filter(|_| mask.is_null()) {
            Some(timeout) => poll_for(call, fds, count, timeout),
            None => check(real::ppoll(fds, count, timeout, mask)),
        }
    }
    fn select(
        count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
        timeout: *mut timeval,
    ) -> c_int {
        on_fiber |call| match limit_of(timeout).ok() {
            Some(limit) => {
                let deadline = call.deadline(limit);
                let result = select_for(call, count, [reads, writes, urgent], limit);
                tell_time(timeout, call.time_until(deadline));
                result
            }
            None => check(real::select(count, reads, writes, urgent, timeout)),
        }
    }
    fn pselect(
        count: c_int, reads: *mut fd_set, writes: *mut fd_set, urgent: *mut fd_set,
        timeout: *const timespec, mask: *const sigset_t,
    ) -> c_int {
        on_fiber |call| match limit_of(timeout).ok().filter(|_| mask.is_null()) {
            Some(timeout) => select_for(call, count, [reads, writes, urgent], timeout),
            None => check(real::pselect(count, reads, writes, urgent, timeout, mask)),
        }
    }
}

/// Even with no time-out, these calls give `EINTR` if a signal is pending.
pub(super) fn uninterrupted(attempt: impl Fn() -> c_int) -> Result<c_int> {
    loop {
        match check(attempt()) {
            Err(Errno::INTR) => {}
            result => return result,
        }
    }
}

/// Waits until an entry is ready, and fills in `revents`. A descriptor that another fiber closes
/// meanwhile gets `POLLNVAL`.
fn wait_for_any(call: Call, entries: &mut [pollfd], deadline: u64) -> Result<Waited> {
    call.wait(deadline, OnSignal::Fails, |until| call.caller.poll(entries, until))
}

fn to_reset(call: Call, timeout: u64) -> impl Fn(c_int) -> Option<u64> {
    move |fd| call.to_reset(timeout, Descriptor::new(fd).connection())
}

/// # Safety
/// The pointers are valid as for `poll`.
unsafe fn poll_for(call: Call, fds: *mut pollfd, count: nfds_t, timeout: u64) -> Result<c_int> {
    // SAFETY: the caller lends us that many entries, and the kernel has accepted them.
    let entries = unsafe {
        match uninterrupted(|| real::poll(fds, count, 0))? {
            0 if call.may_reset(timeout) => {}
            ready => return Ok(ready),
        }
        if count == 0 { &mut [] } else { slice::from_raw_parts_mut(fds, count as _) }
    };
    let to_reset = to_reset(call, timeout);
    let waited = match timeout {
        0 => Ok(Waited::Expired),
        // It is a sleep, which an allocator may use.
        _ if count == 0 && super::allocator::is_calling() => {
            call.sleep_until(call.deadline(timeout), OnSignal::Fails).map(|()| Waited::Expired)
        }
        _ => wait_for_any(call, entries, call.deadline(timeout)),
    };
    match waited {
        Ok(Waited::Ready) => Ok(entries.iter().filter(|entry| entry.revents != 0).count() as c_int),
        waited => call.end_poll(waited, |it| Ok(call.reset_entries(it, entries, to_reset))),
    }
}

const WORD: usize = c_ulong::BITS as usize;

/// What `poll` calls the events of `select`'s three sets.
const SET_EVENTS: [i16; 3] = [libc::POLLIN, libc::POLLOUT, libc::POLLPRI];

/// The three sets of a `select`, any of which may be null.
pub(crate) struct Sets([*mut c_ulong; 3]);

impl Sets {
    pub(crate) fn new(sets: [*mut fd_set; 3]) -> Self {
        Self(sets.map(|set| set.cast()))
    }

    /// An entry for each descriptor below `count` that is in a set.
    ///
    /// # Safety
    /// Each set has that many bits.
    pub(crate) unsafe fn to_entries(&self, count: usize) -> Result<Vec<pollfd>> {
        let mut entries = Vec::new();
        for fd in 0..count {
            let mut events = 0;
            for (set, event) in self.0.into_iter().zip(SET_EVENTS) {
                // SAFETY: the caller's contract.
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

    /// Leaves in the sets the events that `choose` gives for each entry. Returns how many they are.
    ///
    /// # Safety
    /// The entries came from these sets.
    pub(crate) unsafe fn store(&self, entries: &[pollfd], choose: fn(&pollfd) -> i16) -> c_int {
        let mut count = 0;
        for entry in entries {
            let (fd, is_wanted) = (entry.fd as usize, |it: &(_, i16)| entry.events & it.1 != 0);
            for (set, event) in self.0.into_iter().zip(SET_EVENTS).filter(is_wanted) {
                let is_set = choose(entry) & event != 0;
                // SAFETY: the bit was read from there.
                let word = unsafe { &mut *set.add(fd / WORD) };
                *word = *word & !(1 << (fd % WORD)) | c_ulong::from(is_set) << (fd % WORD);
                count += c_int::from(is_set);
            }
        }
        count
    }
}

/// How many bits of each set the kernel reads. Programs pass their limit on descriptors as `count`
/// with a plain `fd_set`, and get away with it because the kernel stops at the end of its table.
fn bits_in_use(count: c_int) -> usize {
    let count = count.max(0) as usize;
    if count <= libc::FD_SETSIZE {
        return count;
    }
    let status =
        Unclaimed::open(c"/proc/self/status", libc::O_RDONLY).and_then(|it| it.read_text());
    let size = status.ok().and_then(|status| {
        status.lines().find_map(|line| line.strip_prefix("FDSize:"))?.trim().parse().ok()
    });
    count.min(size.unwrap_or(count))
}

/// # Safety
/// The pointers are valid as for `select`.
unsafe fn select_for(
    call: Call,
    count: c_int,
    [reads, writes, urgent]: [*mut fd_set; 3],
    timeout: u64,
) -> Result<c_int> {
    let no_time = timespec::from_nanoseconds(0);
    let (sets, deadline) = (Sets::new([reads, writes, urgent]), call.deadline(timeout));
    // SAFETY: the caller lends us the sets.
    unsafe {
        let attempt =
            || uninterrupted(|| real::pselect(count, reads, writes, urgent, &no_time, null()));
        if !call.may_reset(timeout) {
            return attempt();
        }
        let mut entries = sets.to_entries(bits_in_use(count))?;
        let (mut pauses, mut is_hung_up) = (Pauses::new(call), false);
        let waited = loop {
            if let ready @ 1.. = attempt()? {
                return Ok(ready);
            }
            if timeout == 0 {
                break Ok(Waited::Expired);
            }
            // A `select` that finds nothing clears its sets, and one that fails leaves them alone.
            sets.store(&entries, |entry| entry.events);
            // `poll` always reports a hang-up, which `select` ignores in two of its sets.
            let paused =
                if is_hung_up { pauses.take(deadline, OnSignal::Fails) } else { Ok(Waited::Ready) };
            match paused {
                Ok(Waited::Ready) => {}
                waited => break waited,
            }
            match wait_for_any(call, &mut entries, deadline) {
                Ok(Waited::Ready) => {}
                waited => break waited,
            }
            if entries.iter().any(|entry| entry.revents & libc::POLLNVAL != 0) {
                return Err(Errno::BADF);
            }
            is_hung_up = entries.iter().any(|entry| entry.revents & !entry.events != 0);
        };
        call.end_select(waited, &sets, &mut entries, to_reset(call, timeout))
    }
}
