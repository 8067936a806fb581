//! libc's forms of time-outs, and of the time that a sleep has left.

use core::ffi::{c_int, c_uint};

use libc::{timespec, timeval};

use super::errno::{Errno, Result};
use super::scheduler::FOREVER;

pub(super) const SECOND: u64 = 1_000_000_000;

/// `timespec` and `timeval`.
pub(crate) trait Time {
    /// `None` if the kernel would refuse it. It saturates.
    fn nanoseconds(&self) -> Option<u64>;

    fn from_nanoseconds(time: u64) -> Self;
}

impl Time for timespec {
    fn nanoseconds(&self) -> Option<u64> {
        let fraction = u64::try_from(self.tv_nsec).ok().filter(|&fraction| fraction < SECOND)?;
        Some(u64::try_from(self.tv_sec).ok()?.saturating_mul(SECOND).saturating_add(fraction))
    }

    fn from_nanoseconds(time: u64) -> Self {
        Self { tv_sec: (time / SECOND) as _, tv_nsec: (time % SECOND) as _ }
    }
}

/// `select` accepts a million microseconds and more.
impl Time for timeval {
    fn nanoseconds(&self) -> Option<u64> {
        let fraction = u64::try_from(self.tv_usec).ok()?.saturating_mul(1000);
        Some(u64::try_from(self.tv_sec).ok()?.saturating_mul(SECOND).saturating_add(fraction))
    }

    fn from_nanoseconds(time: u64) -> Self {
        Self { tv_sec: (time / SECOND) as _, tv_usec: (time % SECOND / 1000) as _ }
    }
}

pub(crate) fn from_milliseconds(timeout: c_int) -> u64 {
    u64::try_from(timeout).map_or(FOREVER, |timeout| timeout * 1_000_000)
}

/// The nanoseconds of a time-out, which is `FOREVER` if it is null.
///
/// # Safety
/// `timeout` is null or readable.
pub(crate) unsafe fn limit_of(timeout: *const impl Time) -> Result<u64> {
    // SAFETY: the caller's contract.
    unsafe { timeout.as_ref() }.map_or(Some(FOREVER), Time::nanoseconds).ok_or(Errno::INVAL)
}

/// # Safety
/// `out` is null or writable.
pub(crate) unsafe fn tell_time<T: Time>(out: *mut T, nanoseconds: u64) {
    // SAFETY: the caller's contract.
    unsafe { out.as_mut() }.into_iter().for_each(|out| *out = T::from_nanoseconds(nanoseconds));
}

/// How a sleep has ended. An error comes with the time that is left.
pub(crate) type Slept = core::result::Result<(), (Errno, u64)>;

/// What `nanosleep` makes of that.
///
/// # Safety
/// `left` is null or writable.
pub(crate) unsafe fn tell_time_left(slept: Slept, left: *mut timespec) -> Result<c_int> {
    // SAFETY: the caller's contract.
    slept.inspect_err(|&(_, time)| unsafe { tell_time(left, time) }).map(|()| 0).map_err(|it| it.0)
}

/// What `sleep` makes of it.
pub(crate) fn seconds_left(slept: Slept) -> (c_uint, Option<Errno>) {
    match slept {
        Ok(()) => (0, None),
        Err((Errno::INTR, left)) => ((left / SECOND) as c_uint, Some(Errno::INTR)),
        // Rounded up, since 0 would say that all went well.
        Err((error, left)) => (left.div_ceil(SECOND) as c_uint, Some(error)),
    }
}
