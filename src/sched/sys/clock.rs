//! The real clock.

use super::c;

pub(crate) const MILLISECOND: u64 = 1_000_000;

/// Not inlined: its buffer would keep a caller from making a tail call.
#[inline(never)]
pub(crate) fn monotonic() -> u64 {
    // A simulated scheduler has its driver's clock, and asks here only to see whether it is time to
    // tidy. It never is, since that would make a run depend on the stacks that it inherits.
    #[cfg(feature = "sim")]
    if crate::sim::seam::is_active() {
        return 0;
    }
    let mut time = timespec(0);
    // SAFETY: `time` is writable, and every system has this clock.
    unsafe { c::clock_gettime(c::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(crate) fn timespec(nanoseconds: u64) -> c::timespec {
    c::timespec {
        tv_sec: (nanoseconds / 1_000_000_000) as _,
        tv_nsec: (nanoseconds % 1_000_000_000) as _,
    }
}
