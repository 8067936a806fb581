//! Which of the fibers that are ready runs next.
//!
//! With a uniform choice, a fiber is passed over fifty times in a row almost never, yet many bugs
//! need just that. So the seed first picks a strategy, and most strategies are unfair for a while.

use core::cell::Cell;

use crate::sim::model::{Random, scramble};

/// A choice looks at no more candidates than this, so that it takes constant time.
const SAMPLE: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    /// The one that has been ready for longest, as outside a simulation.
    InOrder,
    Uniform,
    /// Every fiber has a priority, and the highest runs.
    Priorities,
    /// A quarter of the fibers run only when no other can.
    Starving,
}

pub struct Order {
    strategy: Strategy,
    /// The stream for this choice, and for that among the waiters of a lock.
    pub random: Random,
    /// Decides the priorities, or who starves.
    salt: Cell<u64>,
    /// The mean number of choices for which a salt lasts. So nobody is held back for ever.
    period: u64,
}

impl Order {
    pub fn new(random: Random, is_in_order: bool) -> Self {
        use Strategy::*;
        let strategy =
            if is_in_order { InOrder } else { [Uniform, Priorities, Starving][random.index(3)] };
        Self {
            strategy,
            salt: Cell::new(random.next()),
            period: 1 << random.between(3, 13),
            random,
        }
    }

    /// Picks one of `candidates`, which is not empty. `key` tells one fiber from another.
    #[inline]
    pub fn choose<T>(&self, candidates: &[T], key: impl Fn(&T) -> u64) -> usize {
        let (count, random) = (candidates.len(), &self.random);
        match self.strategy {
            _ if count == 1 => return 0,
            Strategy::InOrder => return 0,
            Strategy::Uniform => return random.index(count),
            _ if random.one_in(self.period) => self.salt.set(random.next()),
            _ => {}
        }
        let rank = |index: &usize| match scramble(key(&candidates[*index]) ^ self.salt.get()) {
            priority if self.strategy == Strategy::Priorities => priority,
            bits => random.next() >> 1 | u64::from(bits % 4 != 0) << 63,
        };
        let sample = |index| if count > SAMPLE { random.index(count) } else { index };
        (0..count.min(SAMPLE)).map(sample).max_by_key(rank).unwrap_or(0)
    }

    /// Takes the chosen candidate out.
    #[inline]
    pub fn remove<T>(&self, candidates: &mut Vec<T>, index: usize) -> T {
        match self.strategy {
            Strategy::InOrder => candidates.remove(index),
            _ => candidates.swap_remove(index),
        }
    }
}
