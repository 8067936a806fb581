//! The unfinished requests on one descriptor number.

use core::cell::Cell;

use super::waiter::IoWaiter;
use crate::ptr::Ptr;
use crate::sched::driver::{Direction, Request};
use crate::sched::util::List;

#[derive(Default)]
pub(super) struct Lines {
    /// Bytes must keep their order, so the driver has only the first of each of these two.
    readers: List<IoWaiter>,
    writers: List<IoWaiter>,
    /// Polls and calls on files. The driver has them all.
    unordered: List<IoWaiter>,
    /// The descriptor's tag when the latest request came.
    pub(super) tag: Cell<u32>,
    /// It is to be closed as soon as the pool has finished with it.
    pub(super) is_closing: Cell<bool>,
}

impl Lines {
    #[inline]
    pub(super) fn line_for(&self, request: &Request) -> &List<IoWaiter> {
        match request.direction() {
            Some(Direction::In) => &self.readers,
            Some(Direction::Out) => &self.writers,
            None => &self.unordered,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// The waiter that was just yielded may leave its line, but no other.
    pub(super) fn iter(&self) -> impl Iterator<Item = Ptr<IoWaiter>> + use<> {
        self.readers.iter().chain(self.writers.iter()).chain(self.unordered.iter())
    }
}
