//! Which of the calls that cannot be simulated have named themselves on stderr.

use core::ptr::null_mut;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::OnceLock;

use super::outside;
use crate::sim::model::scramble;

/// The hashes of their names, and then zeros. It has room for every name there is.
type Table = [AtomicU64; 512];

fn table() -> Option<&'static Table> {
    static TABLE: OnceLock<Option<&Table>> = OnceLock::new();
    let (access, kind) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping is all zeros, and this one is never unmapped.
    let map = || unsafe {
        let memory = libc::mmap(null_mut(), size_of::<Table>(), access, kind, -1, 0);
        (memory != libc::MAP_FAILED).then(|| &*memory.cast::<Table>())
    };
    outside(|| *TABLE.get_or_init(map))
}

/// Makes child processes that start from now on use this one's table, so that a call names itself
/// once, and not once for each seed.
pub fn share_with_children() {
    table();
}

/// True only the first time for each name.
pub fn is_first(name: &str) -> bool {
    let hash = name.bytes().fold(0, |hash, byte| scramble(hash ^ u64::from(byte))) | 1;
    let settle = |slot: &AtomicU64| match slot.compare_exchange(0, hash, Relaxed, Relaxed) {
        Ok(_) => Some(true),
        Err(known) => (known == hash).then_some(false),
    };
    table().and_then(|slots| slots.iter().find_map(settle)).unwrap_or(true)
}
