//! What a power cut has lost, in words.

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

/// One or more calls with the same name.
struct Calls {
    last: Call,
    count: u64,
    times: (u64, u64),
}

impl From<Call> for Calls {
    fn from(call: Call) -> Self {
        Self { last: call, count: 1, times: (call.time, call.time) }
    }
}

impl Display for Calls {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (name, first, last) = (self.last.name, Time(self.times.0), Time(self.times.1));
        match self.count {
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

    /// A write has survived if the file has its bytes, or those that later writes put there.
    pub fn losses(self, left: &Image) -> FileLosses {
        let (length, resize) = self.length;
        let lost = self.writes.iter().filter_map(|(number, call, versions)| {
            let start = number * SECTOR;
            let bytes =
                overlap(&(start..length.min(start + SECTOR)), &(call.bytes.0..call.bytes.1))?;
            let end = bytes.end.min(left.length).max(bytes.start);
            let part = (bytes.start - start) as usize..(end - start) as usize;
            let now = &left.sectors.get(number).map_or(&ZEROS, |it| it)[part.clone()];
            let matches =
                |it: &Option<Sector>| it.as_deref().unwrap_or(&ZEROS)[part.clone()] == *now;
            let lost = if versions.iter().any(matches) { end..bytes.end } else { bytes };
            (!lost.is_empty()).then_some((lost, *call))
        });
        let bytes = Vec::from_iter(lost);
        let is_implied = left.length < length && bytes.iter().any(|it| it.0.end == length);
        let length =
            (left.length != length && !is_implied).then_some((length, resize, left.length));
        FileLosses { bytes, length }
    }
}

/// What one file has lost.
pub(super) struct FileLosses {
    bytes: Vec<(Range<u64>, Call)>,
    /// The length that it had, the call that had set that, and the length that it has now.
    length: Option<(u64, Call, u64)>,
}

#[derive(Default)]
pub(super) struct Losses {
    lines: Vec<String>,
    left_out: usize,
}

impl Losses {
    fn add(&mut self, what: fmt::Arguments, calls: Calls) {
        if self.lines.len() < MOST_LINES {
            self.lines.push(format!("{what}, {calls}"));
        } else {
            self.left_out += 1;
        }
    }

    /// The changes are oldest first. Of many, the first two and the newest say the most.
    pub fn add_names<T>(&mut self, changes: &[T], describe: impl Fn(&T) -> (String, Call)) {
        let skipped = changes.len().saturating_sub(MOST_NAMES);
        self.left_out += skipped;
        for (what, call) in
            changes.iter().take(2).chain(changes.iter().skip(2 + skipped)).map(describe)
        {
            self.add(format_args!("{what}"), call.into());
        }
    }

    pub fn add_file(&mut self, path: &[u8], FileLosses { mut bytes, length }: FileLosses) {
        bytes.sort_by_key(|(range, call)| (range.start, call.stamp));
        let mut merged: Vec<(Range<u64>, Calls)> = Vec::new();
        for (range, call) in bytes {
            match merged.last_mut() {
                Some((whole, calls))
                    if range.start <= whole.end && calls.last.name == call.name =>
                {
                    whole.end = whole.end.max(range.end);
                    calls.count += u64::from(calls.last.stamp != call.stamp);
                    calls.times = (calls.times.0.min(call.time), calls.times.1.max(call.time));
                    calls.last = call;
                }
                _ => merged.push((range, call.into())),
            }
        }
        let path = Text(path);
        if let Some((old, call, new)) = length {
            self.add(format_args!("the length {old} of {path}, which is now {new}"), call.into());
        }
        self.left_out += merged.len().saturating_sub(MOST_FOR_A_FILE);
        for (Range { start, end }, calls) in merged.into_iter().take(MOST_FOR_A_FILE) {
            self.add(format_args!("bytes {start} to {} of {path}", end - 1), calls);
        }
    }

    pub fn into_lines(mut self) -> Vec<String> {
        if self.left_out > 0 {
            self.lines.push(format!("{} more ranges and names", self.left_out));
        }
        self.lines
    }
}
