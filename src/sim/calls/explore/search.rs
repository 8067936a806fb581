//! Running the seeds, and sorting their failures by kind.

use std::collections::BTreeMap;

use super::child::{Outcome, Purpose};
use super::pool::{Pool, Progress};
use crate::sched::sys::Result;
use crate::sim::kernel::{Goals, Settings, add_goal};

/// One seed in this many is run twice, starting with the first.
const SAMPLE: u64 = 16;

/// The seeds that fail in one way.
pub(super) struct Failures {
    pub count: u64,
    /// The lowest, counted from the first seed.
    pub index: u64,
    /// How that one has ended. There is none if two runs of it have differed.
    pub outcome: Option<Outcome>,
}

#[derive(Default)]
pub(super) struct Findings {
    /// By their kinds.
    failures: BTreeMap<Option<u64>, Failures>,
    pub goals: Goals,
}

impl Findings {
    fn add(&mut self, index: u64, outcome: Option<Outcome>) {
        let kind = outcome.as_ref().and_then(Outcome::kind);
        let known =
            self.failures.entry(kind).or_insert(Failures { count: 0, index, outcome: None });
        known.count += 1;
        if index <= known.index {
            (known.index, known.outcome) = (index, outcome);
        }
    }

    /// Takes the goals out of a child's text, which leaves its report.
    fn take_goals(&mut self, text: &mut Vec<u8>) {
        let whole = core::mem::take(text);
        for (index, part) in whole.split(|&byte| byte == 0).enumerate() {
            match part.split_first().filter(|_| index % 2 == 1) {
                Some((reached, name)) => _ = add_goal(&mut self.goals, name, *reached == b'1'),
                None => text.extend(part),
            }
        }
    }

    /// The kind with the lowest seed comes first.
    pub fn failures(&self) -> Vec<&Failures> {
        let mut kinds = Vec::from_iter(self.failures.values());
        kinds.sort_by_key(|kind| kind.index);
        kinds
    }
}

/// Runs `count` seeds from that of `settings` on. Unless it `goes_on`, no seed above one that fails
/// is run to its end.
pub(super) fn search(
    pool: &mut Pool,
    settings: &Settings,
    count: u64,
    goes_on: bool,
) -> Result<Findings> {
    let times = |index| if index % SAMPLE == 0 { 2 } else { 1 };
    let mut runs = (0..count).flat_map(|index| core::iter::repeat_n(index, times(index)));
    let (mut findings, mut first_runs) = (Findings::default(), BTreeMap::<u64, Outcome>::new());
    let mut progress = Progress::new(settings.report.is_some());
    let (mut done, mut failed, mut lowest) = (0, 0, count);
    loop {
        while pool.has_room()
            && let Some(index) = runs.next().filter(|&it| goes_on || it < lowest)
        {
            // Only the lowest seed is reported, and the report of a crash takes long.
            let report = settings.report.filter(|_| index < lowest);
            let seed = settings.seed.wrapping_add(index);
            pool.start(index, Settings { seed, report, ..settings.clone() }, Purpose::Search)?;
        }
        if pool.is_empty() {
            return Ok(findings);
        }
        match failed {
            0 => progress.show(format_args!("{done} of {count} seeds")),
            _ => progress.show(format_args!("{done} of {count} seeds, and {failed} fail")),
        }
        let Some((index, mut outcome)) = pool.collect() else { continue };
        findings.take_goals(&mut outcome.text);
        let failure = match first_runs.remove(&index) {
            None if times(index) == 2 && (goes_on || outcome.result >= 0) => {
                first_runs.insert(index, outcome);
                continue;
            }
            Some(first) if first.result < 0 => Some(Some(first)),
            _ if outcome.result < 0 => Some(Some(outcome)),
            Some(first) if first.digest != outcome.digest => Some(None),
            _ => None,
        };
        done += 1;
        if let Some(outcome) = failure {
            findings.add(index, outcome);
            (failed, lowest) = (failed + 1, lowest.min(index));
            if !goes_on {
                pool.stop_from(lowest);
            }
        }
    }
}
