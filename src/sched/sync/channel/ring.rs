//! A channel's buffer: a ring with a lock at each end.
//!
//! A sender takes one lock and a receiver the other, so a stream between two threads does not pass
//! a lock's cache line back and forth. Each end publishes how many values have gone through it. The
//! other end reads that count only when it has used up the slots that it already knows of.

use core::cell::Cell;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sched::sys::{SpinGuard, SpinLock};
use crate::sched::util::Apart;
use crate::tools;

/// An end that has moved this many values without running out is taken to be part of a stream.
const STREAM: usize = 16;
/// In a stream, an end waits a moment for this many slots, or for a quarter of a smaller ring.
const BATCH: usize = 128;
/// It looks at most this often, with this many pause instructions before each look.
const LOOKS: usize = 4;
const PAUSES: usize = 24;

pub(super) struct Ring {
    /// A slot belongs to the senders while it is empty, and to the receivers while it is full.
    slots: Apart<Box<[AtomicUsize]>>,
    senders: Apart<End>,
    receivers: Apart<End>,
}

struct End {
    position: SpinLock<Position>,
    /// How many values have gone through this end. It wraps, and changes only under the lock.
    count: AtomicUsize,
}

#[derive(Default)]
struct Position {
    /// The next slot.
    index: Cell<usize>,
    /// How many slots from there on are known to be this end's.
    known: Cell<usize>,
    /// The end's `count` when it last ran out of slots.
    ran_out_at: Cell<usize>,
    /// Whether a call must lock both ends. It is the same at both.
    needs_both: Cell<bool>,
}

/// One end of the ring, locked. `IS_SENDER` says which.
pub(super) struct Locked<'a, const IS_SENDER: bool> {
    ring: &'a Ring,
    position: SpinGuard<'a, Position>,
}

pub(super) type Sending<'a> = Locked<'a, true>;
pub(super) type Receiving<'a> = Locked<'a, false>;

impl Ring {
    pub(super) fn new(slots: Box<[AtomicUsize]>) -> Self {
        let end = || {
            Apart(End { position: SpinLock::new(Position::default()), count: AtomicUsize::new(0) })
        };
        Self { slots: Apart(slots), senders: end(), receivers: end() }
    }

    pub(super) fn capacity(&self) -> usize {
        self.slots.0.len()
    }

    #[inline(always)]
    fn end(&self, is_sender: bool) -> &End {
        if is_sender { &self.senders.0 } else { &self.receivers.0 }
    }

    /// Whoever wants both ends locks the senders' first.
    #[inline(always)]
    pub(super) fn lock<const IS_SENDER: bool>(&self) -> Locked<'_, IS_SENDER> {
        Locked { ring: self, position: self.end(IS_SENDER).position.lock() }
    }
}

impl<const IS_SENDER: bool> Locked<'_, IS_SENDER> {
    #[inline(always)]
    pub(super) fn needs_both(&self) -> bool {
        self.position.needs_both.get()
    }

    pub(super) fn set_needs_both(&self, needs_both: bool) {
        self.position.needs_both.set(needs_both);
    }

    /// Finds out how many slots are this end's now.
    fn look(&self) -> usize {
        let own = self.ring.end(IS_SENDER).count.load(Relaxed);
        let other = self.ring.end(!IS_SENDER).count.load(Acquire);
        let at_first = if IS_SENDER { self.ring.capacity() } else { 0 };
        self.position.known.set(other.wrapping_sub(own).wrapping_add(at_first));
        self.position.known.get()
    }

    /// Whether there is room for a sender, or a value for a receiver.
    pub(super) fn has_slot(&self) -> bool {
        self.position.known.get() > 0 || self.look() > 0
    }

    /// `has_slot`, but in a stream it spins for a microsecond or two if `may_spin` agrees. Each
    /// look takes a cache line from the other thread, so it pays to find many slots at once, and
    /// it pays still more not to put the thread to sleep.
    #[inline(always)]
    pub(super) fn await_slot(&self, may_spin: impl FnOnce() -> bool) -> bool {
        self.position.known.get() > 0 || self.await_batch(may_spin)
    }

    #[inline(never)]
    fn await_batch(&self, may_spin: impl FnOnce() -> bool) -> bool {
        let wanted = BATCH.min(self.ring.capacity().div_ceil(4));
        let mut found = self.look();
        let count = self.ring.end(IS_SENDER).count.load(Relaxed);
        let is_stream = count.wrapping_sub(self.position.ran_out_at.get()) >= STREAM;
        if found < wanted && is_stream && may_spin() {
            for _ in 0..LOOKS {
                (0..PAUSES).for_each(|_| core::hint::spin_loop());
                let before = core::mem::replace(&mut found, self.look());
                if found >= wanted || (found > 0 && found == before) {
                    break;
                }
            }
        }
        if found == 0 {
            self.position.ran_out_at.set(count);
        }
        found > 0
    }

    #[inline(always)]
    fn slot(&self) -> &AtomicUsize {
        &self.ring.slots.0[self.position.index.get()]
    }

    /// Hands the next slot to the other end.
    #[inline(always)]
    pub(super) fn advance(&self) {
        let Position { index, known, .. } = &*self.position;
        index.set(if index.get() + 1 == self.ring.capacity() { 0 } else { index.get() + 1 });
        known.set(known.get() - 1);
        let count = &self.ring.end(IS_SENDER).count;
        tools::acquire(&raw const self.ring.end(!IS_SENDER).count);
        tools::release(core::ptr::from_ref(count));
        count.store(count.load(Relaxed).wrapping_add(1), Release);
    }
}

impl Sending<'_> {
    /// Appends a value. There must be room.
    #[inline(always)]
    pub(super) fn push(&self, value: usize) {
        self.slot().store(value, Relaxed);
        self.advance();
    }
}

impl Receiving<'_> {
    /// The oldest value. There must be one.
    #[inline(always)]
    pub(super) fn first(&self) -> usize {
        self.slot().load(Relaxed)
    }

    #[inline(always)]
    pub(super) fn pop(&self) -> usize {
        let value = self.first();
        self.advance();
        value
    }
}
