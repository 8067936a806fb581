//! The scheduler's timer source: a hierarchical wheel that keeps exact order.
//!
//! A deadline is a number in base 64. Its timer lies at the level of the highest digit in which it
//! differs from `base`, in the bucket for its own value of that digit. So the first bucket of the
//! lowest level in use holds the earliest timer, and a bucket of level 0 holds a single deadline.
//! To get at the earliest, `base` moves up into that bucket, whose timers then spread over lower
//! levels. Equal deadlines always share a bucket, which keeps them in the order they were armed.
//!
//! A bucket whose timers came in order of deadline is not spread, since its first timer is its
//! earliest. That is the usual case where every timeout has the same length.
//!
//! A deadline below `base` is rare, and goes to the core's heap.
//!
//! Most time-outs are cancelled within microseconds. So a timer can be *deferred*: it waits in a
//! plain list, and enters a bucket only if it is still armed when somebody next looks at the wheel.

use core::cell::{Cell, UnsafeCell};
use core::mem::{MaybeUninit, offset_of};

use super::XCO_FOREVER;
use super::bucket::{Bucket, bucket_of, fetch_ahead};
use crate::ptr::Ptr;
use crate::sched::sys::{Result, allocate};
use crate::sched::util::{List, unlikely};
use crate::time::heap::PairingHeap;
use crate::time::{Timer, Timers, TimersVtable};

const DIGIT_BITS: u32 = 6;
const BUCKETS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;
/// What a deferred timer has in place of the index of a bucket.
const DEFERRED: usize = usize::MAX;

#[repr(C)]
pub(crate) struct Wheel {
    pub(crate) source: Timers,
    /// No timer is due before this, unless it is deferred.
    bound: Cell<u64>,
    /// In the order of arming. None was due at the time of the latest advance.
    deferred: List<Timer>,
    /// The number of buckets in use, plus that of the timers below `base`.
    occupied: Cell<usize>,
    base: Cell<u64>,
    /// The bucket that the latest timer joined, and the end of its range of deadlines. The end is 0
    /// if the bucket is unsorted, or `base` has moved since.
    recent: Cell<usize>,
    recent_end: Cell<u64>,
    below_base: PairingHeap,
    /// A bit for each bucket that has timers.
    in_use: [Cell<u64>; LEVELS],
    /// Level by level. Most are never used, so each is written when it gets its first timer. The
    /// first, which `recent` starts at, always has been.
    buckets: [UnsafeCell<MaybeUninit<Bucket>>; BUCKETS * LEVELS],
}

static VTABLE: TimersVtable = TimersVtable::of(insert, cancel, advance, peek);

impl Wheel {
    /// An empty wheel, for `free`. It is made in place, since it is too large for a small stack.
    pub(crate) fn new(now: u64) -> Result<Ptr<Self>> {
        let memory = allocate::<Self>()?;
        // SAFETY: zero is an empty list and a clear set, and this writes the other fields.
        unsafe {
            let wheel = memory.address();
            wheel
                .as_raw()
                .cast::<u8>()
                .write_bytes(0, offset_of!(Self, buckets) + size_of::<Bucket>());
            field!(wheel, source).write(Timers { vt: &VTABLE, now: Cell::new(now) });
            field!(wheel, below_base).write(PairingHeap::new());
            wheel.bound.set(XCO_FOREVER);
            Ok(wheel)
        }
    }

    /// Whether a timer may be due at the time of the latest advance.
    #[inline(always)]
    pub(crate) fn may_be_due(&self) -> bool {
        self.bound.get() <= self.source.now.get()
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        (self.occupied.get() == 0) & self.deferred.is_empty()
    }

    /// No timer is due before this.
    #[inline]
    pub(crate) fn bound(&self) -> u64 {
        self.admit_deferred();
        self.bound.get()
    }

    /// Arms a timer that is not due at the time of the latest advance.
    #[inline(always)]
    pub(crate) fn defer(&self, timer: Ptr<Timer>) {
        bucket_of(&timer).set(DEFERRED);
        self.deferred.push(timer);
    }

    /// Whether a timer that was given to `defer`, and is still armed, has yet to enter the wheel.
    #[inline(always)]
    pub(crate) fn is_deferred(timer: &Timer) -> bool {
        bucket_of(timer).get() == DEFERRED
    }

    /// Cancels a timer that `is_deferred`.
    #[inline(always)]
    pub(crate) fn withdraw(&self, timer: Ptr<Timer>) {
        debug_assert!(Self::is_deferred(&timer));
        self.deferred.remove(timer);
    }

    #[inline(always)]
    fn admit_deferred(&self) {
        if unlikely(!self.deferred.is_empty()) {
            self.admit_each();
        }
    }

    #[inline(never)]
    fn admit_each(&self) {
        self.deferred.take().for_each(|timer| self.insert(timer));
    }

    /// The earliest deadline, or `XCO_FOREVER` if there is no timer.
    pub(crate) fn earliest(&self) -> u64 {
        self.admit_deferred();
        self.due_at(XCO_FOREVER).map_or(XCO_FOREVER, |timer| timer.deadline)
    }

    /// Disarms every timer, so that its owner can deinitialise it when the wheel is gone.
    pub(crate) fn clear(&self) {
        self.admit_deferred();
        while let Some(timer) = self.due_at(XCO_FOREVER) {
            self.remove(timer);
        }
    }

    /// The index of the bucket for a deadline that is not below `base`.
    #[inline(always)]
    fn place(&self, deadline: u64) -> usize {
        let level = ((deadline ^ self.base.get()) | 1).ilog2() / DIGIT_BITS;
        level as usize * BUCKETS + (deadline >> (level * DIGIT_BITS)) as usize % BUCKETS
    }

    /// The index is `recent`, or that of a bucket which has timers.
    #[inline(always)]
    fn bucket(&self, index: usize) -> &Bucket {
        // SAFETY: such a bucket has been written.
        unsafe { (*self.buckets[index].get()).assume_init_ref() }
    }

    /// Records that a bucket has got its first timer, or lost its last.
    #[inline(always)]
    fn set_in_use(&self, index: usize, is_in_use: bool) {
        let digits = &self.in_use[index / BUCKETS];
        digits.set(digits.get() ^ 1 << (index % BUCKETS));
        self.count(is_in_use);
    }

    #[inline(always)]
    fn count(&self, is_one_more: bool) {
        let before = self.occupied.get();
        self.occupied.set(if is_one_more { before + 1 } else { before - 1 });
        if self.occupied.get() == 0 {
            self.bound.set(XCO_FOREVER);
        }
    }

    /// Adds `timer` to its bucket, and returns that.
    #[inline(always)]
    fn file(&self, timer: Ptr<Timer>) -> &Bucket {
        let deadline = timer.deadline;
        let index = self.place(deadline);
        bucket_of(&timer).set(index);
        if self.in_use[index / BUCKETS].get() & 1 << (index % BUCKETS) == 0 {
            // SAFETY: nothing is using a bucket that has no timers.
            unsafe { self.buckets[index].get().write(MaybeUninit::new(Bucket::new(deadline))) };
            self.set_in_use(index, true);
        }
        let bucket = self.bucket(index);
        if bucket
            .timers
            .last()
            .is_some_and(|last| bucket.is_unsorted.get() || last.deadline > deadline)
        {
            bucket.bound.set(bucket.bound.get().min(deadline));
            bucket.is_unsorted.set(true);
        }
        bucket.timers.push(timer);
        bucket
    }

    /// A timeout of the same length as the one before usually goes right behind it.
    #[inline(always)]
    fn insert(&self, timer: Ptr<Timer>) {
        let (index, deadline) = (self.recent.get(), timer.deadline);
        let timers = &self.bucket(index).timers;
        match timers.last() {
            Some(last) if (last.deadline <= deadline) & (deadline < self.recent_end.get()) => {
                timers.push(timer);
                timer.in_heap.set(true);
                bucket_of(&timer).set(index);
            }
            _ => self.insert_anywhere(timer),
        }
    }

    #[inline(never)]
    fn insert_anywhere(&self, timer: Ptr<Timer>) {
        if unlikely(self.occupied.get() == 0) {
            self.base.set(self.source.now.get());
        }
        if unlikely(timer.deadline < self.bound.get()) {
            self.bound.set(timer.deadline);
        }
        if unlikely(timer.deadline < self.base.get()) {
            self.count(true);
            return self.below_base.insert(timer);
        }
        timer.in_heap.set(true);
        let bucket = self.file(timer);
        if bucket.is_unsorted.get() {
            self.recent_end.set(0);
            return bucket.announce(timer);
        }
        let index = bucket_of(&timer).get();
        let lower_digits = (1 << ((index / BUCKETS) as u32 * DIGIT_BITS)) - 1;
        self.recent.set(index);
        self.recent_end.set((timer.deadline | lower_digits).saturating_add(1));
    }

    #[inline(always)]
    fn remove(&self, timer: Ptr<Timer>) {
        if unlikely(timer.deadline < self.base.get()) {
            self.count(false);
            return self.below_base.remove(timer);
        }
        timer.in_heap.set(false);
        let index = bucket_of(&timer).take();
        let bucket = self.bucket(index);
        if unlikely(bucket.trailing.get() == Some(timer)) {
            bucket.trailing.set(None);
        }
        bucket.timers.remove(timer);
        if bucket.timers.is_empty() {
            self.set_in_use(index, false);
        }
    }

    /// The earliest timer, if it is due at `time`. Brings `bound` up to date.
    #[inline]
    fn due_at(&self, time: u64) -> Option<Ptr<Timer>> {
        let earliest = self.below_base.root.get().or_else(|| self.first_in_buckets(time))?;
        self.bound.set(earliest.deadline);
        (earliest.deadline <= time).then_some(earliest)
    }

    /// The earliest timer in any bucket. If none is due at `time`, it may only raise `bound`.
    #[inline]
    fn first_in_buckets(&self, time: u64) -> Option<Ptr<Timer>> {
        loop {
            let level = self.in_use.iter().position(|digits| digits.get() != 0)?;
            let index = level * BUCKETS + self.in_use[level].get().trailing_zeros() as usize;
            let bucket = self.bucket(index);
            if !bucket.is_unsorted.get() {
                return bucket.timers.first();
            }
            if bucket.bound.get() > time {
                self.bound.set(bucket.bound.get());
                return None;
            }
            self.spread(index);
        }
    }

    /// Moves `base` up into the first bucket in use, and that bucket's timers to lower levels.
    #[inline(never)]
    fn spread(&self, index: usize) {
        let bucket = self.bucket(index);
        self.set_in_use(index, false);
        self.base.set(bucket.bound.get());
        self.recent_end.set(0);
        for timer in bucket.timers.take() {
            fetch_ahead(&timer);
            self.file(timer).announce(timer);
        }
    }
}

extern "C" fn insert(wheel: Ptr<Wheel>, timer: Ptr<Timer>) {
    timer.src.set(field!(wheel, source));
    // Equal deadlines fire in the order of arming.
    wheel.admit_deferred();
    wheel.insert(timer);
}

extern "C" fn cancel(wheel: Ptr<Wheel>, timer: Ptr<Timer>) {
    if timer.in_heap.get() {
        wheel.remove(timer);
    }
}

extern "C" fn advance(wheel: Ptr<Wheel>, now: u64) {
    while wheel.bound() <= now
        && let Some(timer) = wheel.due_at(now)
    {
        fetch_ahead(&timer);
        wheel.remove(timer);
        field!(timer, done).set(timer.deadline as usize);
    }
}

extern "C" fn peek(wheel: Ptr<Wheel>) -> u64 {
    wheel.earliest()
}

#[cfg(test)]
mod tests;
