//! Events
//!
//! An event is anything that can be waited for. One call, `xco_event_poll`, either takes its
//! payload or parks a waiter to receive it later. Supply a vtable to make an event of your own.

use core::cell::Cell;
use core::mem::transmute;

use super::Waiter;
use crate::ptr::{Out, Ptr};

/// How an event behaves: see `xco_event_poll` and `xco_event_unpark`.
#[repr(C)]
pub struct EventVtable {
    pub poll: unsafe extern "C" fn(
        event: Ptr<Event>,
        out: Option<Out<usize>>,
        waiter: Option<Ptr<Waiter>>,
    ) -> bool,
    pub unpark: unsafe extern "C" fn(event: Ptr<Event>, waiter: Ptr<Waiter>),
}

/// The part of an event that its waiters see.
#[repr(C)]
pub struct Event {
    pub vt: Cell<*const EventVtable>,
}

type Poll<T> = unsafe extern "C" fn(Ptr<T>, Option<Out<usize>>, Option<Ptr<Waiter>>) -> bool;
type Unpark<T> = unsafe extern "C" fn(Ptr<T>, Ptr<Waiter>);

impl EventVtable {
    /// The vtable for an event that is the first member of a `T`.
    pub(crate) const fn of<T>(poll: Poll<T>, unpark: Unpark<T>) -> Self {
        // SAFETY: the signatures differ only in the type that one pointer points to.
        unsafe {
            Self {
                poll: transmute::<Poll<T>, Poll<Event>>(poll),
                unpark: transmute::<Unpark<T>, Unpark<Event>>(unpark),
            }
        }
    }
}

impl Event {
    pub(crate) fn new(vtable: &'static EventVtable) -> Self {
        Self { vt: Cell::new(vtable) }
    }
}

impl Ptr<Event> {
    pub(crate) fn poll(self, out: Option<Out<usize>>, waiter: Option<Ptr<Waiter>>) -> bool {
        // SAFETY: an initialised event has a vtable that accepts it.
        unsafe { ((*self.vt.get()).poll)(self, out, waiter) }
    }

    /// The payload if the event is ready. Otherwise parks `waiter`, if there is one.
    pub(crate) fn take(self, waiter: Option<Ptr<Waiter>>) -> Option<usize> {
        let mut value = 0;
        // SAFETY: `value` outlives the poll, which does not keep the pointer.
        let out = unsafe { Out::from_raw(&raw mut value) };
        self.poll(Some(out), waiter).then_some(value)
    }

    pub(crate) fn unpark(self, waiter: Ptr<Waiter>) {
        // SAFETY: as in `poll`.
        unsafe { ((*self.vt.get()).unpark)(self, waiter) }
    }
}

/// If the event is ready, stores its payload in `out` and returns true. That takes a queue's
/// value or a semaphore's permit, also when `out` is NULL. Otherwise parks `waiter`, leaves `out`
/// alone and returns false. With a NULL `waiter` it only tries.
///
/// # Safety
/// `waiter` is detached, and stays in place until it fires or is unparked.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_event_poll(
    event: Ptr<Event>,
    out: Option<Out<usize>>,
    waiter: Option<Ptr<Waiter>>,
) -> bool {
    event.poll(out, waiter)
}

/// Takes `waiter` off the event in constant time. Does nothing if it is not parked: one that is
/// already in a ready queue or an inbox still runs.
///
/// # Safety
/// `waiter` is not parked on a different event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_event_unpark(event: Ptr<Event>, waiter: Ptr<Waiter>) {
    event.unpark(waiter);
}
