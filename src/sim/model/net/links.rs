//! The wires between hosts: how long they take, what they lose, and which are cut.

use core::cell::{Cell, RefCell};
use core::fmt::{self, Display};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::End;
use crate::sim::model::clock::MILLISECOND;
use crate::sim::model::{Machine, Random};

/// Linux's shortest time before it sends a segment again. It doubles with each further loss.
const RETRANSMISSION: u64 = 200 * MILLISECOND;
const MOST_RETRANSMISSIONS: u32 = 6;

#[derive(Clone, Copy)]
pub struct Latency {
    pub min: u64,
    pub max: u64,
}

/// The indexes of a sender and a receiver.
type Direction = [Option<u32>; 2];

/// A value for each direction between two hosts. A rule names a sender and a receiver, where `None`
/// is every host, also those that are added later. The newest rule that applies wins.
pub struct Rules<T> {
    /// With each value is its age: a higher number is newer.
    rules: RefCell<BTreeMap<Direction, (u64, T)>>,
    count: Cell<u64>,
    /// The newest rule for all hosts, which is older than any in `rules`.
    general: Cell<T>,
}

impl<T: Copy> Rules<T> {
    fn new(general: T) -> Self {
        Self { rules: RefCell::default(), count: Cell::new(0), general: Cell::new(general) }
    }

    pub fn set(&self, Link(from, to): &Link, value: T) {
        self.count.set(self.count.get() + 1);
        match [from, to].map(|host| host.as_ref().map(|host| host.index)) {
            [None, None] => {
                self.rules.take();
                self.general.set(value);
            }
            key => _ = self.rules.borrow_mut().insert(key, (self.count.get(), value)),
        }
    }

    #[inline]
    fn get(&self, from: &Machine, to: &Machine) -> T {
        let rules = self.rules.borrow();
        if rules.is_empty() {
            return self.general.get();
        }
        let (from, to) = (Some(from.index), Some(to.index));
        let matches = [[from, to], [from, None], [None, to]].map(|key| rules.get(&key));
        let newest = matches.into_iter().flatten().max_by_key(|(age, _)| *age);
        newest.map_or(self.general.get(), |&(_, value)| value)
    }
}

pub struct Links {
    pub latency: Rules<Latency>,
    pub cut: Rules<bool>,
    /// The faults of `xco_sim_chaos` lie on top of the test's own, so that it can take them back.
    pub chaos_delay: Rules<u64>,
    pub chaos_cut: Rules<bool>,
    pub loss_ppm: u32,
    /// The ends of streams whose next segment could not get through.
    stalled: RefCell<Vec<End>>,
}

impl Links {
    pub fn new(latency: Latency, loss_ppm: u32) -> Self {
        Self {
            latency: Rules::new(latency),
            cut: Rules::new(false),
            chaos_delay: Rules::new(0),
            chaos_cut: Rules::new(false),
            loss_ppm,
            stalled: RefCell::default(),
        }
    }

    /// Whether a packet that arrives now gets in.
    #[inline]
    pub(super) fn is_open(&self, from: &Machine, to: &Machine) -> bool {
        to.has_power() && !self.cut.get(from, to) && !self.chaos_cut.get(from, to)
    }

    /// How long one packet takes.
    #[inline]
    pub(super) fn delay(&self, random: &Random, from: &Machine, to: &Machine) -> u64 {
        let Latency { min, max } = self.latency.get(from, to);
        random.between(min, max.saturating_add(self.chaos_delay.get(from, to)))
    }

    /// How long a segment of a stream takes, which is sent until it gets through.
    #[inline]
    pub(super) fn stream_delay(&self, random: &Random, from: &Machine, to: &Machine) -> u64 {
        let losses = (0..MOST_RETRANSMISSIONS).take_while(|_| random.chance(self.loss_ppm)).count();
        self.delay(random, from, to).saturating_add(RETRANSMISSION * ((1 << losses) - 1))
    }

    pub(super) fn stall(&self, end: End) {
        self.stalled.borrow_mut().push(end);
    }

    /// Lets the streams go on that were waiting for a link or a host that is back.
    pub fn retry(&self) {
        self.stalled.borrow_mut().retain(|end| !end.resume());
    }

    pub fn clear(&self) {
        drop(self.stalled.take());
    }
}

/// The direction from one host to another. `None` stands for every host.
pub struct Link(pub Option<Rc<Machine>>, pub Option<Rc<Machine>>);

impl Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name =
            |host: &Option<Rc<Machine>>| host.as_deref().map_or("all".into(), Machine::to_string);
        write!(out, "link {} -> {}", name(&self.0), name(&self.1))
    }
}
