//! A host's own idea of the time. The world's time is the true one, and starts at 0.

use core::cell::Cell;

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;
pub const SECOND: u64 = 1_000_000_000;
pub const FOREVER: u64 = u64::MAX;

/// Every run begins at midnight UTC on 1 January 2030.
const FIRST_DAY: u64 = 1_893_456_000 * SECOND;
/// What a monotonic clock shows then. It is not 0, which libcurl takes for a timer that is not set.
const FIRST_READING: u64 = MICROSECOND;
const MILLION: u128 = 1_000_000;

pub struct Clock {
    /// When the drift was last changed, by the true time and by this clock.
    since: Cell<(u64, u64)>,
    /// How much faster than the true time it runs, in parts per million. More than minus a million.
    drift: Cell<i32>,
    /// What is added to the calendar, and not to the monotonic clock.
    offset: Cell<i64>,
}

impl Default for Clock {
    fn default() -> Self {
        Self { since: Cell::new((0, FIRST_READING)), drift: Cell::new(0), offset: Cell::new(0) }
    }
}

impl Clock {
    pub fn set(&self, now: u64, offset: i64, drift: i32) {
        self.since.set((now, self.monotonic(now)));
        self.drift.set(drift);
        self.offset.set(offset);
    }

    fn rate(&self) -> u128 {
        MILLION.saturating_add_signed(self.drift.get().into())
    }

    #[inline]
    pub fn monotonic(&self, now: u64) -> u64 {
        let (true_start, own_start) = self.since.get();
        let mut elapsed = now - true_start;
        if self.drift.get() != 0 {
            elapsed = (u128::from(elapsed) * self.rate() / MILLION).try_into().unwrap_or(FOREVER);
        }
        own_start.saturating_add(elapsed)
    }

    /// Nanoseconds since 1970.
    pub fn calendar(&self, now: u64) -> u64 {
        FIRST_DAY
            .saturating_add(self.monotonic(now) - FIRST_READING)
            .saturating_add_signed(self.offset.get())
    }

    /// The first true time at which the monotonic clock shows at least `deadline`.
    #[inline]
    pub fn true_time_of(&self, deadline: u64) -> u64 {
        let (true_start, own_start) = self.since.get();
        let mut span = deadline.saturating_sub(own_start);
        if self.drift.get() != 0 {
            span = (u128::from(span) * MILLION).div_ceil(self.rate()).try_into().unwrap_or(FOREVER);
        }
        if deadline == FOREVER { FOREVER } else { true_start.saturating_add(span) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wait_on_a_drifting_clock_ends_neither_early_nor_late() {
        for drift in [-999_999, -333_333, -1, 0, 1, 777_777] {
            let clock = Clock::default();
            clock.set(1_000, 0, drift);
            for deadline in [2_001, 2_002, 123_456_789] {
                let time = clock.true_time_of(deadline);
                assert!(clock.monotonic(time) >= deadline && clock.monotonic(time - 1) < deadline);
            }
            assert_eq!(clock.true_time_of(FOREVER), FOREVER);
        }
    }

    #[test]
    fn setting_the_clock_moves_the_calendar_only() {
        let clock = Clock::default();
        clock.set(0, 0, 500_000);
        clock.set(1_000, -700, 0);
        assert_eq!(clock.monotonic(1_010), FIRST_READING + 1_510);
        assert_eq!(clock.calendar(1_010), FIRST_DAY + 810);
    }
}
