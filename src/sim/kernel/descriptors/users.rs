//! The calls that are waiting on descriptors, and what a close does to them.
//!
//! As on Linux, such a call keeps its open file and goes on working on it. But a fiber's call ends
//! if its own thread closes the descriptor, as it does with xco-hook.

use core::cell::{Cell, RefCell};
use core::ffi::c_int;
use std::rc::{Rc, Weak};

use super::Entry;
use crate::sched::sys::{Errno, Result};
use crate::sim::kernel::{Process, Thread, Ticket};
use crate::sim::model::{File, Watcher};

/// Like a ticket, it is void once its call is over, so it may be left with any descriptor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct UserId {
    slot: u32,
    serial: u32,
}

impl UserId {
    /// Its key in `Process::files_in_use`. It is odd, and so not the address of a request.
    fn key(self) -> usize {
        self.slot as usize * 2 + 1
    }
}

#[derive(Default)]
struct Slot {
    serial: u32,
    /// If the caller is a fiber: its thread, and what wakes it.
    fiber: Option<(Weak<Thread>, Watcher)>,
    keeps_files: bool,
}

#[derive(Default)]
pub struct Users {
    slots: RefCell<Vec<Slot>>,
    free: RefCell<Vec<u32>>,
}

/// One call. It owns nothing, so the frame that it lies in need never be resumed.
pub struct User<'a> {
    process: &'a Process,
    /// It gets one when it first waits.
    id: Cell<Option<UserId>>,
}

impl<'a> User<'a> {
    #[inline]
    pub fn new(process: &'a Process) -> Self {
        Self { process, id: Cell::new(None) }
    }

    fn id(&self) -> UserId {
        self.id.get().unwrap_or_else(|| {
            let users = &self.process.descriptors.users;
            let mut slots = users.slots.borrow_mut();
            let slot = users.free.borrow_mut().pop().unwrap_or_else(|| {
                slots.push(Slot::default());
                slots.len() as u32 - 1
            });
            let id = UserId { slot, serial: slots[slot as usize].serial };
            self.id.set(Some(id));
            id
        })
    }

    /// Has the ticket used when the descriptor's file changes, or a close ends the call.
    pub fn watch_descriptor(&self, fd: c_int, ticket: Ticket) {
        let (process, id) = (self.process, self.id());
        let mut slots = process.descriptors.users.slots.borrow_mut();
        let thread = process.caller().fiber().and(process.thread());
        slots[id.slot as usize].fiber = thread.map(|it| (it.this.clone(), process.watcher(ticket)));
        let _ = process.descriptors.with(fd, |entry| {
            entry.users.retain(|&it| it != id && slots[it.slot as usize].serial == it.serial);
            entry.users.push(id);
        });
        process.watch(fd, ticket);
    }

    /// Keeps the file open until the call is over.
    pub fn keep(&self, file: Rc<dyn File>) {
        self.process.keep_for(self.id(), file);
    }

    pub fn kept(&self) -> Result<Rc<dyn File>> {
        let (key, files) = (self.id.get().map(UserId::key), self.process.files_in_use.borrow());
        files.iter().find(|it| Some(it.0) == key).map(|it| it.1.clone()).ok_or(Errno::BADF)
    }

    /// The file of a call on one descriptor, which had this serial when the call began.
    #[inline]
    pub fn file(&self, fd: c_int, serial: u32) -> Result<Rc<dyn File>> {
        self.process.descriptors.get_same(fd, serial).or_else(|_| self.kept())
    }

    /// Has the ticket used when the file of a call on one descriptor changes.
    pub fn watch(&self, fd: c_int, serial: u32, ticket: Ticket) {
        if self.process.descriptors.serial(fd) != Ok(serial) {
            return self.watch_kept(ticket);
        }
        self.watch_descriptor(fd, ticket);
    }

    pub fn watch_kept(&self, ticket: Ticket) {
        if let Ok(file) = self.kept() {
            file.signal().inspect(|signal| signal.watch(self.process.watcher(ticket)));
        }
    }

    fn end(&self, id: UserId) {
        let users = &self.process.descriptors.users;
        let next = Slot { serial: id.serial.wrapping_add(1), ..Slot::default() };
        let old = core::mem::replace(&mut users.slots.borrow_mut()[id.slot as usize], next);
        users.free.borrow_mut().push(id.slot);
        if old.keeps_files {
            self.process.files_in_use.borrow_mut().retain(|it| it.0 != id.key());
        }
    }
}

impl Drop for User<'_> {
    #[inline]
    fn drop(&mut self) {
        self.id.get().inspect(|&id| self.end(id));
    }
}

impl Process {
    fn keep_for(&self, id: UserId, file: Rc<dyn File>) {
        self.descriptors.users.slots.borrow_mut()[id.slot as usize].keeps_files = true;
        self.files_in_use.borrow_mut().push((id.key(), file));
    }

    /// Deals with the calls that are waiting on a descriptor which has been closed.
    pub fn dismiss_users(&self, entry: &Entry) {
        // A thread that has ended ran a scheduler for a while, on behalf of another.
        let is_closer = |thread: &Weak<Thread>| {
            thread.strong_count() == 0 || self.thread().is_some_and(|it| it.this.ptr_eq(thread))
        };
        for &id in &entry.users {
            let slots = self.descriptors.users.slots.borrow();
            let slot = Some(&slots[id.slot as usize]).filter(|slot| slot.serial == id.serial);
            let Some(fiber) = slot.map(|slot| slot.fiber.clone()) else { continue };
            drop(slots);
            match fiber {
                Some((thread, watcher)) if is_closer(&thread) => watcher.tell(),
                _ => self.keep_for(id, entry.file.clone()),
            }
        }
    }
}
