//! The faults of a run: which of them may happen, which have, and the events around them.
//!
//! A fault that the seed brings about has a number, which does not depend on the other faults. So a
//! run can be told to leave any of them out. One that the test asks for has none.

use core::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;

use super::{Machine, Note, scramble};

/// The faults of `xco_sim_chaos` have the numbers below this.
pub const FIRST_BY_CHANCE: u32 = 10_000;
/// A number above this is no fault. It has the run draw other latencies and another order of turns.
pub const TIMINGS: u32 = 1_000_000;
const MOST_LISTED: usize = 100;
/// Faults that come at a rate, such as lost packets, are listed only among the first so many.
const MOST_FREQUENT: u64 = 20;
/// With more numbered faults than this, the events around each would only bury the rest.
const MOST_SCENES: u64 = 6;
const MOST_HOSTS_IN_SCENE: usize = 5;
const EVENTS_BEFORE: usize = 6;
const EVENTS_AFTER: u32 = 4;

/// The number of the fault that these random bits have caused. Two faults that happen to get the
/// same number are left out together.
pub fn number_for(bits: u64) -> u32 {
    FIRST_BY_CHANCE + (scramble(bits) % u64::from(TIMINGS - FIRST_BY_CHANCE)) as u32
}

/// A line of the report.
#[derive(Clone)]
pub struct Fault {
    pub time: u64,
    pub number: Option<u32>,
    pub text: Rc<str>,
    /// Whether it only says more about the line before.
    pub is_detail: bool,
}

/// A numbered fault, with the events of its hosts. Each event is with the index of its host.
pub struct Scene {
    pub number: u32,
    pub before: Vec<(u32, Note)>,
    pub lines: Vec<Fault>,
    pub after: Vec<(u32, Note)>,
    /// The hosts, and how many more of each one's events belong here.
    wanted: Vec<(u32, u32)>,
}

pub struct Faults {
    /// The numbers that may happen, in rising order, unless all may.
    chosen: Option<Rc<[u32]>>,
    /// Those of them that have happened.
    happened: RefCell<BTreeSet<u32>>,
    /// Is told each number that happens.
    listener: fn(u32),
    /// How many numbered faults have happened.
    pub count: Cell<u64>,
    /// The one that is being injected.
    pub current: Cell<Option<u32>>,
    /// The last few lines, how many came before them, and how many faults never had one.
    pub listed: RefCell<VecDeque<Fault>>,
    pub earlier: Cell<u64>,
    pub unlisted: Cell<u64>,
    pub scenes: RefCell<Vec<Scene>>,
}

impl Faults {
    pub fn new(chosen: Option<Rc<[u32]>>, listener: fn(u32)) -> Self {
        let (count, current, listed, earlier, unlisted, scenes, happened) = Default::default();
        Self { chosen, happened, listener, count, current, listed, earlier, unlisted, scenes }
    }

    /// The number of the timing that has been chosen, or 0 for the seed's own.
    pub fn timing(&self) -> u32 {
        self.chosen
            .as_deref()
            .and_then(<[u32]>::last)
            .filter(|&&it| it > TIMINGS)
            .map_or(0, |&it| it)
    }

    /// The chosen faults that have not happened.
    pub fn absent(&self) -> Vec<u32> {
        let chosen = self.chosen.iter().flat_map(|it| it.iter().copied());
        chosen.filter(|it| *it != self.timing() && !self.happened.borrow().contains(it)).collect()
    }

    pub fn allows(&self, number: u32) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen.binary_search(&number).is_ok())
    }

    /// Calls `action` as the fault with this number, which affects those hosts. False if the fault
    /// is left out.
    pub fn inject(&self, number: u32, hosts: &[&Machine], action: impl FnOnce()) -> bool {
        if !self.allows(number) {
            return false;
        }
        (self.listener)(number);
        self.chosen.is_some().then(|| self.happened.borrow_mut().insert(number));
        self.count.update(|count| count + 1);
        let hosts = match self.count.get() {
            ..=MOST_SCENES => &hosts[..hosts.len().min(MOST_HOSTS_IN_SCENE)],
            _ => &[],
        };
        if hosts.is_empty() {
            self.scenes.borrow_mut().clear();
        } else {
            self.scenes.borrow_mut().push(Scene::new(number, hosts));
        }
        self.current.set(Some(number));
        action();
        self.current.set(None);
        for host in hosts {
            host.is_watched.set(true);
            let mut scenes = self.scenes.borrow_mut();
            scenes.last_mut().into_iter().for_each(|it| it.wanted.push((host.index, EVENTS_AFTER)));
        }
        true
    }

    /// Whether the frequent fault that is being injected gets a line. If not, it is counted.
    pub(super) fn lists_frequent(&self) -> bool {
        let is_listed = self.count.get() <= MOST_FREQUENT;
        self.unlisted.update(|count| count + u64::from(!is_listed));
        is_listed
    }

    pub(super) fn add_line(&self, time: u64, text: &str, is_detail: bool) {
        let line = Fault { time, number: self.current.get(), text: text.into(), is_detail };
        if let (Some(scene), Some(_)) = (self.scenes.borrow_mut().last_mut(), line.number) {
            scene.lines.push(line.clone());
        }
        let mut listed = self.listed.borrow_mut();
        if listed.len() == MOST_LISTED {
            listed.pop_front();
            self.earlier.update(|count| count + 1);
        }
        listed.push_back(line);
    }

    /// Adds an event to the scenes that want it. True if any wants more of that host's.
    pub(super) fn witness(&self, host: u32, note: &Note) -> bool {
        let mut wants_more = false;
        for Scene { wanted, after, .. } in self.scenes.borrow_mut().iter_mut() {
            if let Some((_, left @ 1..)) = wanted.iter_mut().find(|(index, _)| *index == host) {
                after.push((host, note.clone()));
                *left -= 1;
                wants_more |= *left > 0;
            }
        }
        wants_more
    }
}

impl Scene {
    fn new(number: u32, hosts: &[&Machine]) -> Self {
        let mut before = Vec::new();
        for host in hosts {
            host.recent.for_last(EVENTS_BEFORE, |note| before.push((host.index, note.clone())));
        }
        before.sort_by_key(|(_, note)| note.time);
        Self { number, before, lines: Vec::new(), after: Vec::new(), wanted: Vec::new() }
    }
}
