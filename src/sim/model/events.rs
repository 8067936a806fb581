//! Everything that is due to happen at a later time.

use core::cell::{Cell, RefCell};
use core::cmp::Ordering;
use std::collections::BinaryHeap;
use std::rc::Weak;

use super::net::End;

/// What has asked to be told when a time comes.
pub trait Alarm {
    fn ring(&self, time: u64);
}

pub enum Event {
    /// The next segment of a stream reaches this end.
    Segment(End),
    /// A thread may have reached its deadline.
    Alarm(Weak<dyn Alarm>),
    /// Anything that is too rare to deserve a variant.
    Call(Box<dyn FnOnce()>),
}

struct Entry {
    time: u64,
    /// Events with the same time happen in the order in which they were scheduled.
    sequence: u64,
    event: Event,
}

impl Ord for Entry {
    /// The earliest is the greatest, since the heap gives out its greatest first.
    fn cmp(&self, other: &Self) -> Ordering {
        // As one number, they are compared without a branch.
        let key = |entry: &Self| u128::from(entry.time) << 64 | u128::from(entry.sequence);
        key(other).cmp(&key(self))
    }
}

impl PartialOrd for Entry {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.sequence == other.sequence
    }
}

impl Eq for Entry {}

#[derive(Default)]
pub struct Events {
    heap: RefCell<BinaryHeap<Entry>>,
    scheduled: Cell<u64>,
    is_closed: Cell<bool>,
}

impl Events {
    #[inline]
    pub fn schedule(&self, time: u64, event: Event) {
        let sequence = self.scheduled.replace(self.scheduled.get() + 1);
        if !self.is_closed.get() {
            self.heap.borrow_mut().push(Entry { time, sequence, event });
        }
    }

    #[inline]
    pub fn is_due(&self, now: u64) -> bool {
        self.heap.borrow().peek().is_some_and(|entry| entry.time <= now)
    }

    /// Takes the earliest, with its time.
    #[inline]
    pub fn pop(&self) -> Option<(u64, Event)> {
        self.heap.borrow_mut().pop().map(|entry| (entry.time, entry.event))
    }

    /// Drops every event, and those that are scheduled from now on.
    pub fn close(&self) {
        self.is_closed.set(true);
        drop(self.heap.take());
    }
}
