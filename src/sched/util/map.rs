//! A hash table whose keys are addresses.

use core::hash::{BuildHasherDefault, Hasher};
use std::collections::HashMap;

/// An insertion can abort for lack of memory, so call `try_reserve` before it.
pub(crate) type AddressMap<V> = HashMap<usize, V, BuildHasherDefault<AddressHasher>>;

/// The standard hasher resists chosen keys, which addresses are not, and is several times slower.
#[derive(Default)]
pub(crate) struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_usize(byte.into()));
    }

    /// Folding the product lets every bit of the address reach both ends of the hash.
    #[inline]
    fn write_usize(&mut self, address: usize) {
        const GOLDEN_RATIO: u128 = 0x9e37_79b9_7f4a_7c15;
        let product = u128::from(self.0 ^ address as u64) * GOLDEN_RATIO;
        self.0 = product as u64 ^ (product >> 64) as u64;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}
