//! Broadcasts
//!
//! A broadcast holds the latest value that was published, and hands each new one to those who are
//! waiting at that moment. Polling it never finds it ready, and a subscriber that is not parked
//! misses a value. Where none may be missed, give each subscriber a queue.

use core::cell::Cell;

use crate::ptr::{Out, Ptr};
use crate::wait::{Event, EventVtable, WaitList, Waiter};

#[repr(C)]
pub struct Broadcast {
    pub base: Event,
    pub has_value: Cell<bool>,
    pub value: Cell<usize>,
    pub waiters: WaitList,
}

#[unsafe(no_mangle)]
pub static xco__broadcast_vt: EventVtable = EventVtable::of(poll, unpark);

extern "C" fn poll(
    broadcast: Ptr<Broadcast>,
    _: Option<Out<usize>>,
    waiter: Option<Ptr<Waiter>>,
) -> bool {
    broadcast.waiters.park(waiter);
    false
}

extern "C" fn unpark(broadcast: Ptr<Broadcast>, waiter: Ptr<Waiter>) {
    broadcast.waiters.unpark(waiter);
}

/// Makes `broadcast` a broadcast with no value and no subscribers.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_broadcast_init(broadcast: Out<Broadcast>) {
    broadcast.write(Broadcast {
        base: Event::new(&xco__broadcast_vt),
        has_value: Cell::new(false),
        value: Cell::new(0),
        waiters: WaitList::new(),
    });
}

/// The event that delivers the next value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_broadcast_event(broadcast: Ptr<Broadcast>) -> Ptr<Event> {
    field!(broadcast, base)
}

/// Whether anything has been published.
#[unsafe(no_mangle)]
pub extern "C" fn xco_broadcast_has_value(broadcast: &Broadcast) -> bool {
    broadcast.has_value.get()
}

/// The latest value, or 0 before the first.
#[unsafe(no_mangle)]
pub extern "C" fn xco_broadcast_value(broadcast: &Broadcast) -> usize {
    broadcast.value.get()
}

/// Stores `value` and fires every parked subscriber with it. One that parks again waits for the
/// next value.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_broadcast_publish(broadcast: Ptr<Broadcast>, value: usize) {
    broadcast.has_value.set(true);
    broadcast.value.set(value);
    let round = broadcast.waiters.take();
    round.fire(value);
}
