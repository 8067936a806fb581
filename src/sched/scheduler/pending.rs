//! The I/O ops that have been submitted and not started, by descriptor.
//!
//! A call on a descriptor must not overtake such an op, and a close must end it. Neither should
//! have to look at the ops on other descriptors, of which one pass may submit thousands.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;

use crate::ptr::Ptr;
use crate::sched::reactor::IoWaiter;
use crate::sched::util::List;

/// A hash table that chains the ops' own waiters, in the order of submission. An op's descriptor
/// may be any number at all, so it cannot index an array.
#[derive(Default)]
pub(super) struct Pending {
    /// A power of two of them, or none while `single` serves.
    buckets: RefCell<Vec<List<IoWaiter>>>,
    /// Submitting an op cannot fail, so there is always one bucket that needs no allocation.
    single: List<IoWaiter>,
    count: Cell<usize>,
}

const FEW: usize = 8;

impl Pending {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.count.get() == 0
    }

    fn with_bucket<R>(&self, fd: c_int, visit: impl FnOnce(&List<IoWaiter>) -> R) -> R {
        let buckets = self.buckets.borrow();
        visit(buckets.get(fd as usize & buckets.len().wrapping_sub(1)).unwrap_or(&self.single))
    }

    pub(super) fn add(&self, waiter: Ptr<IoWaiter>) {
        let count = self.count.replace(self.count.get() + 1);
        if count >= FEW && count.is_power_of_two() && count >= self.buckets.borrow().len() {
            self.grow(4 * count);
        }
        self.file(waiter);
    }

    fn file(&self, waiter: Ptr<IoWaiter>) {
        self.with_bucket(waiter.request.fd(), |bucket| bucket.push(waiter));
    }

    /// If there is no memory, the chains are just longer.
    #[cold]
    fn grow(&self, length: usize) {
        let mut buckets = Vec::new();
        if buckets.try_reserve_exact(length).is_ok() {
            buckets.resize_with(length, List::new);
            let old = self.buckets.replace(buckets);
            old.iter().chain([&self.single]).flat_map(List::take).for_each(|it| self.file(it));
        }
    }

    pub(super) fn remove(&self, waiter: Ptr<IoWaiter>) {
        self.count.set(self.count.get() - 1);
        self.with_bucket(waiter.request.fd(), |bucket| bucket.remove(waiter));
    }

    pub(super) fn clear(&self) {
        if self.count.take() > 0 {
            self.buckets.take();
            let _ = self.single.take();
        }
    }

    /// The oldest op on `fd`.
    pub(super) fn first(&self, fd: c_int) -> Option<Ptr<IoWaiter>> {
        self.with_bucket(fd, |bucket| bucket.iter().find(|waiter| waiter.request.fd() == fd))
    }
}
