//! Waitlists: all handling of a parked waiter's links.
//!
//! ```text
//! on an event:   head -> A -> B -> C -> NULL      A.prev = C, so one pointer reaches both ends
//! in a round:    ring -> A -> B -> C -> ring      `ring` lives on the signaller's stack
//! ```
//!
//! A waiter is parked exactly when its `prev` is set. In a round it has two real neighbours, so
//! unparking it needs neither the round nor the event's own pointers.

use core::cell::Cell;

use super::Waiter;
use crate::ptr::{Link, Ptr};

/// The waiters parked on an event, first to fire first.
#[repr(transparent)]
pub struct WaitList(Link<Waiter>);

/// The last waiter of a `Line`, for structs that show it to C.
#[repr(transparent)]
pub struct Tail(Link<Waiter>);

impl WaitList {
    pub(crate) const fn new() -> Self {
        Self(Cell::new(None))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.first().is_none()
    }

    pub(crate) fn first(&self) -> Option<Ptr<Waiter>> {
        self.0.get()
    }

    fn last(&self) -> Option<Ptr<Waiter>> {
        self.0.get()?.prev.get()
    }

    /// Parks `waiter`, if there is one.
    #[cfg_attr(standalone, inline(never))]
    pub(crate) fn park(&self, waiter: Option<Ptr<Waiter>>) {
        let Some(waiter) = waiter else { return };
        waiter.next.set(None);
        let Some(first) = self.0.get() else {
            waiter.prev.set(Some(waiter));
            return self.0.set(Some(waiter));
        };
        let last = first.prev.replace(Some(waiter));
        debug_assert!(first != waiter && last != Some(waiter), "it is parked already");
        waiter.prev.set(last);
        if let Some(last) = last {
            last.next.set(Some(waiter));
        }
    }

    pub(crate) fn pop(&self) -> Option<Ptr<Waiter>> {
        let first = self.0.get()?;
        let (last, second) = (first.prev.take(), first.next.take());
        self.0.set(second);
        if let Some(second) = second {
            second.prev.set(last);
        }
        Some(first)
    }

    /// Removes `waiter` from this list, or from a round that took it from this list.
    pub(crate) fn unpark(&self, waiter: Ptr<Waiter>) {
        let Some(prev) = waiter.prev.get() else { return };
        if self.0.get() == Some(waiter) {
            self.pop();
            return;
        }
        let next = waiter.next.get();
        let follower = next.or(self.0.get());
        // An end of some other event's list fails this test. Unlinking it would corrupt that list.
        let Some(follower) = follower.filter(|follower| {
            follower.prev.get() == Some(waiter) && prev.next.get() == Some(waiter)
        }) else {
            return;
        };
        prev.next.set(next);
        follower.prev.set(Some(prev));
        waiter.clear_links();
    }

    /// Empties the list, so that its waiters can be fired without touching the event again.
    pub(crate) fn take(&self) -> Round {
        Round(WaitList(Cell::new(self.0.take())))
    }
}

impl Tail {
    pub(crate) const fn new() -> Self {
        Self(Cell::new(None))
    }
}

/// A waitlist that also keeps a tail pointer up to date.
pub(crate) struct Line<'a>(pub(crate) &'a WaitList, pub(crate) &'a Tail);

impl Line<'_> {
    pub(crate) fn park(self, waiter: Option<Ptr<Waiter>>) {
        if waiter.is_some() {
            self.0.park(waiter);
            self.1.0.set(waiter);
        }
    }

    pub(crate) fn pop(self) -> Option<Ptr<Waiter>> {
        let first = self.0.pop()?;
        if self.0.is_empty() {
            self.1.0.set(None);
        }
        Some(first)
    }

    pub(crate) fn unpark(self, waiter: Ptr<Waiter>) {
        self.0.unpark(waiter);
        self.1.0.set(self.0.last());
    }

    pub(crate) fn take(self) -> Round {
        self.1.0.set(None);
        self.0.take()
    }
}

/// Waiters that have left their event and are about to get the same payload.
#[must_use]
pub(crate) struct Round(WaitList);

impl Round {
    fn ends(&self) -> Option<(Ptr<Waiter>, Ptr<Waiter>)> {
        self.0.0.get().zip(self.0.last())
    }

    #[cfg_attr(standalone, inline(never))]
    pub(crate) fn fire(self, value: usize) {
        match self.ends() {
            None => {}
            Some((only, last)) if only == last => {
                only.prev.set(None);
                only.fire(value);
            }
            Some((first, last)) => fire_each(first, last, value),
        }
    }
}

fn join(left: Ptr<Waiter>, right: Ptr<Waiter>) {
    left.next.set(Some(right));
    right.prev.set(Some(left));
}

#[inline(never)]
fn fire_each(first: Ptr<Waiter>, last: Ptr<Waiter>, value: usize) {
    let mut ring = Waiter::new(None);
    // SAFETY: the loop ends only when no waiter points at `ring` any more.
    let ring = unsafe { Ptr::from_raw(&raw mut ring) };
    join(ring, first);
    join(last, ring);
    while let Some(waiter) = ring.next.get().filter(|&waiter| waiter != ring) {
        join(ring, waiter.next.get().unwrap_or(ring));
        waiter.clear_links();
        waiter.fire(value);
    }
}

#[cfg(test)]
mod tests;
