//! A cheap `CLOCK_MONOTONIC`, for code that reads the clock at every step.
//!
//! A reading costs several times what a switch does. So for a short while after each, the time is
//! worked out from the processor's cycle counter. A counter that jumps or changes its rate can put
//! it out by no more than that while.

use core::cell::Cell;

use crate::sched::sys::monotonic;

/// How long a reading serves, in nanoseconds and in cycles: whichever ends first.
const LONGEST_TIME: u64 = 50_000;
const MOST_CYCLES: u64 = 1 << 17;
/// A reading that took more cycles than this was interrupted.
const SLOW_READING: u64 = 2000;
const RATE_SHIFT: u32 = 24;

#[inline(always)]
fn cycles() -> Option<u64> {
    // SAFETY: every x86-64 processor has the instruction.
    #[cfg(target_arch = "x86_64")]
    return Some(unsafe { core::arch::x86_64::_rdtsc() });
    #[cfg(not(target_arch = "x86_64"))]
    None
}

#[derive(Default)]
pub(super) struct Stopwatch {
    /// A reading of the clock, and the counter at that moment.
    time: Cell<u64>,
    cycles: Cell<u64>,
    /// Nanoseconds for each cycle, shifted left. It is 0 until it is known.
    rate: Cell<u64>,
}

impl Stopwatch {
    /// It may be a little earlier than the result before.
    #[inline(always)]
    pub(super) fn read(&self) -> u64 {
        let Some(now) = cycles() else { return monotonic() };
        let (passed, rate) = (now.wrapping_sub(self.cycles.get()), self.rate.get());
        let time = passed.wrapping_mul(rate) >> RATE_SHIFT;
        if passed < MOST_CYCLES && time < LONGEST_TIME && rate != 0 {
            self.time.get() + time
        } else {
            self.set(now)
        }
    }

    #[cold]
    fn set(&self, before: u64) -> u64 {
        let time = monotonic();
        let is_sharp = cycles().is_some_and(|after| after.wrapping_sub(before) < SLOW_READING);
        let time_passed = time.saturating_sub(self.time.get());
        // Over a shorter time, the rate would be too rough.
        if is_sharp && time_passed >= LONGEST_TIME / 4 {
            let cycles_passed = before.wrapping_sub(self.cycles.replace(before)).max(1);
            let rate = (u128::from(time_passed) << RATE_SHIFT) / u128::from(cycles_passed);
            let is_first = self.time.replace(time) == 0;
            self.rate.set(if is_first { 0 } else { u32::try_from(rate).map_or(0, u64::from) });
        }
        time
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reading_is_close_to_the_clock_even_with_a_wrong_rate() {
        let watch = Stopwatch::default();
        for round in 0..100_000 {
            if round % 10_000 == 0 {
                watch.rate.set(watch.rate.get() * 50);
            }
            let (before, reading, after) = (monotonic(), watch.read(), monotonic());
            assert!((before - 1_000_000..after + LONGEST_TIME).contains(&reading));
        }
    }
}
