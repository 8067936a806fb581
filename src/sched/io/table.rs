//! What one scheduler knows about each descriptor number.

use core::cell::{Cell, Ref, RefCell};
use core::ffi::c_int;

use super::request::Request;
use crate::ptr::Ptr;
use crate::sched::os::Result;
use crate::wait::List;

pub(super) struct Entry {
    /// The unfinished requests, oldest first.
    pub(super) requests: List<Request>,
    /// The descriptor's tag when the rest was recorded.
    pub(super) tag: Cell<u32>,
    /// Counts registrations. An event from an earlier one is about some other file.
    pub(super) serial: Cell<u32>,
    /// The events that the poller was last armed for.
    pub(super) interest: Cell<c_int>,
    /// A read has emptied the socket, and the poller has not reported it since.
    pub(super) is_drained: Cell<bool>,
    /// The peer has hung up or sent urgent data, so a short read no longer means an empty socket.
    pub(super) is_irregular: Cell<bool>,
    /// It is to be closed as soon as the pool has finished with it.
    pub(super) is_closing: Cell<bool>,
}

impl Entry {
    fn new() -> Self {
        Self {
            requests: List::new(),
            tag: Cell::new(0),
            serial: Cell::new(0),
            interest: Cell::new(0),
            is_drained: Cell::new(false),
            is_irregular: Cell::new(false),
            is_closing: Cell::new(false),
        }
    }

    pub(super) fn retag(&self, tag: u32) {
        self.tag.set(tag);
        self.interest.set(0);
        self.is_drained.set(false);
        self.is_irregular.set(false);
    }

    /// The request whose turn it is to wait for `events`.
    pub(super) fn first_in_line(&self, events: c_int) -> Option<Ptr<Request>> {
        self.requests.iter().find(|request| request.takes_turns() && request.events() == events)
    }
}

/// No entry is borrowed across a callback, since that may grow the table.
#[derive(Default)]
pub(super) struct Table(RefCell<Vec<Entry>>);

impl Table {
    #[inline]
    pub(super) fn get(&self, fd: c_int) -> Option<Ref<'_, Entry>> {
        Ref::filter_map(self.0.borrow(), |entries| entries.get(fd as usize)).ok()
    }

    /// `fd` is open, which bounds the table.
    #[inline]
    pub(super) fn get_or_add(&self, fd: c_int) -> Result<Ref<'_, Entry>> {
        let missing = (fd as usize + 1).saturating_sub(self.len());
        if missing > 0 {
            let mut entries = self.0.borrow_mut();
            entries.try_reserve(missing)?;
            entries.resize_with(fd as usize + 1, Entry::new);
        }
        Ok(Ref::map(self.0.borrow(), |entries| &entries[fd as usize]))
    }

    pub(super) fn len(&self) -> usize {
        self.0.borrow().len()
    }
}
