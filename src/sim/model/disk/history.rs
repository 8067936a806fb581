//! The synced state of a regular file, and the changes since then, which a crash could lose.
//!
//! Each change has a stamp. Stamps count up over the whole disk, and so tell which is the older.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::mem::take;
use std::ops::Range;

use super::image::{Image, SECTOR, Sector, sectors_of, trim};
use super::losses::{AtRisk, Call, Cuts};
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
        call: Call,
    },
}

/// All that a sector held after a call. `None` is a hole.
type Write = (Option<Sector>, Call);

#[derive(Default)]
pub(super) struct History {
    synced: Image,
    /// By the number of the sector and the stamp.
    writes: BTreeMap<(u64, u64), Write>,
    /// Newer writes, oldest first. They move to the map only when a range has to be looked up.
    recent: Vec<((u64, u64), Write)>,
    /// With their stamps, oldest first.
    resizes: VecDeque<(u64, Resize)>,
    /// The sum over the cuts among `resizes`.
    weight_of_cuts: u64,
    /// The sectors that a failed sync has given up on.
    dropped: Ranges,
    /// The stamp for the next change.
    pub clock: u64,
    /// The call that is making changes, the last that changed the length, and the last sync that
    /// failed.
    call: Call,
    last_resize: Call,
    failed_sync: Call,
    /// The disk's sector that was last saved by itself, and the stamp of the call. That call's other
    /// changes to it are as good as saved.
    last_saved: Option<(u64, u64)>,
    /// The disk's sector that the call has last changed.
    last_changed: Option<u64>,
    /// As in the `Ledger`.
    sector_shift: u32,
}

impl History {
    /// Takes over the disk's next stamp, its time and the size of its sectors.
    pub fn follow(&mut self, clock: u64, now: u64, sector_shift: u32) {
        (self.clock, self.call.time, self.sector_shift) = (clock, now, sector_shift);
    }

    /// The changes from now on are those of a new call.
    pub fn begin(&mut self, name: &'static str, bytes: Range<u64>) {
        self.call = Call { name, stamp: self.clock, bytes: (bytes.start, bytes.end), ..self.call };
        self.last_changed = None;
    }

    /// What a crash could lose of the file that programs see.
    pub fn at_risk(&mut self, visible: &Image) -> AtRisk {
        self.sort_writes();
        let dropped = Call { name: "a write that a failed sync dropped", ..self.failed_sync };
        let numbers = self.dropped.within(EVERYTHING).flatten();
        let dropped =
            numbers.map(|number| (number, visible.sectors.get(&number).cloned(), dropped));
        let writes = self.writes.iter().map(|(key, (sector, call))| (key.0, sector.clone(), *call));
        AtRisk::new(visible, self.last_resize, dropped.chain(writes))
    }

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

    /// Records what that sector of the file holds now. The disk writes all of its own sector, which
    /// may be larger.
    pub fn record_write(&mut self, number: u64, visible: &Image) {
        let (shift, whole) = (self.sector_shift, number >> self.sector_shift);
        let is_first = self.last_changed.replace(whole) != Some(whole);
        for each in if is_first { whole << shift..(whole + 1) << shift } else { number..number + 1 }
        {
            let (stamp, sector) = (self.next_stamp(), visible.sectors.get(&each).cloned());
            self.recent.push(((each, stamp), (sector, self.call)));
        }
    }

    pub fn record_cut(&mut self, length: u64, weight: u64) {
        self.record_resize(Resize::Cut { length, weight, call: self.call });
    }

    pub fn record_resize(&mut self, resize: Resize) {
        let stamp = self.next_stamp();
        if let Resize::Cut { weight, .. } = resize {
            self.weight_of_cuts += weight;
        }
        self.resizes.push_back((stamp, resize));
        self.last_resize = self.call;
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
        let all = self.writes.iter().chain(self.recent.iter().map(|(key, write)| (key, write)));
        if let Some((key, (_, call))) =
            all.filter(|(key, _)| key.1 < limit).max_by_key(|(key, _)| key.1)
        {
            self.last_saved = Some((key.0 >> self.sector_shift, call.stamp));
        }
        self.settle_resizes(self.resizes.partition_point(|&(stamp, _)| stamp < limit), || true);
        self.writes.retain(|&(number, stamp), (sector, _)| {
            if stamp < limit {
                self.synced.set(number, sector.take());
            }
            stamp >= limit
        });
        let old = self.recent.partition_point(|&((_, stamp), _)| stamp < limit);
        self.recent.drain(..old).for_each(|((number, _), (it, _))| self.synced.set(number, it));
    }

    /// Syncs the writes to a range of bytes. With `keep`, it gives up on the sectors that that refuses.
    /// It also syncs as much of the file's `length` as the range needs, and every truncation, since
    /// one that reached the disk later would take the bytes away again.
    pub fn save(
        &mut self,
        bytes: Range<u64>,
        length: u64,
        mut keep: Option<&mut dyn FnMut() -> bool>,
    ) {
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
        let (shift, mut fates) = (self.sector_shift, BTreeMap::new());
        let mut settle = |(number, _), (sector, _): Write| {
            if keep.as_mut().is_none_or(|keep| *fates.entry(number >> shift).or_insert_with(keep)) {
                return self.synced.set(number, sector);
            }
            self.dropped.insert(number..number + 1);
            self.failed_sync = Call { bytes: (0, u64::MAX), ..self.call };
        };
        if bytes == EVERYTHING {
            let all = take(&mut self.writes).into_iter().chain(take(&mut self.recent));
            return all.for_each(|(key, sector)| settle(key, sector));
        }
        let Range { start, end } = sectors_of(&bytes);
        let (start, end) = (start >> shift << shift, end.next_multiple_of(1 << shift));
        while let Some((&key, _)) = self.writes.range((start, 0)..(end, 0)).next() {
            self.writes.remove(&key).into_iter().for_each(|write| settle(key, write));
        }
    }

    /// Syncs the changes for which `keep` says so, forgets the rest, and makes `visible` the same
    /// as the result. It visits only the sectors that have changed.
    ///
    /// With `is_ordered`, a change of length survives only with every change before it.
    /// Returns the truncations that are lost.
    pub fn crash(
        &mut self,
        visible: &mut Image,
        is_ordered: bool,
        mut keep: impl FnMut() -> bool,
    ) -> Cuts {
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
        let lost_cuts = self.settle_resizes(self.resizes.len(), || !is_ordered && keep());
        // Each of the disk's sectors is left as it was after one of the calls that changed it.
        let (shift, writes) = (self.sector_shift, take(&mut self.writes));
        let versions =
            BTreeSet::from_iter(writes.iter().map(|(key, it)| (key.0 >> shift, it.1.stamp)));
        let mut last_kept = BTreeMap::new();
        last_kept.extend(versions.into_iter().filter(|&it| Some(it) == self.last_saved || keep()));
        for ((number, _), (sector, call)) in writes {
            if last_kept.get(&(number >> shift)).is_some_and(|&last| call.stamp <= last) {
                self.synced.set(number, sector);
            }
        }
        if let Some(shortest) = shortest {
            // Sectors beyond the end may have survived a growth that did not.
            self.synced.cut(self.synced.length);
            changed.insert(shortest.min(self.synced.length) / SECTOR..u64::MAX);
        }
        changed.within(EVERYTHING).for_each(|numbers| visible.restore(&self.synced, numbers));
        visible.length = self.synced.length;
        lost_cuts
    }

    /// Syncs or forgets the oldest `count` changes of length. A cut that is synced also cuts the
    /// unsynced writes that came before it, so that the writes can be settled afterwards. Returns
    /// the cuts that it forgets.
    fn settle_resizes(&mut self, count: usize, mut keep: impl FnMut() -> bool) -> Cuts {
        // Each cut is a stamp and a length. Both rise along the list, because a cut replaces the
        // earlier ones that left the file at least as long.
        let (mut cuts, mut lost): (Vec<(u64, u64)>, Cuts) = Default::default();
        for (stamp, resize) in self.resizes.drain(..count) {
            match resize {
                Resize::Grow(length) if keep() => {
                    self.synced.length = self.synced.length.max(length)
                }
                Resize::Grow(_) => {}
                Resize::Cut { length, weight, call } => {
                    self.weight_of_cuts -= weight;
                    if keep() {
                        self.synced.cut(length);
                        cuts.truncate(cuts.partition_point(|&(_, other)| other < length));
                        cuts.push((stamp, length));
                    } else {
                        lost.push((length, call));
                    }
                }
            }
        }

        let Some(&(_, shortest)) = cuts.first() else { return lost };
        self.sort_writes();
        let mut cut_off = Vec::new();
        for (&(number, stamp), (sector, _)) in self.writes.range_mut((shortest / SECTOR, 0)..) {
            match (cuts.get(cuts.partition_point(|cut| cut.0 < stamp)), sector) {
                (Some(&(_, length)), _) if length <= number * SECTOR => {
                    cut_off.push((number, stamp))
                }
                (Some(&(_, length)), Some(last)) if length / SECTOR == number => trim(last, length),
                _ => {}
            }
        }
        cut_off.iter().for_each(|key| drop(self.writes.remove(key)));
        lost
    }
}
