//! Spinning for something that usually comes sooner than a sleeping thread could be woken.

use core::cell::Cell;

use super::monotonic;

/// Where spinning never helps, it is still tried once in this many times.
const MOST_SKIPS: u8 = 63;

/// Each spin in vain doubles the number of those that are then left out.
#[derive(Default)]
pub(crate) struct Patience {
    skips: Cell<u8>,
    skips_left: Cell<u8>,
}

impl Patience {
    /// Spins until `has_come`, for at most `duration` nanoseconds.
    pub(crate) fn spin(&self, duration: u64, has_come: impl Fn() -> bool) {
        if let Some(left) = self.skips_left.get().checked_sub(1) {
            return self.skips_left.set(left);
        }
        // The clock is checked first. On one core the other thread runs only by preempting this
        // one, and a result that arrives that way must not count as a spin that has paid off.
        let end = monotonic() + duration;
        while monotonic() < end {
            if has_come() {
                return self.skips.set(0);
            }
            core::hint::spin_loop();
        }
        self.skips_left.set(self.skips.replace(MOST_SKIPS.min(2 * self.skips.get() + 1)));
    }
}
