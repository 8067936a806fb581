//! Code that cannot be parked, and wants a lock that a fiber of its own thread holds. If it blocked
//! the thread, that fiber would never run again.

use super::owner;
use crate::ptr::Ptr;
use crate::sched::fiber::Fiber;
use crate::sched::report::dump;
use crate::sched::sync::waiters::Subject;

/// A fiber of the calling thread that holds the lock, and is not running.
pub(crate) fn parked_holder_of(lock: usize) -> Option<Ptr<Fiber>> {
    let found = core::cell::Cell::new(None);
    if owner::this_thread() != 0 {
        owner::for_each(owner::this_thread(), |sched| {
            let holder = sched.executor.holder_of(lock).filter(|fiber| !fiber.is_on_thread());
            found.set(found.get().or(holder));
        });
    }
    found.get()
}

/// Call it before the thread is blocked for the lock.
pub(crate) fn stop_if_holder_is_parked(lock: Subject) {
    if let Some(holder) = parked_holder_of(lock.address) {
        dump::stop_for_lock(lock, holder);
    }
}
