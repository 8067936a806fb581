//! The synced state of a regular file, and the changes since then, which a crash could lose.
//!
//! Each change has a stamp. Stamps count up over the whole disk, and so tell which is the older.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::ops::Range;

use super::image::{Image, SECTOR, Sector, sectors_of, trim};
use super::ranges::{EVERYTHING, Ranges};

/// With more unsynced changes than this, the older half reaches the disk by itself, as under a
/// kernel's write-back.
pub(super) const MAX_UNSYNCED: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(super) enum Resize {
    Grow(u64),
    /// The bytes go together with the length: a crash cannot undo only one of the two. `weight` is
    /// one more than the number of sectors that it took away.
    Cut {
        length: u64,
        weight: u64,
    },
}

#[derive(Default)]
pub(super) struct History {
    synced: Image,
    /// All that a sector held after each write, by its number and the stamp. `None` is a hole.
    writes: BTreeMap<(u64, u64), Option<Sector>>,
    /// Newer writes, oldest first. They move to the map only when a range has to be looked up.
    recent: Vec<((u64, u64), Option<Sector>)>,
    /// With their stamps, oldest first.
    resizes: VecDeque<(u64, Resize)>,
    /// The sum over the cuts among `resizes`.
    weight_of_cuts: u64,
    /// The sectors that a failed sync has given up on.
    dropped: Ranges,
    /// The stamp for the next change.
    pub clock: u64,
}

impl History {
    /// Whether a crash would leave the file as it is.
    pub fn is_empty(&self) -> bool {
        self.changes() == 0 && self.dropped.is_empty()
    }

    /// How many sectors it may be keeping in memory, besides those that programs see.
    pub fn weight(&self) -> u64 {
        self.changes() as u64 + self.weight_of_cuts
    }

    fn changes(&self) -> usize {
        self.writes.len() + self.recent.len() + self.resizes.len()
    }

    fn sort_writes(&mut self) {
        self.writes.extend(take(&mut self.recent));
    }

    pub fn record_write(&mut self, number: u64, sector: Option<Sector>) {
        let stamp = self.next_stamp();
        self.recent.push(((number, stamp), sector));
    }

    pub fn record_resize(&mut self, resize: Resize) {
        let stamp = self.next_stamp();
        if let Resize::Cut { weight, .. } = resize {
            self.weight_of_cuts += weight;
        }
        self.resizes.push_back((stamp, resize));
    }

    fn next_stamp(&mut self) -> u64 {
        if self.changes() == MAX_UNSYNCED {
            let stamps =
                self.writes.keys().chain(self.recent.iter().map(|it| &it.0)).map(|key| key.1);
            let mut stamps = Vec::from_iter(stamps.chain(self.resizes.iter().map(|it| it.0)));
            self.save_before(*stamps.select_nth_unstable(MAX_UNSYNCED / 2).1);
        }
        self.clock += 1;
        self.clock - 1
    }

    /// Syncs the changes that are older than `limit`.
    pub fn save_before(&mut self, limit: u64) {
        self.settle_resizes(self.resizes.partition_point(|&(stamp, _)| stamp < limit), || true);
        self.writes.retain(|&(number, stamp), sector| {
            if stamp < limit {
                self.synced.set(number, sector.take());
            }
            stamp >= limit
        });
        let old = self.recent.partition_point(|&((_, stamp), _)| stamp < limit);
        self.recent.drain(..old).for_each(|((number, _), sector)| self.synced.set(number, sector));
    }

    /// Syncs those writes to a range of bytes for which `keep` says so, and gives up on the others.
    /// It also syncs as much of the file's `length` as the range needs, and every truncation, since
    /// one that reached the disk later would take the bytes away again.
    pub fn save(&mut self, bytes: Range<u64>, length: u64, mut keep: impl FnMut() -> bool) {
        if self.weight_of_cuts > 0 {
            let last = self.resizes.iter().rposition(|it| matches!(it.1, Resize::Cut { .. }));
            self.settle_resizes(last.map_or(0, |index| index + 1), || true);
        }
        if bytes.start < length {
            self.synced.length = self.synced.length.max(bytes.end.min(length));
        }
        while let Some(&(_, Resize::Grow(to))) = self.resizes.front()
            && to <= self.synced.length
        {
            self.resizes.pop_front();
        }

        if bytes != EVERYTHING {
            self.sort_writes();
        }
        let mut settle = |(number, _), sector| match keep() {
            true => self.synced.set(number, sector),
            false => self.dropped.insert(number..number + 1),
        };
        if bytes == EVERYTHING {
            let all = take(&mut self.writes).into_iter().chain(take(&mut self.recent));
            return all.for_each(|(key, sector)| settle(key, sector));
        }
        let Range { start, end } = sectors_of(&bytes);
        while let Some((&key, _)) = self.writes.range((start, 0)..(end, 0)).next() {
            settle(key, self.writes.remove(&key).flatten());
        }
    }

    /// Syncs the changes for which `keep` says so, forgets the rest, and makes `visible` the same
    /// as the result. It visits only the sectors that have changed.
    ///
    /// With `is_ordered`, a change of length survives only with every change before it.
    pub fn crash(&mut self, visible: &mut Image, is_ordered: bool, mut keep: impl FnMut() -> bool) {
        if is_ordered && let Some(&(stamp, _)) = self.resizes.iter().rfind(|_| keep()) {
            self.save_before(stamp + 1);
        }
        let lengths = self.resizes.iter().map(|&(_, resize)| match resize {
            Resize::Grow(_) => self.synced.length,
            Resize::Cut { length, .. } => length,
        });
        let shortest = lengths.min();
        self.sort_writes();
        let mut changed = take(&mut self.dropped);
        self.writes.keys().for_each(|&(number, _)| changed.insert(number..number + 1));

        if is_ordered
            && let Some(&(cut, _)) =
                self.resizes.iter().find(|it| matches!(it.1, Resize::Cut { .. }))
        {
            // The old bytes stay, and what was written in their place went to other sectors.
            self.writes.retain(|&(_, stamp), _| stamp < cut);
        }
        self.settle_resizes(self.resizes.len(), || !is_ordered && keep());
        for ((number, _), sector) in take(&mut self.writes).into_iter().filter(|_| keep()) {
            self.synced.set(number, sector);
        }
        if let Some(shortest) = shortest {
            // Sectors beyond the end may have survived a growth that did not.
            self.synced.cut(self.synced.length);
            changed.insert(shortest.min(self.synced.length) / SECTOR..u64::MAX);
        }
        changed.within(EVERYTHING).for_each(|numbers| visible.restore(&self.synced, numbers));
        visible.length = self.synced.length;
    }

    /// Syncs or forgets the oldest `count` changes of length. A cut that is synced also cuts the
    /// unsynced writes that came before it, so that the writes can be settled afterwards.
    fn settle_resizes(&mut self, count: usize, mut keep: impl FnMut() -> bool) {
        // Stamps and lengths, both rising: a cut makes the earlier ones that are no shorter moot.
        let mut cuts: Vec<(u64, u64)> = Vec::new();
        for (stamp, resize) in self.resizes.drain(..count) {
            match resize {
                Resize::Grow(length) if keep() => {
                    self.synced.length = self.synced.length.max(length)
                }
                Resize::Grow(_) => {}
                Resize::Cut { length, weight } => {
                    self.weight_of_cuts -= weight;
                    if keep() {
                        self.synced.cut(length);
                        cuts.truncate(cuts.partition_point(|&(_, other)| other < length));
                        cuts.push((stamp, length));
                    }
                }
            }
        }

        let Some(&(_, shortest)) = cuts.first() else { return };
        self.sort_writes();
        let mut cut_off = Vec::new();
        for (&(number, stamp), sector) in self.writes.range_mut((shortest / SECTOR, 0)..) {
            match (cuts.get(cuts.partition_point(|cut| cut.0 < stamp)), sector) {
                (Some(&(_, length)), _) if length <= number * SECTOR => {
                    cut_off.push((number, stamp))
                }
                (Some(&(_, length)), Some(last)) if length / SECTOR == number => trim(last, length),
                _ => {}
            }
        }
        cut_off.iter().for_each(|key| drop(self.writes.remove(key)));
    }
}
