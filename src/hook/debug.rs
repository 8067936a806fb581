//! Counting the calls that block the thread because of a lock, and the switch `XCO_HOOK_DEBUG`.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};

use super::errno;
use super::scheduler::{Caller, with_setting};

static IS_ON: AtomicBool = AtomicBool::new(false);

/// Hashes of the stacks that have been reported. Once the table is full, a stack that is not in it
/// is reported every time.
static REPORTED: [AtomicU64; 1024] = [const { AtomicU64::new(0) }; _];

pub(super) fn read_switch() {
    IS_ON.store(
        with_setting(c"XCO_HOOK_DEBUG", |value| value.is_some_and(|it| it != c"0")),
        Relaxed,
    );
}

#[inline]
pub(super) fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

#[cold]
pub(super) fn note_blocked_call(caller: Caller, function: &str) {
    caller.sched_state().blocked_calls.update(|count| count + 1);
    if is_on() {
        let line = format_args!("holds a lock, so its {function} blocks the thread");
        // The unwinder takes locks too, and those calls must not be reported in turn.
        super::paused(|| errno::keeping(|| caller.report(line, is_new)));
    }
}

fn is_new(hash: u64) -> bool {
    let hash = hash | 1;
    let mut claims = REPORTED.iter().map(|slot| slot.compare_exchange(0, hash, Relaxed, Relaxed));
    claims.find(|&claim| claim.is_ok() || claim == Err(hash)) != Some(Err(hash))
}
