//! Time
//!
//! Time is in nanoseconds on the scheduler's clock, and sums saturate. A deadline is a point in
//! time, and no wait ends before it. With a deadline in the past, a call tries once and does not
//! block.

use super::Sched;
use super::options::Clock;

/// The deadline that never comes.
pub const XCO_FOREVER: u64 = u64::MAX;

pub(super) const MILLISECOND: u64 = 1_000_000;

/// Not inlined: its buffer would keep a caller from making a tail call.
#[inline(never)]
pub(super) fn monotonic() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is writable, and every system has this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub(super) fn timespec(nanoseconds: u64) -> libc::timespec {
    libc::timespec {
        tv_sec: (nanoseconds / 1_000_000_000) as _,
        tv_nsec: (nanoseconds % 1_000_000_000) as _,
    }
}

impl Sched {
    pub(super) fn is_virtual(&self) -> bool {
        self.clock == Clock::XCO_CLOCK_VIRTUAL
    }

    pub(super) fn now(&self) -> u64 {
        if self.is_virtual() { self.timers.source.now.get() } else { monotonic() }
    }

    #[inline]
    pub(super) fn is_past(&self, deadline: u64) -> bool {
        deadline != XCO_FOREVER
            && (deadline <= self.timers.source.now.get() || deadline <= self.now())
    }
}

/// The time now.
#[unsafe(no_mangle)]
pub extern "C" fn xco_sched_now(sched: &Sched) -> u64 {
    sched.now()
}

/// The time `duration` from now, on the clock of the running scheduler, or else the real one.
#[unsafe(no_mangle)]
pub extern "C" fn xco_fiber_deadline(duration: u64) -> u64 {
    Sched::running().map_or_else(monotonic, |sched| sched.now()).saturating_add(duration)
}
