//! The bytes of a regular file, and the ways to change them.

use std::collections::btree_map::Entry;
use std::ops::Range;
use std::rc::Rc;

use super::history::{History, Resize};
use super::image::{Image, SECTOR, Sector, ZEROS, pieces, sectors_of};
use super::losses::{FileLosses, STORES};
use crate::sim::model::{Errno, Result, fail_if};

const MAX_LENGTH: u64 = i64::MAX as u64;

#[derive(Default)]
pub(crate) struct Contents {
    pub(super) visible: Image,
    pub(super) history: History,
}

/// EFBIG if no file can be that long.
pub(super) fn span(offset: u64, length: u64) -> Result<Range<u64>> {
    let end = offset.checked_add(length).filter(|&end| end <= MAX_LENGTH);
    Ok(offset..end.ok_or(Errno(libc::EFBIG))?)
}

impl Contents {
    pub fn length(&self) -> u64 {
        self.visible.length
    }

    pub fn sectors(&self) -> u64 {
        self.visible.sectors.len() as u64
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> usize {
        self.visible.read(offset, into)
    }

    /// Stops short once it has taken `room` new sectors.
    pub fn write(&mut self, offset: u64, bytes: &[u8], room: u64) -> Result<usize> {
        self.history.begin("write", offset..offset + bytes.len() as u64);
        self.put(offset, bytes, room)
    }

    fn put(&mut self, offset: u64, bytes: &[u8], mut room: u64) -> Result<usize> {
        let mut written = 0;
        for (number, in_sector, in_bytes) in pieces(offset, bytes.len()) {
            let sector = match self.visible.sectors.entry(number) {
                Entry::Occupied(old) => old.into_mut(),
                Entry::Vacant(hole) if room > 0 => {
                    room -= 1;
                    hole.insert(Rc::new(ZEROS))
                }
                Entry::Vacant(_) if written > 0 => break,
                Entry::Vacant(_) => return Err(Errno(libc::ENOSPC)),
            };
            written = in_bytes.end;
            Rc::make_mut(sector)[in_sector].copy_from_slice(&bytes[in_bytes]);
            self.history.record_write(number, &self.visible);
        }
        if written > 0 {
            self.grow(offset + written as u64);
        }
        Ok(written)
    }

    /// Writes the sectors in which `bytes` differ from the file, whether or not there is room.
    /// False if there are none.
    pub fn write_differences(&mut self, offset: u64, bytes: &[u8]) -> bool {
        let mut differs = false;
        self.history.begin(STORES, offset..offset + bytes.len() as u64);
        for (number, in_sector, in_bytes) in pieces(offset, bytes.len()) {
            let old = self.visible.sectors.get(&number).map_or(&ZEROS, |sector| sector);
            if old[in_sector] != bytes[in_bytes.clone()] {
                differs |= self.put(offset + in_bytes.start as u64, &bytes[in_bytes], 1).is_ok();
            }
        }
        differs
    }

    /// Fills the holes in a range with sectors of zeros, if there is room for them all.
    pub fn reserve(&mut self, bytes: &Range<u64>, room: u64) -> Result<()> {
        let numbers = sectors_of(bytes);
        let present = self.visible.sectors.range(numbers.clone()).count() as u64;
        fail_if(numbers.end - numbers.start - present > room, libc::ENOSPC)?;
        let zeros = Rc::new(ZEROS);
        for number in numbers {
            if !self.visible.sectors.contains_key(&number) {
                self.set(number, Some(Rc::clone(&zeros)));
            }
        }
        Ok(())
    }

    /// Makes a range read as zeros. With `frees`, the sectors that lie wholly in it become holes.
    pub fn clear(&mut self, bytes: &Range<u64>, frees: bool) {
        let mut left = sectors_of(bytes);
        while let Some((&number, old)) = self.visible.sectors.range(left.clone()).next() {
            let within = |at: u64| at.saturating_sub(number * SECTOR).min(SECTOR) as usize;
            let (part, mut new) = (within(bytes.start)..within(bytes.end), **old);
            let is_hole = frees && part.len() == new.len();
            new[part].fill(0);
            if is_hole || new != **old {
                self.set(number, (!is_hole).then(|| Rc::new(new)));
            }
            left.start = number + 1;
        }
    }

    fn set(&mut self, number: u64, sector: Option<Sector>) {
        self.visible.set(number, sector);
        self.history.record_write(number, &self.visible);
    }

    /// Unless the file grows, this also frees the room that is reserved beyond its end.
    pub fn set_length(&mut self, length: u64) {
        let old = self.length();
        self.history.begin("truncate", 0..0);
        if length > old {
            return self.grow(length);
        }
        let gone = self.visible.cut(length);
        if length < old || gone > 0 {
            self.history.record_cut(length, gone + 1);
        }
    }

    pub fn grow(&mut self, length: u64) {
        if length > self.length() {
            self.visible.length = length;
            self.history.record_resize(Resize::Grow(length));
        }
    }

    pub fn sync(&mut self, bytes: Range<u64>) {
        self.history.save(bytes, self.visible.length, None);
    }

    /// Syncs those sectors of a range for which `keep` says so. The others are never synced.
    pub fn sync_some(&mut self, bytes: Range<u64>, mut keep: impl FnMut() -> bool) {
        self.history.save(bytes, self.visible.length, Some(&mut keep));
    }

    /// Asks `keep` about each unsynced change.
    pub(super) fn crash(&mut self, is_ordered: bool, keep: impl FnMut() -> bool) -> FileLosses {
        let at_risk = self.history.at_risk(&self.visible);
        let cuts = self.history.crash(&mut self.visible, is_ordered, keep);
        at_risk.losses(&self.visible, cuts)
    }
}
