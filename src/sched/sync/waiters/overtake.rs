//! Getting past a waiter whose thread does not run it.
//!
//! Only the first waiter is woken. If that is a fiber, its thread may be blocked, or have left its
//! scheduler, and the lock would stay free for good. So a waiter that has another thread's ahead of
//! it looks at the line now and then, and sends those that do not respond to the back.

use super::{Line, Place, with_line};
use crate::ptr::Ptr;

/// How long a waiter may take to respond, in nanoseconds. It doubles each time that the waiter is
/// overtaken, so that one on a slow thread does not starve.
const PATIENCE: u64 = 10_000_000;
const MOST_DOUBLINGS: u32 = 10;
const LONGEST_PAUSE: u64 = 1_000_000_000;

impl Line<'_> {
    /// Overtakes the first waiter if it has been woken, and has not responded for too long. Gives
    /// the time at which that would be so.
    pub(super) fn overtake_if_stalled(&self, now: u64) -> Option<u64> {
        let first = self.first().filter(|first| first.is_woken.get())?;
        let since = first.late_since.get().unwrap_or(now);
        first.late_since.set(Some(since));
        let limit = since + (PATIENCE << first.times_overtaken.get().min(MOST_DOUBLINGS));
        if now >= limit {
            first.was_overtaken.set(true);
            self.send_to_back(first.runner.get());
        }
        Some(limit)
    }
}

impl Ptr<Place> {
    /// Looks at the line, if the caller has to. Gives when it must do so again, on its own clock.
    pub(super) fn look_ahead(self) -> Option<u64> {
        let now = (self.waiter.must_look.get() && self.has_real_clock()).then(|| self.now())?;
        let pause = self.pause.get().clamp(PATIENCE, LONGEST_PAUSE);
        self.pause.set(2 * pause);
        let limit = with_line(self.waiter.key, |line| line.overtake_if_stalled(now));
        Some(limit.map_or(now + pause, |limit| limit.max(now + PATIENCE)))
    }
}
