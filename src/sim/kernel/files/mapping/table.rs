//! Which addresses show which files. Hosts share an address space, so a run has one such table.

use core::cell::{OnceCell, RefCell};
use core::ffi::c_int;
use core::ops::Range;
use std::collections::BTreeMap;
use std::rc::Rc;

use super::arena::{Arena, END};
use super::mirror::MappedFile;
use crate::sched::sys::Result;
use crate::sim::kernel::files::DiskFile;
use crate::sim::model::disk::overlap;

/// Whole pages that show consecutive bytes of a file.
#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<usize>,
    pub offset: u64,
    pub protection: c_int,
    pub file: Rc<MappedFile>,
    /// As on Linux, a mapping keeps its open file description, and so the locks of that.
    pub description: Rc<DiskFile>,
}

impl Mapping {
    pub fn is_writable(&self) -> bool {
        self.protection & libc::PROT_WRITE != 0
    }

    pub fn bytes(&self) -> Range<u64> {
        self.offset..self.offset + self.addresses.len() as u64
    }

    pub fn addresses_of(&self, bytes: &Range<u64>) -> Range<usize> {
        let address = |at: u64| self.addresses.start + (at - self.offset) as usize;
        address(bytes.start)..address(bytes.end)
    }

    /// The part that lies at these addresses.
    fn part(&self, addresses: &Range<usize>) -> Option<Self> {
        let addresses = overlap(&self.addresses, addresses)?;
        let offset = self.offset + (addresses.start - self.addresses.start) as u64;
        Some(Self { addresses, offset, ..self.clone() })
    }

    /// The part that shows these pages of the file.
    pub fn showing(&self, bytes: &Range<u64>) -> Option<Self> {
        self.part(&self.addresses_of(&overlap(&self.bytes(), bytes)?))
    }

    /// Whether Linux would make one mapping of the two.
    pub fn is_continued_by(&self, next: &Self) -> bool {
        (self.addresses.end, self.bytes().end) == (next.addresses.start, next.offset)
            && self.protection == next.protection
            && Rc::ptr_eq(&self.description, &next.description)
    }

    /// Makes its pages show the file, or else give `SIGBUS` as those beyond a file's end do.
    pub fn connect(&self, is_in_file: bool) -> Result<()> {
        let place = (self.addresses.start, self.addresses.len());
        let at = self.offset + if is_in_file { self.file.slot } else { END };
        // SAFETY: the addresses are this mapping's.
        unsafe { self.file.arena.map(place, self.protection, libc::MAP_FIXED, at) }.map(drop)
    }
}

#[derive(Default)]
pub struct Mappings {
    by_start: RefCell<BTreeMap<usize, Mapping>>,
    arena: OnceCell<Rc<Arena>>,
}

impl Mappings {
    pub(super) fn arena(&self) -> Result<Rc<Arena>> {
        let arena = self.arena.get().cloned().map_or_else(|| Arena::new().map(Rc::new), Ok)?;
        Ok(self.arena.get_or_init(|| arena).clone())
    }

    pub(super) fn at(&self, start: usize) -> Mapping {
        self.by_start.borrow()[&start].clone()
    }

    /// The parts of mappings that lie in a range, lowest first. If there are none it allocates
    /// nothing, since the caller may be `malloc`, even one that this table has called.
    pub(super) fn within(&self, addresses: &Range<usize>) -> Vec<Mapping> {
        let Ok(all) = self.by_start.try_borrow() else { return Vec::new() };
        let below = all.range(..addresses.end).rev();
        let mut parts = Vec::from_iter(below.map_while(|(_, mapping)| mapping.part(addresses)));
        parts.reverse();
        parts
    }

    pub(super) fn insert(&self, mapping: Mapping) {
        mapping.file.starts.borrow_mut().insert(mapping.addresses.start);
        mapping.file.writable.update(|count| count + usize::from(mapping.is_writable()));
        self.by_start.borrow_mut().insert(mapping.addresses.start, mapping);
    }

    /// Takes out a part that `within` has given, and leaves the rest of its mapping.
    pub(super) fn remove(&self, part: &Mapping) {
        let mut all = self.by_start.borrow_mut();
        let start = all.range(..=part.addresses.start).next_back().map(|(&start, _)| start);
        let whole = start.and_then(|start| all.remove(&start)).expect("the part is in the table");
        drop(all);
        whole.file.starts.borrow_mut().remove(&whole.addresses.start);
        whole.file.writable.update(|count| count - usize::from(whole.is_writable()));
        let around = [0..part.addresses.start, part.addresses.end..usize::MAX];
        around.iter().filter_map(|side| whole.part(side)).for_each(|rest| self.insert(rest));
    }
}
