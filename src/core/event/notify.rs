//! Notifications
//!
//! A notify wakes those who are waiting now, with payload 0, and remembers nothing: polling it
//! never finds it ready.

use crate::ptr::{Out, Ptr};
use crate::wait::{Event, EventVtable, Line, Tail, WaitList, Waiter};

#[repr(C)]
pub struct Notify {
    pub base: Event,
    pub head: WaitList,
    pub tail: Tail,
}

#[unsafe(no_mangle)]
pub static xco__notify_vt: EventVtable = EventVtable::of(poll, unpark);

extern "C" fn poll(
    notify: Ptr<Notify>,
    _: Option<Out<usize>>,
    waiter: Option<Ptr<Waiter>>,
) -> bool {
    notify.waiters().park(waiter);
    false
}

extern "C" fn unpark(notify: Ptr<Notify>, waiter: Ptr<Waiter>) {
    notify.waiters().unpark(waiter);
}

impl Notify {
    fn waiters(&self) -> Line<'_> {
        Line(&self.head, &self.tail)
    }
}

/// Makes `notify` a notify with no waiters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_notify_init(notify: Out<Notify>) {
    let base = Event::new(&xco__notify_vt);
    notify.write(Notify { base, head: WaitList::new(), tail: Tail::new() });
}

/// The event to wait on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_notify_event(notify: Ptr<Notify>) -> Ptr<Event> {
    field!(notify, base)
}

/// Fires the waiter that has waited longest, if there is one.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_notify_one(notify: Ptr<Notify>) {
    let first = notify.waiters().pop();
    if let Some(waiter) = first {
        waiter.fire(0);
    }
}

/// Fires every waiter that is parked now. One that parks again waits for the next call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_notify_all(notify: Ptr<Notify>) {
    let round = notify.waiters().take();
    round.fire(0);
}
