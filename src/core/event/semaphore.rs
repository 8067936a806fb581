//! Semaphores and mutexes
//!
//! A ready poll of a semaphore's event takes one permit, and a waiter that fires has been given
//! one. The payload is 0. Permits go to waiters in the order they parked.

use core::cell::Cell;

use crate::ptr::{Out, Ptr, Size, store};
use crate::wait::{Event, EventVtable, Line, Tail, WaitList, Waiter};

#[repr(C)]
pub struct Semaphore {
    pub acquire: Event,
    /// The permits that nobody holds.
    pub permits: Cell<Size>,
    pub head: WaitList,
    pub tail: Tail,
}

/// A semaphore with one permit, to guard a section that spans waits. It is not recursive.
pub type Mutex = Semaphore;

#[unsafe(no_mangle)]
pub static xco__semaphore_acquire_vt: EventVtable = EventVtable::of(poll, unpark);

extern "C" fn poll(
    semaphore: Ptr<Semaphore>,
    out: Option<Out<usize>>,
    waiter: Option<Ptr<Waiter>>,
) -> bool {
    if !semaphore.take_permit() {
        semaphore.waiters().park(waiter);
        return false;
    }
    store(out, 0);
    true
}

extern "C" fn unpark(semaphore: Ptr<Semaphore>, waiter: Ptr<Waiter>) {
    semaphore.waiters().unpark(waiter);
}

impl Semaphore {
    pub(crate) fn new(permits: usize) -> Self {
        Self {
            acquire: Event::new(&xco__semaphore_acquire_vt),
            permits: Cell::new(permits),
            head: WaitList::new(),
            tail: Tail::new(),
        }
    }

    #[inline(always)]
    pub(crate) fn take_permit(&self) -> bool {
        self.permits.get().checked_sub(1).map(|left| self.permits.set(left)).is_some()
    }

    fn waiters(&self) -> Line<'_> {
        Line(&self.head, &self.tail)
    }
}

impl Ptr<Semaphore> {
    pub(crate) fn release(self, count: usize) {
        for given in 0..count {
            let Some(waiter) = self.waiters().pop() else {
                return self.permits.set(self.permits.get().saturating_add(count - given));
            };
            waiter.fire(0);
        }
    }
}

/// Makes `semaphore` a semaphore with `permits` permits and no waiters.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_semaphore_init(semaphore: Out<Semaphore>, permits: Size) {
    semaphore.write(Semaphore::new(permits));
}

/// The event that acquires one permit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_semaphore_event(semaphore: Ptr<Semaphore>) -> Ptr<Event> {
    field!(semaphore, acquire)
}

/// Gives out `count` permits, each to whoever is then first in line, or else to `permits`, which
/// stops at `SIZE_MAX`.
///
/// # Safety
/// Only the callback that receives the last of them may free the semaphore.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_semaphore_release(semaphore: Ptr<Semaphore>, count: Size) {
    semaphore.release(count);
}

/// Makes `mutex` an unlocked mutex.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_mutex_init(mutex: Out<Mutex>) {
    mutex.write(Semaphore::new(1));
}

/// The event that locks the mutex.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_mutex_event(mutex: Ptr<Mutex>) -> Ptr<Event> {
    field!(mutex, acquire)
}

/// Unlocks the mutex, or passes it to the first waiter.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn xco_mutex_release(mutex: Ptr<Mutex>) {
    mutex.release(1);
}
