//! The real clock.

use super::c;
use crate::sched::seam;

pub(crate) const MILLISECOND: u64 = 1_000_000;

/// Not inlined: its buffer would keep a caller from making a tail call.
#[inline(never)]
pub(crate) fn monotonic() -> u64 {
    // A simulated scheduler has its driver's clock, and asks here only to see whether it is time to
    // tidy. It never is, since that would make a run depend on the stacks that it inherits.
    if seam::is_simulated() {
        return 0;
    }
    read(c::CLOCK_MONOTONIC)
}

/// `monotonic` as it was at the kernel's latest tick. It is several times cheaper to read.
#[inline]
pub(crate) fn coarse() -> u64 {
    #[cfg(target_os = "linux")]
    return read(c::CLOCK_MONOTONIC_COARSE);
    #[cfg(not(target_os = "linux"))]
    return monotonic() / MILLISECOND * MILLISECOND;
}

/// Whether a time of `monotonic` is sure to be in the future, by a new reading of `coarse`. Ticks
/// are at most 10 ms apart.
#[inline]
pub(crate) fn is_far_ahead(time: u64, coarse: u64) -> bool {
    time > coarse + 50 * MILLISECOND
}

#[inline(always)]
fn read(clock: c::clockid_t) -> u64 {
    let mut time = timespec(0);
    // SAFETY: `time` is writable.
    unsafe { c::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(crate) fn timespec(nanoseconds: u64) -> c::timespec {
    c::timespec {
        tv_sec: (nanoseconds / 1_000_000_000) as _,
        tv_nsec: (nanoseconds % 1_000_000_000) as _,
    }
}
