//! A file that has shared mappings, and how its slot of the arena is kept the same as the disk.

use core::any::Any;
use core::cell::{Cell, RefCell};
use core::ops::Range;
use std::collections::BTreeSet;
use std::rc::{Rc, Weak};

use super::arena::{Arena, SLOT};
use super::table::Mapping;
use crate::sched::sys::{Result, page_size};
use crate::sim::kernel::Host;
use crate::sim::kernel::files::disk_of;
use crate::sim::model::disk::{Mirror, Node, Ranges, overlap};

/// How many bytes are copied or compared at a time. To compare no more than this is quicker than
/// to ask which pages have been touched.
const CHUNK: u64 = 64 << 10;
/// How many pages are asked about at a time.
const PAGES_AT_ONCE: u64 = 4096;

pub struct MappedFile {
    host: Rc<Host>,
    node: Rc<Node>,
    pub arena: Rc<Arena>,
    /// Where its slot starts in the arena.
    pub slot: u64,
    /// The parts that have been mapped. The rest of the slot is left empty.
    loaded: RefCell<Ranges>,
    /// The length that the slot and the mappings show.
    length: Cell<u64>,
    /// The addresses of its mappings, and how many of those can be stored into.
    pub starts: RefCell<BTreeSet<usize>>,
    pub writable: Cell<usize>,
}

fn chunks(range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let end = range.end;
    range.step_by(CHUNK as usize).map(move |start| start..end.min(start + CHUNK))
}

fn buffer_for(range: &Range<u64>) -> Vec<u8> {
    vec![0; (range.end - range.start) as usize]
}

impl MappedFile {
    pub fn of(host: &Rc<Host>, node: &Rc<Node>) -> Result<Rc<Self>> {
        if let Some(known) = host.disk.mirror_of(node).and_then(Self::behind) {
            return Ok(known);
        }
        let arena = host.world.mappings.arena()?;
        let (slot, length) = (arena.take_slot()?, Cell::new(node.length().min(SLOT)));
        let (loaded, starts, writable) = Default::default();
        let (host, node) = (host.clone(), node.clone());
        let this = Rc::new(Self { host, node, arena, slot, loaded, length, starts, writable });
        this.host.disk.set_mirror(&this.node, Some(Rc::downgrade(&this) as Weak<dyn Mirror>));
        Ok(this)
    }

    pub fn behind(mirror: Rc<dyn Mirror>) -> Option<Rc<Self>> {
        (mirror as Rc<dyn Any>).downcast().ok()
    }

    pub fn mappings(&self) -> Vec<Mapping> {
        self.starts.borrow().iter().map(|&start| self.host.world.mappings.at(start)).collect()
    }

    /// Where the last page ends that has bytes of the file. An access beyond gives `SIGBUS`.
    pub fn end_of_pages(&self) -> u64 {
        self.length.get().next_multiple_of(page_size() as u64)
    }

    /// Copies a range into the slot, unless it is there. Holes are passed over.
    pub fn load(&self, bytes: Range<u64>) {
        for gap in self.loaded.borrow().gaps(bytes.clone()) {
            let (mut at, end) = (gap.start, gap.end.min(self.length.get()));
            while let Some(data) = self.node.peek_data(at).filter(|&data| data < end) {
                at = end.min(data + CHUNK);
                self.copy_to_slot(data..at);
            }
        }
        self.loaded.borrow_mut().insert(bytes);
    }

    fn copy_to_slot(&self, bytes: Range<u64>) {
        let mut buffer = buffer_for(&bytes);
        let count = self.node.peek(bytes.start, &mut buffer).unwrap_or(0);
        self.arena.write(self.slot + bytes.start, &buffer[..count]);
    }

    fn copy_to_disk(&self, bytes: Range<u64>) {
        let mut buffer = buffer_for(&bytes);
        self.arena.read(self.slot + bytes.start, &mut buffer);
        disk_of(&self.host).absorb(&self.node, bytes.start, &buffer);
    }

    /// Hands the disk what has been stored through one mapping.
    pub fn collect_from(&self, mapping: &Mapping) {
        if !mapping.is_writable() {
            return;
        }
        let (page, length) = (page_size() as u64, self.length.get());
        let (mut at, end) = (mapping.offset, mapping.bytes().end.min(self.end_of_pages()));
        while let Some(start) = self.arena.next_used(self.slot + at).map(|used| used - self.slot)
            && start < end
        {
            at = end.min(start + PAGES_AT_ONCE * page);
            let touched = self.arena.take_touched(mapping.addresses_of(&(start..at)));
            let pages = (start..at).step_by(page as usize).zip(touched).filter(|it| it.1);
            pages.for_each(|(start, _)| self.copy_to_disk(start..length.min(start + page)));
        }
    }
}

impl Mirror for MappedFile {
    fn collect(&self, bytes: Range<u64>) {
        let Some(bytes) = overlap(&bytes, &(0..self.length.get())) else { return };
        if self.writable.get() == 0 {
            return;
        }
        if bytes.end - bytes.start <= CHUNK {
            return self.loaded.borrow().within(bytes).for_each(|part| self.copy_to_disk(part));
        }
        let page = page_size() as u64;
        let pages = bytes.start / page * page..bytes.end.next_multiple_of(page);
        let parts = self.mappings().into_iter().filter_map(|mapping| mapping.showing(&pages));
        parts.for_each(|part| self.collect_from(&part));
    }

    fn resized(&self) {
        let (new, old_end) = (self.node.length().min(SLOT), self.end_of_pages());
        let old = self.length.replace(new);
        // What was stored beyond the end of the last page is no part of the file.
        if new != old && old.min(new) < old_end {
            self.arena.clear(self.slot + old.min(new)..self.slot + old_end);
        }
        let pages = old_end.min(self.end_of_pages())..old_end.max(self.end_of_pages());
        if !pages.is_empty() {
            let parts = self.mappings().into_iter().filter_map(|mapping| mapping.showing(&pages));
            parts.for_each(|part| part.connect(new > old).expect("no room to map a file's pages"));
        }
    }

    fn written(&self, bytes: Range<u64>) {
        self.loaded.borrow().within(bytes).flat_map(chunks).for_each(|it| self.copy_to_slot(it));
    }

    fn cleared(&self, bytes: Range<u64>) {
        if let Some(Range { start, end }) = overlap(&bytes, &(0..SLOT)) {
            self.arena.clear(self.slot + start..self.slot + end);
        }
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        self.host.disk.set_mirror(&self.node, None);
        self.arena.free_slot(self.slot);
    }
}
