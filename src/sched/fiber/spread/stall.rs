//! Finding a deadlock that spans threads.
//!
//! A guest that waits for nothing on its own thread is not deadlocked, since its scope may yet be
//! cancelled from another. A worker is *stalled* while only a message from another worker could
//! give it something to do. It is a deadlock when all are stalled, and no message is on its way.

use core::cell::Cell;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::AcqRel;

/// What a worker that is not stalled adds to the activity. No number of messages comes near it.
const ACTIVE: u64 = 1 << 48;

/// The workers that are not stalled, and the messages that have been sent and not received.
pub(super) struct Activity(AtomicU64);

/// One worker's part of the activity. It counts its messages here, and adds them in when it stalls,
/// so that a busy worker writes nothing shared.
#[derive(Default)]
pub(super) struct Share {
    is_stalled: Cell<bool>,
    /// Those sent less those received, which may wrap.
    messages: Cell<u64>,
}

impl Activity {
    pub(super) fn new(workers: usize) -> Self {
        Self(AtomicU64::new(ACTIVE.wrapping_mul(workers as u64)))
    }

    /// `Share::note_sent`, for a sender that does not have its share at hand.
    pub(super) fn note_sent(&self) {
        self.0.fetch_add(1, AcqRel);
    }
}

impl Share {
    pub(super) fn note_sent(&self) {
        self.messages.set(self.messages.get().wrapping_add(1));
    }

    /// Call it before acting on the message.
    pub(super) fn note_received(&self, activity: &Activity) {
        self.resume(activity);
        self.messages.set(self.messages.get().wrapping_sub(1));
    }

    pub(super) fn resume(&self, activity: &Activity) {
        if self.is_stalled.replace(false) {
            activity.0.fetch_add(ACTIVE, AcqRel);
        }
    }

    /// For a worker that is not stalled yet. True if that leaves no activity at all.
    pub(super) fn stall(&self, activity: &Activity) -> bool {
        self.is_stalled.set(true);
        let own = ACTIVE.wrapping_sub(self.messages.take());
        activity.0.fetch_sub(own, AcqRel) == own
    }
}
