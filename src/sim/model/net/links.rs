//! The wires between hosts: how long they take, what they lose, and which are cut.

use core::cell::{Cell, RefCell};
use core::fmt::{self, Display};
use std::collections::BTreeMap;
use std::rc::Rc;

use super::tcp::{End, WeakEnd};
use crate::sim::model::Machine;
use crate::sim::model::clock::MILLISECOND;

/// Linux's shortest time before it sends a segment again. It doubles with each further loss.
const RETRANSMISSION: u64 = 200 * MILLISECOND;
const MOST_RETRANSMISSIONS: u32 = 6;
const FEW_RULES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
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

impl<T: Copy + PartialEq> Rules<T> {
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
        // Once the faults of a small cluster are over, a look-up is free again.
        let mut rules = self.rules.borrow_mut();
        if rules.len() <= FEW_RULES && rules.values().all(|rule| rule.1 == self.general.get()) {
            rules.clear();
        }
    }

    #[inline(always)]
    fn get(&self, from: &Machine, to: &Machine) -> T {
        if self.rules.borrow().is_empty() { self.general.get() } else { self.look_up(from, to) }
    }

    #[inline(never)]
    fn look_up(&self, from: &Machine, to: &Machine) -> T {
        let rules = self.rules.borrow();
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
    loss_ppm: u32,
    /// The ends of streams whose next segment could not get through: by the index of their host if
    /// that has no power, and otherwise by the direction that is cut.
    without_power: RefCell<BTreeMap<u32, Vec<End>>>,
    cut_off: RefCell<BTreeMap<[u32; 2], Vec<End>>>,
    /// The ends that have a time-out, but need no timer as long as no link is cut.
    at_ease: RefCell<Vec<WeakEnd>>,
    /// How many rules about cuts `retry` has seen.
    cuts_seen: Cell<u64>,
}

impl Links {
    pub fn new(latency: Latency, loss_ppm: u32) -> Self {
        Self {
            latency: Rules::new(latency),
            cut: Rules::new(false),
            chaos_delay: Rules::new(0),
            chaos_cut: Rules::new(false),
            loss_ppm,
            without_power: RefCell::default(),
            cut_off: RefCell::default(),
            at_ease: RefCell::default(),
            cuts_seen: Cell::new(0),
        }
    }

    /// Whether a packet that arrives now gets in.
    #[inline]
    pub(super) fn is_open(&self, from: &Machine, to: &Machine) -> bool {
        to.has_power() && !self.is_cut(from, to)
    }

    #[inline]
    fn is_cut(&self, from: &Machine, to: &Machine) -> bool {
        self.cut.get(from, to) || self.chaos_cut.get(from, to)
    }

    /// Whether it loses the packet that is being sent.
    #[inline]
    pub(super) fn loses(&self, from: &Machine, to: &Machine, what: &str) -> bool {
        let note = || from.note_link(format_args!("link {from} -> {to} loses {what}"));
        from.suffers((&from.chance.lost_packets, self.loss_ppm), to, note)
    }

    pub(super) fn duplicates(&self, from: &Machine, to: &Machine) -> bool {
        let note = || from.note_link(format_args!("link {from} -> {to} duplicates a datagram"));
        from.suffers((&from.chance.lost_packets, self.loss_ppm), to, note)
    }

    /// How long one packet takes.
    #[inline]
    pub(super) fn delay(&self, from: &Machine, to: &Machine) -> u64 {
        let Latency { min, max } = self.latency.get(from, to);
        from.chance.network.between(min, max.saturating_add(self.chaos_delay.get(from, to)))
    }

    pub(super) fn usual_round_trip(&self, one: &Machine, other: &Machine) -> u64 {
        let mean = |Latency { min, max }| u64::midpoint(min, max);
        let time =
            mean(self.latency.get(one, other)).saturating_add(mean(self.latency.get(other, one)));
        if one.index == other.index { 0 } else { time }
    }

    /// How long a segment of a stream takes, which is sent until it gets through.
    #[inline]
    pub(super) fn stream_delay(&self, from: &Machine, to: &Machine) -> u64 {
        // Further losses are part of the same fault, and leave the stream of losses alone.
        let is_lost_again = |_: &u32| from.chance.delays.chance(self.loss_ppm);
        let losses = match self.loses(from, to, "a segment") {
            true => 1 + (1..MOST_RETRANSMISSIONS).take_while(is_lost_again).count(),
            false => 0,
        };
        self.delay(from, to).saturating_add(RETRANSMISSION * ((1 << losses) - 1))
    }

    pub(super) fn stall(&self, from: &Machine, to: &Machine, end: End) {
        if to.has_power() {
            self.cut_off.borrow_mut().entry([from.index, to.index]).or_default().push(end);
        } else {
            self.without_power.borrow_mut().entry(to.index).or_default().push(end);
        }
    }

    pub(super) fn tell_of_next_cut(&self, end: WeakEnd) {
        let mut ends = self.at_ease.borrow_mut();
        if ends.len() == ends.capacity() {
            ends.retain(WeakEnd::exists);
            let length = ends.len();
            ends.reserve(length);
        }
        ends.push(end);
    }

    /// Lets the streams go on that were waiting for this host to get its power back.
    pub fn retry_at(&self, host: u32) {
        let ends = self.without_power.borrow_mut().remove(&host);
        ends.into_iter().flatten().for_each(End::resume);
    }

    /// Lets the streams go on that were waiting for a link that is back.
    pub fn retry(&self) {
        let cuts = self.cut.count.get() + self.chaos_cut.count.get();
        if self.cuts_seen.replace(cuts) != cuts {
            self.cut_off.borrow_mut().retain(|_, ends| {
                let is_cut = self.is_cut(&ends[0].peer_host(), &ends[0].host());
                if !is_cut {
                    ends.drain(..).for_each(End::resume);
                }
                is_cut
            });
            self.at_ease.take().into_iter().for_each(WeakEnd::notice_cut);
        }
    }

    pub fn clear(&self) {
        drop((self.without_power.take(), self.cut_off.take()));
    }
}

/// The direction from one host to another. `None` stands for every host.
#[derive(Clone)]
pub struct Link(pub Option<Rc<Machine>>, pub Option<Rc<Machine>>);

impl Display for Link {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let name =
            |host: &Option<Rc<Machine>>| host.as_deref().map_or("all".into(), Machine::to_string);
        write!(out, "link {} -> {}", name(&self.0), name(&self.1))
    }
}
