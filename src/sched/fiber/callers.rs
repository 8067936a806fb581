//! Counts the threads that are inside a call on a scheduler, whose memory must outlast those calls.
//!
//! Counting in and out of one shared counter takes two atomic read-modify-writes, which cost as
//! much as the rest of a post. So the first few threads to call each get a seat: a counter that no
//! other thread writes, and that they change with a load and a store. A signal handler may make a
//! call between the two, because it leaves the counter as it found it.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::ptr::Ptr;

/// As many as fit in the alignment of `Callers`.
pub(crate) const SEATS: usize = 7;

#[derive(Default)]
struct Seat {
    /// The thread that has taken the seat, or 0. A seat is never given back.
    thread: AtomicUsize,
    calls: AtomicUsize,
}

impl Seat {
    /// Takes the seat if it is free. True if it is then that thread's.
    fn take(&self, thread: usize) -> bool {
        match self.thread.load(Relaxed) {
            0 => self.thread.compare_exchange(0, thread, Relaxed, Relaxed).is_ok(),
            taken_by => taken_by == thread,
        }
    }
}

/// Aligned, so that it shares no cache line with what the scheduler writes.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Callers {
    seats: [Seat; SEATS],
    /// The calls of the threads that found no seat.
    other_calls: AtomicUsize,
}

impl Callers {
    /// Whether a call has yet to end. This sees every call that has told the asking thread
    /// something, by a post or otherwise.
    pub(crate) fn is_any_inside(&self) -> bool {
        let counters = self.seats.iter().map(|seat| &seat.calls).chain([&self.other_calls]);
        counters.map(|calls| calls.load(Acquire)).any(|calls| calls > 0)
    }
}

impl Ptr<Callers> {
    /// Counts a call while `body` runs. `thread` is not 0, and no other live thread passes the same
    /// number. The callers may be freed as soon as the count has dropped.
    #[inline]
    pub(crate) fn count(self, thread: usize, body: impl FnOnce()) {
        let seat = self.seats.iter().find(|seat| seat.take(thread));
        match seat {
            Some(seat) => seat.calls.store(seat.calls.load(Relaxed) + 1, Relaxed),
            None => _ = self.other_calls.fetch_add(1, Relaxed),
        }
        body();
        match seat {
            Some(seat) => seat.calls.store(seat.calls.load(Relaxed) - 1, Release),
            None => _ = self.other_calls.fetch_sub(1, Release),
        }
    }
}
