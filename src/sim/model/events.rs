//! Everything that is due to happen at a later time.

use core::cell::{Cell, RefCell};
use core::cmp::Reverse;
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

/// The low bits of a key, which say where its event lies. So many pending events take tens of GiB.
const SLOT_BITS: u32 = 28;

#[derive(Default)]
struct Queue {
    /// A key has the time in its upper half, and then the order in which its event was scheduled.
    /// Being one number, it is compared without a branch and is cheap to move.
    keys: BinaryHeap<Reverse<u128>>,
    slots: Vec<Option<Event>>,
    free: Vec<u32>,
    scheduled: u64,
}

#[derive(Default)]
pub struct Events {
    queue: RefCell<Queue>,
    is_closed: Cell<bool>,
}

impl Events {
    pub fn schedule(&self, time: u64, event: Event) {
        if self.is_closed.get() {
            return;
        }
        let queue = &mut *self.queue.borrow_mut();
        let slot = queue.free.pop().unwrap_or_else(|| {
            assert!(queue.slots.len() < 1 << SLOT_BITS, "too many events are pending");
            queue.slots.push(None);
            queue.slots.len() as u32 - 1
        });
        queue.slots[slot as usize] = Some(event);
        queue.scheduled += 1;
        let order = queue.scheduled << SLOT_BITS | u64::from(slot);
        queue.keys.push(Reverse(u128::from(time) << 64 | u128::from(order)));
    }

    #[inline]
    pub fn is_due(&self, now: u64) -> bool {
        self.queue.borrow().keys.peek().is_some_and(|key| (key.0 >> 64) as u64 <= now)
    }

    /// Takes the earliest, with its time.
    #[inline]
    pub fn pop(&self) -> Option<(u64, Event)> {
        let queue = &mut *self.queue.borrow_mut();
        let Reverse(key) = queue.keys.pop()?;
        let slot = key as u32 % (1 << SLOT_BITS);
        queue.free.push(slot);
        Some(((key >> 64) as u64, queue.slots[slot as usize].take()?))
    }

    /// Drops every event, and those that are scheduled from now on.
    pub fn close(&self) {
        self.is_closed.set(true);
        drop(self.queue.take());
    }
}
