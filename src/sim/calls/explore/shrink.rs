//! Looking for the fewest of a seed's faults that still give its failure.
//!
//! Leaving a fault out shifts the timing of all that follows, so a failure that needs a narrow
//! window may vanish although the fault had no part in it. Leaving out one part after another then
//! stops too early. So small sets are also tried with other timings, each of which is a new chance.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use super::child::{Outcome, Purpose};
use super::pool::{Pool, Progress};
use crate::sched::sys::Result;
use crate::sim::kernel::Settings;
use crate::sim::model::{FIRST_BY_CHANCE, Random, TIMINGS};

/// How many faults are tried alone.
const SINGLES: usize = 64;
/// How many sets are tried with other timings, by the number of faults that are left.
const DRAWS: [u32; 5] = [0, 16, 256, 512, 4096];

pub(super) struct Shrunk {
    /// The faults that are left, in rising order, and the digest of their run. There are none if no
    /// fault could be left out.
    pub best: Option<(Rc<[u32]>, u64)>,
    pub is_out_of_time: bool,
}

/// The list without one of its parts, for each of that many parts.
fn without_a_part(faults: &[u32], parts: usize) -> impl Iterator<Item = Vec<u32>> {
    let (parts, length) = (parts.min(faults.len()), faults.len());
    (0..parts).map(move |at| {
        [&faults[..at * length / parts], &faults[(at + 1) * length / parts..]].concat()
    })
}

fn is_planned(number: &u32) -> bool {
    *number < FIRST_BY_CHANCE
}

/// Parts of `best`, with those first that gain the most for the least.
fn parts_of(best: &[u32]) -> impl Iterator<Item = Vec<u32>> {
    let (planned, by_chance): (Vec<u32>, Vec<u32>) = best.iter().copied().partition(is_planned);
    let coarse = [2, 4].into_iter().flat_map(|parts| without_a_part(best, parts));
    let latest_first = planned.clone().into_iter().rev().chain(by_chance.clone().into_iter().rev());
    let singles = latest_first.take(SINGLES).map(|number| vec![number]);
    let finer = (3..).map(|power| 1 << power).take_while(|parts| parts / 2 < best.len());
    let sets = [Vec::new(), planned, by_chance].into_iter().chain(coarse).chain(singles);
    sets.chain(finer.flat_map(|parts| without_a_part(best, parts)))
        .filter(|set| set.len() < best.len())
}

/// Smaller sets than `best`, most of them tiny, each with a timing of its own.
fn drawn_from(best: &[u32]) -> impl Iterator<Item = Vec<u32>> {
    let (random, planned) =
        (Random::new(best.len() as u64), Vec::from_iter(best.iter().copied().filter(is_planned)));
    let draws = DRAWS[best.len().min(DRAWS.len() - 1)];
    (1..=draws).map(move |timing| {
        let size =
            [1, 1, 1, 2, 2, 3, best.len() / 2, best.len()][random.index(8)].min(best.len() - 1);
        let likely = if planned.is_empty() || random.one_in(4) { best } else { &planned };
        // The last fault before a failure is the likeliest to be needed.
        let mut set = BTreeSet::from_iter(likely.last().filter(|_| size > 0 && random.one_in(2)));
        for list in [likely, best] {
            let mut left = Vec::from_iter(list.iter().filter(|it| !set.contains(it)));
            while set.len() < size && !left.is_empty() {
                set.insert(left.swap_remove(random.index(left.len())));
            }
        }
        set.into_iter().copied().chain([TIMINGS + timing]).collect()
    })
}

fn sorted<'a>(faults: impl IntoIterator<Item = &'a u32>) -> Rc<[u32]> {
    BTreeSet::from_iter(faults).into_iter().copied().collect()
}

/// `failure` is how the seed of `settings` has ended. Unless the time runs out, the result is the
/// same however many cores there are.
pub(super) fn shrink(
    pool: &mut Pool,
    settings: &Settings,
    failure: &Outcome,
    end: Instant,
) -> Result<Shrunk> {
    let mut progress = Progress::new(true);
    let (mut shrunk, mut faults) =
        (Shrunk { best: None, is_out_of_time: Instant::now() >= end }, failure.faults.clone());
    let (mut passed, mut timing) = (BTreeSet::new(), None);
    loop {
        let mut found: Option<(u64, Outcome)> = None;
        let mut tried = Vec::new();
        let parts = parts_of(&faults).map(move |set| sorted(set.iter().chain(&timing)));
        let mut sets = parts.chain(drawn_from(&faults).map(|set| sorted(&set)));
        while !shrunk.is_out_of_time {
            while found.is_none()
                && pool.has_room()
                && let Some(set) = sets.find(|it| !passed.contains(it))
            {
                let attempt = Settings { faults: Some(set.clone()), ..settings.clone() };
                pool.start(tried.len() as u64, attempt, Purpose::Attempt)?;
                passed.insert(set.clone());
                tried.push(set);
            }
            if pool.is_empty() {
                break;
            }
            progress.show(format_args!(
                "seed {} fails; shrinking {} faults",
                settings.seed,
                faults.len()
            ));
            if let Some((index, outcome)) =
                pool.collect().filter(|(_, it)| it.kind() == failure.kind())
            {
                pool.stop_from(index);
                found = Some((index, outcome));
            }
            shrunk.is_out_of_time = Instant::now() >= end;
        }
        drop(sets);
        pool.stop_from(0);
        let Some((index, outcome)) = found else { return Ok(shrunk) };
        tried[index as usize..].iter().for_each(|set| _ = passed.remove(set));
        // The run may have ended before some of the set had their turn.
        let mut seen = BTreeSet::new();
        faults = outcome.faults.into_iter().filter(|&number| seen.insert(number)).collect();
        timing = tried[index as usize].last().copied().filter(|&it| it > TIMINGS);
        shrunk.best = Some((sorted(faults.iter().chain(&timing)), outcome.digest));
    }
}
