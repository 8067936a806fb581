//! Waiters
//!
//! A waiter is a callback that can be parked on one event at a time. Every event fires its
//! waiters in the order they parked, and detaches each one first. So a callback may park its
//! waiter again or free it, unpark any other waiter, and signal the same event.

use core::cell::Cell;

#[cfg(feature = "XCO_MT")]
use super::Thread;
use crate::ptr::{Link, Out, Ptr};

/// A callback and its place in a waitlist, a ready queue or an inbox.
#[repr(C)]
pub struct Waiter {
    /// The waiter that fires after this one.
    pub next: Link<Waiter>,
    /// Not NULL exactly while parked. The first waiter of a list points at the last.
    pub prev: Link<Waiter>,
    /// Receives the event's payload. Call it through `xco_waiter_fire`.
    pub fire: Option<unsafe extern "C" fn(waiter: Ptr<Waiter>, value: usize)>,
    /// The thread that `fire` must run on, or NULL for whichever thread signals.
    #[cfg(feature = "XCO_MT")]
    pub home: Link<Thread>,
    /// The payload, while the waiter is in an inbox.
    #[cfg(feature = "XCO_MT")]
    pub value: Cell<usize>,
}

impl Waiter {
    pub(crate) const fn new(fire: Option<unsafe extern "C" fn(Ptr<Waiter>, usize)>) -> Self {
        Self {
            next: Cell::new(None),
            prev: Cell::new(None),
            fire,
            #[cfg(feature = "XCO_MT")]
            home: Cell::new(None),
            #[cfg(feature = "XCO_MT")]
            value: Cell::new(0),
        }
    }

    pub(crate) fn clear_links(&self) {
        self.next.set(None);
        self.prev.set(None);
    }
}

impl Ptr<Waiter> {
    /// Fires a waiter that is on no list, here or on its home thread.
    #[cfg_attr(standalone, inline(never))]
    pub(crate) fn fire(self, value: usize) {
        #[cfg(feature = "XCO_MT")]
        if let Some(home) = self.home.get().filter(|home| !home.is_current()) {
            self.value.set(value);
            return home.post(self);
        }
        self.fire_here(value);
    }

    #[inline]
    pub(crate) fn fire_here(self, value: usize) {
        let Some(fire) = self.fire else { misuse!("xco_waiter_fire", "the callback is NULL") };
        // SAFETY: a callback accepts the waiter that holds it.
        unsafe { fire(self, value) }
    }
}

/// Makes `waiter` a detached waiter that calls `fire`. Under `XCO_MT` it has no home.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_waiter_init(
    waiter: Out<Waiter>,
    fire: Option<unsafe extern "C" fn(waiter: Ptr<Waiter>, value: usize)>,
) {
    waiter.write(Waiter::new(fire));
}

/// Clears the waiter's links and calls it with `value`. Under `XCO_MT`, a waiter whose home is
/// not the current thread is posted there instead.
///
/// # Safety
/// No list still leads to `waiter`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_waiter_fire(waiter: Ptr<Waiter>, value: usize) {
    waiter.clear_links();
    waiter.fire(value);
}
