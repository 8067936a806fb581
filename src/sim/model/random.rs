//! Chance. Each source of it draws from a stream of its own, which the seed starts. So a draw more
//! or less in one place, as when a fault is left out, changes no other stream.

use core::cell::Cell;

/// SplitMix64, which is well mixed from the first draw even for the seeds 0, 1 and 2.
#[derive(Clone)]
pub struct Random {
    state: Cell<u64>,
}

/// Maps similar numbers to unrelated ones.
pub fn scramble(mut bits: u64) -> u64 {
    bits = (bits ^ bits >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    bits ^ bits >> 31
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { state: Cell::new(scramble(seed)) }
    }

    /// A new stream, which this one starts.
    pub fn split(&self) -> Self {
        Self { state: Cell::new(self.next()) }
    }

    /// A stream for each key, with no draw from this one.
    pub fn stream(&self, key: u64) -> Self {
        Self::new(self.state.get() ^ key)
    }

    pub fn next(&self) -> u64 {
        self.state.set(self.state.get().wrapping_add(0x9E37_79B9_7F4A_7C15));
        scramble(self.state.get())
    }

    /// A number less than `bound`, or 0 if that is 0.
    pub fn below(&self, bound: u64) -> u64 {
        ((u128::from(self.next()) * u128::from(bound)) >> 64) as u64
    }

    /// A number from `low` to `high`, both included.
    pub fn between(&self, low: u64, high: u64) -> u64 {
        low + self.below((high - low).saturating_add(1))
    }

    /// True this many times in a million.
    pub fn chance(&self, ppm: u32) -> bool {
        ppm > 0 && self.hit(ppm).is_some()
    }

    /// The bits of the next draw, this many times in a million.
    pub fn hit(&self, ppm: u32) -> Option<u64> {
        Some(self.next()).filter(|&bits| (u128::from(bits) * 1_000_000) >> 64 < ppm.into())
    }

    pub fn one_in(&self, count: u64) -> bool {
        self.below(count) == 0
    }

    /// An index into a list that has this length and is not empty.
    pub fn index(&self, length: usize) -> usize {
        if length == 1 { 0 } else { self.below(length as u64) as usize }
    }

    pub fn fill(&self, bytes: &mut [u8]) {
        for chunk in bytes.chunks_mut(8) {
            chunk.copy_from_slice(&self.next().to_le_bytes()[..chunk.len()]);
        }
    }
}

/// The streams of one host.
pub struct Chance {
    /// Latencies, ports, and how a stream's bytes are split.
    pub network: Random,
    pub lost_packets: Random,
    /// How long the calls on files take, and other delays within the host.
    pub delays: Random,
    pub disk_errors: Random,
    pub power_cuts: Random,
    /// `getrandom` and its like.
    pub entropy: Random,
    /// It starts the streams of `xco_sim_random`.
    pub program: Random,
    /// It has a stream for each name of `xco_sim_maybe`.
    pub branches: Random,
}

impl Chance {
    /// Each `timing` gives other latencies and delays.
    pub fn new(source: &Random, timing: u32) -> Self {
        let [network, lost_packets, delays, disk_errors, power_cuts, entropy, program, branches] =
            core::array::from_fn(|_| source.split());
        let [network, delays] = [network, delays].map(|it| it.stream(timing.into()));
        Self { network, lost_packets, delays, disk_errors, power_cuts, entropy, program, branches }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn between_reaches_both_ends_and_nothing_else() {
        let random = Random::new(0);
        let seen: std::collections::BTreeSet<_> = (0..200).map(|_| random.between(5, 8)).collect();
        assert_eq!(Vec::from_iter(seen), [5, 6, 7, 8]);
    }

    #[test]
    fn chance_is_in_parts_per_million() {
        let random = Random::new(1);
        let hits = |ppm| (0..10_000).filter(|_| random.chance(ppm)).count();
        assert_eq!((hits(0), hits(1_000_000)), (0, 10_000));
        assert!((2_300..2_700).contains(&hits(250_000)));
    }
}
