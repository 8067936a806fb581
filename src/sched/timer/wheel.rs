//! The scheduler's timer source: a hierarchical wheel that keeps exact order.
//!
//! A deadline is a number in base 64. Its timer lies at the level of the highest digit in which it
//! differs from `base`, in the bucket for its own value of that digit. So the first bucket of the
//! lowest level in use holds the earliest timer, and a bucket of level 0 holds a single deadline.
//! To get at the earliest, `base` moves up into that bucket, whose timers then spread over lower
//! levels. Equal deadlines always share a bucket, which keeps them in the order they were armed.
//!
//! A deadline below `base` is rare, and goes to the core's heap.

use core::cell::Cell;

use super::XCO_FOREVER;
use crate::ptr::Ptr;
use crate::sched::sys::{Result, allocate};
use crate::sched::util::List;
use crate::time::heap::PairingHeap;
use crate::time::{Timer, Timers, TimersVtable};
use crate::wait::chained;

const DIGIT_BITS: u32 = 6;
const BUCKETS: usize = 1 << DIGIT_BITS;
const LEVELS: usize = u64::BITS.div_ceil(DIGIT_BITS) as usize;

chained!(Timer);

struct Bucket {
    timers: List<Timer>,
    /// While there are timers: the earliest deadline that it has had. Cancelling does not raise it.
    bound: Cell<u64>,
}

#[repr(C)]
pub(crate) struct Wheel {
    pub(crate) source: Timers,
    /// No timer is due before this.
    pub(crate) bound: Cell<u64>,
    count: Cell<usize>,
    base: Cell<u64>,
    below_base: PairingHeap,
    /// A bit for each bucket that has timers.
    in_use: [Cell<u64>; LEVELS],
    buckets: [[Bucket; BUCKETS]; LEVELS],
}

static VTABLE: TimersVtable = TimersVtable::of(insert, cancel, advance, peek);

impl Wheel {
    /// An empty wheel, for `free`. It is made in place, since it is too large for a small stack.
    pub(crate) fn new(now: u64) -> Result<Ptr<Self>> {
        let memory = allocate::<Self>()?;
        // SAFETY: zero is an empty list and a clear set, and this writes the other fields.
        unsafe {
            let wheel = memory.address();
            wheel.as_raw().write_bytes(0, 1);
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

    pub(crate) fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    /// The earliest deadline, or `XCO_FOREVER` if there is no timer.
    pub(crate) fn earliest(&self) -> u64 {
        self.due_at(XCO_FOREVER).map_or(XCO_FOREVER, |timer| timer.deadline)
    }

    /// Disarms every timer, so that its owner can deinitialise it when the wheel is gone.
    pub(crate) fn clear(&self) {
        while let Some(timer) = self.due_at(XCO_FOREVER) {
            self.remove(timer);
        }
    }

    /// The level and the digit of a deadline that is not below `base`.
    fn place(&self, deadline: u64) -> (usize, usize) {
        let level = ((deadline ^ self.base.get()) | 1).ilog2() / DIGIT_BITS;
        (level as usize, (deadline >> (level * DIGIT_BITS)) as usize % BUCKETS)
    }

    #[inline]
    fn file(&self, timer: Ptr<Timer>) {
        let (level, digit) = self.place(timer.deadline);
        let bucket = &self.buckets[level][digit];
        if bucket.timers.is_empty() || timer.deadline < bucket.bound.get() {
            bucket.bound.set(timer.deadline);
        }
        bucket.timers.push(timer);
        self.in_use[level].set(self.in_use[level].get() | 1 << digit);
    }

    fn insert(&self, timer: Ptr<Timer>) {
        if self.count.replace(self.count.get() + 1) == 0 {
            self.base.set(self.source.now.get());
        }
        self.bound.set(self.bound.get().min(timer.deadline));
        if timer.deadline < self.base.get() {
            return self.below_base.insert(timer);
        }
        timer.in_heap.set(true);
        self.file(timer);
    }

    #[inline]
    fn remove(&self, timer: Ptr<Timer>) {
        if self.count.replace(self.count.get() - 1) == 1 {
            self.bound.set(XCO_FOREVER);
        }
        if timer.deadline < self.base.get() {
            return self.below_base.remove(timer);
        }
        timer.in_heap.set(false);
        let (level, digit) = self.place(timer.deadline);
        let timers = &self.buckets[level][digit].timers;
        timers.remove(timer);
        if timers.is_empty() {
            self.in_use[level].set(self.in_use[level].get() & !(1 << digit));
        }
    }

    /// The earliest timer, if it is due at `time`. Brings `bound` up to date.
    #[inline]
    fn due_at(&self, time: u64) -> Option<Ptr<Timer>> {
        if let Some(timer) = self.below_base.root.get() {
            self.bound.set(timer.deadline);
            return (timer.deadline <= time).then_some(timer);
        }
        loop {
            let level = self.in_use.iter().position(|digits| digits.get() != 0)?;
            let digits = self.in_use[level].get();
            let bucket = &self.buckets[level][digits.trailing_zeros() as usize];
            self.bound.set(bucket.bound.get());
            if bucket.bound.get() > time {
                return None;
            }
            if level == 0 {
                return bucket.timers.first();
            }
            self.in_use[level].set(digits & (digits - 1));
            self.base.set(bucket.bound.get());
            bucket.timers.take().for_each(|timer| self.file(timer));
        }
    }
}

extern "C" fn insert(wheel: Ptr<Wheel>, timer: Ptr<Timer>) {
    timer.src.set(field!(wheel, source));
    wheel.insert(timer);
}

extern "C" fn cancel(wheel: Ptr<Wheel>, timer: Ptr<Timer>) {
    if timer.in_heap.get() {
        wheel.remove(timer);
    }
}

extern "C" fn advance(wheel: Ptr<Wheel>, now: u64) {
    while wheel.bound.get() <= now
        && let Some(timer) = wheel.due_at(now)
    {
        wheel.remove(timer);
        field!(timer, done).set(timer.deadline as usize);
    }
}

extern "C" fn peek(wheel: Ptr<Wheel>) -> u64 {
    wheel.earliest()
}

#[cfg(test)]
mod tests;
