//! A set of numbers, kept as ranges.

use std::collections::BTreeMap;
use std::ops::Range;

/// All of a file, however it grows.
pub(crate) const EVERYTHING: Range<u64> = 0..u64::MAX;

/// What two ranges have in common, unless that is nothing.
pub(crate) fn overlap<T: Ord + Copy>(one: &Range<T>, other: &Range<T>) -> Option<Range<T>> {
    Some(one.start.max(other.start)..one.end.min(other.end)).filter(|both| !both.is_empty())
}

/// From the start of each range to its end. No two of them touch.
#[derive(Default)]
pub(crate) struct Ranges(BTreeMap<u64, u64>);

impl Ranges {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, mut new: Range<u64>) {
        while let Some((&start, &end)) = self.0.range(..=new.end).next_back()
            && end >= new.start
        {
            self.0.remove(&start);
            new = new.start.min(start)..new.end.max(end);
        }
        self.0.insert(new.start, new.end);
    }

    /// The parts of `range` that are in the set, lowest first.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.range(..=range.start).next_back().map_or(0, |(&start, _)| start);
        let near = self.0.range(first..range.end.max(first));
        near.filter_map(move |(&start, &end)| overlap(&(start..end), &range))
    }

    /// The parts of `range` that are not.
    pub fn gaps(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let (mut at, last) = (range.start, range.end..range.end);
        let before = move |part: Range<u64>| std::mem::replace(&mut at, part.end)..part.start;
        self.within(range).chain([last]).map(before).filter(|gap| !gap.is_empty())
    }
}
