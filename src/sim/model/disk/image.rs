//! One state of a regular file: its sectors and its length.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

/// The smallest unit that a disk may have for what reaches it whole or not at all.
pub(crate) const SECTOR: u64 = 512;
/// The unit in which a file has holes, and in which the disk reports its size.
pub(crate) const BLOCK: u64 = 4096;

pub(super) const ZEROS: [u8; SECTOR as usize] = [0; _];

/// Never changed while it is shared, so that both states and the changes between them can have it.
pub(super) type Sector = Rc<[u8; SECTOR as usize]>;

/// A sector that is not in the map reads as zeros. Those beyond the length are reserved room.
#[derive(Default)]
pub(super) struct Image {
    pub sectors: BTreeMap<u64, Sector>,
    pub length: u64,
}

/// The numbers of the sectors that hold a range of bytes.
pub(super) fn sectors_of(bytes: &Range<u64>) -> Range<u64> {
    bytes.start / SECTOR..bytes.end.div_ceil(SECTOR)
}

/// Splits `length` bytes at `offset` by sector. Each piece is the sector's number, the range within
/// the sector, and the range within the bytes.
pub(super) fn pieces(
    offset: u64,
    length: usize,
) -> impl Iterator<Item = (u64, Range<usize>, Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset + done as u64;
        let start = (at % SECTOR) as usize;
        let count = (SECTOR as usize - start).min(length - done);
        done += count;
        (count > 0).then(|| (at / SECTOR, start..start + count, done - count..done))
    })
}

/// Clears what lies beyond `length` in the sector where a file of that length ends.
pub(super) fn trim(sector: &mut Sector, length: u64) {
    Rc::make_mut(sector)[(length % SECTOR) as usize..].fill(0);
}

impl Image {
    pub fn read(&self, offset: u64, into: &mut [u8]) -> usize {
        let count = self.length.saturating_sub(offset).min(into.len() as u64) as usize;
        for (number, in_sector, in_bytes) in pieces(offset, count) {
            match self.sectors.get(&number) {
                Some(sector) => into[in_bytes].copy_from_slice(&sector[in_sector]),
                None => into[in_bytes].fill(0),
            }
        }
        count
    }

    /// `None` makes a hole.
    pub fn set(&mut self, number: u64, sector: Option<Sector>) {
        match sector {
            Some(sector) => self.sectors.insert(number, sector),
            None => self.sectors.remove(&number),
        };
    }

    /// Returns how many sectors have gone.
    pub fn cut(&mut self, length: u64) -> u64 {
        let before = self.sectors.len();
        self.length = length;
        while let Some(last) = self.sectors.last_entry()
            && *last.key() >= length.div_ceil(SECTOR)
        {
            last.remove();
        }
        if let Some(last) = self.sectors.get_mut(&(length / SECTOR)) {
            trim(last, length);
        }
        (before - self.sectors.len()) as u64
    }

    /// Takes over what `other` has in these sectors.
    pub fn restore(&mut self, other: &Self, numbers: Range<u64>) {
        while let Some((&number, _)) = self.sectors.range(numbers.clone()).next() {
            self.sectors.remove(&number);
        }
        self.sectors.extend(other.sectors.range(numbers).map(|(&at, it)| (at, Rc::clone(it))));
    }

    /// As `SEEK_DATA`.
    pub fn next_data(&self, offset: u64) -> Option<u64> {
        let (number, _) = self.sectors.range(offset / BLOCK * BLOCK / SECTOR..).next()?;
        Some(offset.max(number * SECTOR / BLOCK * BLOCK)).filter(|&found| found < self.length)
    }

    /// As `SEEK_HOLE`, for which a file ends in a hole.
    pub fn next_hole(&self, offset: u64) -> Option<u64> {
        let mut at = Some(offset).filter(|&offset| offset < self.length)?;
        while self.next_data(at) == Some(at) {
            at = (at / BLOCK + 1) * BLOCK;
        }
        Some(at.min(self.length))
    }
}
