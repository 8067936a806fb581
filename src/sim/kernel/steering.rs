//! The calls by which a program takes part in the search: rare branches, goals and its own chance.

use core::cell::RefCell;
use std::collections::BTreeMap;

use super::{Host, Process};
use crate::sched::sys::guest::Steering;
use crate::sim::model::words::Text;
use crate::sim::model::{Random, hash_of};

/// How often a rare branch is taken, in parts per million. Each seed picks one for each name.
const RATES: [u32; 6] = [0, 0, 0, 10_000, 100_000, 300_000];

/// A host's rare branches, by the hashes of their names.
pub(super) type Branches = RefCell<BTreeMap<u64, (Random, u32)>>;

/// The names of a run's goals, and whether it has reached them.
pub type Goals = BTreeMap<Box<[u8]>, bool>;

/// True if that is news.
pub fn add_goal(goals: &mut Goals, name: &[u8], is_reached: bool) -> bool {
    match goals.get_mut(name) {
        Some(known) => is_reached && !core::mem::replace(known, true),
        None => goals.insert(name.into(), is_reached).is_none(),
    }
}

impl Host {
    /// `xco_sim_maybe` and `xco_sim_goal`.
    pub fn steer(&self, name: &[u8], call: Steering) -> bool {
        if let Steering::Maybe = call {
            return self.maybe(name);
        }
        let is_reached = matches!(call, Steering::Reached);
        if add_goal(&mut self.world.goals.borrow_mut(), name, is_reached) {
            (self.world.settings.on_goal)(name, is_reached);
        }
        false
    }

    fn maybe(&self, name: &[u8]) -> bool {
        let (key, mut branches) = (hash_of(name), self.branches.borrow_mut());
        let (random, rate) = branches.entry(key).or_insert_with(|| {
            (self.chance.branches.stream(key), RATES[self.world.stream(!key).index(RATES.len())])
        });
        let note = || self.note_fault(format_args!("takes the rare branch \"{}\"", Text(name)));
        !self.world.is_over.get() && self.suffers((random, *rate), self, note)
    }
}

impl Process {
    /// `xco_sim_random`. Each fiber has a stream, so that one which injects faults is not thrown
    /// off by how many numbers the others have drawn.
    pub fn random(&self) -> u64 {
        let source = &self.host.chance.program;
        let Some(fiber) = self.caller().fiber() else { return source.next() };
        let state = &fiber.hook.last_random;
        state.update(|last| Random::new(if last == 0 { source.next() } else { last }).next());
        state.get()
    }
}
