//! One list of timers in the wheel.
//!
//! Each link of a long list is a cache miss that must end before the next can begin. So where
//! timers come in no order, each gets the address of one further on, which a walk fetches early.

use core::cell::Cell;
use core::ptr::without_provenance_mut;

use crate::hint::prefetch;
use crate::ptr::{Link, Ptr};
use crate::sched::util::List;
use crate::time::Timer;
use crate::wait::chained;

/// How many timers ahead a walk fetches.
const LOOK_AHEAD: u8 = 12;

chained!(Timer);

pub(super) struct Bucket {
    pub(super) timers: List<Timer>,
    /// While there are timers: the earliest deadline that it has had. Cancelling does not raise it.
    pub(super) bound: Cell<u64>,
    /// While there are timers: whether one came after a timer with a later deadline.
    pub(super) is_unsorted: Cell<bool>,
    /// The timer that is next to get an address to fetch, and about how many have come after it.
    pub(super) trailing: Link<Timer>,
    trailing_by: Cell<u8>,
}

impl Bucket {
    /// For a first timer with this deadline.
    #[inline(always)]
    pub(super) fn new(deadline: u64) -> Self {
        let (is_unsorted, trailing, trailing_by) = Default::default();
        Self { timers: List::new(), bound: Cell::new(deadline), is_unsorted, trailing, trailing_by }
    }

    /// Leaves the address of `last`, which has just joined, in an earlier timer's `done.value`.
    #[inline(always)]
    pub(super) fn announce(&self, last: Ptr<Timer>) {
        match self.trailing.get() {
            None => {
                self.trailing.set(Some(last));
                self.trailing_by.set(0);
            }
            Some(_) if self.trailing_by.get() < LOOK_AHEAD => {
                self.trailing_by.set(self.trailing_by.get() + 1);
            }
            Some(earlier) => {
                // A program may have set the latch itself, and then the value is its payload.
                if !earlier.done.set.get() {
                    earlier.done.value.set(last.as_raw().addr());
                }
                self.trailing.set(earlier.next.get());
            }
        }
    }
}

/// Starts to fetch the timer that was announced to this one, and what follows it, which is usually
/// its waiter. The address may be stale or zero, and is never read through.
#[inline(always)]
pub(super) fn fetch_ahead(timer: &Timer) {
    let ahead = without_provenance_mut::<u8>(timer.done.value.get());
    for offset in [0, 64, 128] {
        prefetch(ahead.wrapping_add(offset));
    }
}

/// The index of a timer's bucket. It is kept in `child`, which only the heap needs.
pub(super) fn bucket_of(timer: &Timer) -> &Cell<usize> {
    // SAFETY: both are a cell of one word, and nothing follows `child` of a timer in a bucket.
    unsafe { &*(&raw const timer.child).cast() }
}
