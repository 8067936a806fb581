//! Counting the calls that block the thread because of a lock, and saying where they are.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::OnceLock;

use super::errno;
use super::scheduler::{Caller, with_setting};

/// Hashes of the stacks that have been reported. Once it is full, every other one is new each time.
static REPORTED: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

#[cold]
pub(super) fn note(caller: Caller, function: &str) {
    static IS_DEBUGGING: OnceLock<bool> = OnceLock::new();
    caller.sched_state().blocked_calls.update(|count| count + 1);
    let is_set = || with_setting(c"XCO_HOOK_DEBUG", |value| value.is_some_and(|text| text != c"0"));
    if *IS_DEBUGGING.get_or_init(is_set) {
        let before = errno::get();
        caller.report(format_args!("holds a lock, so its {function} blocks the thread"), is_new);
        errno::set(before);
    }
}

fn is_new(hash: u64) -> bool {
    let hash = hash | 1;
    let mut claims = REPORTED.iter().map(|slot| slot.compare_exchange(0, hash, Relaxed, Relaxed));
    claims.find(|&claim| claim.is_ok() || claim == Err(hash)) != Some(Err(hash))
}
