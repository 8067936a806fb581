//! What a power cut has lost, in words.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::ops::Range;

use super::image::{Image, SECTOR, Sector, ZEROS};
use super::ranges::overlap;
use crate::sim::model::words::{Text, Time};

/// A report has no more lines than these for one power cut, for its names, and for one file.
const MOST_LINES: usize = 12;
const MOST_NAMES: usize = 6;
const MOST_FOR_A_FILE: usize = 4;

/// The call that has made a change.
#[derive(Clone, Copy, Default)]
pub(super) struct Call {
    pub name: &'static str,
    /// The stamp of its first change, which tells it from other calls.
    pub stamp: u64,
    /// In the time of the run.
    pub time: u64,
    /// The part of a file that it has changed.
    pub bytes: (u64, u64),
}

/// Stands for the call of a store into a mapping, whose time is not known.
pub(super) const STORES: &str = "stores into a mapping";

/// Truncations, each with the length that it has set.
pub(super) type Cuts = Vec<(u64, Call)>;

/// One or more calls with the same name, as their times by their stamps.
struct Calls(&'static str, BTreeMap<u64, u64>);

impl From<Call> for Calls {
    fn from(call: Call) -> Self {
        Self(call.name, [(call.stamp, call.time)].into())
    }
}

impl Display for Calls {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (Self(name, times), time) = (self, |it: Option<&u64>| Time(it.copied().unwrap_or(0)));
        let (first, last) = (time(times.values().next()), time(times.values().next_back()));
        match times.len() {
            _ if *name == STORES => write!(out, "from {name}"),
            1 => write!(out, "from {name} at {first:#}"),
            count => write!(out, "from {name}, {count} times between {first:#} and {last:#}"),
        }
    }
}

/// The unsynced changes of a file, just before a power cut.
pub(super) struct AtRisk {
    length: (u64, Call),
    /// The number of a sector, what a call left in it, and what programs last saw there.
    writes: Vec<(u64, Call, [Option<Sector>; 2])>,
}

impl AtRisk {
    pub fn new(
        visible: &Image,
        last_resize: Call,
        writes: impl Iterator<Item = (u64, Option<Sector>, Call)>,
    ) -> Self {
        let seen = |number| visible.sectors.get(&number).cloned();
        let writes = writes.map(|(number, sector, call)| (number, call, [sector, seen(number)]));
        Self { length: (visible.length, last_resize), writes: writes.collect() }
    }

    /// A write has survived if the file has its bytes, or those that a later write put there.
    pub fn losses(mut self, left: &Image, cuts: Cuts) -> FileLosses {
        let ((length, resize), mut bytes) = (self.length, Vec::new());
        self.writes.sort_by_key(|write| write.0);
        for writes in self.writes.chunk_by(|a, b| a.0 == b.0) {
            let (start, now) =
                (writes[0].0 * SECTOR, left.sectors.get(&writes[0].0).map_or(&ZEROS, |it| it));
            let is_left = |version: &Option<Sector>, part: &Range<u64>| {
                let part = [part.start, part.end]
                    .map(|at| (at.min(left.length).max(start) - start) as usize);
                version.as_deref().unwrap_or(&ZEROS)[part[0]..part[1]] == now[part[0]..part[1]]
            };
            let whole = start..start + SECTOR;
            let last_kept = writes.iter().rposition(|(.., [version, _])| is_left(version, &whole));
            for (index, (_, call, versions)) in writes.iter().enumerate() {
                let own = overlap(&whole, &(call.bytes.0..call.bytes.1.min(length)))
                    .unwrap_or(start..start);
                let is_kept =
                    Some(index) <= last_kept || versions.iter().any(|it| is_left(it, &own));
                let lost = if is_kept { own.start.max(left.length)..own.end } else { own };
                bytes.extend((!lost.is_empty()).then_some((lost, *call)));
            }
        }
        let is_implied = match left.length < length {
            true => bytes.iter().any(|it| it.0.end == length),
            false => !cuts.is_empty(),
        };
        let length =
            (left.length != length && !is_implied).then_some((length, resize, left.length));
        FileLosses { bytes, cuts, length }
    }
}

/// What one file has lost.
pub(super) struct FileLosses {
    bytes: Vec<(Range<u64>, Call)>,
    cuts: Cuts,
    /// The length that it had, the call that had set that, and the length that it has now.
    length: Option<(u64, Call, u64)>,
}

/// A line for each loss.
#[derive(Default)]
pub(crate) struct Losses {
    /// Those for the report.
    pub lines: Vec<String>,
    /// How many more there are, and their lines if those are wanted.
    pub left_out: usize,
    pub others: Option<Vec<String>>,
}

impl Losses {
    fn add(&mut self, is_wanted: bool, line: impl FnOnce() -> String) {
        if is_wanted && self.lines.len() < MOST_LINES {
            return self.lines.push(line());
        }
        self.left_out += 1;
        if let Some(others) = &mut self.others {
            others.push(line());
        }
    }

    /// The changes are oldest first. Of many, the first two and the newest say the most.
    pub(super) fn add_names<T>(&mut self, changes: &[T], describe: impl Fn(&T) -> (String, Call)) {
        for (index, change) in changes.iter().enumerate() {
            self.add(index < 2 || changes.len() - index <= MOST_NAMES - 2, || {
                let (what, call) = describe(change);
                format!("{what}, {}", Calls::from(call))
            });
        }
    }

    pub(super) fn add_file(
        &mut self,
        path: &[u8],
        FileLosses { mut bytes, cuts, length }: FileLosses,
    ) {
        bytes.sort_by_key(|(range, call)| (range.start, call.stamp));
        let mut merged: Vec<(Range<u64>, Calls)> = Vec::new();
        for (range, call) in bytes {
            match merged.last_mut() {
                Some((whole, Calls(name, times)))
                    if range.start <= whole.end && *name == call.name =>
                {
                    whole.end = whole.end.max(range.end);
                    times.insert(call.stamp, call.time);
                }
                _ => merged.push((range, call.into())),
            }
        }
        let path = Text(path);
        for (index, (length, call)) in cuts.into_iter().enumerate() {
            self.add(index < 2, || {
                format!("the truncation of {path} to {length} bytes, {}", Calls::from(call))
            });
        }
        if let Some((old, call, new)) = length {
            self.add(true, || {
                format!("the length {old} of {path}, which is now {new}, {}", Calls::from(call))
            });
        }
        for (index, (Range { start, end }, calls)) in merged.into_iter().enumerate() {
            self.add(index < MOST_FOR_A_FILE, || {
                format!("bytes {start} to {} of {path}, {calls}", end - 1)
            });
        }
    }
}
