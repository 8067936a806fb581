//! The bytes of a regular file, and the changes to them that a crash could lose.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::sim::model::{Errno, Result};

/// The unit that reaches the disk whole or not at all.
pub(super) const SECTOR: u64 = 512;
const MAX_LENGTH: u64 = i64::MAX as u64;
/// With more unsynced changes than this, the older half reaches the disk by itself, as under a
/// kernel's write-back. That bounds the memory of a program that never syncs.
pub(super) const MAX_UNSYNCED: usize = 1 << 16;

/// Never changed once made, so that both states and the changes between them can share it.
type Sector = Rc<[u8; SECTOR as usize]>;

#[derive(Clone)]
enum Change {
    /// A sector's number, and all that it held after a write.
    Write(u64, Sector),
    Grow(u64),
    /// The bytes go together with the length: a crash cannot undo only one of the two.
    Cut(u64),
}

/// One state of a file. A sector that is not in the map reads as zeros.
#[derive(Clone, Default)]
struct Image {
    sectors: BTreeMap<u64, Sector>,
    length: u64,
}

impl Image {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Write(number, sector) => drop(self.sectors.insert(number, sector)),
            Change::Grow(length) => self.length = self.length.max(length),
            Change::Cut(length) => self.cut(length),
        }
    }

    fn cut(&mut self, length: u64) {
        self.length = length;
        self.sectors.split_off(&length.div_ceil(SECTOR));
        if let Some(last) = self.sectors.get_mut(&(length / SECTOR)) {
            Rc::make_mut(last)[(length % SECTOR) as usize..].fill(0);
        }
    }
}

#[derive(Default)]
pub(crate) struct Contents {
    visible: Image,
    synced: Image,
    /// Oldest first.
    unsynced: Vec<Change>,
}

/// Splits `length` bytes at `offset` by sector. Each piece is the sector's number, the range within
/// the sector, and the range within the bytes.
fn pieces(offset: u64, length: usize) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let start = (at % SECTOR) as usize;
        let count = (SECTOR as usize - start).min(length - done);
        done += count;
        (count > 0).then(|| (at / SECTOR, start..start + count, done - count..done))
    })
}

fn end_of(offset: u64, length: u64) -> Result<u64> {
    offset.checked_add(length).filter(|&end| end <= MAX_LENGTH).ok_or(Errno(libc::EFBIG))
}

impl Contents {
    pub fn length(&self) -> u64 {
        self.visible.length
    }

    pub fn sectors(&self) -> u64 {
        self.visible.sectors.len() as u64
    }

    pub fn is_synced(&self) -> bool {
        self.unsynced.is_empty()
    }

    pub fn read(&self, offset: u64, into: &mut [u8]) -> usize {
        let count = self.length().saturating_sub(offset).min(into.len() as u64) as usize;
        for (number, in_sector, in_bytes) in pieces(offset, count) {
            match self.visible.sectors.get(&number) {
                Some(sector) => into[in_bytes].copy_from_slice(&sector[in_sector]),
                None => into[in_bytes].fill(0),
            }
        }
        count
    }

    /// Stops short once it has taken `room` new sectors.
    pub fn write(&mut self, offset: u64, bytes: &[u8], mut room: u64) -> Result<usize> {
        end_of(offset, bytes.len() as u64)?;
        let mut written = 0;
        for (number, in_sector, in_bytes) in pieces(offset, bytes.len()) {
            let mut sector = match self.visible.sectors.get(&number) {
                Some(old) => **old,
                None if room > 0 => {
                    room -= 1;
                    [0; SECTOR as usize]
                }
                None if written > 0 => break,
                None => return Err(Errno(libc::ENOSPC)),
            };
            written = in_bytes.end;
            sector[in_sector].copy_from_slice(&bytes[in_bytes]);
            self.change(Change::Write(number, Rc::new(sector)));
        }
        if written > 0 {
            self.grow(offset + written as u64);
        }
        Ok(written)
    }

    /// Fills the holes in a range with sectors of zeros, if there is room for them all.
    pub fn reserve(&mut self, offset: u64, length: u64, room: u64) -> Result<()> {
        let end = end_of(offset, length)?;
        let numbers = offset / SECTOR..end.div_ceil(SECTOR);
        let present = self.visible.sectors.range(numbers.clone()).count() as u64;
        if numbers.end - numbers.start - present > room {
            return Err(Errno(libc::ENOSPC));
        }
        let zeros = Rc::new([0; SECTOR as usize]);
        for number in numbers {
            if !self.visible.sectors.contains_key(&number) {
                self.change(Change::Write(number, Rc::clone(&zeros)));
            }
        }
        self.grow(end);
        Ok(())
    }

    pub fn set_length(&mut self, length: u64) -> Result<()> {
        if end_of(length, 0)? < self.length() {
            self.change(Change::Cut(length));
        }
        self.grow(length);
        Ok(())
    }

    fn grow(&mut self, length: u64) {
        if length > self.length() {
            self.change(Change::Grow(length));
        }
    }

    fn change(&mut self, change: Change) {
        if self.unsynced.len() == MAX_UNSYNCED {
            self.unsynced.drain(..MAX_UNSYNCED / 2).for_each(|old| self.synced.apply(old));
        }
        self.visible.apply(change.clone());
        self.unsynced.push(change);
    }

    pub fn sync(&mut self) {
        self.settle(|_| true);
    }

    /// Syncs the length, and the writes for which `keep` says so. The others are never synced.
    pub fn fail_sync(&mut self, mut keep: impl FnMut() -> bool) {
        self.settle(|change| !matches!(change, Change::Write(..)) || keep());
    }

    /// Asks `keep` about each unsynced change, oldest first.
    pub fn crash(&mut self, mut keep: impl FnMut() -> bool) {
        self.settle(|_| keep());
        // Sectors beyond the end may have survived a growth that did not.
        self.synced.cut(self.synced.length);
        self.visible = self.synced.clone();
    }

    fn settle(&mut self, keep: impl FnMut(&Change) -> bool) {
        self.unsynced.drain(..).filter(keep).for_each(|change| self.synced.apply(change));
    }
}
