//! The hash of all that has happened in a run.

use core::cell::Cell;

pub struct Digest(Cell<u64>);

#[inline(always)]
fn step(state: u64, word: u64) -> u64 {
    (state ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_add(1)
}

impl Digest {
    pub fn new(seed: u64) -> Self {
        Self(Cell::new(step(0x243F_6A88_85A3_08D3, seed)))
    }

    pub fn get(&self) -> u64 {
        self.0.get()
    }

    #[inline]
    pub fn mix(&self, word: u64) {
        self.0.set(step(self.0.get(), word));
    }

    pub fn mix_bytes(&self, bytes: &[u8]) {
        let (words, rest) = bytes.as_chunks();
        let (blocks, words) = words.as_chunks::<4>();
        // The processor works on the four lanes at once.
        let mut lanes = [self.get(), 1, 2, 3];
        for block in blocks {
            lanes = core::array::from_fn(|at| step(lanes[at], u64::from_le_bytes(block[at])));
        }
        let last = rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte));
        let words = words.iter().map(|&word| u64::from_le_bytes(word));
        self.0.set(lanes.into_iter().chain(words).fold(last, step));
    }
}

/// A number that stands for a name.
pub fn hash_of(name: &[u8]) -> u64 {
    let digest = Digest::new(0);
    digest.mix_bytes(name);
    digest.get()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digest_sees_every_byte_and_every_length() {
        let mut digests = std::collections::BTreeSet::new();
        for length in 0..100 {
            assert!(digests.insert(hash_of(&vec![0; length])));
            for position in 0..length {
                let mut bytes = vec![0; length];
                bytes[position] = 0x80;
                assert!(digests.insert(hash_of(&bytes)));
            }
        }
    }
}
